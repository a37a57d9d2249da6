"""A model whose findings are known beforehand: a clause holds a topic if it has its name. No encoder runs."""

import re
from functools import cache

import numpy as np
import torch

from concept_models import ModelForConceptClassification
from concept_models.analysis.findings import Findings

TOPICS = [
    *("delays", "staff", "seats", "bags", "food", "fares", "wifi", "lounge"),
    *("gates", "refunds", "phones", "pets", "music", "toilets", "taxis", "cancellations"),
]


@cache
def _model(encoder, is_regression):
    """Each topic speaks for the label "bad", or lowers the value. A text without any is "good"."""
    labels, weights = (["stars"], [-1.0]) if is_regression else (["bad", "good"], [1.0, -1.0])
    model = ModelForConceptClassification.from_backbone(
        encoder,
        num_concepts=len(TOPICS),
        id2label=dict(enumerate(labels)),
        problem_type="regression" if is_regression else "single_label_classification",
    )
    model.config.concept_names = TOPICS
    model.config.match_names()
    weight = torch.tensor(weights)
    model.contribution_weights = lambda: (weight[:, None].expand(-1, len(TOPICS)), -weight / 2)
    return model


def _find(model, tokenizer, rows):
    """Clauses end at a bar."""
    texts = rows.inputs["text"]
    clauses = [(row, clause) for row, text in enumerate(texts) for clause in re.finditer(r"[^| ]([^|]*[^| ])?", text)]
    places = np.array([(row, 0, *clause.span()) for row, clause in clauses])
    held = np.char.find(np.array([[clause[0]] for _, clause in clauses]), TOPICS) >= 0
    activations = np.zeros((len(texts), len(TOPICS)))
    holders = np.searchsorted(places[:, 0], np.indices(activations.shape)[0])  # else a text's first clause
    for clause, topic in np.argwhere(held):
        activations[places[clause, 0], topic], holders[places[clause, 0], topic] = 1, clause
    ones = np.ones(len(clauses), dtype=int)
    return Findings(
        activations=activations,
        holders=holders,
        places=places,
        words=ones,
        concepts=held.argmax(1),
        is_covered=held.any(1),
        merits=ones,
    )


def made_up_model(encoder, monkeypatch, is_regression=False):
    monkeypatch.setattr("concept_models.analysis.findings.find", _find)
    return _model(encoder, is_regression)


def texts_about(total, group, **counts):
    """`total` different texts, of which so many have each topic. They have one each, as far as there is room."""
    topics = [topic for topic, count in counts.items() for _ in range(count)]
    return [
        " | ".join([f"{at}", *(f"{topic} {at} again" for topic in topics[at::total]), f"@{group}"])
        for at in range(total)
    ]
