"""The figures that head a report and a model card. They hold no text of the data."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..data.labelling import task_of
from ..data.labels import REGRESSION, SINGLE_LABEL, unmeasured_labels
from ..inference.presence import reach_thresholds
from ..metrics.basis import Basis
from ..metrics.evaluation import Survey, decided_by_topics
from ..models.modeling_concept import ConceptPreTrainedModel

SHOWN_LABELS = 6
DRIVERS = 3


def make_overview(model: ConceptPreTrainedModel, found: Survey, labels: Sequence[Any] | None) -> dict[str, Any]:
    """How good the model is beside a plain guess, and the concepts that drive its commonest predictions."""
    overview: dict[str, Any] = {"texts": len(found.logits), "outcomes": commonest(describe_outcomes(model, found))}
    overview["decided_by_topics"] = decided_by_topics(model, found.activations)
    if labels is None:
        return overview
    basis = found.basis or Basis(np.arange(len(labels)), None)
    truth, metrics = np.array(labels)[basis.rows], basis.metrics(found.logits, labels, model.problem_type)
    if model.problem_type == REGRESSION:
        score, baseline = metrics["mean_absolute_error"], np.abs(truth - np.median(truth, axis=0)).mean()
    else:
        score, baseline = metrics["accuracy"], np.unique(truth, axis=0, return_counts=True)[1].max() / len(truth)
    unmeasured = unmeasured_labels(truth.tolist(), task_of(model))
    return overview | basis.record | {"score": score, "baseline": float(baseline), "unmeasured_labels": unmeasured}


def outcome_names(labels: Sequence[str], problem_type: str) -> list[str]:
    """What can be predicted for a text: a label, or that a value is high or low."""
    if problem_type != REGRESSION:
        return list(labels)
    return [f"{level} {label}" for label in labels for level in ("high", "low")]


def find_outcomes(logits: np.ndarray, problem_type: str) -> np.ndarray:
    """(texts, labels) -> (texts, outcomes): whether each text has each. A value is high if it is above the mean."""
    if problem_type == REGRESSION:
        is_high = logits > logits.mean(0)
        return np.stack([is_high, ~is_high], axis=-1).reshape(len(logits), -1)
    if problem_type == SINGLE_LABEL:
        return logits.argmax(1, keepdims=True) == np.arange(logits.shape[1])
    return logits > 0


def describe_outcomes(model: ConceptPreTrainedModel, found: Survey) -> list[dict[str, Any]]:
    """Each outcome's share of the texts, and the concepts that add most to it there, with their shares of those."""
    config = model.config
    names = outcome_names([name for _, name in sorted(config.id2label.items())], model.problem_type)
    weight = model.contribution_weights()[0].detach().cpu().numpy()
    if model.problem_type == REGRESSION:
        weight = np.stack([weight, -weight], axis=1).reshape(len(names), -1)
    is_held = reach_thresholds(found.activations, config)
    others = set(config.other_concepts)

    def describe(name: str, chosen: np.ndarray, weights: np.ndarray) -> dict[str, Any]:
        pushes, shares = found.activations[chosen].mean(0) * weights, is_held[chosen].mean(0)
        ranked = [concept for concept in np.argsort(-pushes).tolist() if pushes[concept] > 0 and shares[concept]]
        # "Other" says nothing of why, so it follows the concepts that do.
        drivers = [concept for concept in ranked if concept not in others][:DRIVERS]
        drivers += [concept for concept in ranked[:DRIVERS] if concept in others]
        return {"name": name, "share": float(chosen.mean()), "drivers": [[c, float(shares[c])] for c in drivers]}

    outcomes = zip(names, find_outcomes(found.logits, model.problem_type).T, weight, strict=True)
    return [describe(name, chosen, weights) for name, chosen, weights in outcomes if chosen.any()]


def commonest(outcomes: Sequence[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    """In their own order, which may be that of a scale."""
    leading = sorted(outcomes, key=lambda outcome: -outcome["share"])[:SHOWN_LABELS]
    return [outcome for outcome in outcomes if outcome in leading]
