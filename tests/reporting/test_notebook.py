"""The notebook view of one explanation."""

import html
import re

import pytest

from concept_models.reporting.notebook import render_explanation

TEXT = "😍 Lovely pasta, but we waited."


def concept(id_, name, contribution, *spans, **more):
    spans = [{"start": start, "end": end, "weight": 0.5, **more} for start, end in spans]
    return {"id": id_, "name": name, "activation": 0.5 * len(spans), "contribution": contribution, "spans": spans}


CONCEPTS = [concept(7, "long wait", 0.9, (23, 29)), concept(0, "tasty food", -0.4, (2, 8), (9, 14), (23, 29))]
ACCOUNT = {"label": "bad", "score": 0.6, "baseline": 0.1, "concepts": CONCEPTS}
SINGLE = {"text": TEXT, "scores": {"bad": 0.6, "good": 0.4}, **ACCOUNT}


def marks(fragment):
    return re.findall(r'data-tag="([^"]*)"[^>]*>([^<]*)</mark>', fragment)


def visible(fragment):
    return html.unescape(re.sub(r"<style>.*?</style>|<[^>]*>", "", fragment, flags=re.DOTALL))


def amounts(fragment):
    return [float(amount.replace("−", "-")) for amount in re.findall(r'class="cm-amount">([^<]*)', fragment)]


def test_a_word_goes_to_the_concept_that_it_moves_most():
    fragment = render_explanation(SINGLE)
    assert marks(fragment) == [("▼#0", "Lovely pasta"), ("▲#7", "waited")]
    assert TEXT in visible(fragment)
    assert "60% likely" in fragment
    assert amounts(fragment) == [0.1, 0.9, -0.4, 0.6]


def test_small_concepts_share_a_bar_and_the_total_holds():
    fragment = render_explanation(SINGLE | {"concepts": [concept(id_, "c", 0.25, (2, 8)) for id_ in range(20)]})
    *steps, total = amounts(fragment)
    assert "14 other concepts" in fragment
    assert "▲#19\xa0c" in visible(fragment)
    assert sum(steps) == pytest.approx(total) == 5.1


def test_regression_of_a_pair():
    concepts = [concept(1, "negation", 0.5, (0, 3), field="text_pair")]
    fragment = render_explanation({"text": "yes", "text_pair": "not so", **ACCOUNT, "concepts": concepts})
    assert marks(fragment) == [("▲#1", "not")]
    assert "likely" not in fragment


def test_multi_label_opens_the_predicted_labels_and_counts_those_left_out():
    accounts = [ACCOUNT | {"label": f"l{label}", "score": 0.9 if label > 77 else 0.1} for label in range(80)]
    scores = {account["label"]: account["score"] for account in accounts}
    fragment = render_explanation({"text": TEXT, "labels": ["l78", "l79"], "scores": scores, "explanations": accounts})
    assert fragment.count("<details open>") == 2
    assert "not shown: 74" in fragment


def test_an_empty_text_without_concepts():
    assert amounts(render_explanation(SINGLE | {"text": "", "baseline": 0.0, "concepts": []})) == [0, 0]


def test_markup_stays_text():
    markup = '"></style><script>x</script><!--'
    fragment = render_explanation(
        SINGLE | {"text": markup, "label": markup, "concepts": [concept(1, markup, 1, (2, 9))]}
    )
    assert "<script" not in fragment
    assert "<!--" not in fragment
    assert visible(fragment).count(markup) == 3
