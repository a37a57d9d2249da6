"""What a judge is asked, and how it answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from ..data.codebook import Entry
from ..inference.excerpts import ConceptEvidence, Exemplar, Span

MAX_NAME_WORDS = 10


@dataclass(frozen=True)
class Naming:
    """A concept's name, or `None` when the judge finds no meaning that its exemplars share."""

    name: str | None


@dataclass(frozen=True)
class Case:
    """One question of the forward simulation: a text, and its explanation with the prediction left out."""

    text: str
    concepts: tuple[tuple[str, float], ...]  # each active concept's name and activation, strongest first


@runtime_checkable
class Judge(Protocol):
    """Names concepts, and highlights words from a name alone.

    Every method answers a whole batch, in order. `None` marks an item that got no usable answer; it never means
    "meaningless" or "no words". `task` says in a sentence what the model predicts.
    """

    @property
    def description(self) -> str:
        """Which judge this is, for logs and for the figures that it gives."""

    def name_concepts(self, concepts: Sequence[ConceptEvidence], task: str) -> list[Naming | None]:
        """Name each concept in at most `MAX_NAME_WORDS` words."""

    def highlight(self, items: Sequence[tuple[str, str]], task: str) -> list[list[Span] | None]:
        """For each (name, text), the words of the text that express the name, with weights from 0 to 1."""

    def same_meaning(self, pairs: Sequence[tuple[str, str]], task: str) -> list[bool | None]:
        """For each pair of names, whether they mean the same."""


@runtime_checkable
class Reader(Judge, Protocol):
    """A judge that can also take a reader's place in the paper's two studies."""

    def find_intruders(self, groups: Sequence[Sequence[Exemplar]], task: str) -> list[int | None]:
        """For each group, the index of the exemplar whose highlighted words do not belong with the others."""

    def simulate(self, cases: Sequence[Case], taught: Sequence[tuple[Case, str]], task: str) -> list[str | None]:
        """Guess the model's label for each case, after seeing the `taught` cases with the model's labels."""


@runtime_checkable
class GivesVerdicts(Protocol):
    """A judge that says whether a name describes a whole clause."""

    def verdicts(self, items: Sequence[tuple[str, str]], task: str) -> list[float | None]:
        """For each (name, text), from 0 to 1, whether the name describes the text. Above a half is yes."""


def verdicts_of(judge: Judge, items: Sequence[tuple[str, str]], task: str) -> list[float | None]:
    """A judge that gives no verdicts of its own is taken at its strongest highlight."""
    if not items:
        return []
    if isinstance(judge, GivesVerdicts):
        return judge.verdicts(items, task)
    answers = judge.highlight(items, task)
    return [None if spans is None else min(1.0, max((span[2] for span in spans), default=0.0)) for spans in answers]


@dataclass(frozen=True)
class Group:
    """Some clauses that the encoder finds alike."""

    share: float  # of all the different clauses
    words: tuple[str, ...]  # that set it apart, best first
    clauses: tuple[str, ...]  # a few typical ones
    label: str | None = None  # that they speak for, where the labels are subjects


@dataclass(frozen=True)
class Dispute:
    """The clauses that the model and a reader of the codebook gave to one topic."""

    agreed: tuple[str, ...]  # that both did
    missed: tuple[str, ...]  # that only the reader did
    added: tuple[str, ...]  # that only the model did


@runtime_checkable
class CodebookJudge(Protocol):
    """A judge that writes a codebook and reads by it. Where it cannot, the encoder does without it."""

    def write_codebook(self, groups: Sequence[Group], count: int, given: Sequence[Entry], task: str) -> list[Entry]:
        """At most `count` topics besides the `given` ones and "other". Empty if there is no usable answer."""

    def read(self, codebook: Sequence[Entry], clauses: Sequence[str], task: str) -> list[str | None]:
        """For each clause, the exact name of its topic, or "other"."""

    def rewrite(self, codebook: Sequence[Entry], disputes: Mapping[str, Dispute], task: str) -> dict[str, Entry]:
        """By its present name, a clearer definition for each disputed topic, and a better name if it needs one."""

    def write_remarks(self, concepts: Sequence[tuple[str, Sequence[str]]], task: str) -> list[str | None]:
        """For each topic's name with some clauses of one of its sides, what they say of it, such as "too short"."""
