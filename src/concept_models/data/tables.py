"""The table that every format is read into, and how a grid of cells becomes one."""

import datetime
import logging
import re
import reprlib
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..errors import InputError

logger = logging.getLogger(__name__)

_RULED_CELL = re.compile(r"([-=_*]{3,})?")
MAX_COLUMNS = 2_000
HEADER_SEARCH_ROWS = 50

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

Row = tuple[int, Sequence[Any]]
"""A row's number in its file, and its cells."""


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


def header_score(cells: Sequence[Any], wanted: Sequence[str]) -> int:
    """How sure it is that these cells are column names, given the names that the user asked for."""
    keys = {name_key(cell) for cell in cells if not is_blank(cell)}
    has_text = any(keys & names for names in TEXT_NAMES)
    has_label = len(keys) > 1 and any(keys & names for names in LABEL_NAMES)
    is_sure = keys == {"text"}
    return 3 * len(keys & {name_key(name) for name in wanted}) + has_text + has_label + is_sure


def looks_like_names(cells: Sequence[Any], below: Sequence[Sequence[Any]]) -> bool:
    """Names are short, are not numbers or dates, and do not come back in their own columns."""
    names = {at: cell_text(cell).strip() for at, cell in enumerate(cells) if not is_blank(cell)}
    repeated = any(at < len(row) and row[at] == cells[at] for row in below if row != cells for at in names)
    return not repeated and all(len(name.split()) <= 3 and not name[0].isdigit() for name in names.values())


def find_header(rows: Sequence[Row], wanted: Sequence[str], source: str | None = None) -> int:
    """The index of the header: the first row that is as full as the data, unless a later one has surer names.

    With the file's name as `source`, two rows that could each be the header are an error.
    """
    top = [cells for _, cells in rows[:HEADER_SEARCH_ROWS]]
    widths, scores = [filled(cells) for cells in top], [header_score(cells, wanted) for cells in top]
    usual = Counter(width for width in reversed(widths) if width).most_common(1)[0][0]
    first = next(at for at, width in enumerate(widths) if width >= usual)
    # One familiar word proves little, since "question" and "feedback" are labels too.
    plausible = [at for at, score in enumerate(scores) if score > 1 or looks_like_names(top[at], top[at + 1 :])]
    best = max([first, *plausible], key=scores.__getitem__)
    if source and best > first and scores[best] == 1 and first in plausible:
        one, other = ([cell for cell in top[at] if not is_blank(cell)] for at in (first, best))
        raise InputError(
            f"{source}: the header could be {listing(one)} or, further down, {listing(other)}. "
            "Name the column of texts with --text-column."
        )
    return best


def _is_total(cells: Sequence[Any]) -> bool:
    first, *rest = [name_key(cell) for cell in cells if not is_blank(cell)]
    return first in ("total", "totals", "grandtotal", "sum") and bool(rest) and all(key.isdigit() for key in rest)


def table_from_rows(source: str, unit: str, rows: Sequence[Row], start: int) -> Table:
    """The table under the header `rows[start]`, less the rows that only lay it out. A row of empty cells is a row."""
    warn_skipped(source, unit, [number for number, cells in rows[:start] if filled(cells)], "above the header")
    header = [cell_text(cell).strip() for cell in rows[start][1]]
    end = next(at for at in reversed(range(len(rows))) if filled(rows[at][1])) + 1
    kept, layout = [], []
    for number, cells in rows[start + 1 : end]:
        texts = [cell_text(cell).strip() for cell in cells]
        is_ruled = any(texts) and all(map(_RULED_CELL.fullmatch, texts))
        if len(header) > 1 and (texts == header or is_ruled):
            layout.append(number)
        elif cells or len(header) == 1:  # a blank line is an empty row only where rows have one cell
            kept.append((number, cells))
    if kept and filled(kept[-1][1]) and _is_total(kept[-1][1]):
        layout.append(kept.pop()[0])
    warn_skipped(source, unit, layout, "holding a ruled line, a total or the header again")

    used = {i for _, cells in kept for i, cell in enumerate(cells) if not is_blank(cell)}
    names = dict.fromkeys(used, "") | {i: name for i, name in enumerate(header) if name}
    check_width(source, len(names))
    columns: dict[str, list[Any]] = {}
    for i in sorted(names):
        name = names[i] or f"column {i + 1}"
        if name in columns:
            logger.warning(f"{source}: two columns are called {name!r}; the later one is '{name} {i + 1}' here.")
            name = f"{name} {i + 1}"
        columns[name] = [cells[i] if i < len(cells) else None for _, cells in kept]
    return Table(source, columns, [number for number, _ in kept], unit)
