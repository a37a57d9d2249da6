"""What measuring an explainer and learning one share: the teacher's annotations, and a supply of fresh students."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from typing import Any

import torch

from ..data.labels import REGRESSION
from ..data.loading import read_inputs
from ..errors import InputError
from ..storage.fingerprints import fingerprint
from .annotated import AnnotatedInputs, annotate
from .arguments import ScaffoldArguments
from .pretrained_students import pretrained_students
from .rows import divide
from .student_training import Scorer, SimulationTask, StudentTraining
from .students import TINY, StudentKind, tiny_students, transformer_students
from .teacher_reader import HEADS, TeacherReader
from .tensor_cache import TensorCache

ATTENTION_WEIGHT, OTHER_WEIGHT = 5.0, 0.2  # beta, as the authors of SMaT set it
MIXED_WEIGHT = 1.0  # for heads and concepts together, whose sum is too peaked for the weight of attention


class Experiment:
    """Checks everything when it is made. The teacher runs only when its annotations are asked for."""

    def __init__(
        self, teacher: TeacherReader, dataset: Any, parts: Sequence[str], student: Any, args: ScaffoldArguments
    ) -> None:
        self.teacher, self.cache, self._args = teacher, TensorCache(args.cache_dir, args.output_dir), args
        splits = dataset if isinstance(dataset, Mapping) else {"train": dataset}
        rows = {
            name: read_inputs(split, teacher.reads_images).inputs
            for name, split in splits.items()
            if name in ("train", "validation", "test")
        }
        self.rows = divide(rows, {part: getattr(args, f"{part}_examples") for part in parts})
        self.inputs = {part: teacher.encode(chosen, cut=True) for part, chosen in self.rows.items()}
        self._students = self._choose_students(student)

    def _choose_students(self, student: Any) -> StudentKind:
        if student is None and (pretrained := pretrained_students(self.teacher, self.inputs["train"], self.cache)):
            return pretrained
        if student is None or student == TINY:
            return tiny_students(self.teacher, self.inputs["train"])
        return transformer_students(self.teacher, student)

    @property
    def student_name(self) -> str:
        return self._students.name

    def annotated(self, part: str, signals: Sequence[str] = ()) -> AnnotatedInputs:
        """The teacher's outputs on a part of the data, beside the inputs as a student reads them."""
        title = None if self._args.disable_tqdm else f"Teacher on the {part} rows"
        annotated = annotate(self.teacher, self.inputs[part], signals, self.cache, title)
        if part == "train":
            self._task = SimulationTask(self.teacher.problem_type, annotated.logits)
            if len(self._task.predictions(annotated.logits).unique(dim=0)) == 1:
                kind = "value" if self.teacher.problem_type == REGRESSION else "label"
                raise InputError(
                    f"The teacher predicts the same {kind} for every training input, so there is nothing to learn."
                )
        return replace(annotated, inputs=self._students.translate(annotated.inputs))

    def key(self, *parts: Any) -> str:
        """What a student's result depends on, besides `parts`."""
        ignored = dict.fromkeys(("output_dir", "cache_dir", "disable_tqdm", "num_students", "hub_private_repo"))
        return fingerprint(asdict(self._args) | ignored, self._students.identity, *parts)

    @contextmanager
    def new_student(self, number: int, scorer: Scorer | None, signals: Sequence[str]) -> Iterator[StudentTraining]:
        """A fresh student's training, with its own seed. The caller's random state is left as it was."""
        args, device = self._args, self.teacher.model.device
        weight = args.explanation_weight
        if weight is None:
            weight = MIXED_WEIGHT if len(signals) > 1 else ATTENTION_WEIGHT if HEADS in signals else OTHER_WEIGHT
        with (
            torch.random.fork_rng([] if device.type == "cpu" else [device], device_type=device.type),
            torch.enable_grad(),
        ):
            torch.manual_seed(args.seed + number)
            rate = args.learning_rate or self._students.learning_rate
            yield StudentTraining(self._students.make().to(device), self._task, scorer, weight, rate)
