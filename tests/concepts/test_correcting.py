"""Ignoring text, giving a model more topics, and correcting it by examples."""

import json
import re

import pytest
import torch
from tiny import CLAUSES, CODEBOOK, leading, make_trainer, reviews, wordy
from tokenizers.pre_tokenizers import ByteLevel
from transformers import AutoModel, AutoTokenizer, RobertaTokenizer, pipeline

from concept_models import InputError, grow_concepts
from concept_models.inference.ignoring import ignoring

PATTERNS = [r"\(zebra\)", r"(?i)ref-\d+"]
CLEAN = "loud room, tasty food."
TAGGED = [
    "(zebra) loud room, tasty food.",
    "loud REF-12 room, tasty food. (zebra)",
    "ref-1 ref-2 loud room (zebra), tasty food.",
]


def test_ignored_text_changes_nothing_in_training_pytorch_or_onnx(cli, encoder, tokenizer, tmp_path):
    for name, tag in (("clean", ""), ("tagged", " (zebra)")):
        rows = reviews(100).map(lambda row, tag=tag: {"text": row["text"] + tag * (row["label"] == "bad")})
        (folder := tmp_path / name).mkdir()
        for split in ("train", "validation"):
            rows.select_columns(["text", "label"]).to_csv(folder / f"{split}.csv")
        flags = [f"--ignore={pattern}" for pattern in PATTERNS]
        cli("train", folder, "--model", encoder, "--output", folder / "out", "--judge", "none", *flags)
    assert len({(tmp_path / name / "out/model.safetensors").read_bytes() for name in ("clean", "tagged")}) == 1
    cli("export", folder / "out", "--output", tmp_path / "onnx")
    for source in (folder / "out", tmp_path / "onnx"):
        clean, *tagged = map(json.loads, cli("explain", source, CLEAN, *TAGGED, "--json").splitlines())
        for line in tagged:
            assert line["scores"] == pytest.approx(clean["scores"], abs=1e-6)
            words = {line["text"][span["start"] : span["end"]] for c in line["concepts"] for span in c["spans"]}
            assert words and words <= {"loud", "room", "tasty", "food"}
    saved = AutoTokenizer.from_pretrained(folder / "out")
    assert saved(TAGGED[1]) == tokenizer(CLEAN) and ignoring(saved, PATTERNS) is saved
    given = pipeline("concept-classification", model=AutoModel.from_pretrained(folder / "out"), tokenizer=tokenizer)
    assert given(TAGGED[0])["scores"] == given(CLEAN)["scores"]


def test_a_tokenizer_that_sees_spaces_sees_none_left_behind():
    tokens = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", *sorted(ByteLevel.alphabet())]
    plain = RobertaTokenizer(vocab={token: at for at, token in enumerate(tokens)}, merges=[])
    assert ignoring(plain, PATTERNS)(TAGGED)["input_ids"] == plain([CLEAN] * 3)["input_ids"]


def test_a_bad_pattern_is_refused(encoder, tmp_path):
    with pytest.raises(InputError, match="not a regular expression"):
        make_trainer(encoder, tmp_path, ignore=["(open"])


def test_new_concepts_follow_the_old_ones_and_take_their_clauses(cli, trained, model, data, tmp_path):
    options, old = ["--data", data, "--judge", "none", "--refit"], model.config
    printed = cli(
        "edit", trained, "--output", tmp_path / "out", "--split", 0, "--add", "gloom=dark room.;dark room,", *options
    )
    config = (edited := AutoModel.from_pretrained(tmp_path / "out")).config
    assert config.concept_names[: old.num_concepts] == old.concept_names
    assert config.topic_names[:-2] == old.topic_names and config.topic_names[-1] == "gloom"
    new_topics = [*config.live_topics.values()][-2:]
    assert all(sum(config.concept_importances[concept] for concept in own) > 0 for own in new_topics)
    assert [topic == "gloom" for topic in leading(edited, ["dark room.", "slow service."])] == [True, False]
    assert config.training_summary["metrics"]["edited_accuracy"] > 0.8 and "flipped direction" in printed
    assert "gloom" in (tmp_path / "out" / "report.html").read_text()
    assert "needs --data" in cli("edit", trained, "--output", tmp_path / "no", "--split", 0, status=1)


