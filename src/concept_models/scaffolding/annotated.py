"""Inputs together with what the teacher made of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import torch

from ..progress import progress_bar
from ..storage.fingerprints import fingerprint
from .inputs import MaskedInputs
from .teacher_reader import TeacherOutputs, TeacherReader, join
from .tensor_cache import TensorCache

ROWS_PER_FILE = 50


@dataclass(frozen=True)
class AnnotatedInputs:
    inputs: MaskedInputs
    logits: torch.Tensor  # (rows, labels)
    signals: dict[str, torch.Tensor]  # each (rows, channels, positions)

    def __len__(self) -> int:
        return len(self.inputs)

    def take(self, rows: Sequence[int], device: torch.device | str = "cpu") -> "AnnotatedInputs":
        rows, inputs = list(rows), self.inputs.take(rows, device)
        signals = {name: scores[rows, :, : inputs.mask.shape[1]].to(device) for name, scores in self.signals.items()}
        return AnnotatedInputs(inputs, self.logits[rows].to(device), signals)

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.inputs.tensors, self.logits, self.signals)


def annotate(
    teacher: TeacherReader, inputs: MaskedInputs, signals: Sequence[str], cache: TensorCache, title: str | None
) -> AnnotatedInputs:
    """Run the teacher on whatever the cache lacks. With a `title`, progress is shown."""

    def read(part: MaskedInputs) -> dict[str, torch.Tensor]:
        outputs = teacher.read(part, signals)
        return {"logits": outputs.logits} | {name: scores.half() for name, scores in outputs.signals.items()}

    parts = []
    with progress_bar(title, total=len(inputs), unit="row", disable=title is None) as bar:
        for start in range(0, len(inputs), ROWS_PER_FILE):
            part = inputs.take(range(start, min(len(inputs), start + ROWS_PER_FILE)))
            key = fingerprint(
                teacher.fingerprint, teacher.problem_type, teacher.max_length, sorted(signals), part.tensors
            )
            stored = cache.remember(key, partial(read, part))
            parts.append(TeacherOutputs(stored.pop("logits"), stored))
            bar.update(len(part))
    outputs = join(parts, inputs.mask.shape[1])
    return AnnotatedInputs(inputs, outputs.logits, outputs.signals)
