"""Whether a text really holds a concept. Many a concept has a trace of activation in a text that does not."""

from typing import Any

import numpy as np

PASSING_MENTION = 0.25  # of the activation in a typical clause of the concept
UNCALIBRATED_SHARE = 0.5  # of the text's strongest activation


def calibrate_thresholds(clause_activations: np.ndarray) -> list[float]:
    """A threshold for each concept, from the clauses (clauses, concepts) in which it is the most active one."""
    holders, thresholds = clause_activations.argmax(1), []
    for concept, activations in enumerate(clause_activations.T):
        own = activations[holders == concept]
        typical = np.quantile(own, 0.5, weights=own, method="inverted_cdf") if len(own) else 1.0
        thresholds.append(round(PASSING_MENTION * float(typical), 6))
    return thresholds


def reach_thresholds(activations: np.ndarray, config: Any) -> np.ndarray:
    """(..., concepts) -> (..., concepts). In a model without thresholds, a text's leading concepts reach them."""
    thresholds = config.concept_thresholds
    least = UNCALIBRATED_SHARE * activations.max(-1, keepdims=True) if thresholds is None else np.array(thresholds)
    return (activations >= least) & (activations > 0)


def find_present(activations: np.ndarray, config: Any) -> np.ndarray:
    """As `reach_thresholds`, but "other" is never present: it stands for holding no topic."""
    present = reach_thresholds(activations, config)
    present[..., config.other_concepts] = False
    return present
