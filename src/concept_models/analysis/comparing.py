"""Accounting for a change between two sets of texts: by topic in the share of texts, and by concept in the logits."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
from transformers import PreTrainedTokenizerBase

from ..data.labels import REGRESSION
from ..errors import InputError
from ..inference.presence import find_present
from ..models.configuration_concept import VERDICT_TOPIC
from ..models.modeling_concept import ConceptPreTrainedModel
from .findings import Finder
from .questions import LEFT_OUT, ChosenRows, Chunks, Question
from .rising import Uncovered
from .statistics import StandardErrors, Z, clarity
from .tally import KEPT_EXAMPLES, Chunk, Example, Examples, Holders, Tally, read_chunks
from .themes import describe, describe_topics

BEFORE, AFTER = 0, 1  # the two groups of a comparison
NO_TOPIC = {"id": None, "name": "no topic", "name_score": None, "doubtful": False}


def compare(
    model: ConceptPreTrainedModel, tokenizer: PreTrainedTokenizerBase, before: Any, after: Any, *,
    within: Any = None, cache: bool = False, **question: Any,
) -> dict[str, Any]:  # fmt: skip
    """Which topics and concepts account for the change in each label, with 95% intervals. This is `compare --json`.

    `before` and `after` are each a list of texts, a list of dictionaries, a data frame or a `Dataset`. If such data is
    given as `within`, they are two values of its column `by` instead. The other arguments are as for `themes`.
    """
    asked = Question(**question)
    label, finder = asked.label_id(model), Finder(model, tokenizer, cache)
    changes = _Changes(finder)
    for chunks, groups in _passes(before, after, within, asked):
        for chunk in read_chunks(finder, chunks, groups, label):
            changes.add(chunk)
    return changes.account() | {"filters": asked.filters}


def _passes(before: Any, after: Any, within: Any, question: Question) -> list[tuple[Chunks, np.ndarray]]:
    """The data to read, each with its rows' groups."""
    if within is None:
        sets = [ChosenRows(data, question) for data in (before, after)]
        return [(rows.chunks, np.where(rows.is_chosen, group, LEFT_OUT)) for group, rows in enumerate(sets)]
    if len(question.columns) != 1:
        raise InputError("compare takes one --by column. To narrow it further, use --where.")
    rows = ChosenRows(within, question)
    is_before, is_after = rows.with_value(before), rows.with_value(after)
    if (is_before & is_after).any():
        raise InputError(f"Some rows belong both to {before!r} and to {after!r}.")
    return [(rows.chunks, np.select([is_before, is_after], [BEFORE, AFTER], LEFT_OUT))]


