"""Writing a table that a spreadsheet opens with every text as text."""

import csv
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import Any

_NUMBER = re.compile(r"(-[0-9]+|\+[0-9]{1,6})([.,][0-9]+)*([eE][-+]?[0-9]+)?%?")  # +441632960000 is a telephone's


def write_csv(rows: Iterable[Iterable[Any]], path: Path) -> None:
    # The byte-order mark tells Excel the encoding. Quotes keep a text in one cell whatever separator it expects.
    with path.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
        csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerows(map(as_cell, row) for row in rows)


def as_cell(value: Any) -> Any:
    """Put an apostrophe before a text that a spreadsheet might take for a formula."""
    is_risky = isinstance(value, str) and not _NUMBER.fullmatch(value) and looks_like_formula(value)
    return f"'{value}" if is_risky else value


def looks_like_formula(text: str) -> bool:
    visible = (letter for letter in text if not unicodedata.category(letter).startswith(("Z", "C")))
    first = unicodedata.normalize("NFKC", next(visible, " "))[0]
    return first in "=+-@" or text.startswith(("\t", "\r", "\n"))
