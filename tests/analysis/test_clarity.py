"""The one test of change, on simulated counts."""

import numpy as np
import pytest
from scipy.stats import fisher_exact

from concept_models.analysis.statistics import CHANCE, CLEAR, LIKELY, SLIGHT, Counts, clarity, least_clear_rise

SHARES = np.geomspace(0.01, 0.3, 20)


def counts(texts, total):
    return Counts.without_copies(np.array(texts), total)


def draw(random, shares, total, *shape):
    return counts(random.binomial(total, shares, (*shape, len(shares))), total)


@pytest.mark.parametrize("sizes", [(10, 10), (70, 70), (30, 400), (300, 300)])
def test_groups_that_are_alike_seldom_differ(sizes):
    random = np.random.default_rng(0)
    found = clarity(*(draw(random, SHARES, size, 1000) for size in sizes))
    assert (found == CLEAR).any(1).mean() <= 0.01 and (found != CHANCE).any(1).mean() <= 0.05


def test_a_page_of_forty_pairs_of_days_seldom_has_a_clear_change_and_finds_a_planted_one():
    random = np.random.default_rng(0)
    usual, next_day = (draw(random, SHARES, 70, 200, 40) for _ in range(2))
    assert (clarity(usual, next_day) == CLEAR).any((1, 2)).mean() <= 0.08
    planted = draw(random, [0.3, *SHARES[1:]], 70, 200, 40)
    assert (clarity(usual, planted)[..., 0] == CLEAR).mean() >= 0.9


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        ((2, 66), (19, 70), CLEAR),
        ((0, 66), (2, 70), CHANCE),
        ((0, 5000), (2, 2), CHANCE),
        ((0, 5000), (4, 20), CHANCE),
        ((5000, 5000), (0, 2), CHANCE),
        ((5000, 5000), (6, 8), CHANCE),
        ((4000, 10_000), (4500, 10_000), SLIGHT),
        ((0, 0), (30, 70), CHANCE),
    ],
)
def test_few_texts_are_never_clear_and_the_order_makes_no_difference(one, other, expected):
    one, other = (counts([texts], total) for texts, total in (one, other))
    assert clarity(one, other) == clarity(other, one) == expected


def test_the_test_is_fishers():
    chances = [2 * fisher_exact([[texts, 70 - texts], [3, 63]], "greater").pvalue for texts in range(4, 20)]
    expected = [CLEAR if chance <= 0.01 else LIKELY if chance <= 0.05 else CHANCE for chance in chances]
    found = clarity(counts(np.arange(4, 20)[:, None], 70), counts([3], 66))
    assert found[:, 0].tolist() == expected and len(set(expected)) == 3


@pytest.mark.parametrize("distinct", [(1, 61), (5, 65)])
def test_copies_are_no_evidence(distinct):
    copied = Counts(*(np.array([count]) for count in (940, 1000, *distinct)))
    assert clarity(copied, counts([30], 70)) == CHANCE


def test_the_least_clear_rise_is_clear_and_one_text_fewer_is_not():
    least, none = least_clear_rise(70, 66, topics=3), counts([0, 0, 0], 66)
    assert [clarity(counts([texts, 0, 0], 70), none)[0] for texts in (least - 1, least)] == [LIKELY, CLEAR]
    assert least_clear_rise(4, 500, topics=3) is None
