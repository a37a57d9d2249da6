"""Splitting a change in the predictions, between two sets of texts, over the concepts."""

from collections import Counter
from typing import Any

import numpy as np
import torch
from transformers import PreTrainedTokenizerBase

from ..concepts.phrases import clause_phrases, debris_mask
from ..data.encoded import plain_rows
from ..data.labels import MULTI_LABEL, SINGLE_LABEL
from ..errors import InputError
from ..inference.clause_table import cut_clauses
from ..inference.ignoring import as_trained
from ..inference.presence import find_present
from ..inference.present_code import use_present_code
from ..inference.reader import ModelReader
from ..inference.reading import Reading
from ..inference.tokenized import TokenizedTexts
from ..models.modeling_concept import ConceptPreTrainedModel
from ..models.placement import Inputs
from .rising import first_sightings, rising_phrases
from .themes import Chunks, Z, chunks_of, describe, read_chunks

# Without "other", a clause goes to its nearest concept, however far. Below this cosine, it is about something else.
LEAST_TOPIC_FIT = 0.25
KEPT_PHRASES = 20_000


def topic_fits(model: ConceptPreTrainedModel, tokenizer: PreTrainedTokenizerBase, clauses: list[str]) -> np.ndarray:
    """(clauses,) the cosine to the nearest topic. It is measured only for a model with topics but no "other"."""
    fits = np.ones(len(clauses))
    if not (clauses and hasattr(model, "topics") and model.config.other_topic is None):
        return fits
    reader, texts = ModelReader(model), TokenizedTexts(plain_rows(clauses), as_trained(tokenizer, model.config))

    def nearness(batch: list[int], inputs: Inputs) -> torch.Tensor:
        _, topics, *_ = model.topics.parts(reader.read_batch(batch, inputs))
        nearest = (topics.float() @ model.topics.concept_vectors()[model.config.live_concepts].T).amax(-1).cpu()
        votes = model.votes(inputs)
        return (nearest * votes).sum(1) / votes.sum(1).clamp_min(1e-6)

    for rows, found in reader.in_batches(texts, range(len(texts)), None, nearness):
        fits[rows] = found.numpy()
    return fits


class _Tally:
    """Sums over one set of texts. Of each text, only a hash is kept."""

    def __init__(self, model: ConceptPreTrainedModel, tokenizer: PreTrainedTokenizerBase, chunks: Chunks) -> None:
        self._model, self._tokenizer = model, tokenizer
        self.texts = self.words = self.uncovered_words = 0
        self.phrases: Counter[str] = Counter()  # in uncovered clauses, by the number of different texts
        self.copies: Counter[int] = Counter()  # by a text's hash
        # Over the different texts: (2, concepts), the sums of the activations and of their squares.
        self.moments = np.zeros((2, model.config.num_concepts))
        totals, predictions = np.zeros(model.config.num_concepts), np.zeros(model.config.num_labels)
        for rows, readings in read_chunks(model, tokenizer, chunks):
            activations = np.array([reading.activations for reading in readings.values()], dtype=float)
            are_new = first_sightings(rows, self.copies)
            totals += activations.sum(0)
            self.moments += [activations[are_new].sum(0), np.square(activations[are_new]).sum(0)]
            predictions += self._predictions(np.array([reading.logits for reading in readings.values()])).sum(0)
            self.texts += len(readings)
            self._count_uncovered(readings, are_new)
        if self.texts < 2:
            raise InputError("A comparison needs at least two texts on each side.")
        self.means, self.predictions = totals / self.texts, predictions / self.texts

    def _predictions(self, logits: np.ndarray) -> np.ndarray:
        """(texts, labels): 1 for a predicted label, or a regression's value."""
        if self._model.problem_type == SINGLE_LABEL:
            return np.arange(logits.shape[1]) == logits.argmax(1)[:, None]
        return logits > 0 if self._model.problem_type == MULTI_LABEL else logits.astype(float)

    def _count_uncovered(self, readings: dict[int, Reading], are_new: np.ndarray) -> None:
        found: dict[int, set[str]] = {}
        debris: dict[int, list[np.ndarray]] = {}
        clauses = list(cut_clauses(self._model, self._tokenizer, readings))
        fits = topic_fits(self._model, self._tokenizer, [clause.text for clause, _ in clauses])
        for (clause, activations), fit in zip(clauses, fits, strict=True):
            reading = readings[clause.row]
            self.words += len(clause.words)
            if fit < LEAST_TOPIC_FIT or not find_present(activations, self._model.config).any():
                self.uncovered_words += len(clause.words)
                if clause.row not in debris:
                    debris[clause.row] = list(map(debris_mask, reading.words.texts))
                found.setdefault(clause.row, set()).update(dict(clause_phrases(reading, clause, debris[clause.row])))
        self.phrases.update(phrase for row in found if are_new[row] for phrase in sorted(found[row]))
        if len(self.phrases) > 2 * KEPT_PHRASES:
            self.phrases = Counter(dict(self.phrases.most_common(KEPT_PHRASES)))


def standard_errors(moments: np.ndarray, old: Counter[int], new: Counter[int]) -> np.ndarray:
    """(concepts,) of the difference between two means, from both sides' `moments` and each one's copies of its texts.

    The spread is that of both sides together, since a small side may lack a concept altogether and so show none.
    """
    different = len(old) + len(new)
    variances = (moments[1] - moments[0] ** 2 / different).clip(min=0) / max(1, different - 1)
    old_total, new_total = old.total(), new.total()
    # Copies move together, so a text weighs by all of its copies at once. On both sides, they cancel.
    weight = sum((new[text] / new_total - old[text] / old_total) ** 2 for text in old.keys() | new.keys())
    return np.sqrt(variances * max(weight, 1 / old_total + 1 / new_total))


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
    reaches = Z * np.abs(weight) * standard_errors(old.moments + new.moments, old.copies, new.copies)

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
            "phrases": rising_phrases(old.phrases + new.phrases, before, after),
        },
    }
