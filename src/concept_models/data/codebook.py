"""Codebooks and sorted examples: what people and judges say in words about the topics."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Entry:
    """One topic of a codebook."""

    name: str
    definition: str = ""
    examples: tuple[str, ...] = ()


@dataclass(frozen=True)
class Example:
    """A clause or a whole text that somebody has sorted. A text with two topics is two examples."""

    text: str
    topic: str  # a topic's name, or "other"
