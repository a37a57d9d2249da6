"""Splitting a change in the predictions, between two sets of texts, over the concepts."""

from collections import Counter
from typing import Any

import numpy as np
from transformers import PreTrainedTokenizerBase

from ..data.labels import MULTI_LABEL, SINGLE_LABEL
from ..errors import InputError
from ..models.modeling_concept import ConceptPreTrainedModel
from .clauses import cut_clauses
from .phrases import clause_phrases, debris_mask
from .presence import find_present
from .present_code import use_present_code
from .reading import Reading
from .themes import Chunks, Z, chunks_of, describe, read_chunks

# Without "other", a clause goes to its nearest concept, however far. Below this cosine, it is about something else.
LEAST_TOPIC_FIT = 0.25
KEPT_PHRASES = 20_000
SHOWN_PHRASES = 10


class _Tally:
    """Sums over one set of texts, in memory that does not grow with their number."""

    def __init__(self, model: ConceptPreTrainedModel, tokenizer: PreTrainedTokenizerBase, chunks: Chunks) -> None:
        self._model, self._tokenizer = model, tokenizer
        self.texts = self.words = self.uncovered_words = 0
        self.phrases: Counter[str] = Counter()  # in uncovered clauses, by the number of texts
        totals, squares = np.zeros((2, model.config.num_concepts))
        predictions = np.zeros(model.config.num_labels)
        with_topic_fit = hasattr(model, "topics") and model.config.other_topic is None
        for _, readings in read_chunks(model, tokenizer, chunks, with_topic_fit):
            activations = np.array([reading.activations for reading in readings.values()])
            totals += activations.sum(0)
            squares += np.square(activations).sum(0)
            predictions += self._predictions(np.array([reading.logits for reading in readings.values()])).sum(0)
            self.texts += len(readings)
            self._count_uncovered(readings)
        if self.texts < 2:
            raise InputError("A comparison needs at least two texts on each side.")
        self.means, self.predictions = totals / self.texts, predictions / self.texts
        self.squared_errors = (squares / self.texts - self.means**2).clip(min=0) / (self.texts - 1)  # of the means

    def _predictions(self, logits: np.ndarray) -> np.ndarray:
        """(texts, labels): 1 for a predicted label, or a regression's value."""
        if self._model.problem_type == SINGLE_LABEL:
            return np.arange(logits.shape[1]) == logits.argmax(1)[:, None]
        return logits > 0 if self._model.problem_type == MULTI_LABEL else logits.astype(float)

    def _count_uncovered(self, readings: dict[int, Reading]) -> None:
        found: dict[int, set[str]] = {}
        debris: dict[int, list[np.ndarray]] = {}
        for clause, activations in cut_clauses(self._model, self._tokenizer, readings):
            reading = readings[clause.row]
            self.words += len(clause.words)
            is_off_topic = reading.topic_fit is not None and reading.topic_fit[clause.words].mean() < LEAST_TOPIC_FIT
            if is_off_topic or not find_present(activations, self._model.config).any():
                self.uncovered_words += len(clause.words)
                if clause.row not in debris:
                    debris[clause.row] = list(map(debris_mask, reading.words.texts))
                found.setdefault(clause.row, set()).update(dict(clause_phrases(reading, clause, debris[clause.row])))
        self.phrases.update(phrase for phrases in found.values() for phrase in sorted(phrases))
        if len(self.phrases) > 2 * KEPT_PHRASES:
            self.phrases = Counter(dict(self.phrases.most_common(KEPT_PHRASES)))


def compare(
    model: ConceptPreTrainedModel, tokenizer: PreTrainedTokenizerBase, before: Any, after: Any
) -> dict[str, Any]:
    """Which concepts account for the change in each label, with 95% intervals. This is `compare --json`.

    `before` and `after` are each a list of texts, a list of dictionaries, or a `Dataset`.
    """
    return compare_chunks(use_present_code(model), tokenizer, chunks_of(before), chunks_of(after))


def compare_chunks(
    model: ConceptPreTrainedModel, tokenizer: PreTrainedTokenizerBase, before: Chunks, after: Chunks
) -> dict[str, Any]:
    for chunks in (before, after):  # a mistake in the second should not wait for the first to be read
        next(iter(chunks()))
    old, new = _Tally(model, tokenizer, before), _Tally(model, tokenizer, after)
    weight = model.contribution_weights()[0].detach().cpu().double().numpy()  # (labels, concepts)
    changes = weight * (new.means - old.means)
    reaches = Z * np.abs(weight) * np.sqrt(old.squared_errors + new.squared_errors)

    def account(label: int) -> dict[str, Any]:
        concepts = []
        for concept in sorted(model.config.live_concepts, key=lambda concept: -abs(changes[label, concept])):
            change, reach = float(changes[label, concept]), float(reaches[label, concept])
            concepts.append(
                describe(model, concept) | {"change": change, "low": change - reach, "high": change + reach}
            )
        shares = {"before": float(old.predictions[label]), "after": float(new.predictions[label])}
        total = sum(concept["change"] for concept in concepts)
        return {"label": model.config.id2label[label], **shares, "change": total, "concepts": concepts}

    return {
        "texts": {"before": old.texts, "after": new.texts},
        "labels": [account(label) for label in range(model.config.num_labels)],
        "uncovered": {
            "before": old.uncovered_words / max(1, old.words),
            "after": new.uncovered_words / max(1, new.words),
            "phrases": _rising_phrases(old, new),
        },
    }


def _rising_phrases(old: _Tally, new: _Tally) -> list[dict[str, Any]]:
    """The commonest phrases that no concept covers, where they rose by more than chance. None is a part of another."""
    ratio = new.texts / old.texts
    excess = {phrase: count - ratio * old.phrases[phrase] for phrase, count in new.phrases.items()}
    errors = {phrase: (count + ratio**2 * old.phrases[phrase]) ** 0.5 for phrase, count in new.phrases.items()}
    rising = [phrase for phrase in excess if excess[phrase] > Z * errors[phrase]]
    chosen: list[str] = []
    # A longer phrase wins where it is nearly as common as its words.
    for phrase in sorted(rising, key=lambda phrase: -excess[phrase] * 1.2 ** phrase.count(" ")):
        if len(chosen) < SHOWN_PHRASES and not any(set(phrase.split()) & set(other.split()) for other in chosen):
            chosen.append(phrase)
    return [{"phrase": phrase, "before": old.phrases[phrase], "after": new.phrases[phrase]} for phrase in chosen]
