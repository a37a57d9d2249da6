import logging
import re
from pathlib import Path

import pytest
from tiny import make_trainer, reviews
from transformers import AutoModel, AutoTokenizer, pipeline

from concept_models import ConceptTrainer, ConceptTrainingArguments, InputError
from concept_models.inference.ignoring import ignored_share, without_ignored


@pytest.mark.parametrize(
    ("pattern", "text", "left"),
    [
        (r"^\S+", "TAG1 the soup was cold", "the soup was cold"),
        (r"^\S+", "TAG1 soup\ncold", "soup\ncold"),
        (r"\A.*\n", "Subject: x\nthe soup\nwas cold", "the soup\nwas cold"),
        (r"(\w)\1{3,}", "so cold zzzzz, sadly", "so cold, sadly"),
        (r"(?P<mark>[*$])\w+(?P=mark)", "so *very* cold $x*", "so cold $x*"),
        (r"(?m)^>.*$", "cold\n> quoted\nsoup", "cold\n\nsoup"),
        (r"(?s)--.*", "cold soup -- Ann\nLeeds", "cold soup"),
        (r"(?i:note)(?s:.)\w+$", "NOTE\nx\ncold Note y", "NOTE\nx\ncold"),
        (r"<[^>]+>", "cold<br>soup", "cold soup"),
        (r"\d*", "cold soup2", "cold soup"),
    ],
)
def test_a_pattern_has_pythons_meaning_once_and_leaves_a_gap(pattern, text, left):
    assert without_ignored([text], [pattern]) == [left]
    assert re.sub(pattern, "", text).replace(" ", "") == left.replace(" ", "")


def test_a_pattern_that_the_tokenizer_reads_otherwise_is_refused():
    with pytest.raises(InputError, match="otherwise than Python"):
        ignored_share(["cold soup & bread"], r"[a-c&&b]")


def further(name, folder, pattern):
    """The tokenizer of a saved model that is about to be trained further."""
    saved = Path(__file__).parents[1] / "formats" / name
    model, args = AutoModel.from_pretrained(saved), ConceptTrainingArguments(str(folder), ignore=[pattern])
    tokenizer = AutoTokenizer.from_pretrained(saved)
    return ConceptTrainer(model, args, train_dataset=reviews(40), processing_class=tokenizer).processing_class


@pytest.mark.parametrize("name", ["model-3", "model-3-ignoring", "model-2-edited"])
@pytest.mark.parametrize("pattern", [r"[\U0001F600-\U0001F64F]", r"\N{GRINNING FACE}|[\xe0-\xef]"])
def test_a_pattern_has_pythons_meaning_on_a_trained_model(name, pattern, tmp_path):
    assert further(name, tmp_path, pattern).tokenize("Rude Service \U0001f600") == ["rude", "service"]


@pytest.mark.parametrize(("name", "pattern"), [("model-3", r"[a-c&&b]"), ("model-2-edited", r"^\S+")])
def test_a_pattern_that_a_trained_model_would_read_otherwise_is_refused(name, pattern, tmp_path):
    with pytest.raises(InputError, match="otherwise than Python"):
        further(name, tmp_path, pattern)


def test_training_says_how_much_a_pattern_takes_and_the_saved_model_applies_it_once(encoder, tmp_path, caplog):
    tagged = reviews(60).map(lambda row: {"text": f"zebra {row['text']}"})
    with caplog.at_level(logging.INFO):
        trainer = make_trainer(encoder, tmp_path, tagged, max_steps=2, ignore=r"^\S+")
        trainer.train()
    assert re.search(r"takes 1\d\.\d% of the text", caplog.text)
    trainer.save_model()
    tokenizer = pipeline("concept-classification", model=str(tmp_path)).tokenizer
    assert tokenizer.tokenize("zebra loud room") == ["loud", "room"]
