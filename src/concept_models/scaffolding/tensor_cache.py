"""Tensors kept on disk, so that a teacher runs once and an interrupted run goes on. No text is among them."""

import logging
from collections.abc import Callable
from pathlib import Path

import torch
from huggingface_hub import constants
from safetensors.torch import load_file, save_file

from ..storage.folders import keep_private
from ..storage.writing import discard, whole_file

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
STATES_NAME = "_student-states"

Tensors = dict[str, torch.Tensor]


class TensorCache:
    def __init__(self, folder: str | None, output: str | None = None) -> None:
        self._folder = Path(folder or Path(constants.HF_HOME, "concept-models", "teachers")).expanduser()
        self._is_chosen = bool(folder)
        self._states = Path(output, STATES_NAME) if output else None
        self._progress: list[Path] = []

    def remember(self, key: str, compute: Callable[[], Tensors], until_finished: bool = False) -> Tensors:
        """What `compute` gives, from the disk if it is there. With `until_finished`, `finish` removes it."""
        path = _file(self._folder, key)
        if until_finished:
            self._progress.append(path)
        return _read_or_compute(path, compute)

    def remember_states(self, key: str, compute: Callable[[], Tensors]) -> Tensors:
        """Texts could be recovered from these. So they lie only in a folder that the user named, until `finish`."""
        if self._states is None:
            return self.remember(key, compute, until_finished=True) if self._is_chosen else compute()
        if not self._states.exists():
            keep_private(self._states.parent)
            logger.info(f"Until the run ends, {self._states} holds states from which your texts could be recovered.")
        return _read_or_compute(_file(self._states, key), compute)

    def finish(self) -> None:
        while self._progress:
            self._progress.pop().unlink(missing_ok=True)
        if self._states is not None and self._states.exists():
            discard(self._states)


def _file(folder: Path, key: str) -> Path:
    return folder / f"{FORMAT_VERSION}-{key[:32]}.safetensors"


def _read_or_compute(path: Path, compute: Callable[[], Tensors]) -> Tensors:
    if path.is_file():
        return {name: part.clone() for name, part in load_file(path).items()}  # so that the file can be removed
    tensors = {name: part.detach().cpu().contiguous() for name, part in compute().items()}
    with whole_file(path) as draft:
        save_file(tensors, draft)
    return tensors
