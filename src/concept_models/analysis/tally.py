"""Counts over groups of texts, with the best examples of each concept. Of the other texts, only a hash is kept."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from ..data.encoded import EncodedDataset
from ..data.labels import MULTI_LABEL, SINGLE_LABEL
from ..errors import InputError
from ..inference.explanation import SIDES
from ..inference.presence import find_present
from ..models.configuration_concept import ConceptHeadConfig
from ..progress import progress_bar
from ..storage.training_rows import row_hashes
from .findings import NO_CLAUSE, Finder, Findings
from .questions import LEFT_OUT, Chunks
from .statistics import Counts

KEPT_EXAMPLES = 3
PASSAGE_CHARACTERS = 130  # on either side of an example's clause
LAST_RESORT = -1.0  # the merit of a clause as an example of a concept that does not lead in it


class Example(NamedTuple):
    merit: float
    clause: str
    before: str  # the text around it
    after: str
    source: int = 0  # the hash of its whole text

    @classmethod
    def from_span(cls, text: str, start: int, end: int, merit: float = 0.0, source: int = 0) -> "Example":
        return cls(merit, text[start:end], text[:start], text[end:], source).cut(PASSAGE_CHARACTERS)

    def cut(self, reach: int) -> "Example":
        """A long text is cut at spaces, within `reach` characters of the clause."""
        before, after = self.before, self.after
        if len(before) > reach:
            before = "…" + before[-reach:].split(" ", 1)[-1]
        if len(after) > reach:
            after = after[: reach + 1].rsplit(" ", 1)[0] + "…"
        return self._replace(before=before, after=after)

    def repeats(self, other: "Example") -> bool:
        return self.source == other.source or self.clause.casefold() == other.clause.casefold()

    def as_passage(self) -> dict[str, Any]:
        """As the JSON has it: the text, and where the clause lies in it."""
        start = len(self.before)
        return {"text": self.before + self.clause + self.after, "start": start, "end": start + len(self.clause)}


class Chunk(NamedTuple):
    """Some rows with a text, and what was found in them."""

    rows: EncodedDataset
    findings: Findings
    groups: np.ndarray  # (rows,)
    predictions: np.ndarray  # (rows, labels) true for a predicted label, or a regression's value
    hashes: list[int]  # of each row's text

    def merits(self, rows: np.ndarray, concepts: np.ndarray) -> np.ndarray:
        """(rows,) how good an example each row is of its concept."""
        findings = self.findings
        clauses = findings.holders[rows, concepts]
        # `NO_CLAUSE` indexes what is appended.
        leading = np.append(np.where(findings.is_covered, findings.concepts, -1), -1)
        return np.where(leading[clauses] == concepts, np.append(findings.merits, 0)[clauses], LAST_RESORT)

    def example(self, row: int, concept: int, merit: float) -> Example:
        clause = self.findings.holders[row, concept]
        side, start, end = (0, 0, 0) if clause == NO_CLAUSE else self.findings.places[clause, 1:].tolist()
        return Example.from_span(self.rows.inputs[SIDES[side]][row], start, end, merit, self.hashes[row])


def read_chunks(finder: Finder, chunks: Chunks, groups: np.ndarray, label: int | None) -> Iterator[Chunk]:
    """`groups` has each row's, or one for them all. With a `label`, only the rows that get it count.

    Every row is read, so that any later question finds its answer ready.
    """
    model = finder.model
    weight, bias = (part.detach().cpu().double().numpy() for part in model.contribution_weights())
    next_groups = iter(groups) if groups.ndim else repeat(groups.item())
    with progress_bar("Reading", unit="text") as bar:
        for chunk in chunks():
            kept = [row for row, text in enumerate(chunk.inputs["text"]) if text.strip()]
            own_groups = np.fromiter(next_groups, int, len(chunk))[kept]
            if not kept:
                continue
            rows = chunk.select(kept)
            findings = finder(rows)
            predictions = _predictions(findings.activations @ weight.T + bias, model.problem_type)
            if label is not None:
                own_groups[~predictions[:, label]] = LEFT_OUT
            hashes = row_hashes(rows.inputs["text"], rows.inputs.get("text_pair")).tolist()
            yield Chunk(rows, findings, own_groups, predictions, hashes)
            bar.update(len(rows))
        if not bar.n:
            raise InputError("Every text is empty.")


def _predictions(logits: np.ndarray, problem_type: str) -> np.ndarray:
    if problem_type == SINGLE_LABEL:
        return np.arange(logits.shape[1]) == logits.argmax(1, keepdims=True)
    return logits > 0 if problem_type == MULTI_LABEL else logits


class Examples:
    """The best few clauses for each of some keys, each from another text."""

    def __init__(self) -> None:
        self._best: dict[tuple[int, ...], list[Example]] = defaultdict(list)

    def add(self, chunk: Chunk, rows: np.ndarray, concepts: np.ndarray, keys: np.ndarray) -> None:
        """Offers each of these rows as an example of its concept. `keys` (rows, any) has a key for each."""
        merits = chunk.merits(rows, concepts).tolist()
        for row, concept, key, merit in zip(rows.tolist(), concepts.tolist(), keys.tolist(), merits, strict=True):
            best = self._best[tuple(key)]
            if len(best) < KEPT_EXAMPLES or merit > best[-1].merit:
                best[:] = _best_of([*best, chunk.example(row, concept, merit)])

    def of(self, key: tuple[int, ...]) -> list[Example]:
        return self._best.get(key, [])


def _best_of(examples: Iterable[Example]) -> list[Example]:
    best: list[Example] = []
    for example in sorted(examples, reverse=True):
        if not any(map(example.repeats, best)):
            best.append(example)
    return best[:KEPT_EXAMPLES]


class Holders:
    """How many texts of each group hold each of some things, with their copies and without."""

    def __init__(self, groups: int, things: int) -> None:
        self.texts = np.zeros((groups, things), dtype=int)
        self.distinct_texts = np.zeros_like(self.texts)

    def add(self, groups: np.ndarray, holds: np.ndarray, is_new: np.ndarray) -> None:
        """All three go by row. `holds` is true for each thing that a row holds."""
        for counts, rows in ((self.texts, groups != LEFT_OUT), (self.distinct_texts, is_new)):
            np.add.at(counts, groups[rows], holds[rows].astype(int))


class Tally:
    """A text that comes again in its group counts in `texts`, but is no further evidence."""

    def __init__(self, config: ConceptHeadConfig, groups: int) -> None:
        self._config = config
        self.topics = {topic: own for topic, own in config.live_topics.items() if topic != config.other_topic}
        self.topic_places = np.full(config.num_concepts, len(self.topics))  # by concept; the last is for no topic
        for at, concepts in enumerate(self.topics.values()):
            self.topic_places[concepts] = at
        self._of_topic = np.eye(len(self.topics) + 1, dtype=np.float32)[self.topic_places, :-1]
        self.copies: list[Counter[int]] = [Counter() for _ in range(groups)]  # by a text's hash
        self.concept_holders = Holders(groups, config.num_concepts)
        self.topic_holders = Holders(groups, len(self.topics))
        self.examples = Examples()  # by group and concept

    @property
    def texts(self) -> np.ndarray:
        return np.array([copies.total() for copies in self.copies])

    @property
    def distinct_texts(self) -> np.ndarray:
        return np.array(list(map(len, self.copies)))

    def counts(self, holders: Holders) -> Counts:
        """By group, and out of each one's texts."""
        return Counts(holders.texts, self.texts[:, None], holders.distinct_texts, self.distinct_texts[:, None])

    def by_topic(self, values: np.ndarray) -> np.ndarray:
        """(..., concepts) -> the sums (..., topics)"""
        return values @ self._of_topic

    def add(self, chunk: Chunk) -> np.ndarray:
        """Returns (rows,), true where a row counts and is the first of its text in its group."""
        groups, is_new = chunk.groups, np.zeros(len(chunk.rows), dtype=bool)
        for row, (group, text) in enumerate(zip(groups.tolist(), chunk.hashes, strict=True)):
            if group != LEFT_OUT:
                is_new[row] = text not in self.copies[group]
                self.copies[group][text] += 1
        present = find_present(chunk.findings.activations, self._config)
        self.concept_holders.add(groups, present, is_new)
        self.topic_holders.add(groups, self.by_topic(present) > 0, is_new)
        rows, concepts = np.nonzero(present & (groups != LEFT_OUT)[:, None])
        self.examples.add(chunk, rows, concepts, np.stack([groups[rows], concepts], axis=1))
        return is_new
