"""A new concept model on a pretrained encoder."""

from typing import Any

from transformers import AutoConfig, AutoModel

from ..data.labelling import adopt_task
from ..errors import InputError
from ..models.configuration_concept import ConceptHeadConfig
from ..models.modeling_concept import (
    ConceptPreTrainedModel,
    ModelForConceptClassification,
    RobertaForConceptClassification,
)


def new_model(encoder: str, **settings: Any) -> ConceptPreTrainedModel:
    """`settings` are fields of the configuration. Those that are `None` keep their defaults.

    `encoder` may also be a model of topics alone.
    """
    settings = {key: value for key, value in settings.items() if value is not None}
    config = AutoConfig.from_pretrained(encoder, trust_remote_code=False)
    if isinstance(config, ConceptHeadConfig) and not config.has_labels and settings.get("has_labels", True):
        return _with_labels(encoder, settings)
    if isinstance(config, ConceptHeadConfig):
        raise InputError(f"{encoder} is a concept model already. Give an encoder, or see concept-models enhance.")
    if config.model_type == "roberta":
        return RobertaForConceptClassification.from_pretrained(encoder, **settings)
    return ModelForConceptClassification.from_backbone(encoder, **settings)


def _with_labels(name: str, settings: dict[str, Any]) -> ConceptPreTrainedModel:
    if given := settings.keys() - {"problem_type", "id2label", "label2id"}:
        raise InputError(f"{name} has its topics already, so {min(given)} cannot be set.")
    model = AutoModel.from_pretrained(name, trust_remote_code=False)
    adopt_task(model, settings)
    return model
