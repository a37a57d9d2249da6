"""Accounting for a change between two sets of texts: by topic in the share of texts, and by concept in the logits."""

from collections.abc import Iterable, Iterator
from itertools import chain, starmap
from typing import Any

import numpy as np
from transformers import PreTrainedTokenizerBase

from ..data.labels import REGRESSION
from ..errors import InputError
from ..inference.presence import find_present
from ..models.configuration_concept import VERDICT_TOPIC
from ..models.modeling_concept import ConceptPreTrainedModel
from .findings import Finder
from .questions import ChosenRows, Chunks, Question, chunks_of
from .rising import Uncovered
from .statistics import Z, standard_errors
from .tally import Chunk, Example, Examples, Tally, as_passages, read_chunks
from .themes import describe, describe_topics

BEFORE_AND_AFTER = ("before", "after")
NO_TOPIC = "no topic"


def compare(
    model: ConceptPreTrainedModel, tokenizer: PreTrainedTokenizerBase, before: Any, after: Any, **question: Any
) -> dict[str, Any]:
    """Which topics and concepts account for the change in each label, with 95% intervals. This is `compare --json`.

    `before` and `after` are each a list of texts, a list of dictionaries, a data frame or a `Dataset`. `question` may
    have `where` and `label`, as for `themes`.
    """
    return compare_two(Finder(model, tokenizer), chunks_of(before), chunks_of(after), Question(**question))


def compare_two(finder: Finder, before: Chunks, after: Chunks, question: Question) -> dict[str, Any]:
    """Two sets of texts."""
    label, sources = question.label_id(finder.model), [ChosenRows(chunks, question) for chunks in (before, after)]

    def read(side: int) -> Iterator[Chunk]:
        is_chosen = sources[side].is_chosen
        for chunk in read_chunks(finder, sources[side].chunks, None if is_chosen is None else is_chosen - 1, label):
            yield chunk._replace(groups=np.where(chunk.groups < 0, -1, side))

    return _account(finder, chain(read(0), read(1)), question)


def compare_within(finder: Finder, chunks: Chunks, question: Question, before: str, after: str) -> dict[str, Any]:
    """The rows of one set that have either of two values in the question's column."""
    label, rows = question.label_id(finder.model), ChosenRows(chunks, question)
    is_before, is_after = rows.with_value(before), rows.with_value(after)
    if (is_before & is_after).any():
        raise InputError(f"Some rows belong both to {before!r} and to {after!r}.")
    return _account(finder, read_chunks(finder, chunks, is_before + 2 * is_after - 1, label), question)


class _Changes:
    """Sums over the texts before and after. Those named `distinct` count a text's copies once."""

    def __init__(self, finder: Finder) -> None:
        self._model, config = finder.model, finder.model.config
        self.tally, self.uncovered = Tally(config, 2), Uncovered(finder)
        self.weight = self._model.contribution_weights()[0].detach().cpu().double().numpy()  # (labels, concepts)
        self.activations, self.predictions = np.zeros((2, config.num_concepts)), np.zeros((2, config.num_labels))
        self.moments = np.zeros((2, config.num_concepts))  # the distinct texts' activations, and their squares
        self.causes = np.zeros((2, config.num_labels, len(self.tally.topics) + 1), dtype=int)  # the last is no topic
        self.distinct_causes = np.zeros(self.causes.shape[1:], dtype=int)
        self.cause_examples = Examples()  # by side, label and cause
        self._is_verdict = np.array([config.topic_names[topic] == VERDICT_TOPIC for topic in self.tally.topics])

    def add(self, chunk: Chunk) -> None:
        is_new, activations = self.tally.add(chunk), chunk.findings.activations.astype(float)
        for side in (0, 1):
            self.activations[side] += activations[chunk.groups == side].sum(0)
            self.predictions[side] += chunk.predictions[chunk.groups == side].sum(0)
        self.moments += [activations[is_new].sum(0), np.square(activations[is_new]).sum(0)]
        self.uncovered.add(chunk, is_new)
        if self._model.problem_type != REGRESSION:
            self._add_causes(chunk, is_new)

    def _add_causes(self, chunk: Chunk, is_new: np.ndarray) -> None:
        """A text's cause is the topic that adds most to its label. Bare praise or blame is one only if it is alone."""
        findings, rows, labels = chunk.findings, *np.nonzero(chunk.predictions & (chunk.groups >= 0)[:, None])
        present = findings.activations * find_present(findings.activations, self._model.config)
        adds = self.tally.by_topic(present[rows] * self.weight[labels])  # (predictions, topics)
        adds = np.where(self._is_verdict, adds.clip(max=1e-30), adds)
        # The tiny bounds put a verdict after any other topic that adds, and "no topic" after a verdict.
        causes = np.pad(adds, [(0, 0), (0, 1)], constant_values=1e-40).argmax(1)
        np.add.at(self.causes, (chunk.groups[rows], labels, causes), 1)
        np.add.at(self.distinct_causes, (labels, causes), is_new[rows])

        predictions, clauses = _with_their_clauses(rows, findings.places[:, 0])
        concepts = findings.concepts[clauses]
        is_of_cause = self.tally.topic_places[concepts] == causes[predictions]
        is_shown = is_of_cause & (self.weight[labels[predictions], concepts] > 0) & is_new[rows[predictions]]
        keys = np.stack([chunk.groups[rows], labels, causes], axis=1)
        self.cause_examples.add(chunk, clauses[is_shown], keys[predictions[is_shown]])


