"""Measures that need more than a model's own outputs: people's themes, and the true labels."""

import numpy as np
import pandas as pd
from scipy.special import softmax

ASPECTS = ("food", "service", "ambiance", "noise")
LEAST_THEME_SHARE = 0.03


def airline_themes(negative: pd.DataFrame) -> dict[str, np.ndarray]:
    """People's reasons for the negative tweets. Damaged luggage counts as lost, and "Can't Tell" is no theme."""
    reasons = negative.reason.replace({"Damaged Luggage": "Lost Luggage"})
    themes = {name: (reasons == name).to_numpy() for name in sorted(set(reasons) - {"Can't Tell"})}
    return {name: holds for name, holds in themes.items() if holds.mean() >= LEAST_THEME_SHARE}


def themes_of(name: str, rows: pd.DataFrame) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Which rows of airline, cebab or complaints people gave themes to, and which of those have each theme."""
    if name == "airline":
        is_negative = (rows.label == "negative").to_numpy()
        return is_negative, airline_themes(rows[is_negative])
    if name == "cebab":
        themes = {aspect: rows[aspect].isin(["positive", "negative"]).to_numpy() for aspect in ASPECTS}
    else:
        themes = {issue: (rows.issue == issue).to_numpy() for issue in sorted(set(rows.issue))}
    common = {theme: holds for theme, holds in themes.items() if holds.mean() >= LEAST_THEME_SHARE}
    return np.ones(len(rows), dtype=bool), common


def _f1(found: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """For each column of found (rows, any)."""
    return 2 * (found & truth[:, None]).sum(0) / (found.sum(0) + truth.sum()).clip(min=1)


def topic_f1(present: np.ndarray, themes: dict[str, np.ndarray]) -> dict[str, float]:
    """Each theme gets one whole topic, chosen on the even rows and scored on the odd ones. present: (rows, topics)"""
    chosen = {name: _f1(present[::2], truth[::2]).argmax() for name, truth in themes.items()}
    return {name: float(_f1(present[1::2], truth[1::2])[chosen[name]]) for name, truth in themes.items()}


def calibration_error(logits: np.ndarray, labels: np.ndarray, bins: int = 10) -> float:
    """The expected gap between a prediction's probability and how often such predictions are right."""
    confidences, is_right = softmax(logits, axis=1).max(1), logits.argmax(1) == labels
    gaps = np.bincount((confidences * bins).astype(int).clip(max=bins - 1), confidences - is_right)
    return float(np.abs(gaps).sum() / len(labels))