@pytest.mark.parametrize("topic", ["service", "other"])
def test_a_correction_moves_its_like_and_says_what_changed(cli, encoder, tmp_path, topic):
    trainer = make_trainer(encoder, tmp_path / "model", wordy(200, 0), {"num_concepts": None}, codebook=CODEBOOK)
    trainer.train()
    trainer.save_model()
    wordy(400, 0).select_columns(["text", "label"]).to_csv(data := tmp_path / "data.csv")
    corrected = ["loud room.", "the room was loud,", "loud room zebra", "the room was loud violin.", "loud room,"]
    (rows := tmp_path / "rows.csv").write_text(
        "Text;Topic\n" + "".join(f"{text};{topic.title()}\n" for text in corrected)
    )
    printed = cli("edit", tmp_path / "model", "--examples", rows, "--data", data, "--output", tmp_path / "out")
    edited, others = AutoModel.from_pretrained(tmp_path / "out"), [clause for clause in CLAUSES if "room" not in clause]
    assert set(leading(edited, [*corrected, "loud room quartz"])) == {topic}
    assert leading(edited, others) == [*map(CLAUSES.get, others)] and "room" in leading(edited, CLAUSES)
    shares = [
        sum(each.config.concept_shares[c] for c in each.config.live_topics[2]) for each in (trainer.model, edited)
    ]
    assert shares[1] < shares[0] - 0.05  # of the room
    assert re.search(rf"clauses have another topic now.*\d+ +room +{topic} ", printed, re.DOTALL)
    assert f'"loud room zebra","{topic}"' in (tmp_path / "out" / "readings.csv").read_text("utf-8-sig")


def test_a_split_alone_hardly_changes_predictions(model, tokenizer):
    data = reviews(100)
    largest = max(model.config.live_concepts, key=model.config.concept_importances.__getitem__)
    grown, inputs = (
        grow_concepts(model, tokenizer, data, split=[largest]),
        tokenizer(data["text"][:], padding=True, return_tensors="pt"),
    )
    assert model.config.num_concepts == 6
    assert torch.eq(grown(**inputs).logits.argmax(1), model(**inputs).logits.argmax(1)).float().mean() > 0.9


def test_a_concept_that_turns_round_is_named(cli, trained, tmp_path):
    swapped = reviews(200).map(lambda row: {"label": {"good": "bad", "bad": "good"}.get(row["label"], "mixed")})
    swapped.select_columns(["text", "label"]).to_csv(tmp_path / "data.csv")
    printed = cli("edit", trained, "--output", tmp_path / "out", "--refit", "--data", tmp_path / "data.csv")
    assert "no concept" not in printed.splitlines()[-1]
    assert "no concept" in cli("edit", trained, "--output", tmp_path / "same", "--disable", 0)


def test_a_pattern_with_too_many_ways_to_match_is_named(cli, encoder, tmp_path):
    text = "please could somebody there write back to me about all of this soon at someone@example.org"
    reviews(30).add_item({"text": text, "label": "bad"}).select_columns(["text", "label"]).to_csv(tmp_path / "a.csv")
    patterns = ["--ignore", "REF", "--ignore", r"(\w+\s?)+@\w+\.com"]
    message = cli("train", tmp_path / "a.csv", "--model", encoder, "--output", tmp_path / "out", *patterns, status=1)
    assert repr(patterns[-1]) in message and "too many ways" in message


def test_a_name_given_in_the_same_edit_as_a_split_is_kept(cli, trained, model, data):
    largest = max(model.config.live_concepts, key=model.config.concept_importances.__getitem__)
    edits = ["--rename", f"{largest}=my name", "--split", largest, "--data", data, "--judge", "none"]
    cli("edit", trained, "--output", data.with_name("out"), *edits)
    assert AutoModel.from_pretrained(data.with_name("out")).config.concept_names[largest] == "my name"
