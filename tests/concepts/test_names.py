"""The key phrases that name the paper's slots."""

import numpy as np
import pytest

from concept_models.concepts.phrases import find_phrases, is_debris
from concept_models.inference.clause_table import ClauseTable, find_clauses
from concept_models.inference.reader import read_texts


@pytest.mark.parametrize("name", ["39, 36", "ap, p", "et al", "<br>", "a1b2c3d", "##ing", "n't", "http://a.org", "的"])
def test_debris(name):
    assert is_debris(name)


@pytest.mark.parametrize(
    "name", ["slow service", "5 stars", "e-mail", "didn't like", "服务慢", "медленно", "अच्छा खाना"]
)
def test_not_debris(name):
    assert not is_debris(name)


def test_phrases_leave_out_markup_numbers_and_what_only_one_text_says(model, tokenizer):
    fillers = ["and", "it was", "and so it was"]
    texts = [
        f"<b>loud</b> room #39; v1.2 {each} {each} dark room, {each} quot;stale food www.rude.com" for each in fillers
    ]
    texts += ["cosy zebra"] * 3
    readings = dict(enumerate(read_texts(model, tokenizer, texts)))
    found = find_phrases(find_clauses(readings), readings)
    phrases = {phrase for own in found.values() for phrase in own}
    allowed = {"dark", "room", "food", "and", "it", "was", "so"}
    assert "dark room" in phrases and set(" ".join(phrases).split()) <= allowed


def test_phrases_do_not_break_off_or_rest_on_a_passing_proper_noun(model, tokenizer):
    rooms = [f"room{'s' * n} " * 2 for n in range(40)]
    texts = [f"the {room}was loud with the stale food. {room}was dark and slow, the {room}isn't" for room in rooms]
    texts += ["it was the loud Zebra.", "this was the dark Zebra."]
    readings = dict(enumerate(read_texts(model, tokenizer, texts)))
    clauses = find_clauses(readings).clauses
    [found] = find_phrases(ClauseTable(clauses, np.ones((len(clauses), 1))), readings).values()
    assert "food" in found and not {phrase.split()[-1] for phrase in found} & {"dark", "zebra", "isn't"}
