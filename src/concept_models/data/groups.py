"""Grouping rows by the cells of a column. Dates are grouped by month."""

import logging
from collections import Counter
from collections.abc import Iterable
from typing import Any

from ..errors import InputError
from .dates import DateColumn, month_number
from .numeric import as_number
from .tables import cell_text, is_blank, natural_key

logger = logging.getLogger(__name__)

MAX_GROUPS = 1000
BLANK = "(blank)"


class Grouping:
    """Gives a cell's group. It first sees the whole column, since 03/04/2026 alone could be in either month."""

    def __init__(self, column: str, cells: Iterable[Any], dates: str | None = None) -> None:
        self._spellings: dict[str, Counter[str]] = {}
        found, others = DateColumn(column, dates), set()
        too_many = InputError(f"The column {column!r} has more than {MAX_GROUPS:,} different values to group by.")
        for cell in cells:
            name, could_be_date = _name(cell), found.add(cell)
            others.update([] if could_be_date else [name.casefold()])
            if len(others) > MAX_GROUPS:
                raise too_many
            if not could_be_date or len(self._spellings) <= MAX_GROUPS:  # dates may well be all different
                self._spellings.setdefault(name.casefold(), Counter())[name] += 1
        self._dates = found if found.holds_dates() else None
        if self._dates:
            logger.info(
                f"The column {column!r} holds dates, which are grouped by month: {cell_text(found.example)!r} is in "
                f"{found.month_of(found.example)}. With --dates none, its cells are taken as they are."
            )
        elif len(self._spellings) > MAX_GROUPS:
            raise too_many

    def __call__(self, cell: Any) -> str:
        month = self._dates.month_of(cell) if self._dates else None
        return month or self._spellings[_name(cell).casefold()].most_common(1)[0][0]


def group_order(name: str) -> tuple[Any, ...]:
    """Numbers by size, months in time, and 5.2.9 before 5.2.10."""
    number, month = as_number(name), month_number(name)
    return name == BLANK, number is None, number or 0, month is None, month or 0, natural_key(name.casefold())


def _name(cell: Any) -> str:
    return BLANK if is_blank(cell) else " ".join(cell_text(cell).split())
