"""What if, why not, and which clauses."""

import json

import pytest
import torch
from transformers import pipeline

from concept_models import InputError

TEXT = "Tasty food, but the room was loud."


@pytest.fixture(scope="module")
def explain(trained):
    return pipeline("concept-classification", model=trained)


def total(found):
    return found["baseline"] + sum(concept["contribution"] for concept in found["concepts"])


def test_why_not_explains_the_other_label_exactly(explain, cli, trained):
    usual = explain(TEXT)
    other = min(usual["scores"], key=usual["scores"].get)
    for found in (
        explain(TEXT, label=other.upper()),
        json.loads(cli("explain", trained, TEXT, "--label", other, "--json")),
    ):
        logits = torch.tensor([*usual["scores"].values()]).log()
        assert (found["label"], found["predicted"]) == (other, usual["label"])
        assert found["score"] == pytest.approx(usual["scores"][other], abs=1e-5)
        assert total(found) == pytest.approx((logits.min() - logits.mean()).item(), abs=1e-4)
    assert f"though it predicts {usual['label']}" in cli("explain", trained, TEXT, "--label", other)
    assert "no label 'great'" in cli("explain", trained, TEXT, "--label", "great", status=1)


def test_what_if_gives_a_concept_that_activation_and_leaves_the_rest(explain, cli, trained):
    usual = explain(TEXT)
    first, *rest = usual["concepts"]
    doubled = explain([TEXT], set_concepts={first["name"]: 2 * first["activation"]}, label=usual["label"])[0]
    assert doubled["concepts"][0]["contribution"] == pytest.approx(2 * first["contribution"], abs=1e-5)
    assert [span["weight"] for span in doubled["concepts"][0]["spans"]] == pytest.approx(
        [2 * span["weight"] for span in first["spans"]], abs=1e-5
    )
    assert total(doubled) == pytest.approx(total(usual) + first["contribution"], abs=1e-5)
    by_flag = [
        cli("explain", trained, TEXT, *flags, "--json")
        for flags in (["--set", f"{first['name']}=0"], ["--without", first["id"]])
    ]
    assert by_flag[0] == by_flag[1] and len(json.loads(by_flag[0])["concepts"]) == len(rest)


def test_a_concept_that_the_text_lacks_can_be_set_and_has_no_words(explain):
    [found] = explain([""], set_concepts={0: 1.5})[0]["concepts"]
    assert (found["id"], found["activation"], found["spans"], found["clauses"]) == (0, 1.5, [], [])


@pytest.mark.parametrize(
    ("given", "said"), [({0: -1}, "0 or more"), ({0: float("nan")}, "0 or more"), ({"topic:0": 1}, "several sides")]
)
def test_an_impossible_setting_is_refused(explain, given, said):
    with pytest.raises(InputError, match=said):
        explain(TEXT, set_concepts=given)


@pytest.mark.parametrize("flag", ["0", "=1", "0=much"])
def test_the_flag_needs_a_name_and_a_number(cli, trained, flag):
    assert "NAME=NUMBER" in cli("explain", trained, TEXT, "--set", flag, status=1)


def test_a_name_that_a_topic_and_one_of_its_concepts_share_means_the_topic(model, tokenizer):
    topic = model.config.concept_topics[int(model(**tokenizer(TEXT, return_tensors="pt")).concept_activations.argmax())]
    name, own = model.config.topic_names[topic], model.config.live_topics[topic]
    model.config.concept_names[own[0]] = name
    explain = pipeline("concept-classification", model=model, tokenizer=tokenizer)
    texts = ["tasty food, stale food, calm room, loud room, quick service, slow service"] * 2
    assert len({each["id"] for each in explain(texts)[0]["concepts"]} & set(own)) > 1
    assert not {each["id"] for each in explain(texts, without=[name])[0]["concepts"]} & set(own)


@pytest.mark.parametrize("as_list", [False, True])
def test_each_concept_has_the_clauses_that_hold_it(explain, as_list):
    found = explain([TEXT])[0] if as_list else explain(TEXT)
    clauses = [[TEXT[each["start"] : each["end"]] for each in concept["clauses"]] for concept in found["concepts"]]
    assert {clause for own in clauses for clause in own} == {"Tasty food", "but the room was loud."}
    for concept in found["concepts"]:
        strongest = max(concept["spans"], key=lambda span: span["weight"], default=None)
        assert not concept["clauses"] or any(
            each["start"] <= strongest["start"] < each["end"] for each in concept["clauses"]
        )


def test_an_explanation_prints_as_it_does_in_the_terminal(explain, cli, trained):
    assert str(explain(TEXT)) == cli("explain", trained, TEXT).rstrip()
