"""Bringing up to date a model that `trust_remote_code` loaded with the code that an earlier release saved beside it."""

from typing import Any

from ..models.configuration_concept import ConceptConfig, RobertaConceptConfig
from ..models.modeling_concept import ModelForConceptClassification, RobertaForConceptClassification
from ..models.slot_attention import SlotAttention
from ..models.topic_attention import TopicAttention

_CONFIGS = (ConceptConfig, RobertaConceptConfig)
_MODULES = (ModelForConceptClassification, RobertaForConceptClassification, SlotAttention, TopicAttention)
_BY_NAME = {present.__name__: present for present in (*_CONFIGS, *_MODULES)}


def use_present_code(model: Any) -> Any:
    """Give such a model this release's classes, in place. They read every format, and so predict the same."""
    if not hasattr(model.config, "concept_topics"):
        for part in (model, model.config, *model.children()):
            part.__class__ = _BY_NAME.get(type(part).__name__, type(part))
        model.config.complete()
    return model
