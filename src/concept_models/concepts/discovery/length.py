"""Choosing the lengths beyond which a text's attention is scaled up, and down."""

import torch

from ...data.labels import REGRESSION
from ..fitting import fit_linear
from .clause_states import Clauses
from .sides import PROBE_PENALTY

REFERENCE_QUANTILE = 0.9  # of the training texts are short enough to need no scaling
SHORT_QUANTILE = 0.25  # and so many are short enough to be scaled up
AVERAGING_QUANTILE = 0.05  # the same, for a regression whose values are means over a text


def long_text_length(clauses: Clauses) -> int:
    """With this reference length, only unusually long texts are scaled, and the evidence in the others adds up."""
    return _words_at(clauses, REFERENCE_QUANTILE)


def short_text_length(clauses: Clauses) -> int:
    return _words_at(clauses, SHORT_QUANTILE)


def regression_length(clauses: Clauses, values: torch.Tensor, num_labels: int, usual: int) -> int:
    """The `usual` reference length, or a short text's if a linear probe fits the texts' `values` better with that.

    A softmax lets a classifier's sum grow without harm, but a regression's sum is its prediction. A count of errors
    does add up over a text. A rating does not: it is more like the mean of what the clauses say.
    """

    def error(length: int) -> float:
        features = clauses.text_means * clauses.text_words.clamp(max=length)[:, None]  # (texts, hidden)
        probe = fit_linear(features, values, num_labels, REGRESSION, PROBE_PENALTY)
        targets = values.view(len(values), -1)
        return float(((probe(features) - targets).square() / targets.var(0).clamp_min(1e-30)).mean())

    return min(usual, _words_at(clauses, AVERAGING_QUANTILE), key=error)


def _words_at(clauses: Clauses, quantile: float) -> int:
    return max(1, round(float(clauses.text_words.quantile(quantile))))
