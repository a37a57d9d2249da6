"""A name's score: how well a model's topic agrees with a reader who has only the codebook."""

from collections.abc import Sequence

LEAST_CLAUSES = 5  # with fewer, a score would be mostly luck


def topic_agreement(name: str, by_model: Sequence[str], by_reader: Sequence[str | None]) -> float | None:
    """The F1 between the clauses that the two gave to this topic. Those that got no answer are left out."""
    answered = [(ours == name, theirs == name) for ours, theirs in zip(by_model, by_reader, strict=True) if theirs]
    both, either = sum(map(all, answered)), sum(map(any, answered))
    return round(2 * both / (both + either), 3) if either >= LEAST_CLAUSES else None