class _Changes:
    """Sums over the texts before and after."""

    def __init__(self, finder: Finder) -> None:
        self.model, config = finder.model, finder.model.config
        self.tally, self.uncovered = Tally(config, 2), Uncovered(finder)
        self.topics = describe_topics(self.model)
        self.weight = self.model.contribution_weights()[0].detach().cpu().double().numpy()  # (labels, concepts)
        self.activations, self.predictions = np.zeros((2, config.num_concepts)), np.zeros((2, config.num_labels))
        self.moments = np.zeros((2, config.num_concepts))  # the distinct texts' activations, and their squares
        self.label_holders = Holders(2, config.num_labels)
        self.causes = [Holders(2, len(self.tally.topics) + 1) for _ in range(config.num_labels)]  # the last is no topic
        self.cause_examples = Examples()  # by group, label and cause
        self.is_verdict = np.array([config.topic_names[topic] == VERDICT_TOPIC for topic in self.tally.topics])

    def add(self, chunk: Chunk) -> None:
        is_new, activations = self.tally.add(chunk), chunk.findings.activations.astype(float)
        for group in (BEFORE, AFTER):
            self.activations[group] += activations[chunk.groups == group].sum(0)
            self.predictions[group] += chunk.predictions[chunk.groups == group].sum(0)
        self.moments += [activations[is_new].sum(0), np.square(activations[is_new]).sum(0)]
        self.uncovered.add(chunk, is_new)
        if self.model.problem_type != REGRESSION:
            self.label_holders.add(chunk.groups, chunk.predictions, is_new)
            self._add_causes(chunk, is_new)

    def _add_causes(self, chunk: Chunk, is_new: np.ndarray) -> None:
        """A text's cause is the topic that adds most to its label. Bare praise or blame is one only if it is alone."""
        activations, places = chunk.findings.activations, self.tally.topic_places
        is_present = find_present(activations, self.model.config)
        is_predicted = chunk.predictions & (chunk.groups != LEFT_OUT)[:, None]
        no_topic = len(self.tally.topics)
        for label in np.flatnonzero(is_predicted.any(0)):
            rows = np.flatnonzero(is_predicted[:, label])
            groups, contributions = chunk.groups[rows], activations[rows] * self.weight[label]
            adds = self.tally.by_topic(contributions * is_present[rows])  # (rows, topics)
            adds = np.where(self.is_verdict, adds.clip(max=1e-30), adds)
            # The tiny bounds put a verdict after any other topic that adds, and "no topic" after a verdict.
            causes = np.pad(adds, [(0, 0), (0, 1)], constant_values=1e-40).argmax(1, keepdims=True)
            self.causes[label].add(groups, causes == np.arange(no_topic + 1), is_new[rows])

            # A text is quoted for the concept of its cause that adds most. With no topic, any concept will do.
            can_quote = ((places == causes) & is_present[rows]) | (causes == no_topic)
            concepts = np.where(can_quote, contributions, -np.inf).argmax(1)
            keys = np.column_stack([groups, np.full(len(rows), label), causes])
            self.cause_examples.add(chunk, rows, concepts, keys)

    def account(self) -> dict[str, Any]:
        config, tally, sizes = self.model.config, self.tally, self.tally.texts
        if sizes.min() < 2:
            raise InputError(
                f"A comparison needs at least two texts on each side, and these have {sizes[0]} and {sizes[1]}."
            )
        of_topics = zip(tally.topics.items(), self._moves(tally.topic_holders), strict=True)
        topics = [self.topics[topic] | move | self._examples_of(concepts) for (topic, concepts), move in of_topics]
        moves = self._moves(tally.concept_holders)
        concepts = [describe(self.model, at) | moves[at] | self._examples_of([at]) for at in config.live_concepts]
        return {
            "texts": _before_and_after(sizes.tolist()),
            "is_regression": self.model.problem_type == REGRESSION and config.has_labels,
            "labels": self._labels(sizes) if config.has_labels else [],
            "topics": _largest_first(topics),
            "concepts": _largest_first(concepts),
            "uncovered": self.uncovered.summary(tally.distinct_texts.tolist()),
        }

    @cached_property
    def _errors(self) -> StandardErrors:
        return StandardErrors(*self.tally.copies)

    def _labels(self, sizes: np.ndarray) -> list[dict[str, Any]]:
        config, tally = self.model.config, self.tally
        logit_changes = self.weight * np.diff(self.activations / sizes[:, None], axis=0)  # (labels, concepts)
        logit_errors = np.abs(self.weight) * self._errors.of(self.moments)
        listed = []
        for label, move in enumerate(self._moves(self.label_holders)):
            concepts = _largest_first(
                describe(self.model, concept)
                | _interval(logit_changes[label, concept], logit_errors[label, concept])
                | _means(tally.concept_holders.texts[:, concept], sizes)
                for concept in config.live_concepts
            )
            heading = {"label": config.id2label[label]} | _means(self.predictions[:, label], sizes)
            if self.model.problem_type != REGRESSION:
                heading |= {"texts": move["texts"], "clarity": move["clarity"]}
            change = sum(concept["change"] for concept in concepts)
            listed.append(heading | {"change": change, "concepts": concepts, "causes": self._causes_of(label)})
        return listed

    def _causes_of(self, label: int) -> list[dict[str, Any]]:
        names = [*(self.topics[topic] for topic in self.tally.topics), NO_TOPIC]
        return _largest_first(
            names[at] | move | _examples([self.cause_examples.of((group, label, at)) for group in (BEFORE, AFTER)])
            for at, move in enumerate(self._moves(self.causes[label]))
            if any(move["texts"].values())
        )

    def _examples_of(self, concepts: list[int]) -> dict[str, Any]:
        """Each group's are of its commonest concept, so that a rise in complaints is not shown by praise."""
        counts = self.tally.concept_holders.texts
        commonest = [(group, max(concepts, key=counts[group].__getitem__)) for group in (BEFORE, AFTER)]
        return _examples([self.tally.examples.of(key) for key in commonest])

    def _moves(self, holders: Holders) -> list[dict[str, Any]]:
        """For each thing that is held, how its share of the texts changed."""
        counts, distinct = self.tally.counts(holders), holders.distinct_texts.sum(0)
        errors = self._errors.of(np.array([distinct, distinct]))  # 0 and 1 are their own squares
        found = clarity(counts.of(BEFORE), counts.of(AFTER)).tolist()
        return [
            _before_and_after(shares)
            | _interval(shares[AFTER] - shares[BEFORE], errors[at])
            | {"texts": _before_and_after(counts.texts[:, at].tolist()), "clarity": found[at]}
            for at, shares in enumerate(counts.shares.T.tolist())
        ]


def _examples(by_group: list[list[Example]]) -> dict[str, Any]:
    """A text that both groups have is quoted once. They take turns, and the one with less choice starts."""
    quoted: list[list[Example]] = [[], []]
    taken = set()
    for group in KEPT_EXAMPLES * sorted((BEFORE, AFTER), key=lambda group: len(by_group[group])):
        if example := next((each for each in by_group[group] if each.source not in taken), None):
            quoted[group].append(example)
            taken.add(example.source)
    return {"examples": _before_and_after([[example.as_passage() for example in own] for own in quoted])}


def _before_and_after(values: list[Any]) -> dict[str, Any]:
    return {"before": values[BEFORE], "after": values[AFTER]}


def _means(sums: np.ndarray, sizes: np.ndarray) -> dict[str, Any]:
    return _before_and_after((sums / sizes).tolist())


def _interval(change: float, error: float) -> dict[str, Any]:
    return {"change": float(change), "low": float(change - Z * error), "high": float(change + Z * error)}


def _largest_first(changes: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    return sorted(changes, key=lambda each: -abs(each["change"]))
