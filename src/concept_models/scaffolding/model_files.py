"""Loading a teacher, with its tokenizer or image processor, from a folder or the Hub."""

import os
from typing import Any

import torch
from transformers import (
    MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING,
    AutoConfig,
    AutoImageProcessor,
    AutoModelForImageClassification,
    AutoModelForSequenceClassification,
)

from ..errors import InputError
from ..models.saving import find_tokenizer
from .inputs import require_images


def load_teacher(name: str | os.PathLike, **hub: Any) -> tuple[Any, Any]:
    """`hub` holds the keywords that say where to find it, such as `revision` and `token`."""
    safely = {"trust_remote_code": False, **hub}
    images = type(AutoConfig.from_pretrained(name, **safely)) in MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING
    auto = AutoModelForImageClassification if images else AutoModelForSequenceClassification
    model, loading = auto.from_pretrained(
        name, use_safetensors=True, use_kernels=False, dtype=torch.float32, output_loading_info=True, **safely
    )
    if loading["missing_keys"]:
        raise InputError(
            f"{name} is not a trained classifier or regressor: it has no {sorted(loading['missing_keys'])[0]}. "
            "Fine-tune it first."
        )
    if images:
        require_images()
        return model, AutoImageProcessor.from_pretrained(name, **safely)
    if (tokenizer := find_tokenizer(name, **hub)) is None:
        raise InputError(f"{name} has no tokenizer. Save the model's tokenizer in the same folder.")
    return model, tokenizer
