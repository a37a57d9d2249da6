"""From texts alone to topics, which can be corrected, and which a later classifier keeps."""

import csv
import json
import shutil

import pandas as pd
import pytest
import yaml
from pathspec import GitIgnoreSpec
from tiny import CLAUSES, CODEBOOK, assert_same_weights, leading, reviews, varied
from transformers import AutoModel, AutoTokenizer, pipeline

from concept_models import ConceptTrainer, ConceptTrainingArguments, InputError, LocalJudge, workflows
from concept_models.data import loading
from concept_models.training.new_model import DEFAULT_ENCODER, MULTILINGUAL_ENCODER, choose_encoder

SUBJECTS = ("food", "service", "room")


@pytest.fixture(scope="module")
def topics(encoder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("topics")
    workflows.discover(varied(300, 0)["text"][:], folder, model=encoder, judge=LocalJudge(encoder), num_topics=6)
    return folder


def topics_of(folder, texts):
    """Each one's main topic."""
    return leading(AutoModel.from_pretrained(folder), texts)


def test_topics_are_named_counted_and_explained_without_a_label(cli, topics, tmp_path):
    config = AutoModel.from_pretrained(topics).config
    assert config.concept_names == config.topic_names and not any(
        name.startswith("topic") for name in config.topic_names
    )
    explanation = pipeline("concept-classification", model=str(topics))("the room was loud, tasty food")
    assert explanation.keys() == {"text", "concepts"} and "contribution" not in explanation["concepts"][0]
    assert (
        all(each["spans"] for each in explanation["concepts"] if each["present"])
        and "<mark" in explanation._repr_html_()
    )
    assert len(set(topics_of(topics, [f"the {subject} was" for subject in SUBJECTS]))) == 3
    assert "=>" not in cli("explain", topics, "loud room") and "# Topics" in (topics / "README.md").read_text()

    varied(300, 0).select_columns("text").to_csv(data := tmp_path / "texts.csv")
    cli("explain", topics, "--input", data, "--output", tmp_path / "sheet.csv")
    rows = list(csv.DictReader((tmp_path / "sheet.csv").open(encoding="utf-8-sig")))
    for topic in json.loads(cli("themes", topics, data, "--json"))["groups"][0]["topics"]:
        assert topic["texts"] == sum(int(row[f"has topic {topic['id']} {topic['name']}"]) for row in rows)
        assert topic["share"] == pytest.approx(config.concept_shares[topic["id"]], abs=0.01)
    compared = json.loads(cli("compare", topics, data, data, "--json", "--output", tmp_path / "changes.html"))
    assert compared["labels"] == [] and len(compared["topics"]) == 6
    cli("report", topics, data, "--output", tmp_path / "page.html")
    assert "Topic report" in (tmp_path / "page.html").read_text()


def test_a_classifier_keeps_the_corrected_topics(cli, topics, data, tmp_path):
    edited, trained, judge = tmp_path / "edited", tmp_path / "trained", ["--judge", "none"]
    edits = ["--rename", "0=mine", "--merge", "1,2", "--split", "3", "--add", "dark room"]
    assert "mine" in cli("edit", topics, *edits, "--data", data, "--output", edited, *judge)
    cli("train", data, "--model", edited, "--output", trained, "--num-train-epochs", 12, *judge)
    before, after = (AutoModel.from_pretrained(folder) for folder in (edited, trained))
    assert (
        after.config.topic_names == before.config.topic_names
        and after.config.live_topics.keys() == before.config.live_topics.keys()
    )
    assert "mine: bad" in after.config.concept_names
    # With their marks, as the data has them. To a random encoder, a mark means as much as a word.
    clauses = [clause + mark for clause in CLAUSES for mark in ",."]
    assert topics_of(edited, clauses) == topics_of(trained, clauses)
    assert after.config.training_summary["metrics"]["validation_accuracy"] >= 0.85


def test_a_merge_counts_a_text_once_or_not_at_all_and_keeps_a_name_for_either_part(cli, topics, tmp_path):
    varied(300, 0).select_columns("text").to_csv(data := tmp_path / "texts.csv")
    for name, flags in (("counted", ["--data", data]), ("uncounted", [])):
        assert "mine" in cli(
            "edit", topics, "--merge", "0,1", "--rename", "1=mine", "--output", tmp_path / name, *flags
        )
    before, counted, uncounted = (
        AutoModel.from_pretrained(each).config for each in (topics, tmp_path / "counted", tmp_path / "uncounted")
    )
    union = json.loads(cli("themes", tmp_path / "counted", data, "--json"))["groups"][0]["topics"]
    assert counted.concept_shares[0] == pytest.approx(
        next(each["share"] for each in union if each["id"] == 0), abs=1e-5
    )
    assert counted.concept_shares[0] < sum(before.concept_shares[:2]) and uncounted.concept_shares[0] is None
    assert uncounted.topic_names[0] == "mine"


def test_the_trainer_keeps_them_too(topics, tmp_path):
    model, args = AutoModel.from_pretrained(topics), ConceptTrainingArguments(str(tmp_path), max_steps=2)
    names = list(model.config.topic_names)
    ConceptTrainer(
        model, args, train_dataset=reviews(100), processing_class=AutoTokenizer.from_pretrained(topics)
    ).train()
    assert model.config.topic_names == names and model.config.has_labels and model.config.id2label[0] == "bad"


def test_the_command_takes_seeds_and_categories(cli, encoder, tmp_path):
    rows = pd.DataFrame({"text": varied(200, 0)["text"]})
    rows.assign(kind=["Staff" if "service" in text else "other" for text in rows.text]).to_csv(
        data := tmp_path / "a.csv"
    )
    options = ["--topic-column", "kind", "--seed-concept", "noise=loud room", "--judge", "none"]
    printed = cli("discover", data, "--output", tmp_path / "out", "--model", encoder, *options)
    assert "Staff" in printed and "noise" in printed and "precision" in printed
    assert [path.name for path in (tmp_path / "out").glob("_*")] == ["_frozen_layers"]


def test_a_run_with_the_folders_edited_codebook_encodes_no_text_again(topics, encoder, tmp_path, monkeypatch):
    folder, texts = shutil.copytree(topics, tmp_path / "topics"), varied(300, 0)["text"][:]
    codebook = folder / "codebook.yaml"
    opening = codebook.read_text().splitlines()[0]
    codebook.write_text(edited := f"{opening}\n{yaml.safe_dump({'topics': CODEBOOK})}")
    fresh = workflows.discover(texts, tmp_path / "fresh", model=encoder, codebook=codebook)
    with pytest.raises(InputError, match="pass --overwrite"):
        workflows.discover(texts, folder, model=encoder, codebook=codebook)

    monkeypatch.setattr("concept_models.inference.frozen_cache.run_lower_layers", None)
    again = workflows.discover(texts, folder, model=encoder, codebook=codebook, overwrite=True)
    assert_same_weights(again, fresh)
    assert AutoModel.from_pretrained(folder).config.topic_names == [*SUBJECTS, "other"]
    assert codebook.read_text() == edited


def test_the_kept_states_are_private_and_bounded(topics, encoder, tmp_path, monkeypatch):
    folder, texts = shutil.copytree(topics, tmp_path / "topics"), reviews(40)["text"][:]
    earlier = set(folder.glob("_frozen_layers/*"))
    ignored = GitIgnoreSpec.from_lines((folder / ".gitignore").read_text().splitlines())
    assert earlier and all(ignored.match_file(file.relative_to(folder)) for file in earlier)

    workflows.discover(texts, folder, model=encoder, codebook=CODEBOOK, overwrite=True)
    later = set(folder.glob("_frozen_layers/*"))
    assert len(later) == len(earlier) and later.isdisjoint(earlier)

    monkeypatch.setattr("concept_models.workflows.discovering.MAX_KEPT_BYTES", 100)
    workflows.discover(texts, folder, model=encoder, codebook=CODEBOOK, overwrite=True)
    assert not (folder / "_frozen_layers").exists()


def test_texts_beyond_the_sample_are_counted_too(encoder, tmp_path, monkeypatch):
    monkeypatch.setattr("concept_models.workflows.discovering.SAMPLE_TOKENS", 500)
    texts = reviews(200)["text"][:]
    shares = workflows.discover(texts, tmp_path, model=encoder, codebook=CODEBOOK).config.concept_shares
    counted = workflows.themes(tmp_path, texts)["groups"][0]["topics"]
    assert {topic["id"]: topic["share"] for topic in counted} == pytest.approx(dict(enumerate(shares[:3])))


@pytest.mark.parametrize("name", ["discover", "train", "edit"])
def test_a_file_of_examples_is_read_once(cli, name, topics, encoder, data, tmp_path, monkeypatch):
    def read_tables(path, *others, **options):
        reads.append(path)
        return original(path, *others, **options)

    reads, original = [], loading.read_tables
    monkeypatch.setattr(loading, "read_tables", read_tables)
    topic = AutoModel.from_pretrained(topics).config.topic_names[0]
    (examples := tmp_path / "sorted.csv").write_text(f"text,topic\nloud room,{topic}\n")
    words = {
        "discover": [data, "--model", encoder],
        "train": [data, "--model", encoder, "--max-steps", 1],
        "edit": [topics, "--data", data],
    }[name]
    cli(name, *words, "--examples", examples, "--output", tmp_path / "out", "--judge", "none")
    assert list(map(str, reads)).count(str(examples)) == 1
    assert ["loud room", topic] in pd.read_csv(tmp_path / "out" / "readings.csv").values.tolist()


def test_readings_with_no_rows_may_be_given_back(encoder, tmp_path):
    texts, options = reviews(40)["text"][:], {"model": encoder, "codebook": list(SUBJECTS), "overwrite": True}
    first = workflows.discover(texts, tmp_path, **options)
    assert pd.read_csv(tmp_path / "readings.csv").empty
    assert_same_weights(workflows.discover(texts, tmp_path, examples=tmp_path / "readings.csv", **options), first)


def test_the_codebook_and_the_examples_may_be_data_frames(encoder, tmp_path):
    codebook, examples = pd.DataFrame({"name": SUBJECTS}), pd.DataFrame({"text": ["loud room"], "topic": ["room"]})
    topics = workflows.discover(reviews(40)["text"][:], tmp_path, model=encoder, codebook=codebook, examples=examples)
    assert topics.config.topic_names == [*SUBJECTS, "other"]
    assert pd.read_csv(tmp_path / "readings.csv").equals(examples)


def test_an_option_of_training_is_refused(data, tmp_path):
    with pytest.raises(InputError, match="trains nothing, so it takes no trainable_layers"):
        workflows.discover(data, tmp_path, trainable_layers=2)


def test_what_needs_labels_says_so(cli, topics, data, tmp_path):
    reviews(50).select_columns("text").to_csv(texts := tmp_path / "texts.csv")
    assert "concept-models discover" in cli("train", texts, "--output", tmp_path / "a", status=1)
    for command in (["evaluate"], ["enhance", "--output", tmp_path / "b"], ["mimic", "--output", tmp_path / "c"]):
        assert "has only topics" in cli(*command, topics, data, status=1)
    assert "its topics already" in cli(
        "train", data, "--model", topics, "--num-topics", 4, "--output", tmp_path / "d", status=1
    )


@pytest.mark.parametrize(
    ("text", "chosen"), [("the parcel is late", "DEFAULT"), ("荷物がまだ届きません", "MULTILINGUAL")]
)
def test_the_encoder_is_chosen_by_the_script_of_the_texts(cli, tmp_path, monkeypatch, text, chosen):
    monkeypatch.setattr(f"concept_models.training.new_model.{chosen}_ENCODER", "./chosen")
    pd.DataFrame({"text": [f"{text} {at}" for at in range(40)], "label": ["a", "b"] * 20}).to_csv(
        data := tmp_path / "a.csv", index=False
    )
    for command in ("discover", "train"):
        assert "no model at ./chosen" in cli(command, data, "--output", tmp_path / "out", status=1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("texts", "chosen"),
    [
        (["el paquete llegó tarde y nadie contesta", "quiero cancelar mi suscripción"], MULTILINGUAL_ENCODER),
        (["das Paket kam viel zu spät", "ich möchte mein Abo kündigen"], MULTILINGUAL_ENCODER),
        (["le colis est arrivé en retard", "je veux résilier mon abonnement"], MULTILINGUAL_ENCODER),
        (["paczka dotarła za późno", "chcę anulować subskrypcję"], MULTILINGUAL_ENCODER),
        (["Parcel late", "Login fails", "Refund missing", "Battery drains overnight"], DEFAULT_ENCODER),
        (["the kubectl initContainer is OOMKilled", "myfunc segfaults with valgrind"], DEFAULT_ENCODER),
        (["404", "500"], DEFAULT_ENCODER),
    ],
)
def test_another_language_gets_the_multilingual_encoder_but_terse_english_does_not(texts, chosen):
    assert choose_encoder(None, texts) == chosen
