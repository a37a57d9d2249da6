"""The hash that says whether something kept on disk was made from the same model and data."""

import hashlib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import torch

from ..models.configuration_concept import ConceptHeadConfig

# These fields of a configuration change no number that its model computes.
DESCRIPTIVE = {
    *("_name_or_path", "transformers_version", "architectures", "auto_map", "dtype", "use_cache"),
    *("id2label", "label2id", "problem_type", "recipe", "training_summary", "fixed_names", "concept_names"),
    *("concept_name_scores", "concept_words", "concept_importances", "concept_thresholds", "frames_texts"),
    *("topics", "concept_topics", "other_topic", "side_names", "concept_shares"),
    "concept_remarks",
}


def fingerprint(*parts: Any) -> str:
    """Of tensors, files, dictionaries of them, and anything whose `repr` says all.

    Bytes are taken as they are, with nothing between them. A saved model's digest of its rows relies on that.
    """
    found = hashlib.sha256()
    for part in parts:
        if isinstance(part, bytes):
            found.update(part)
        elif isinstance(part, Path):
            with part.open("rb") as file:
                found.update(hashlib.file_digest(file, "sha256").digest())
        elif isinstance(part, Mapping):
            found.update(fingerprint(*(each for item in sorted(part.items()) for each in item)).encode())
        elif isinstance(part, torch.Tensor):
            found.update(repr(tuple(part.shape)).encode())
            found.update(part.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().data)
        else:
            found.update(repr(part).encode() + b"\0")
    return found.hexdigest()


def _without(settings: Mapping[str, Any], left_out: Collection[str]) -> dict[str, Any]:
    return {
        str(name): _without(value, left_out) if isinstance(value, Mapping) else value
        for name, value in settings.items()
        if name not in left_out
    }


def encoder_settings(config: ConceptHeadConfig) -> dict[str, Any]:
    """What decides an encoder's output, besides its weights."""
    return _without(config.encoder.to_dict(), {*DESCRIPTIVE, *ConceptHeadConfig.__annotations__})


def model_fingerprint(model: Any) -> str:
    """What tells a model from one that predicts otherwise, wherever it was loaded from."""
    return fingerprint(model.state_dict(), _without(model.config.to_dict(), DESCRIPTIVE))


def prediction_fingerprint(model: Any, tokenizer: Any) -> str:
    """The same with its tokenizer and, for an exported model, its graph."""
    graph = Path(model.path) if hasattr(model, "path") else None
    return fingerprint(model_fingerprint(model), graph, tokenizer.backend_tokenizer.to_str())
