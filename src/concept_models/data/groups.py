"""Grouping rows, and choosing some, by the cells of a column."""

import logging
import operator
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import InputError
from .labels import as_number, unclear_number
from .periods import MONTHS, DateColumn, Dates, kind_of_period, period_name
from .tables import cell_text, is_blank, listing, natural_key

logger = logging.getLogger(__name__)

MAX_GROUPS = 1000
BLANK = "(blank)"
SIGNS = {"=": "is", "!=": "is not", "<": "is below", "<=": "is at most", ">": "is above", ">=": "is at least"}

_COMPARISONS = {"=": operator.eq, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


@dataclass(frozen=True)
class Condition:
    """What a row's cell must be. Only "=" takes several values, of which any will do."""

    column: str
    sign: str
    values: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.column} {SIGNS[self.sign]} {' or '.join(self.values)}"


class Grouping:
    """Gives a cell's group. It first sees the whole column, since 03/04/2026 alone could be in either month."""

    def __init__(self, column: str, cells: Iterable[Any], dates: Dates = None, every: str | None = None) -> None:
        counts = Counter(map(_name, cells))
        found = DateColumn(column, counts, dates)
        self.every = (every or "month") if found.example else None
        self._groups = found.periods(self.every) if self.every else {}
        if found.example:
            logger.info(
                f"The column {column!r} holds dates, which are grouped by {self.every}: {found.example!r} "
                f"is in {self(found.example)}. With --dates none, its cells are taken as they are."
            )
        commonest: dict[str, str] = {}
        for name in sorted(counts.keys() - self._groups.keys(), key=lambda name: (-counts[name], name)):
            self._groups[name] = commonest.setdefault(_folded(name), name)
        if len(commonest) > MAX_GROUPS:
            raise InputError(f"The column {column!r} has more than {MAX_GROUPS:,} different values to group by.")

    def __call__(self, cell: Any) -> str:
        return self._groups[_name(cell)]


def rows_meeting(
    condition: Condition, cells: Sequence[Any], dates: Dates = None, every: str | None = None
) -> np.ndarray:
    """(cells,) true for those that meet it. A date stands for its whole period, and a day for its period of `every`."""
    column, is_negated = condition.column, condition.sign == "!="
    sign = "=" if is_negated else condition.sign
    distinct = list(dict.fromkeys(map(_name, cells)))
    could_be_dates = any(re.search(r"\d", value) for value in condition.values)
    found = DateColumn(column, distinct if could_be_dates else [], dates)
    chosen = set()
    for value in condition.values:
        keys, wanted = _comparable(column, distinct, found, sign, _name(value), every)
        matching = {cell for cell, key in keys.items() if _COMPARISONS[sign](key, wanted)}
        if not matching:
            relation = "" if sign == "=" else f"a value that {SIGNS[sign]} "
            message = f"No row has {relation}{value!r} in the column {column!r}, which holds {listing(distinct)}."
            if not is_negated:
                raise InputError(message)
            logger.warning(message)
        chosen |= matching
    return np.array([(_name(cell) in chosen) != is_negated for cell in cells])


def _comparable(
    column: str, cells: Sequence[str], dates: DateColumn, sign: str, value: str, every: str | None
) -> tuple[Mapping[str, Any], Any]:
    """What each cell is compared by, and what with: periods, names or numbers."""
    if dates.example and (period := dates.period_meant(value)):
        if every and kind_of_period(period) == "day":
            period = period_name(period, every)
        return dates.periods(str(kind_of_period(period))), period
    if sign == "=":
        return {cell: _folded(cell) for cell in cells}, _folded(value)
    if dates.example:
        raise InputError(f"The column {column!r} holds dates, and {value!r} is none. Write it as in 2026-03-04.")
    numbers = {cell: as_number(cell) for cell in [value, *cells] if cell == value or re.search(r"\d", cell)}
    if others := [cell for cell, number in numbers.items() if number is None]:
        raise InputError(f"{sign} compares numbers or dates, and for the column {column!r}, {others[0]!r} is neither.")
    if unclear := unclear_number(numbers):
        raise InputError(f"For the column {column!r}, the mark in {unclear!r} could be for decimals or thousands.")
    if words := [cell for cell in cells if cell not in numbers and cell != BLANK]:
        logger.warning(f"Left out the rows with no number in the column {column!r}: {listing(words)}.")
    return {cell: numbers[cell] for cell in cells if cell in numbers}, numbers[value]


def group_order(name: str) -> tuple[Any, ...]:
    """Numbers by size, months in time, and 5.2.9 before 5.2.10."""
    number, month = as_number(name), MONTHS.get(name.lower())
    return name == BLANK, number is None, number or 0, month is None, month or 0, natural_key(name.casefold())


def _folded(name: str) -> str:
    """The same whatever the case and form of the letters, and for 5 and 5.0. But 5.000 may be five thousand."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"^(-?\d+)[.,](?!000$)0+$", r"\1", folded)


def _name(cell: Any) -> str:
    return BLANK if is_blank(cell) else " ".join(cell_text(cell).split())
