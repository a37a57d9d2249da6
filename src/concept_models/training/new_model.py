"""A new concept model on a pretrained encoder."""

from typing import Any

from transformers import AutoConfig

from ..errors import InputError
from ..models.configuration_concept import ConceptHeadConfig
from ..models.modeling_concept import (
    ConceptPreTrainedModel,
    ModelForConceptClassification,
    RobertaForConceptClassification,
)

DEFAULT_ENCODER = "sentence-transformers/all-distilroberta-v1"  # a sentence encoder, whose untuned layers know topics


def new_model(encoder: str, **settings: Any) -> ConceptPreTrainedModel:
    """`settings` are fields of the configuration. Those that are `None` keep their defaults."""
    settings = {key: value for key, value in settings.items() if value is not None}
    config = AutoConfig.from_pretrained(encoder, trust_remote_code=False)
    if isinstance(config, ConceptHeadConfig):
        raise InputError(f"{encoder} is a concept model already. Give an encoder, or see concept-models enhance.")
    if config.model_type == "roberta":
        return RobertaForConceptClassification.from_pretrained(encoder, **settings)
    return ModelForConceptClassification.from_backbone(encoder, **settings)
