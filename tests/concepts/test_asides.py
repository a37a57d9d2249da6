import random
import shlex

import numpy as np
import pytest
import regex
import torch
from datasets import Dataset
from tiny import make_trainer, reviews
from tokenizers import AddedToken, Tokenizer, models, pre_tokenizers
from transformers import AutoTokenizer, TokenizersBackend, pipeline

from concept_models import ConceptTrainingArguments
from concept_models.concepts.discovery.asides import SHAPES, find_asides
from concept_models.errors import InputError
from concept_models.inference.ignoring import ignoring, setting_aside


def left_of(text, patterns):
    backend = Tokenizer(models.WordLevel({"?": 0}, "?"))
    backend.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer = setting_aside(TokenizersBackend(tokenizer_object=backend), list(patterns))
    return tokenizer.backend_tokenizer.normalizer.normalize_str(text)


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("@united @user you lost my bag", "you lost my bag"),
        ("thanks @JetBlue, see http://t.co/a1?b=2.", "thanks, see."),
        ("write to a.b+c@mail.example today", "write to today"),
        ("slow<br /><br />cold &amp; <a href='x'>dear</a>", "slow cold dear"),
        ("order #4821 and INC-00482 and 4821375 never came", "order and and never came"),
        ("Cold soup [ref: 4821375] again. Ticket no. #4821", "Cold soup again."),
        ("case 3f2a9c1e-77b0-4c1d-9e55-0a1b2c3d4e5f.", "case."),
        ("服务很慢@张三 谢谢", "服务很慢 谢谢"),
        ("@Иван где багаж", "где багаж"),
    ],
)
def test_shapes_are_left_out_and_the_words_around_them_stay_apart(text, left):
    assert left_of(text, SHAPES.values()) == left


@pytest.mark.parametrize(
    "text",
    [
        "in 2024 we paid $12000, or 12,000.50",
        "100mg for covid-19 in the 1990s",
        "meet @ 5 in room 101",
        "a < b and c > d",
        "#fail on a 300-mile trip",
        "from 2010-2015",
    ],
)
def test_ordinary_text_is_no_shape(text):
    assert left_of(text, SHAPES.values()) == text
    assert not any(regex.search(pattern, text) for pattern in SHAPES.values())


def mails(frame, count=300):
    """Texts whose bodies all differ, and a label that the frame does not tell."""
    rng = random.Random(0)
    words = [f"{a}{b}{c}" for a in "bdgklm" for b in "aeiou" for c in ("ra", "to", "ne", "si")]
    names = ["Ana", "Bo Li", "Chris", "Dara Oy", "Emre"]
    bodies = [" ".join(rng.sample(words, 6)) + "." for _ in range(count)]
    texts = [frame.format(body=body, name=rng.choice(names), number=rng.randrange(999)) for body in bodies]
    return texts, bodies, np.eye(2)[[rng.randrange(2) for _ in texts]]


@pytest.mark.parametrize(
    "frame",
    [
        "Hi {name},\n{body}\n\nKind regards,\n{name}\n+44 {number}",
        "Sehr geehrte Frau {name}, {body} Viele Grüße, {name}",
        "Estimado {name}:\r\n{body}\r\nEnviado desde mi teléfono",
        "New message from form {number}. {body}\n-- do not reply to this line --",
    ],
)
def test_greetings_signatures_and_template_lines_are_found_in_any_language(frame):
    texts, bodies, targets = mails(frame)
    patterns = [aside.pattern for aside in find_asides(texts, targets, (), ()) if not aside.is_evidence]
    assert [left_of(text, patterns).strip() for text in texts] == bodies
    assert all(aside.kind != "templates" for aside in find_asides(texts, targets, ["templates"], ()))


def test_a_common_sentence_that_is_the_whole_message_or_goes_with_a_label_is_read():
    texts, _, targets = mails("{body}")
    texts[:60] = [(f"{text} " if row % 2 else "") + "Where is my order?" for row, text in enumerate(texts[:60])]
    texts[60:] = [text + " Never again." * int(label[0]) for text, label in zip(texts[60:], targets[60:], strict=True)]
    patterns = [aside.pattern for aside in find_asides(texts, targets, (), ()) if not aside.is_evidence]
    assert left_of("Cold soup. Never again.", patterns) == "Cold soup. Never again."
    assert left_of("Where is my order?", patterns) == "Where is my order?"


def addressed(count, handle_of):
    rows = reviews(count).to_list()
    return Dataset.from_list([{**row, "text": f"@{handle_of(at, row)} {row['text']}"} for at, row in enumerate(rows)])


def test_a_handle_changes_nothing_unless_it_is_kept(encoder, tmp_path, caplog):
    data, texts = (
        addressed(160, lambda at, _: ("zebra", "violin")[at % 2]),
        ["@zebra slow service", "@violin slow service"],
    )
    scores = {}
    for keep in (None, "Handles"):
        trainer = make_trainer(encoder, tmp_path / str(keep), data, keep=keep, max_steps=3)
        trainer.train()
        explain = pipeline(
            "concept-classification", model=trainer.model, tokenizer=AutoTokenizer.from_pretrained(encoder)
        )
        scores[keep] = [each["scores"] for each in explain(texts)]
    assert scores[None][0] == scores[None][1] and scores["Handles"][0] != scores["Handles"][1]
    assert caplog.text.count("Set aside: handles such as '@") == 1 and "--keep handles" in caplog.text


def test_a_handle_that_tells_the_label_is_read_but_is_no_topic_and_the_warning_removes_it(encoder, tmp_path, caplog):
    data = addressed(160, lambda _, row: "zebra" if row["label"] == "bad" else "violin")
    trainer = make_trainer(encoder, tmp_path, data, max_steps=3)
    trainer.train()
    [warning] = [record.message for record in caplog.records if "may be a shortcut" in record.message]
    assert "zebra" in trainer.processing_class.tokenize("@zebra slow service")
    familiarity = trainer.model.topics.familiarity[trainer.processing_class.convert_tokens_to_ids(["zebra", "food"])]
    torch.testing.assert_close(familiarity, torch.tensor([0.05, 1.0]), atol=0.01, rtol=0)

    caplog.clear()
    pasted = shlex.split(warning.partition("--ignore ")[2])
    (again := make_trainer(encoder, tmp_path / "again", data, ignore=pasted, max_steps=1)).train()
    assert (
        again.processing_class.tokenize("@zebra slow service") == ["slow", "service"] and "shortcut" not in caplog.text
    )


def test_an_unknown_kind_is_refused(tmp_path):
    with pytest.raises(InputError, match="keep takes links, handles, markup, ids, templates or all, not 'emoji'"):
        ConceptTrainingArguments(str(tmp_path), keep=["links,emoji"])


@pytest.mark.parametrize("leave_out", [setting_aside, ignoring])
def test_special_tokens_that_look_like_markup_do_not_cut_words_apart(leave_out, tmp_path):
    backend = Tokenizer(models.WordLevel({"?": 0, "good": 1, "café": 2}, "?"))
    backend.pre_tokenizer = pre_tokenizers.Whitespace()
    backend.add_special_tokens([AddedToken("<s>", normalized=True)])  # as roberta-base has it
    tokenizer = leave_out(TokenizersBackend(tokenizer_object=backend), [r"</?[a-z]+>"])
    tokenizer.save_pretrained(tmp_path)
    for each in (tokenizer, AutoTokenizer.from_pretrained(tmp_path)):
        assert each.tokenize("<b>good</b> café") == ["good", "café"]
