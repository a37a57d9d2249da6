"""Grouping rows by the cells of a column. Dates are grouped by month."""

import datetime
import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

from dateutil import parser

from ..errors import InputError
from .numeric import as_number
from .tables import cell_text, is_blank

MAX_GROUPS = 1000
BLANK = "(blank)"
SPREADSHEET_EPOCH = datetime.date(1899, 12, 30)
FIRST_DAY, LAST_DAY = 32_874, 54_789  # from 1990 to 2049

_YEAR_FIRST = re.compile(r"(?P<year>(19|20)\d\d)[-/.](?P<month>0?[1-9]|1[0-2])([-/.]\d\d?([T ].*)?)?")
_YEAR_LAST = re.compile(r"(?P<first>\d\d?)(?P<mark>[-/.])(?P<second>\d\d?)(?P=mark)(?P<year>(19|20)?\d\d)(,? .*)?")
_MONTH_NAME = re.compile(r"\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\b.*\d\d", re.IGNORECASE)


class Grouping:
    """Gives a cell's group. It first sees the whole column, since 03/04/2026 alone could be in either month."""

    def __init__(self, column: str, cells: Iterable[Any]) -> None:
        self._may_hold_day_numbers = re.search("date|time|created", column, re.IGNORECASE) is not None
        self._spellings: dict[str, Counter[str]] = {}
        day_first: set[bool] = set()
        unclear = None
        for cell in map(self._from_day_number, cells):
            if date := _year_last(cell):
                first, second = int(date["first"]), int(date["second"])
                if max(first, second) > 12 or date["mark"] == ".":
                    day_first.add(second <= 12)
                elif first != second:
                    unclear = date[0]
            else:
                name = _name(cell)
                self._spellings.setdefault(name.casefold(), Counter())[name] += 1
            if len(self._spellings) > MAX_GROUPS:
                raise InputError(f"The column {column!r} has more than {MAX_GROUPS:,} different values to group by.")
        if unclear and len(day_first) != 1:
            raise InputError(
                f"In the column {column!r}, a date such as {unclear!r} could start with its day or with its month. "
                "Write the dates as 2026-03-04."
            )
        self._day_first = day_first == {True}

    def _from_day_number(self, cell: Any) -> Any:
        """A spreadsheet that has lost a date's format shows its number of days, such as 46026."""
        days = as_number(cell) if self._may_hold_day_numbers else None
        return SPREADSHEET_EPOCH + datetime.timedelta(days) if days and FIRST_DAY <= days < LAST_DAY else cell

    def __call__(self, cell: Any) -> str:
        cell = self._from_day_number(cell)
        if date := _year_last(cell):
            first, second, year = int(date["first"]), int(date["second"]), int(date["year"])
            month = second if first > 12 or (self._day_first and second <= 12) else first
            return f"{year if year > 99 else 2000 + year}-{month:02}"
        return self._spellings[_name(cell).casefold()].most_common(1)[0][0]


def group_order(name: str) -> tuple[Any, ...]:
    number = as_number(name)
    return name == BLANK, number is None, number or 0, name.casefold()


def _year_last(cell: Any) -> re.Match[str] | None:
    date = _YEAR_LAST.fullmatch(cell.strip()) if isinstance(cell, str) else None
    if date is None:
        return None
    smaller, larger = sorted([int(date["first"]), int(date["second"])])
    return date if 1 <= smaller <= 12 and larger <= 31 else None


def _name(cell: Any) -> str:
    if is_blank(cell):
        return BLANK
    if isinstance(cell, datetime.date):
        return f"{cell:%Y-%m}"
    text = " ".join(cell_text(cell).split())
    # 2024.1 is a number or a version sooner than a month.
    if (date := _YEAR_FIRST.fullmatch(text)) and as_number(text) is None:
        return f"{date['year']}-{int(date['month']):02}"
    try:
        return f"{parser.parse(text, ignoretz=True):%Y-%m}" if len(text) < 50 and _MONTH_NAME.search(text) else text
    except (ValueError, OverflowError):
        return text
