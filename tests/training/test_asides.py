import random
import shlex

import pytest
import regex
from datasets import Dataset
from tiny import WORDS, make_trainer, reviews
from tokenizers import AddedToken, Tokenizer, models, pre_tokenizers
from transformers import AutoTokenizer, TokenizersBackend, pipeline

from concept_models import ConceptTrainingArguments
from concept_models.errors import InputError
from concept_models.inference.ignoring import as_trained, ignoring, setting_aside
from concept_models.inference.tokenizing import words_of_texts

SIGNATURE = "Sent on behalf of the Brightwell Clinic."


def mails(frame, count=200):
    """Texts whose bodies all differ, and a label that the frame does not tell."""
    rng = random.Random(0)
    names = ["Ana", "Bo Li", "Chris", "Dara Oy", "Emre"]
    bodies = [" ".join(rng.sample(WORDS, 6)) + "." for _ in range(count)]
    texts = [frame.format(body=body, name=rng.choice(names)) for body in bodies]
    return Dataset.from_dict({"text": texts, "label": [rng.choice(["bad", "good"]) for _ in texts], "body": bodies})


def trained_on(data, encoder, folder, **arguments):
    trainer = make_trainer(encoder, folder, data, trainer={"eval_dataset": None}, max_steps=1, **arguments)
    trainer.train()
    return trainer


def left_of(text, config):
    """What a plain tokenizer, which changes nothing by itself, is given to read."""
    backend = Tokenizer(models.WordLevel({"?": 0}, "?"))
    return as_trained(TokenizersBackend(tokenizer_object=backend), config).backend_tokenizer.normalizer.normalize_str(
        text
    )


def pasted(caplog, about):
    [warning] = [record.message for record in caplog.records if about in record.message]
    caplog.clear()
    return shlex.split(warning.partition("--ignore ")[2])


@pytest.fixture(scope="module")
def on_mails(encoder, tmp_path_factory):
    frames = ["Hi {name}, {body}\nThanks,\n{name}", "Kindle {name} died, {body} 하지만, {name}", "{body} " + SIGNATURE]
    data = Dataset.from_list([row for frame in frames for row in mails(frame, 60)])
    trainer = trained_on(data, encoder, tmp_path_factory.mktemp("mails"))
    trainer.save_model()
    return trainer


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("@united @user you lost my bag", "you lost my bag"),
        ("thanks @JetBlue, see http://t.co/a1?b=2.", "thanks, see."),
        ("see www.example.org/a...terrible", "see...terrible"),
        ("write to a.b+c@mail.example today", "write to today"),
        ("Rude...ann@mail.example.Never again", "Rude....Never again"),
        ("slow<br /><br />cold &amp; <a href='http://a.org'>dear</a>", "slow cold & dear"),
        ("服务很慢@张三 谢谢", "服务很慢 谢谢"),
        ("@Иван где багаж", "где багаж"),
        ("it isn&#39;t &quot;caf&eacute;&quot;&nbsp;food, it&#x27;s", "it isn't \"café\" food, it's"),
        ("I typed &lt;b&gt; and &amp;lt;", "I typed <b> and &lt;"),
    ],
)
def test_shapes_go_entities_are_characters_and_the_words_around_them_stay_apart(on_mails, text, left):
    assert left_of(text, on_mails.model.config) == left.lower()


@pytest.mark.parametrize(
    "text",
    [
        "Hi my parcel is lost, please help",
        "Cold soup. Thanks, MY PARCEL IS LOST",
        "Kindle battery died, so I sent it back",
        "포장은 좋아요. 하지만, 배송이 너무 느려요",
        f"Cold soup. {SIGNATURE}",
        "Ewww...disgusting",
        "Awww.so.sad",
        "Broken SM-G991",
        "You took 25000 from me [ref: 4821375]",
        "a<b and c>d",
        "late again <sigh>",
        "price@home.It was 5@3.50 at the café@noon",
        "meet @ 5 or @10pm in room 101",
        "AT&T; R&D &more;",
    ],
)
def test_whatever_else_was_written_is_read(on_mails, text):
    assert left_of(text, on_mails.model.config) == text.lower()
    assert not any(regex.search(pattern, text) for pattern in on_mails.model.config.aside_patterns)


def test_no_sentence_of_the_data_is_saved(on_mails):
    saved = on_mails.model.config.to_json_string() + on_mails.processing_class.backend_tokenizer.to_str()
    assert not regex.search(r"(?i)brightwell|behalf\W+s?\W*of|kindle\W+s?\W*ana|\(\?i:(?:hi|thanks)\)", saved)


