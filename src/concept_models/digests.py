"""Hashes that say whether something kept on disk was made from the same model and data."""

import hashlib
from collections.abc import Mapping
from typing import Any

import torch

SAMPLED_WEIGHTS = 4096  # of each tensor: training moves nearly all, and hashing a whole model takes seconds


def digest(*parts: Any) -> str:
    """Of tensors, dictionaries of them, and anything whose `repr` says all."""
    found = hashlib.sha256()
    for part in parts:
        if isinstance(part, Mapping):
            found.update(digest(*(each for item in sorted(part.items()) for each in item)).encode())
        elif isinstance(part, torch.Tensor):
            found.update(repr(tuple(part.shape)).encode())
            found.update(part.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().data)
        else:
            found.update(repr(part).encode() + b"\0")
    return found.hexdigest()


def model_digest(model: Any) -> str:
    """What tells a model from one that predicts otherwise, wherever it was loaded from."""
    samples = {
        name: part.flatten()[:: max(1, part.numel() // SAMPLED_WEIGHTS)] for name, part in model.named_parameters()
    }
    edits = [getattr(model.config, name, None) or None for name in ("disabled_concepts", "merged_concepts")]
    if getattr(model.config, "context", None) not in (None, "text"):  # format 1's digests stay as they were
        edits.append(model.config.context)
    return digest({name: sample.float() for name, sample in samples.items()}, edits)
