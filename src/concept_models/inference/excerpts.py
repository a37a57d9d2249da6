"""The parts of texts that show what a concept is."""

from dataclasses import dataclass
from typing import NamedTuple


class Span(NamedTuple):
    """One word, as character offsets into its text."""

    start: int
    end: int
    weight: float


@dataclass(frozen=True)
class Exemplar:
    """A passage of a training text, with the words that one concept attends to."""

    text: str
    spans: tuple[Span, ...]


@dataclass(frozen=True)
class SideEvidence:
    """What one of a topic's concepts says of it. Its label is left out, since a writer would only repeat that."""

    share: float  # of the topic's activation
    words: tuple[str, ...]  # that it marks most
    clauses: tuple[str, ...]


@dataclass(frozen=True)
class ConceptEvidence:
    """All that a judge sees of a concept when naming it."""

    exemplars: tuple[Exemplar, ...]  # the strongest, strongest first
    phrases: tuple[str, ...]  # short key phrases, best first
    words: tuple[tuple[str, float], ...]  # the words it attends to most, with their shares of its attention
    clauses: tuple[str, ...] = ()  # some that hold the concept
    other_clauses: tuple[str, ...] = ()  # some that do not, near misses first
    is_topic: bool = False  # a subject on all of its sides, as opposed to one concept
    sides: tuple[SideEvidence, ...] = ()  # of a topic: the main ones, largest first
    taken_names: tuple[str, ...] = ()  # of the other topics
    twin: str = ""  # the name of a topic that it was first called the same as; `other_clauses` are then that one's
