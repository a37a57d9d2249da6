import csv
import datetime
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from tiny import reviews
from transformers import AutoModel, pipeline

from concept_models import InputError, compare, grow_concepts, themes
from concept_models.analysis.findings import topic_fits
from concept_models.analysis.questions import Grouping
from concept_models.concepts.editing import merge_in_place


def texts(loud, count=100):
    return [
        f"{'loud' if row < loud else 'calm'} room, tasty food{'.' * (row // 10 + 1)}{',' * (row % 10)}"
        for row in range(count)
    ]


def test_counts_are_those_of_the_explanations(model, tokenizer):
    given = list(dict.fromkeys(reviews(80, 3)["text"]))[:60]
    [group] = themes(model, tokenizer, [*given, " "])["groups"]
    explained = pipeline("concept-classification", model=model, tokenizer=tokenizer)(given)
    present = [concept["id"] for each in explained for concept in each["concepts"] if concept["present"]]
    assert (group["name"], group["texts"]) == ("all", 60) and 60 <= len(present) <= 200
    for concept in group["concepts"]:
        interval = binomtest(concept["texts"], 60).proportion_ci(method="wilson")
        assert concept["texts"] == present.count(concept["id"])
        assert [concept["low"], concept["high"]] == pytest.approx(list(interval))
    assert any(group["concepts"][0]["example"] in text for text in given)


@pytest.mark.parametrize("word", ["loud", "calm"])
def test_a_typical_clause_has_one_of_its_concepts_top_words(model, tokenizer, word):
    merge_in_place(model, model.config.live_concepts)
    model.config.concept_words = [[word]] * model.config.num_concepts
    model.config.concept_thresholds = [0.0] * model.config.num_concepts
    given = [f"the {noun} was very {adjective}" for noun in ("room", "food") for adjective in ("loud", "calm")]
    [concept] = themes(model, tokenizer, given)["groups"][0]["concepts"]
    assert concept["example"].endswith(word)


@pytest.mark.parametrize(
    "cells",
    [
        ["2026-03-04", "2026-03-25T10:00:00Z", "2026/4/1"],
        ["04/03/2026", "25/03/2026 10:00", "1/4/2026"],
        ["46085", 46106.5, 46113],
        ["3/4/26", "3/25/26", "4/1/26"],
        ["04.03.2026", "05.03.2026", "01.04.2026"],
        ["4 March 2026", "Mar 25, 2026", "01-Apr-26"],
        [datetime.date(2026, 3, 4), datetime.datetime(2026, 3, 25, 9), pd.Timestamp("2026-04-01")],
    ],
)
def test_dates_are_grouped_by_month(cells):
    assert list(map(Grouping("Date", cells), cells)) == ["2026-03", "2026-03", "2026-04"]


def test_other_cells_are_grouped_by_value_and_unclear_dates_are_refused():
    cells = ["Web", "web ", "Web", None, 2.0, "May", "1.2.3"]
    assert list(map(Grouping("by", cells), cells)) == ["Web", "Web", "Web", "(blank)", "2", "May", "1.2.3"]
    with pytest.raises(InputError, match="day or with its month"):
        Grouping("when", ["03/04/2026", "05/04/2026"])
    with pytest.raises(InputError, match="more than 1,000"):
        Grouping("id", range(5000))


def test_changes_add_up_and_point_at_what_changed(model, tokenizer):
    before, after = texts(10), texts(40)
    result = compare(model, tokenizer, before, after)
    logits = [model(**tokenizer(each, padding=True, return_tensors="pt")).logits.detach() for each in (before, after)]
    change = logits[1].mean(0) - logits[0].mean(0)
    explain = pipeline("concept-classification", model=model, tokenizer=tokenizer)
    rooms = {explain(text)["concepts"][0]["id"] for text in ("loud room,", "calm room,")}
    for label, account in enumerate(result["labels"]):
        assert account["change"] == pytest.approx(float(change[label] - change.mean()), abs=1e-4)
        assert account["change"] == pytest.approx(sum(concept["change"] for concept in account["concepts"]))
        assert account["after"] == pytest.approx(float((logits[1].argmax(1) == label).float().mean()))
    first = result["labels"][model.config.label2id["good"]]["concepts"][0]
    assert first["id"] in rooms and first["low"] < first["change"] < first["high"] < 0


