"""The words that the package brings along: headings for topics, bare verdicts, and text that is about nothing."""

from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import yaml

from ...data.codebook import Entry
from ...models.configuration_concept import VERDICT_TOPIC


@dataclass(frozen=True)
class StockText:
    verdicts: list[str]
    stock: list[str]  # greetings, signatures, headers and non-answers
    greetings: list[str]  # with {} for an addressee
    addressees: list[str]
    vague_nouns: list[str]

    @property
    def verdict_entry(self) -> Entry:
        return Entry(VERDICT_TOPIC, "Bare praise, blame or thanks, with no particular subject.", tuple(self.verdicts))


def _read(name: str) -> str:
    return (files("concept_models.data") / name).read_text(encoding="utf-8")


@cache
def stock_text() -> StockText:
    return StockText(**yaml.safe_load(_read("stock_text.yaml")))


@cache
def heading_bank() -> dict[str, list[str]]:
    """By heading: everyday words for it."""
    lines = (line.split(": ", 1) for line in _read("headings.txt").splitlines() if not line.startswith("#"))
    return {heading: terms.split(", ") for heading, terms in lines}
