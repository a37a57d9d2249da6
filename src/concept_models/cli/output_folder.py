"""The folder that a command writes a model to: never another model's by accident, and resumable."""

import hashlib
import json
import shutil
from pathlib import Path
from typing import Any

from ..deploying.runtime import GRAPH_NAME
from ..errors import InputError
from ..scaffolding.loading import EXPLAINER_NAME

MARKER_NAME = "_unfinished-run"
# What a finished or interrupted run leaves, and a new one would overwrite or mistake for its own.
RUN_FILES = (
    "config.json",
    "model*.safetensors*",
    "README.md",
    "report.html",
    "exemplars.json",
    EXPLAINER_NAME,
    GRAPH_NAME,
    "checkpoint-*",
    "_enhancement.*",
)


def check_output(output: str, overwrite: bool, source: str | None = None) -> None:
    folder = Path(output)
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{output} is a file. --output takes a folder.")
    if source and folder.exists() and Path(source).exists() and folder.samefile(source):
        raise InputError(f"{output} is the model being read, which stays as it is. Choose another --output.")
    if not overwrite and (found := [path for pattern in RUN_FILES for path in folder.glob(pattern)]):
        held = "another model" if (folder / "config.json").exists() else f"{found[0].name}, which would be overwritten"
        if (folder / MARKER_NAME).exists():
            held = "an unfinished run with other data or settings"
        raise InputError(f"{output} already holds {held}. Choose another --output, or pass --overwrite.")


def remove_other_kinds(output: str | Path, kind: str) -> None:
    """After --overwrite, remove the files by which the folder would pass for what it held before."""
    stale = {
        "model": [GRAPH_NAME, EXPLAINER_NAME],
        "explainer": [GRAPH_NAME],
        "export": ["model*.safetensors*", EXPLAINER_NAME],
    }
    for path in [path for pattern in stale[kind] for path in Path(output).glob(pattern)]:
        path.unlink()


class OutputFolder:
    """A run's folder. While the run is unfinished, a marker there says which run it is."""

    def __init__(self, output: str, identity: Any, overwrite: bool, source: str | None = None) -> None:
        self.path = Path(output)
        self._marker = self.path / MARKER_NAME
        self._identity = hashlib.sha256(json.dumps(identity, sort_keys=True, default=str).encode()).hexdigest()
        state = self._marker.read_text().split() if self._marker.is_file() else [None]
        self.resumes = state[:1] == [self._identity]
        self.is_trained = self.resumes and "trained" in state
        if not self.resumes:
            check_output(output, overwrite, source)

    def start(self) -> None:
        """An overwritten model stays until the new one replaces it; only its checkpoints go at once."""
        self.path.mkdir(parents=True, exist_ok=True)
        if not self.resumes:
            self.remove_checkpoints()
            self._marker.write_text(self._identity)

    def mark_trained(self) -> None:
        self._marker.write_text(f"{self._identity} trained")

    def remove_checkpoints(self) -> None:
        for checkpoint in self.path.glob("checkpoint-*"):
            if checkpoint.name.removeprefix("checkpoint-").isdecimal():
                shutil.rmtree(checkpoint, ignore_errors=True)

    def finish(self) -> None:
        remove_other_kinds(self.path, "model")
        self._marker.unlink(missing_ok=True)
