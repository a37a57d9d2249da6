"""Tensors kept on disk, so that a teacher runs once and an interrupted run goes on. No text is among them."""

import hashlib
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import constants
from safetensors.torch import load_file, save_file

FORMAT_VERSION = 1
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
    return digest({name: sample.float() for name, sample in samples.items()}, edits)


class Store:
    def __init__(self, folder: str | None) -> None:
        self._folder = Path(folder or Path(constants.HF_HOME, "concept-models", "teachers")).expanduser()
        self._progress: list[Path] = []

    def remember(
        self, key: str, compute: Callable[[], dict[str, torch.Tensor]], until_finished: bool = False
    ) -> dict[str, torch.Tensor]:
        """What `compute` gives, from the disk if it is there. With `until_finished`, `finish` removes it."""
        path = self._folder / f"{FORMAT_VERSION}-{key[:32]}.safetensors"
        if until_finished:
            self._progress.append(path)
        if path.is_file():
            return {name: part.clone() for name, part in load_file(path).items()}  # so that the file can be removed
        tensors = {name: part.detach().cpu().contiguous() for name, part in compute().items()}
        self._folder.mkdir(parents=True, exist_ok=True)
        save_file(tensors, partial := path.with_suffix(f".{os.getpid()}"))
        partial.replace(path)
        return tensors

    def finish(self) -> None:
        while self._progress:
            self._progress.pop().unlink(missing_ok=True)
