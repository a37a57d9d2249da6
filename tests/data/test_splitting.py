import random
from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from concept_models.data.encoded import plain_rows
from concept_models.data.labels import SINGLE_LABEL
from concept_models.data.splitting import choose_validation_rows, split_off_validation
from concept_models.errors import InputError


def test_a_tenth_is_chosen_in_proportion_and_by_the_seed():
    classes = [[0]] * 700 + [[1]] * 200 + [[2]] * 99 + [[3]]
    chosen = choose_validation_rows(range(1000), classes, seed=1)
    assert Counter(classes[row][0] for row in chosen) == {0: 70, 1: 20, 2: 10}
    assert chosen == choose_validation_rows(range(1000), classes, seed=1)
    assert chosen != choose_validation_rows(range(1000), classes, seed=2)


def test_at_most_two_thousand_rows():
    assert len(choose_validation_rows(range(25_000), [[]] * 25_000, seed=0)) == 2000


def test_too_few_texts():
    with pytest.raises(InputError, match="2 different texts are too few"):
        choose_validation_rows(["a", "b", "a"], [[0], [1], [0]], seed=0)


@seed(0)
@settings(max_examples=50, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(0, 15), st.lists(st.integers(0, 6), max_size=3, unique=True)), max_size=60))
def test_no_text_is_on_both_sides_and_every_class_stays_in_training(rows):
    texts, classes = zip(*rows, (-1, [0]), (-2, [0]), strict=True)
    chosen = choose_validation_rows(texts, classes, seed=0)
    rest = set(range(len(texts))) - chosen
    assert chosen
    assert not {texts[row] for row in chosen} & {texts[row] for row in rest}
    assert {label for row in rest for label in classes[row]} == {label for labels in classes for label in labels}


def test_neither_the_order_of_rows_nor_capitals_change_the_validation_rows():
    def held_out(rows):
        texts, labels = zip(*rows, strict=True)
        _, part = split_off_validation(replace(plain_rows(texts), labels=labels), SINGLE_LABEL, seed=0)
        return sorted(zip(map(str.lower, part.inputs["text"]), part.labels, strict=True))

    rows = [(f"text {row % 200}", row % 3) for row in range(300)]  # the copies of a text differ in their labels
    shuffled = random.Random(0).sample(rows, len(rows))
    assert held_out(rows) == held_out(shuffled) == held_out([(text.upper(), label) for text, label in shuffled])
