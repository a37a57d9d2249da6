"""The figures that head a report and a model card. They hold no text of the data."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..data.labelling import task_of
from ..data.labels import MULTI_LABEL, REGRESSION, SINGLE_LABEL, unmeasured_labels
from ..inference.presence import reach_thresholds
from ..metrics.basis import Basis
from ..metrics.evaluation import Survey, decided_by_topics
from ..models.modeling_concept import ConceptPreTrainedModel

SHOWN_LABELS = 6
DRIVERS = 3


def make_overview(model: ConceptPreTrainedModel, found: Survey, labels: Sequence[Any] | None) -> dict[str, Any]:
    """How good the model is beside a plain guess, and the concepts that drive its commonest predictions."""
    overview: dict[str, Any] = {"texts": len(found.logits), "outcomes": _outcomes(model, found)}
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


def _outcomes(model: ConceptPreTrainedModel, found: Survey) -> list[dict[str, Any]]:
    """Each label's share of the texts, and the concepts that add most to it there, with their shares of those."""
    config, logits = model.config, found.logits
    weight = model.contribution_weights()[0].detach().cpu().numpy()
    present = reach_thresholds(found.activations, config)
    others = set(config.other_concepts)
    outcomes = []  # each: its name, its texts, and the concepts' weights for it
    for label, name in sorted(config.id2label.items()):
        if model.problem_type in (SINGLE_LABEL, MULTI_LABEL):
            chosen = logits.argmax(1) == label if model.problem_type == SINGLE_LABEL else logits[:, label] > 0
            outcomes.append((name, chosen, weight[label]))
        else:
            is_high = logits[:, label] > logits[:, label].mean()
            outcomes += [(f"high {name}", is_high, weight[label]), (f"low {name}", ~is_high, -weight[label])]

    def describe(name: str, chosen: np.ndarray, weights: np.ndarray) -> dict[str, Any]:
        pushes = found.activations[chosen].mean(0) * weights
        ranked = [concept for concept in np.argsort(-pushes).tolist() if pushes[concept] > 0]
        # "Other" says nothing of why, so it follows the concepts that do.
        drivers = [concept for concept in ranked if concept not in others][:DRIVERS]
        drivers += [concept for concept in ranked[:DRIVERS] if concept in others]
        shares = [[concept, round(float(present[chosen, concept].mean()), 3)] for concept in drivers]
        return {"name": name, "share": round(float(chosen.mean()), 3), "drivers": shares}

    commonest = sorted(range(len(outcomes)), key=lambda at: -outcomes[at][1].sum())[:SHOWN_LABELS]
    return [describe(*outcomes[at]) for at in sorted(commonest) if outcomes[at][1].any()]
