"""The usual metrics of each task."""

import numpy as np
from sklearn.metrics import f1_score

from ..data.labels import MULTI_LABEL, SINGLE_LABEL
from .base import NUMBERS, OfflineMetric

HEADLINE = {SINGLE_LABEL: "accuracy", MULTI_LABEL: "micro_f1", "regression": "pearson"}


class TaskMetrics(OfflineMetric):
    """Accuracy and macro F1; for multi-label also micro F1; for regression Pearson's r and the mean errors.

    `predictions` are rows of logits. `references` are rows too: one class id, one value, or a 0 or 1 per label.
    Multi-label accuracy counts the texts whose labels are all right.
    """

    columns = {"predictions": NUMBERS, "references": NUMBERS}

    def _compute(self, predictions: list, references: list, problem_type: str = SINGLE_LABEL) -> dict[str, float]:
        logits, truth = np.array(predictions), np.array(references)
        if problem_type == SINGLE_LABEL:
            guess, truth = logits.argmax(1), truth[:, 0].astype(int)
            return {"accuracy": float((guess == truth).mean()), "macro_f1": _f1(truth, guess, "macro")}
        if problem_type == MULTI_LABEL:
            guess, truth = logits > 0, truth > 0.5
            return {
                "accuracy": float((guess == truth).all(1).mean()),
                "macro_f1": _f1(truth, guess, "macro"),
                "micro_f1": _f1(truth, guess, "micro"),
            }
        varies = logits.std() > 0 and truth.std() > 0
        return {
            "pearson": float(np.corrcoef(logits.ravel(), truth.ravel())[0, 1]) if varies else 0.0,
            "mean_absolute_error": float(np.abs(logits - truth).mean()),
            "mean_squared_error": float(np.square(logits - truth).mean()),
        }


def _f1(truth: np.ndarray, guess: np.ndarray, average: str) -> float:
    return float(f1_score(truth, guess, average=average, zero_division=0))


def task_metrics(logits: np.ndarray, labels: np.ndarray, problem_type: str) -> dict[str, float]:
    """logits (texts, labels), and labels as the model takes them."""
    rows = np.asarray(labels, dtype=float).reshape(len(logits), -1)
    return TaskMetrics().compute(predictions=logits.tolist(), references=rows.tolist(), problem_type=problem_type)
