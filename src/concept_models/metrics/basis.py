"""What a published figure is measured on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..storage.training_rows import were_trained_on
from .task import task_metrics


@dataclass(frozen=True)
class Basis:
    rows: np.ndarray  # those that count
    held_out: bool | None  # whether the model was trained on none of them; `None` if it does not know
    is_agreement: bool = False  # whether the labels are another classifier's, and not people's

    def metrics(self, logits: np.ndarray, labels: Any, problem_type: str) -> dict[str, float]:
        """From the logits and labels of all rows."""
        return task_metrics(logits[self.rows], np.asarray(labels)[self.rows], problem_type)

    @property
    def record(self) -> dict[str, Any]:
        return {"texts": len(self.rows), "held_out": self.held_out, "is_agreement": self.is_agreement}


def find_basis(
    model: Any, count: int, texts: Sequence[str] | None, pairs: Sequence[str] | None, is_agreement: bool = False
) -> Basis:
    """Of `count` rows, those that the model was not trained on, or all of them if there are none."""
    seen = were_trained_on(model, texts, pairs)
    if seen is None or seen.all():
        return Basis(np.arange(count), None if seen is None else False, is_agreement)
    return Basis(np.flatnonzero(~seen), True, is_agreement)


def publish(model: Any, name: str, metrics: dict[str, Any], basis: Basis) -> None:
    """Add figures to the model's card, each as `name`_metric, with what they were measured on."""
    summary = model.config.summary
    summary["metrics"] |= {f"{name}_{key}": value for key, value in metrics.items() if value is not None}
    summary.setdefault("measured_on", {})[name] = basis.record
