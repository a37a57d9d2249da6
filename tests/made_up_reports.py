"""Reports of a made-up model, whose every figure is known beforehand."""

import math
import re
from dataclasses import replace

from concept_models.judging.protocol import Exemplar, Span
from concept_models.reporting.report import ConceptSummary, Report

SINGLE, MULTI, REGRESSION = "single_label_classification", "multi_label_classification", "regression"


def spans_of(text, words):
    return [Span(*match.span(), 0.8) for match in re.finditer(r"\w+|\S", text) if match[0] in words]


def concept(id_, name, importance, weights, words):
    passage = f"🍝 so {words[0]} again"
    return ConceptSummary(id_, name, importance, weights, words, [Exemplar(passage, tuple(spans_of(passage, words)))])


CONCEPTS = [
    concept(0, "tasty food", 0.3, [-1.0, 1.0], ["lovely", "pasta", "😍", "טעים"]),
    concept(7, "long wait", 0.7, [1.5, -1.5], ["waited", "hour"]),
]


def explain(texts, task, labels, concepts):
    """What a model would say if each concept attended to exactly its own words."""
    fields = dict(zip(["text", "text_pair"], [texts] if isinstance(texts, str) else texts, strict=False))
    active = []
    for each in concepts:
        spans = [
            span._asdict() | ({"field": field} if len(fields) > 1 else {})
            for field, text in fields.items()
            for span in spans_of(text, each.words)
        ]
        if spans:
            active.append(
                (each.weights, {"id": each.id, "name": each.name, "activation": 0.8 * len(spans), "spans": spans})
            )
    accounts = []
    for label, name in enumerate(labels):
        parts = [part | {"contribution": weights[label] * part["activation"]} for weights, part in active]
        parts.sort(key=lambda part: -abs(part["contribution"]))
        logit = -0.25 + sum(part["contribution"] for part in parts)
        score = logit if task == REGRESSION else (1 + math.tanh(logit / 2)) / 2
        accounts.append({"label": name, "score": score, "baseline": -0.25, "concepts": parts})
    scores = {account["label"]: account["score"] for account in accounts}
    if task == SINGLE:
        return fields | max(accounts, key=lambda account: account["score"]) | {"scores": scores}
    if len(labels) == 1:
        return fields | accounts[0]
    predicted = [name for name in labels if task == REGRESSION or scores[name] > 0.5]
    return fields | {"labels": predicted, "scores": scores, "explanations": accounts}


def make_report(rows, task=SINGLE, labels=("bad", "good"), concepts=CONCEPTS, **changes):
    predictions = [(explain(texts, task, labels, concepts), truth) for texts, truth in rows]
    return replace(Report("Reviews", task, labels, concepts, {}, None, predictions, len(rows)), **changes)
