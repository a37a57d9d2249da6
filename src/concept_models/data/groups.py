"""Grouping rows, and choosing some, by the cells of a column."""

import logging
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ..errors import InputError
from .dates import DateColumn, month_number
from .numeric import as_number
from .tables import cell_text, is_blank, listing, natural_key

logger = logging.getLogger(__name__)

MAX_GROUPS = 1000
BLANK = "(blank)"


class Grouping:
    """Gives a cell's group. It first sees the whole column, since 03/04/2026 alone could be in either month."""

    def __init__(self, column: str, cells: Iterable[Any], dates: str | None = None, every: str | None = None) -> None:
        self._every = every or "month"
        spellings: dict[str, Counter[str]] = defaultdict(Counter)
        found, others = DateColumn(column, dates), set()
        too_many = InputError(f"The column {column!r} has more than {MAX_GROUPS:,} different values to group by.")
        for cell in cells:
            could_be_date = found.add(cell)
            if could_be_date and len(spellings) > MAX_GROUPS:  # dates may well be all different
                continue
            name = _name(cell)
            folded = _folded(name)
            if not could_be_date:
                others.add(folded)
            if len(others) > MAX_GROUPS:
                raise too_many
            spellings[folded][name] += 1
        self._commonest = {folded: counts.most_common(1)[0][0] for folded, counts in spellings.items()}
        self._dates = found if found.holds_dates() else None
        self.every = self._every if self._dates else None
        if self._dates:
            logger.info(
                f"The column {column!r} holds dates, which are grouped by {self.every}: {cell_text(found.example)!r} "
                f"is in {self(found.example)}. With --dates none, its cells are taken as they are."
            )
        elif len(spellings) > MAX_GROUPS:
            raise too_many

    def __call__(self, cell: Any) -> str:
        period = self._dates.period_of(cell, self._every) if self._dates else None
        return period or self._commonest[_folded(_name(cell))]


def rows_with(
    column: str, cells: Sequence[Any], values: Sequence[str], dates: str | None, every: str | None = None
) -> np.ndarray:
    """(cells,) true for any of these values, whatever its case. A date stands for its day, month or other period."""
    distinct = dict.fromkeys(map(_name, cells))
    found = DateColumn(column, dates)
    if any(re.search(r"\d", value) for value in values):
        for name in distinct:
            found.add(name)
    has_dates, wanted = found.holds_dates(), set()
    for value in values:
        if period := found.period_meant(_name(value)) if has_dates else None:
            name, kind = period
            if every not in (None, kind) and kind == "day":
                name, kind = found.period_of(name, str(every)) or name, str(every)
            matching = {cell for cell in distinct if found.period_of(cell, kind) == name}
        else:
            matching = {cell for cell in distinct if _folded(cell) == _folded(_name(value))}
        if not matching:
            raise InputError(f"No row has {value!r} in the column {column!r}, which holds {listing(list(distinct))}.")
        wanted |= matching
    return np.array([_name(cell) in wanted for cell in cells])


def group_order(name: str) -> tuple[Any, ...]:
    """Numbers by size, months in time, and 5.2.9 before 5.2.10."""
    number, month = as_number(name), month_number(name)
    return name == BLANK, number is None, number or 0, month is None, month or 0, natural_key(name.casefold())


def _folded(name: str) -> str:
    """The same for names that differ only in their case, or in the form of their letters."""
    return unicodedata.normalize("NFKC", name).casefold()


def _name(cell: Any) -> str:
    return BLANK if is_blank(cell) else " ".join(cell_text(cell).split())
