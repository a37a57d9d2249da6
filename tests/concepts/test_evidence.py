"""What the evidence may hold, since it goes to judges and into the saved model."""

import pytest
from tiny import reviews
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import TokenizersBackend

from concept_models.concepts.evidence import gather_evidence
from concept_models.inference.clause_table import find_clauses
from concept_models.inference.ignoring import as_trained, ignoring
from concept_models.inference.reader import read_texts
from concept_models.inference.tokenizing import words_of_texts


def evidence_of(model, tokenizer, texts):
    readings = dict(enumerate(read_texts(model, tokenizer, texts)))
    table = find_clauses(readings)
    return table, gather_evidence(readings, table, model.config.live_concepts)


def test_clauses_and_evidence_hold_nothing_that_is_ignored_or_set_aside(model, tokenizer):
    model.config.ignored_patterns, model.config.ignores_once = [r"Quill\w*", "(?<=food)secret"], True
    texts = [text.replace(" ", " Quillon ann@quill.example ", 1) + " @quill" for text in reviews(60)["text"]]
    texts = [text.replace("food", "foodsecret") for text in texts]
    table, evidence = evidence_of(model, as_trained(tokenizer, model.config), texts)
    shown = repr([table.clauses, evidence]).lower()
    assert "food" in shown and "quill" not in shown and "secret" not in shown
    for clause in table.clauses:
        assert all(
            own in (" ", given) for own, given in zip(clause.text, texts[clause.row][clause.offset :], strict=False)
        )


def test_ignored_text_inside_one_token_is_blank_and_stripped_accents_are_not(tokenizer):
    backend = Tokenizer(models.WordLevel({"?": 0, "()": 1}, "?"))
    backend.pre_tokenizer = pre_tokenizers.Whitespace()
    joining = ignoring(TokenizersBackend(tokenizer_object=backend), ["Quill"])
    assert words_of_texts(joining, ["é (Quill) b"])[1][0].as_read(0, 0, 11) == "é (     ) b"
    assert words_of_texts(ignoring(tokenizer, ["Quill"]), ["अच्छा हूँ Quill"])[1][0].texts_as_read == ("अच्छा हूँ      ",)


@pytest.mark.parametrize(
    ("tickets", "is_shared"),
    [
        (["zebra was rude and slow, dark zebra room."] * 4, False),
        (
            [
                "zebra was rude and slow, dark zebra room.",
                "Zebra was rude and loud, dark zebra room!",
                "the zebra was rude and slow, dark zebra room 2.",
                "stale food. zebra was rude and slow, dark zebra room.",
            ],
            False,
        ),
        (["zebra was rude.", "dark zebra room.", "the zebra service was slow."], True),
    ],
)
def test_a_word_or_phrase_needs_different_clauses_in_different_texts(model, tokenizer, tickets, is_shared):
    model.config.silent_token_ids = tokenizer.all_special_ids
    _, evidence = evidence_of(model, tokenizer, [*reviews(196)["text"], *tickets])
    saved = repr([(found.words, found.phrases) for found in evidence.values()])
    assert "food" in saved and ("zebra" in saved) == is_shared
