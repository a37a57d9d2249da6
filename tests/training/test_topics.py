"""The default recipe's topics, on a tiny encoder whose texts are about the food, the service and the room."""

import json

import pytest
import torch
from tiny import PLANTED, TOPICS, make_trainer, reviews
from transformers import AutoModel, pipeline

from concept_models import edit_concepts, grow_concepts, themes
from concept_models.concepts.discovery.pairing import pair_up
from concept_models.errors import InputError

CHOSEN = {"num_concepts": None}


def categorised(count, labelled):
    """The first rows name their topics, one of them in two spellings. The room is none of the user's."""
    cells = [
        "; ".join(name for name in ("Food", "service") if name.lower() in row["text"]) if at < labelled else ""
        for at, row in enumerate(reviews(count))
    ]
    cells[0] = cells[0].lower()
    return reviews(count).add_column("topic", cells)


@pytest.fixture(scope="module")
def folder(encoder, tmp_path_factory):
    output = tmp_path_factory.mktemp("topics")
    data = categorised(240, 120)
    trainer = make_trainer(encoder, output, data, {**CHOSEN, "num_topics": 3}, topic_column="topic", num_train_epochs=6)
    trainer.train()
    trainer.save_model()
    return output


@pytest.fixture
def model(folder):
    return AutoModel.from_pretrained(folder)


def explain(model, text):
    return pipeline("concept-classification", model=model, tokenizer=model.find_tokenizer())(text)


def held(model, text):
    return {model.config.topic_names[each["topic"]] for each in explain(model, text)["concepts"] if each["present"]}


def by_side(model, texts):
    """(texts, sides)"""
    tokens = model.find_tokenizer()(texts, padding=True, return_tensors="pt")
    return model(**tokens).concept_activations @ torch.eye(3)[model.config.concept_sides]


TEXTS = ["stale food, quick service.", "the room was loud", "tasty food and slow service", "zebra violin"]


def test_categories_become_topics_of_their_names_and_the_rest_is_discovered(model):
    config = model.config
    assert config.topic_names[:2] == ["Food", "service"] and config.topic_names[3:] == ["other"]
    assert "room" in config.topic_names[2] and config.other_topic == 3
    assert {config.concept_names[c] for c in config.live_topics[0]} <= {"Food: bad", "Food: good", "Food: mixed"}
    scores = config.training_summary["categories"]
    assert scores["rows"] == 24 and all(min(t["precision"], t["recall"]) >= 0.8 for t in scores["topics"])


def test_a_plain_clause_holds_one_topic_and_a_list_one_for_each_item(model):
    assert held(model, "the food was stale") == {"Food"}
    assert held(model, "stale food and slow service") == {"Food", "service"}


def test_a_clause_that_is_sorted_as_other_holds_no_topic_and_the_sum_is_exact(model):
    model = grow_concepts(model, model.find_tokenizer(), reviews(100), examples=[{"text": PLANTED, "topic": "other"}])
    found = explain(model, PLANTED)
    assert found["concepts"] and all(each["name"].startswith("other: ") for each in found["concepts"])
    assert not held(model, PLANTED)
    logits = model(**model.find_tokenizer()(PLANTED, return_tensors="pt")).logits[0]
    total = found["baseline"] + sum(each["contribution"] for each in found["concepts"])
    assert total == pytest.approx((logits.max() - logits.mean()).item(), abs=1e-5)


def test_the_command_lists_topics_and_takes_the_column_for_no_label(cli, encoder, tmp_path):
    categorised(100, 60).rename_column("label", "rating").select_columns(["text", "rating", "topic"]).to_csv(
        data := tmp_path / "data.csv"
    )
    arguments = ["train", data, "--model", encoder, "--judge", "none", "--max-steps", 2, "--output"]
    printed = cli(*arguments, tmp_path / "out", "--topic-column", "Topic")
    assert "your topics, on" in printed and "share of texts" in printed
    assert "## Topics" in (tmp_path / "out" / "README.md").read_text()
    assert "What the texts are about" in (tmp_path / "out" / "report.html").read_text()
    refused = [*arguments, tmp_path / "no", "--label-column", "rating"]
    assert "has no column 'theme'" in cli(*refused, "--topic-column", "theme", status=1)
    assert "You gave 2 topics" in cli(*refused, "--topic-column", "topic", "--num-topics", 1, status=1)
    assert "--num-topics is out of range" in cli(*refused, "--num-topics", 0, status=1)