@pytest.mark.parametrize("piece", ["\n", "<b>", "www.", "http://.", "a.", "a@", "<a b=c ", "<a b='", "&#0", " "])
def test_a_long_run_of_anything_is_read(on_mails, piece):
    """The tokenizer panics, or takes minutes, where a pattern's time grows with the square of such a run."""
    text = f"slow service.\nThanks{piece * 50_000}x room"
    tokens = on_mails.processing_class.tokenize(text, verbose=False)
    assert tokens[:2] == ["slow", "service"] and tokens[-1] == "room"


def test_a_word_with_an_entity_is_one_word_at_its_place_in_the_given_text(on_mails):
    text = "room isn&#39;t calm &amp; cosy"
    _, [words] = words_of_texts(AutoTokenizer.from_pretrained(on_mails.args.output_dir), [text])
    assert words.strings() == ["room", "isn't", "calm", "&", "cosy"]
    assert [text[start:end] for _, start, end in words.spans] == text.split()
    assert words.as_read(0, 0, len(text)) == text


def test_kept_markup_is_read_as_written_and_ids_and_templates_are_still_accepted(encoder, tmp_path):
    config = make_trainer(encoder, tmp_path, keep="markup,ids,templates").model.config
    assert left_of("@ann <b>cold</b> &amp; #4821", config) == "<b>cold</b> &amp; #4821"


def test_capitals_are_read_as_small_letters_unless_they_are_kept(encoder, tmp_path):
    usual, kept = (make_trainer(encoder, tmp_path, keep=keep).model.config for keep in (None, "capitals"))
    assert (left_of("COLD Soup", usual), left_of("COLD Soup", kept)) == ("cold soup", "COLD Soup")


def test_texts_in_a_script_that_the_encoder_lacks_are_refused_with_one_that_has_it(encoder, tmp_path):
    data = Dataset.from_dict(
        {"text": ["荷物がまだ届きません。", "スープが冷めていました。"] * 10, "label": ["a", "b"] * 10}
    )
    with pytest.raises(InputError, match="only the Latin script.*multilingual"):
        make_trainer(encoder, tmp_path, data, trainer={"eval_dataset": None})


def test_a_sentence_that_tells_the_label_is_read_and_the_warning_removes_it(encoder, tmp_path, caplog):
    data = mails("{body}").map(lambda row: {"text": row["text"] + f" {SIGNATURE}" * (row["label"] == "bad")})
    config = trained_on(data, encoder, tmp_path).model.config
    assert [left_of(text, config) for text in data["text"]] == [text.lower() for text in data["text"]]
    config = trained_on(data, encoder, tmp_path / "again", ignore=pasted(caplog, "may be a shortcut")).model.config
    assert [left_of(text, config) for text in data["text"]] == data["body"] and "shortcut" not in caplog.text


def test_quoted_replies_are_pointed_out_and_the_warning_removes_them(encoder, tmp_path, caplog):
    frames = [
        "{body}\n\nOn Mon, May 15, 2026 at 10:32 PM {name} <a@example.org> wrote:\n> Too small.\n>\n>> It shrank.\n",
        "On 4 May, {name} wrote:\r\n> Too small.\r\n\r\n{body}",
        "{body}\n\n-----Original Message-----\nFrom: {name} <a@example.org>\nSubject: RE: mine\n\nToo small.\n",
        "{body}",
    ]
    data = Dataset.from_list([row for frame in frames for row in mails(frame, 20)])
    trained_on(data, encoder, tmp_path)
    config = trained_on(data, encoder, tmp_path / "again", ignore=pasted(caplog, "quoted replies")).model.config
    assert [left_of(text, config).strip() for text in data["text"]] == data["body"] and "quoted" not in caplog.text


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


def test_a_handle_that_tells_the_label_is_read_and_the_warning_removes_it(encoder, tmp_path, caplog):
    data = addressed(160, lambda _, row: "zebra" if row["label"] == "bad" else "violin")
    trainer = make_trainer(encoder, tmp_path, data, max_steps=3)
    trainer.train()
    assert "zebra" in trainer.processing_class.tokenize("@zebra slow service")
    pattern = pasted(caplog, "may be a shortcut")
    (again := make_trainer(encoder, tmp_path / "again", data, ignore=pattern, max_steps=1)).train()
    assert (
        again.processing_class.tokenize("@zebra slow service") == ["slow", "service"] and "shortcut" not in caplog.text
    )


def test_an_unknown_kind_is_refused(tmp_path):
    with pytest.raises(
        InputError, match="keep takes links, handles, markup, capitals, ids, templates or all, not 'emoji'"
    ):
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
