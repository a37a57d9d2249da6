"""`compare` must find nothing where nothing changed. Its statistics are simulated without a model."""

from collections import Counter

import numpy as np
import pytest
from made_up_topics import made_up_model

from concept_models import compare
from concept_models.analysis.statistics import StandardErrors, Z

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
        errors = StandardErrors(old, new).of(np.array([activations.sum(0), np.square(activations).sum(0)]))
        flagged.append(np.abs(means[1] - means[0]) > Z * errors)
    # Among six texts, hardly anything can be shown.
    assert (0.025 if sum(sizes) > 20 else 0) < np.mean(flagged) < 0.065


@pytest.fixture
def uncovered(encoder, tokenizer, monkeypatch):
    """What `compare` says of texts in which the model finds nothing."""
    model = made_up_model(encoder, monkeypatch, is_regression=True)  # which has no causes to count
    return lambda before, after: compare(model, tokenizer, before, after)["uncovered"]


@pytest.mark.parametrize("repeated", [False, True])
@pytest.mark.parametrize("sizes", [(100, 100), (200, 15), (15, 200)])
def test_a_phrase_seldom_rises_under_no_change(uncovered, sizes, repeated):
    random, listed = np.random.default_rng(0), 0
    chances = 1 / np.arange(1, len(WORDS) + 1)
    for _ in range(60):
        texts = [" ".join(words) for words in random.choice(WORDS, (sum(sizes), 5), p=chances / chances.sum())]
        sides = [list(copies(random, part, repeated).elements()) for part in (texts[: sizes[0]], texts[sizes[0] :])]
        found = uncovered(*sides)
        listed += bool(found["phrases"] or found["clusters"])
    assert listed <= 3


def test_a_real_rise_is_found_with_the_counts_of_the_files(uncovered):
    before = [f"{word} is fine" for word in WORDS] + ["The APP crashed."] * 2
    after = [f"{word}: the app crashed" for word in WORDS[:30]] + ["app crashed"] * 5 + before[:100]
    assert uncovered(before, after)["phrases"] == [{"phrase": "app crashed", "before": 2, "after": 35}]


def test_new_subjects_come_as_named_clusters_with_texts_and_a_bare_verb_is_none(uncovered):
    usual = [f"my {word} is fine" for word in WORDS]
    parking = [f"{word}, the car park was full, no spaces" for word in WORDS[:30]]
    wifi = [f"{word}, my router died" for word in WORDS[30:50]]
    verbs = [f"{word} keep, {other}" for word, other in zip(WORDS[:40], WORDS[40:], strict=False)]
    first, second = uncovered(usual, usual + parking + wifi + verbs)["clusters"]
    assert "park" in first["name"] and first["texts"] == {"before": 0, "after": 30}
    assert second["name"] == "router died" and second["examples"][0]["text"] in wifi


def test_an_entity_is_no_new_subject(uncovered):
    usual = [f"{word} is fine" for word in WORDS]
    found = uncovered(usual, usual[:100] + [f"{word} &amp; caf&eacute;" for word in WORDS[:30]])
    assert found["phrases"] == [{"phrase": "café", "before": 0, "after": 30}]
