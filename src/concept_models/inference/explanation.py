"""Turning a reading into the explanation that the pipeline and `explain --json` give."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping
from numbers import Real
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from ..data.labelling import find_label
from ..data.tables import listing
from ..errors import InputError
from ..models.configuration_concept import is_doubtful
from ..models.modeling_concept import ConceptPreTrainedModel
from .clause_table import CLAUSE_ENDINGS
from .presence import PASSING_MENTION, find_present
from .reading import Reading
from .topics import find_topic

SMALLEST_SPAN = 0.01
SIDES = ("text", "text_pair")


class Explanation(dict):
    """One prediction with what lies behind it. A plain dictionary, which prints as a table and draws itself."""

    pixels: np.ndarray | None = None  # (height, width, 3) of the image that was explained, to draw the patches on

    def _repr_html_(self) -> str:
        from ..reporting.notebook import render_explanation

        return render_explanation(self)

    def __str__(self) -> str:
        from ..reporting.terminal import explanation_text

        return explanation_text(self)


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


def _given_activations(model: ConceptPreTrainedModel, values: Mapping[int | str, Any]) -> dict[int, float]:
    """By concept."""
    activations: dict[int, float] = {}
    for reference, value in values.items():
        concepts = find_concepts(model, reference)
        if not (isinstance(value, Real) and 0 <= float(value) < math.inf):
            raise InputError(f"An activation is a number, 0 or more, but that for {reference!r} is {value!r}.")
        if value and len(concepts) > 1:
            names = listing([model.config.concept_names[concept] for concept in concepts])
            raise InputError(f"{reference!r} is a topic with several sides. Set one of its concepts: {names}.")
        if value and concepts[0] not in model.config.live_concepts:
            raise InputError(f"Concept {concepts[0]} is disabled, or merged into another, so it cannot be set.")
        activations |= dict.fromkeys(concepts, float(value))
    return activations


class Explainer:
    """Explains one model's readings.

    Args:
        without: Concepts or topics to take as absent.
        set_concepts: Activations to take in place of the model's own, by concept.
        label: The label to explain, in place of the predicted one.
    """

    def __init__(
        self, model: ConceptPreTrainedModel, without: Collection[int | str] | int | str | None = None,
        set_concepts: Mapping[int | str, float] | None = None, label: Any = None,
    ) -> None:  # fmt: skip
        self._config, self._problem_type = model.config, model.problem_type
        self._labels = [model.config.id2label[at] for at in range(model.config.num_labels)]
        self._weight, self._bias = (part.detach().cpu().double().numpy() for part in model.contribution_weights())
        absent = [without] if isinstance(without, int | str) else without or ()
        self._given = _given_activations(model, {**(set_concepts or {}), **dict.fromkeys(absent, 0)})
        self._label = None if label is None else find_label(model, label)

    def __call__(self, reading: Reading) -> Explanation:
        activations = reading.activations.copy()
        activations[list(self._given)] = list(self._given.values())
        logits = self._weight @ activations + self._bias  # the explanation is the computation
        concepts = self._describe(reading, activations)

        def account(label: int) -> dict[str, Any]:
            adds = [
                each | {"contribution": float(self._weight[label, each["id"]]) * each["activation"]}
                for each in concepts
            ]
            ranked = sorted(adds, key=lambda each: -abs(each["contribution"]))
            return {"baseline": float(self._bias[label]), "concepts": ranked}

        texts = dict(zip(SIDES, reading.words.texts, strict=False))
        if not self._config.has_labels:
            return Explanation(**texts, concepts=sorted(concepts, key=lambda each: -each["activation"]))
        if self._problem_type == "regression" and len(logits) == 1:
            return Explanation(**texts, label=self._labels[0], score=float(logits[0]), **account(0))
        single_label = self._problem_type == "single_label_classification"
        values = softmax(logits) if single_label else logits if self._problem_type == "regression" else expit(logits)
        scores = dict(zip(self._labels, values.tolist(), strict=True))
        if single_label:
            best = int(logits.argmax())
            label, asked = (best, {}) if self._label is None else (self._label, {"predicted": self._labels[best]})
            name = self._labels[label]
            return Explanation(**texts, label=name, score=scores[name], **asked, scores=scores, **account(label))
        explained = range(len(logits)) if self._label is None else [self._label]
        each = [{"label": self._labels[at], "score": float(values[at]), **account(at)} for at in explained]
        predicted = [name for name in self._labels if self._problem_type == "regression" or scores[name] > 0.5]
        return Explanation(**texts, labels=predicted, scores=scores, explanations=each)

    def _describe(self, reading: Reading, activations: np.ndarray) -> list[dict[str, Any]]:
        """Each active concept, with all that is the same for every label."""
        config, present = self._config, find_present(activations, self._config)
        spans, clauses = _spans(reading), _clauses(reading)
        for concept in self._given.keys() & spans.keys():  # so that the weights still add up to the activation
            for span in spans[concept]:
                span["weight"] *= float(activations[concept] / reading.activations[concept])
        return [
            {
                "id": concept,
                "name": config.concept_names[concept],
                "topic": config.concept_topics[concept],
                "activation": float(activations[concept]),
                "spans": spans[concept],
                "clauses": clauses[concept],
                "present": bool(present[concept]),
                "name_score": config.concept_name_scores[concept],
                "doubtful": is_doubtful(config.concept_name_scores[concept]),
            }
            for concept in np.flatnonzero(activations > 0).tolist()
        ]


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
        spans[concept].append(_place(reading, side, start, end) | {"weight": weight})
    return spans


def _clauses(reading: Reading) -> dict[int, list[dict[str, Any]]]:
    """By concept, the clauses in which it is more than a trace beside the strongest."""
    activations, clauses = reading.clause_activations, defaultdict(list)
    holds = activations > PASSING_MENTION * activations.max(1, keepdims=True, initial=0)
    for words, own in zip(reading.clauses, holds, strict=True):
        (side, start, _), (_, _, end) = reading.words.spans[[words[0], words[-1]]].tolist()
        end = start + len(reading.words.texts[side][start:end].rstrip(CLAUSE_ENDINGS))
        for concept in np.flatnonzero(own).tolist():
            clauses[concept].append(_place(reading, side, start, end))
    return clauses


def _place(reading: Reading, side: int, start: int, end: int) -> dict[str, Any]:
    return {"start": start, "end": end} | ({"field": SIDES[side]} if len(reading.words.texts) > 1 else {})
