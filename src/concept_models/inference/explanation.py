"""Turning a reading into the explanation that the pipeline and `explain --json` give."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from ..errors import InputError
from ..models.configuration_concept import is_doubtful
from ..models.modeling_concept import ConceptPreTrainedModel
from .presence import find_present
from .reading import Reading
from .topics import find_topic

SMALLEST_SPAN = 0.01
SIDES = ("text", "text_pair")


class Explanation(dict):
    """One prediction with what lies behind it. A plain dictionary that draws itself in a notebook."""

    pixels: np.ndarray | None = None  # (height, width, 3) of the image that was explained, to draw the patches on

    def _repr_html_(self) -> str:
        from ..reporting.notebook import render_explanation

        return render_explanation(self)


def find_concept(model: ConceptPreTrainedModel, concept: int | str) -> int:
    """The id of the concept with this id or name."""
    config = model.config
    if isinstance(concept, str) and not concept.strip().isdecimal():
        matches = [id_ for id_, name in enumerate(config.concept_names) if name.casefold() == concept.casefold()]
        live = [id_ for id_ in matches if id_ in config.live_concepts] or matches
        if len(live) != 1:
            raise InputError(f"{'Several concepts are' if live else 'No concept is'} named {concept!r}. Give an id.")
        return live[0]
    if not 0 <= int(concept) < config.num_concepts:
        raise InputError(f"There is no concept {concept}: the ids run from 0 to {config.num_concepts - 1}.")
    return int(concept)


def find_concepts(model: ConceptPreTrainedModel, reference: int | str) -> list[int]:
    """The concept with this id or name, or all of a topic's."""
    topic = find_topic(model.config, reference)
    return [find_concept(model, reference)] if topic is None else model.config.live_topics[topic]


class Explainer:
    """Explains one model's readings, as if the concepts in `without` were absent."""

    def __init__(self, model: ConceptPreTrainedModel, without: Collection[int | str] = ()) -> None:
        self._names: list[str] = model.config.concept_names
        self._name_scores = model.config.concept_name_scores or [None] * len(self._names)
        self._config = model.config
        self._labels = [model.config.id2label[label] for label in range(model.config.num_labels)]
        self._problem_type = model.problem_type
        self._weight, self._bias = (part.detach().cpu().double().numpy() for part in model.contribution_weights())
        self._absent = [concept for each in without for concept in find_concepts(model, each)]

    def __call__(self, reading: Reading) -> Explanation:
        activations = reading.activations.copy()
        activations[self._absent] = 0
        logits = self._weight @ activations + self._bias  # the explanation is the computation
        present = find_present(activations, self._config)
        active, spans = np.flatnonzero(activations > 0).tolist(), _spans(reading)

        def describe(concept: int, **more: float) -> dict[str, Any]:
            return {
                "id": concept,
                "name": self._names[concept],
                "topic": self._config.concept_topics[concept],
                "activation": float(activations[concept]),
                **more,
                "spans": spans[concept],
                "present": bool(present[concept]),
                "name_score": self._name_scores[concept],
                "doubtful": is_doubtful(self._name_scores[concept]),
            }

        def account(label: int) -> dict[str, Any]:
            adds = (self._weight[label] * activations).tolist()
            ranked = sorted(active, key=lambda concept: -abs(adds[concept]))
            concepts = [describe(concept, contribution=adds[concept]) for concept in ranked]
            return {"baseline": float(self._bias[label]), "concepts": concepts}

        texts = dict(zip(SIDES, reading.words.texts, strict=False))
        if not self._config.has_labels:
            ranked = sorted(active, key=lambda concept: -activations[concept])
            return Explanation(**texts, concepts=list(map(describe, ranked)))
        if self._problem_type == "regression" and len(logits) == 1:
            return Explanation(**texts, label=self._labels[0], score=float(logits[0]), **account(0))
        single_label = self._problem_type == "single_label_classification"
        values = softmax(logits) if single_label else logits if self._problem_type == "regression" else expit(logits)
        scores = dict(zip(self._labels, values.tolist(), strict=True))
        if single_label:
            best = int(logits.argmax())
            return Explanation(
                **texts, label=self._labels[best], score=float(values[best]), scores=scores, **account(best)
            )
        each = [{"label": name, "score": scores[name], **account(label)} for label, name in enumerate(self._labels)]
        predicted = [name for name in self._labels if self._problem_type == "regression" or scores[name] > 0.5]
        return Explanation(**texts, labels=predicted, scores=scores, explanations=each)


def _is_shown(reading: Reading) -> np.ndarray:
    """(words, concepts)"""
    # In a very long text every weight is small, so the cut-off follows the text's strongest word down.
    return reading.attention > min(SMALLEST_SPAN, 0.05 * reading.attention.max(initial=0))


def shown_words(reading: Reading, concept: int) -> list[int]:
    """The words that an explanation shows for a concept."""
    return np.flatnonzero(_is_shown(reading)[:, concept]).tolist()


def _spans(reading: Reading) -> dict[int, list[dict[str, Any]]]:
    """By concept."""
    words, concepts = np.nonzero(_is_shown(reading))
    places, weights = reading.words.spans[words].tolist(), reading.attention[words, concepts].tolist()
    spans = defaultdict(list)
    for concept, (side, start, end), weight in zip(concepts.tolist(), places, weights, strict=True):
        span = {"start": start, "end": end, "weight": weight}
        spans[concept].append({**span, "field": SIDES[side]} if len(reading.words.texts) > 1 else span)
    return spans
