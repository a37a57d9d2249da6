"""The table that every format is read into, and its cells."""

import datetime
import logging
import re
import reprlib
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, TypeVar

from ..errors import InputError

logger = logging.getLogger(__name__)

MAX_COLUMNS = 2_000

# A name in the first group settles the choice; the others are obvious only when they have no rival.
TEXT_NAMES = (
    {"text"},
    {"texts", "content", "sentence", "review", "comment", "body", "document", "message", "tweet", "utterance"}
    | {"feedback", "description", "abstract", "question", "query", "input", "sentence1", "text1", "premise"},
)
LABEL_NAMES = (
    {"label", "labels"},
    {"class", "category", "categories", "target", "sentiment", "rating", "stars", "score", "topic", "topics"}
    | {"intent", "tag", "tags", "emotion", "polarity"},
)

Item = TypeVar("Item")
Lines = Callable[[], Iterator[str]]  # starts a pass over the lines of a file


@dataclass(frozen=True)
class Table:
    """Columns of plain Python values. A `ClassLabel` column holds ids, whose names are in `class_names`."""

    source: str
    columns: Mapping[str, list[Any]]
    numbers: Sequence[int]  # where each row is in its file
    unit: str = "row"
    class_names: dict[str, list[str]] = field(default_factory=dict)
    is_from_python: bool = False

    def __post_init__(self) -> None:
        if not self.numbers:
            raise InputError(f"{self.source} has no rows of data.")

    def place(self, index: int) -> str:
        return f"{self.source}, {self.unit} {self.numbers[index]}"


def is_blank(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    return value is None or (isinstance(value, float | datetime.date) and value != value)  # NaN, or the NaT of pandas


def cell_text(value: Any) -> str:
    """A cell as a person sees it: spreadsheets and data frames store the number 1 as 1.0."""
    if isinstance(value, str):
        return value
    if is_blank(value):
        return ""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def name_key(name: Any) -> str:
    """What is left of a column name without its case, spacing and punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", cell_text(name)).casefold())


def natural_key(name: str) -> list[Any]:
    """For sorting, so that "room 9" comes before "room 10"."""
    return [float(part) if at % 2 else part for at, part in enumerate(re.split(r"(\d+)", name))]


def listing(items: Sequence[Any], most: int = 8) -> str:
    """The first few items, short enough for a message."""
    shorten = reprlib.Repr()
    shorten.maxstring = 60
    shown = ", ".join(shorten.repr(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def warn_skipped(source: str, unit: str, numbers: Sequence[int], reason: str) -> None:
    if numbers:
        s = "s" if len(numbers) > 1 else ""
        logger.warning(f"{source}: skipped {len(numbers):,} row{s} {reason} ({unit}{s} {listing(numbers)}).")


def check_width(source: str, width: int) -> None:
    if width > MAX_COLUMNS:
        raise InputError(f"{source} has {width:,} columns; the limit is {MAX_COLUMNS:,}.")


def filled(cells: Sequence[Any]) -> int:
    return sum(not is_blank(cell) for cell in cells)


def batches(items: Iterator[Item], size: int | None) -> Iterator[list[Item]]:
    """Lists of `size` items, or one of them all. There is always a first, so that an empty table is refused."""
    yield list(islice(items, size))
    while batch := list(islice(items, size)):
        yield batch