@pytest.mark.parametrize("total", [2, 5, 9, 14])
def test_the_number_of_concepts_is_the_total(encoder, tmp_path, total):
    trainer = make_trainer(encoder, tmp_path, reviews(60), {"num_concepts": total}, max_steps=1)
    trainer.train()
    config = trainer.model.config
    assert config.num_concepts == len(config.concept_topics) == total and config.other_concepts


def test_with_many_sides_a_topic_gets_concepts_only_where_it_occurs():
    evidence = torch.tensor([[9.0, 5, 0, 0, 0.1], [0.2, 0, 7, 7, 0.1]])
    assert pair_up(evidence, None) == [(0, 0), (0, 1), (0, 4), (1, 2), (1, 3), (1, 4)]


def test_a_topic_is_renamed_and_disabled_as_a_whole(model):
    own, *_ = model.config.live_topics[0]
    edited = edit_concepts(model, rename={"topic:0": "Cooking", own: "mine"}, disable=["service"])
    names = [edited.config.concept_names[concept] for concept in edited.config.live_topics[0]]
    assert names[0] == "mine" and len(names) > 1 and all(name.startswith("Cooking: ") for name in names[1:])
    assert held(edited, "stale food, slow service") == {"Cooking"} and model.config.topic_names[0] == "Food"
    with pytest.raises(InputError, match="Topic 1 is named 'Service' too"):
        edit_concepts(model, rename={"topic:0": "Service"})
    with pytest.raises(InputError, match="no topic '9'"):
        edit_concepts(model, disable=["topic:9"])


def test_topics_are_merged_side_by_side(cli, folder, model, tmp_path):
    cli("edit", folder, "--merge", "topic:0,topic:1", "--output", tmp_path)
    merged = AutoModel.from_pretrained(tmp_path)
    assert held(merged, "stale food, quick service") == {"Food"} and 1 not in merged.config.live_topics
    torch.testing.assert_close(by_side(merged, TEXTS), by_side(model, TEXTS))
    with pytest.raises(InputError, match="either topics or concepts"):
        edit_concepts(model, merge=[["topic:0", 4]])


def test_a_split_topic_gets_a_new_one_on_each_of_its_sides(model):
    grown = grow_concepts(model, model.find_tokenizer(), reviews(100), split=["topic:0"])
    old, new = model.config, grown.config
    sides = [[new.concept_sides[concept] for concept in new.live_topics[topic]] for topic in (0, 4)]
    assert sides[0] == sides[1] and new.live_topics[4][0] == old.num_concepts and new.topic_names[:4] == old.topic_names
    assert {name for word in sum(TOPICS["food"], []) for name in held(grown, f"{word} food")} == {
        "Food",
        new.topic_names[4],
    }
    torch.testing.assert_close(by_side(grown, TEXTS), by_side(model, TEXTS))


def test_an_added_concept_takes_only_what_is_its_own(model):
    tokenizer, texts = model.find_tokenizer(), reviews(100, 3)["text"][:]
    grown = grow_concepts(model, tokenizer, reviews(100), add={"noise": ["loud room"]})
    taken = [text for text in texts if "noise" in held(grown, text)]
    assert taken and all("room" in text for text in taken)
    torch.testing.assert_close(by_side(grown, texts), by_side(model, texts))


def test_themes_counts_a_text_once_for_a_topic(model):
    [group] = themes(model, model.find_tokenizer(), ["tasty food, stale food", "slow service", "hello"])["groups"]
    assert {each["name"]: each["texts"] for each in group["topics"] if each["texts"]} == {"Food": 1, "service": 1}
    assert not any(each["name"].startswith("other") for each in group["concepts"])
    json.dumps(group)
