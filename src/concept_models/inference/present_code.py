"""Bringing up to date a model that `trust_remote_code` loaded with the code that an earlier release saved beside it."""

from typing import Any

from ..models.configuration_concept import ConceptConfig, RobertaConceptConfig
from ..models.modeling_concept import ModelForConceptClassification, RobertaForConceptClassification

_PRESENT = (ConceptConfig, RobertaConceptConfig, ModelForConceptClassification, RobertaForConceptClassification)
_BY_NAME = {present.__name__: present for present in _PRESENT}


def use_present_code(model: Any) -> Any:
    """Give such a model this release's classes, in place. They read every format, and so predict the same."""
    if not hasattr(model, "head_weights"):
        for part in (model, model.config):
            part.__class__ = _BY_NAME.get(type(part).__name__, type(part))
        model.reset_head(model.head_weights())
    return model
