"""Telling a difference from chance."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

Z = 1.959963984540054  # intervals are of 95%
CLEAR, LIKELY, SLIGHT, CHANCE = "clear", "likely", "slight", "could be chance"
NOTABLE = (CLEAR, LIKELY)
# False discovery rates. The first is strict because one page may compare dozens of pairs of groups.
CLEAR_RATE, LIKELY_RATE = 0.01, 0.05
LEAST_RATIO = 1.25  # between two shares, for a difference to be worth pointing out
LEAST_EVIDENCE = 5  # texts; fewer could be one person's, or the model's mistakes, whatever a test says


class Counts(NamedTuple):
    """How many of a group's texts hold each topic, or each of anything else. The distinct ones count copies once."""

    texts: np.ndarray  # (..., topics)
    total: np.ndarray  # (..., 1)
    distinct_texts: np.ndarray
    distinct_total: np.ndarray

    @classmethod
    def without_copies(cls, texts: np.ndarray, total: int) -> "Counts":
        return cls(texts, np.array([total]), texts, np.array([total]))

    @property
    def shares(self) -> np.ndarray:
        return self.texts / self.total.clip(min=1)

    def map(self, change: Callable[[np.ndarray], np.ndarray]) -> "Counts":
        return Counts(*map(change, self))

    def of(self, groups: int | np.ndarray) -> "Counts":
        return self.map(lambda counts: counts[groups])


def clarity(one: Counts, other: Counts) -> np.ndarray:
    """(..., topics) whether each difference between two groups is `CLEAR`, `LIKELY`, real but `SLIGHT`, or `CHANCE`.

    This is the one test of change: Fisher's, with Benjamini and Hochberg's rule over the topics of a pair of groups.
    Other pairs have no say, or else a difference would be real on one page and chance on a longer one.
    """
    from scipy.stats import false_discovery_control, hypergeom  # slow to import

    # The tail is that of the higher share. Where copies alone made it the higher one, the test thus finds nothing.
    is_higher = one.shares > other.shares
    higher_texts = np.where(is_higher, one.distinct_texts, other.distinct_texts)
    higher_total = np.where(is_higher, one.distinct_total, other.distinct_total)
    texts, total = one.distinct_texts + other.distinct_texts, one.distinct_total + other.distinct_total
    tail = hypergeom.sf(higher_texts - 1, total, texts, higher_total)
    lower_without = (total - higher_total) - (texts - higher_texts)
    evidence = np.minimum(higher_texts, lower_without)
    chances = np.where(evidence < LEAST_EVIDENCE, 1, 2 * tail).clip(max=1)
    rates = false_discovery_control(chances, axis=-1)
    is_slight = np.maximum(one.shares, other.shares) < LEAST_RATIO * np.minimum(one.shares, other.shares)
    return np.select([rates > LIKELY_RATE, is_slight, rates > CLEAR_RATE], [CHANCE, SLIGHT, LIKELY], CLEAR)


def least_clear_rise(total: int, other_total: int, topics: int) -> int | None:
    """How many of `total` texts must hold a topic that the other group lacks, for that alone to be clear."""
    absent = Counts.without_copies(np.zeros(topics, dtype=int), other_total)

    def is_clear(texts: int) -> bool:
        risen = Counts.without_copies(texts * (np.arange(topics) == 0), total)
        return CLEAR in clarity(risen, absent)

    least = bisect_left(range(total + 1), True, key=is_clear)
    return least if least <= total else None


def effective_size(copies: Counter[int]) -> float:
    """How many different texts these are worth, by Kish's rule. `copies` has the number of each."""
    return copies.total() ** 2 / max(1, sum(number**2 for number in copies.values()))


def wilson_interval(share: float, total: float) -> tuple[float, float]:
    """scipy's takes only whole numbers, which an `effective_size` is not."""
    count = share * total
    centre, reach = count + Z**2 / 2, Z * (count * (total - count) / total + Z**2 / 4) ** 0.5
    low, high = ((centre + sign * reach) / (total + Z**2) for sign in (-1, 1))
    return (low if count else 0.0), (high if share < 1 else 1.0)


class StandardErrors:
    """Of a difference between two sides' means. `old` and `new` have each one's copies of its texts."""

    def __init__(self, old: Counter[int], new: Counter[int]) -> None:
        old_total, new_total = old.total(), new.total()
        # Copies move together, so a text weighs by all of its copies at once. On both sides, they cancel.
        weight = sum((new[text] / new_total - old[text] / old_total) ** 2 for text in old.keys() | new.keys())
        self._weight, self._different = max(weight, 1 / old_total + 1 / new_total), len(old) + len(new)

    def of(self, moments: np.ndarray) -> np.ndarray:
        """(2, concepts), the sums over the distinct texts and those of their squares -> (concepts,)

        The spread is that of both sides together, since a small side may lack a concept altogether and so show none.
        """
        variances = (moments[1] - moments[0] ** 2 / self._different).clip(min=0) / max(1, self._different - 1)
        return np.sqrt(variances * self._weight)
