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
class ConceptEvidence:
    """All that a judge sees of a concept when naming it."""

    exemplars: tuple[Exemplar, ...]  # the strongest, strongest first
    phrases: tuple[str, ...]  # short key phrases, best first
    words: tuple[tuple[str, float], ...]  # the words it attends to most, with their shares of its attention
    clauses: tuple[str, ...] = ()  # some that hold the concept
