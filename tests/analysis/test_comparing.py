"""`compare` must find nothing where nothing changed. Its statistics are simulated without a model."""

from collections import Counter

import numpy as np
import pytest

from concept_models.analysis.comparing import standard_errors
from concept_models.analysis.rising import rising_phrases
from concept_models.analysis.themes import Z, chunks_of

CONCEPTS, DRAWS = 40, 150
WORDS = [f"{first}{second}ing" for first in "bcdfghjklmnpqrstvwxz" for second in ("a", "e", "i", "o", "u", "ou", "ea")]


def copies(random, texts, repeated):
    """With `repeated`, a few texts come very many times."""
    return Counter({text: min(int(random.zipf(2.0)), 200) if repeated else 1 for text in texts})


@pytest.mark.parametrize("repeated", [False, True])
@pytest.mark.parametrize("sizes", [(3, 3), (3, 300), (10, 10), (10, 300), (300, 30), (300, 300)])
def test_about_one_concept_in_twenty_is_flagged_under_no_change(sizes, repeated):
    random, flagged = np.random.default_rng(0), []
    for _ in range(DRAWS):
        is_active = random.random((sum(sizes), CONCEPTS)) < np.geomspace(0.02, 0.5, CONCEPTS)
        activations = is_active * random.gamma(2, size=is_active.shape)
        old, new = (copies(random, rows, repeated) for rows in (range(sizes[0]), range(sizes[0], sum(sizes))))
        means = [np.average(activations[list(side)], 0, list(side.values())) for side in (old, new)]
        errors = standard_errors(np.array([activations.sum(0), np.square(activations).sum(0)]), old, new)
        flagged.append(np.abs(means[1] - means[0]) > Z * errors)
    # Among six texts, hardly anything can be shown.
    assert (0.025 if sum(sizes) > 20 else 0) < np.mean(flagged) < 0.065


@pytest.mark.parametrize("repeated", [False, True])
@pytest.mark.parametrize("sizes", [(100, 100), (200, 15), (15, 200)])
def test_a_phrase_seldom_rises_under_no_change(sizes, repeated):
    random, listed = np.random.default_rng(0), 0
    chances = 1 / np.arange(1, len(WORDS) + 1)
    for _ in range(60):
        texts = [" ".join(words) for words in random.choice(WORDS, (sum(sizes), 5), p=chances / chances.sum())]
        sides = (copies(random, part, repeated).elements() for part in (texts[: sizes[0]], texts[sizes[0] :]))
        candidates = Counter(word for text in texts for word in set(text.split()))
        listed += bool(rising_phrases(candidates, *(chunks_of(list(side)) for side in sides)))
    assert listed <= 3


def test_a_real_rise_is_found_with_the_counts_of_the_files():
    before = [f"{word} is fine" for word in WORDS] + ["The APP crashed."] * 2
    after = [f"{word}: the app crashed" for word in WORDS[:30]] + ["app crashed"] * 5 + before[:100]
    found = rising_phrases(Counter({"app crashed": 20, "app": 20, "fine": 9}), chunks_of(before), chunks_of(after))
    assert found == [{"phrase": "app crashed", "before": 2, "after": 35}]