def _with_their_clauses(rows: np.ndarray, row_of_clause: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every pair of a place in `rows` and a clause of that row. The clauses are in the order of their rows."""
    firsts, ends = (np.searchsorted(row_of_clause, rows, side) for side in ("left", "right"))
    counts = ends - firsts
    places = np.repeat(np.arange(len(rows)), counts)
    within_row = np.arange(len(places)) - (counts.cumsum() - counts)[places]
    return places, firsts[places] + within_row


def _interval(change: float, error: float) -> dict[str, float]:
    return {"change": float(change), "low": float(change - Z * error), "high": float(change + Z * error)}


def _account(finder: Finder, chunks: Iterable[Chunk], question: Question) -> dict[str, Any]:
    model, config, sums = finder.model, finder.model.config, _Changes(finder)
    for chunk in chunks:
        sums.add(chunk)
    tally, sizes, topics = sums.tally, sums.tally.texts, describe_topics(model)
    if sizes.min() < 2:
        raise InputError(
            f"A comparison needs at least two texts on each side, and these have {sizes[0]} and {sizes[1]}."
        )

    def errors_of_shares(distinct: np.ndarray) -> np.ndarray:
        return standard_errors(np.array([distinct, distinct]), *tally.copies)

    def shares(counts: np.ndarray) -> dict[str, Any]:
        return dict(zip(BEFORE_AND_AFTER, (counts / sizes).tolist(), strict=True))

    def moved(topic: int | None, counts: np.ndarray, error: float, examples: list[list[Example]]) -> dict[str, Any]:
        """For a topic's counts and examples, before and after."""
        names = (
            {"id": None, "name": NO_TOPIC, "name_score": None, "doubtful": False} if topic is None else topics[topic]
        )
        return (
            names
            | shares(counts)
            | _interval(np.diff(counts / sizes)[0], error)
            | {
                "texts": dict(zip(BEFORE_AND_AFTER, counts.tolist(), strict=True)),
                "examples": dict(zip(BEFORE_AND_AFTER, map(as_passages, examples), strict=True)),
            }
        )

    def by_change(found: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
        return sorted(found, key=lambda each: -abs(each["change"]))

    topic_errors, cause_errors = (
        errors_of_shares(tally.distinct_topic_counts.sum(0)),
        errors_of_shares(sums.distinct_causes),
    )
    changes = sums.weight * np.diff(sums.activations / sizes[:, None], axis=0)
    errors = np.abs(sums.weight) * standard_errors(sums.moments, *tally.copies)

    def of_topic(at: int, topic: int) -> dict[str, Any]:
        examples = [tally.examples.of((side, concept) for concept in tally.topics[topic]) for side in (0, 1)]
        return moved(topic, tally.topic_counts[:, at], topic_errors[at], examples)

    def of_cause(label: int, at: int, topic: int | None) -> dict[str, Any]:
        examples = [sums.cause_examples.of([(side, label, at)]) for side in (0, 1)]
        return moved(topic, sums.causes[:, label, at], cause_errors[label, at], examples)

    def of_label(label: int) -> dict[str, Any]:
        concepts = by_change(
            describe(model, c) | _interval(changes[label, c], errors[label, c]) | shares(tally.concept_counts[:, c])
            for c in config.live_concepts
        )
        causes = enumerate([*tally.topics, None])
        return {"label": config.id2label[label], **shares(sums.predictions[:, label])} | {
            "change": sum(concept["change"] for concept in concepts),
            "concepts": concepts,
            "causes": by_change(of_cause(label, at, topic) for at, topic in causes if sums.causes[:, label, at].any()),
        }

    return {
        "texts": dict(zip(BEFORE_AND_AFTER, sizes.tolist(), strict=True)),
        "filters": question.filters,
        "is_regression": model.problem_type == REGRESSION and config.has_labels,
        "labels": [of_label(label) for label in range(config.num_labels) if config.has_labels],
        "topics": by_change(starmap(of_topic, enumerate(tally.topics))),
        "uncovered": sums.uncovered.summary(tally.distinct_texts.tolist()),
    }