def test_intervals_seldom_exclude_zero_when_nothing_changed(model, tokenizer):
    draws = [reviews(80, seed)["text"][:] for seed in range(40)]
    results = [compare(model, tokenizer, *draws[at : at + 2])["labels"][0]["concepts"] for at in range(0, 40, 2)]
    assert 0 < np.mean([each["low"] > 0 or each["high"] < 0 for found in results for each in found]) < 0.12


@pytest.mark.parametrize("has_other", [True, False])
def test_text_that_no_concept_covers_is_counted_with_its_phrases(model, tokenizer, monkeypatch, has_other):
    if has_other:
        model = grow_concepts(model, tokenizer, reviews(100), examples=[{"text": "zebra.", "topic": "other"}])
    else:
        model = AutoModel.from_pretrained(Path(__file__).parents[1] / "formats" / "model-2")
        known, new = topic_fits(model, tokenizer, ["loud room", "zebra"])
        monkeypatch.setattr("concept_models.analysis.findings.LEAST_TOPIC_FIT", (known + new) / 2)
    usual, unusual = (
        [f"{text}. @user{count}" if has_other else text + "." * count for count in range(9)]
        for text in ("loud room", "zebra")
    )
    found = compare(model, tokenizer, usual, usual + unusual)["uncovered"]
    assert found["before"] == 0 < found["after"] and found["phrases"] == [{"phrase": "zebra", "before": 0, "after": 9}]


def test_the_commands_print_and_write_the_same_figures(cli, trained, tmp_path):
    rows = pd.DataFrame({"text": texts(30), "team": ["=1+1", "b"] * 50})
    rows.to_csv(before := tmp_path / "before.csv", index=False)
    rows[:40].to_json(after := tmp_path / "after.jsonl", orient="records", lines=True)
    groups = json.loads(cli("themes", trained, before, "--by", "Team", "--json", "--output", tmp_path / "t.csv"))[
        "groups"
    ]
    assert [(group["name"], group["texts"]) for group in groups] == [("=1+1", 50), ("b", 50)]
    first = next(csv.DictReader((tmp_path / "t.csv").open(encoding="utf-8-sig")))
    assert (first["group"], int(first["texts"])) == ("'=1+1", groups[0]["concepts"][0]["texts"])
    assert "typical clause" in cli("themes", trained, before)
    assert "No concept covers" in cli("compare", trained, before, after, "--output", tmp_path / "c.csv")
    assert "--overwrite" in cli("compare", trained, before, after, "--output", tmp_path / "c.csv", status=1)
    assert "being read" in cli("themes", trained, before, "--output", before, "--overwrite", status=1)
    assert "no column 'when'" in cli("themes", trained, before, "--by", "when", status=1)


def test_copies_do_not_narrow_an_interval(model, tokenizer):
    texts = ["stale food", "tasty food", "loud room"]
    once, often = (themes(model, tokenizer, texts * times)["groups"][0]["topics"][0] for times in (1, 200))
    assert often["texts"] == 200 * once["texts"] and once["high"] - once["low"] > 0.5
    assert (often["low"], often["high"]) == pytest.approx((once["low"], once["high"]))


def test_whatever_is_counted_has_an_example_even_if_it_leads_in_no_clause(model, tokenizer):
    model.config.concept_thresholds = [0.0] * model.config.num_concepts
    result = compare(model, tokenizer, ["loud room", "@ann"], ["calm room", "zebra, tasty food"])
    changes = result["topics"] + [cause for label in result["labels"] for cause in label["causes"]]
    for side in ("before", "after"):
        assert [bool(each["examples"][side]) for each in changes] == [bool(each["texts"][side]) for each in changes]


def test_an_example_marks_the_clause_of_its_topic(model, tokenizer):
    clauses = ["the room was loud", "the food was tasty"]
    alone = [themes(model, tokenizer, [clause])["groups"][0]["concepts"][0]["id"] for clause in clauses]
    [group] = themes(model, tokenizer, ["slow service", ", ".join(clauses)])["groups"]
    examples = {each["id"]: each["example"] for each in group["concepts"]}
    assert [examples[concept] for concept in alone] == clauses


def test_a_topic_is_quoted_from_its_commonest_side(model, tokenizer):
    calm, loud = ([f"{word} room @user{at}" for at in range(6)] for word in ("calm", "loud"))
    topics = compare(model, tokenizer, calm[:5] + loud[5:], loud[:5] + calm[5:])["topics"]
    examples = max(topics, key=lambda topic: sum(topic["texts"].values()))["examples"]
    assert [{each["text"][:4] for each in examples[side]} for side in ("before", "after")] == [{"calm"}, {"loud"}]
