"""Whether a column holds dates, decided for the whole of it, and each one's day. Nothing comes from the clock."""

import datetime
import re
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from dateutil import parser

from ..errors import InputError
from .numeric import as_number
from .periods import kind_of_period, period_name
from .tables import cell_text, is_blank

DAY_FIRST, MONTH_FIRST, NO_DATES = DATE_CHOICES = ("day-first", "month-first", "none")
SPREADSHEET_EPOCH = datetime.date(1899, 12, 30)
FIRST_DAY, LAST_DAY = 32_874, 54_789  # from 1990 to 2049
FIRST_SHORT_YEAR = 1969  # 69 is this year and 68 is 2068, as in POSIX
LONGEST_DATE = 50

_YEAR_FIRST = re.compile(r"(?P<year>(19|20)\d\d)[-/.](?P<month>0?[1-9]|1[0-2])([-/.](?P<day>\d\d?)([T ].*)?)?")
_YEAR_LAST = re.compile(r"(?P<first>\d\d?)(?P<mark>[-/.])(?P<second>\d\d?)(?P=mark)(?P<year>(19|20)?\d\d)(,? .*)?")
_MONTH_AND_YEAR = re.compile(r"(?P<month>[a-z]{3,9})(-| ?['’])(?P<year>\d\d)", re.IGNORECASE)  # as Excel shows it
_TIME = re.compile(r"(?<=\d)(T|,? )\d\d?:\d\d[-+:.\d ]*(z|utc|[ap]m)?$", re.IGNORECASE)
_DIGIT = re.compile(r"\d")
_MONTH_NAME = re.compile(r"\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)", re.IGNORECASE)
_NAME_OF_DATES = re.compile(r"date|datum|time|\bday\b|created([ _-]?(at|on))?$", re.IGNORECASE)


class _English(parser.parserinfo):
    def convertyear(self, year: int, century_specified: bool = False) -> int:
        return year if year > 99 else FIRST_SHORT_YEAR + (year - FIRST_SHORT_YEAR) % 100


_ENGLISH = _English()


def month_number(name: str) -> int | None:
    return _ENGLISH.month(name.strip())


@dataclass(frozen=True)
class _Date:
    year: int
    first: int  # the month, unless there is a `second`
    second: int | None = None  # then either of the two is the day
    mark: str = ""  # between them
    day: int | None = None  # where it is known, and there is no `second`
    could_be_a_code: bool = False  # as the version 5.2.10 and the id 40001 could


def _read(cell: Any) -> _Date | None:
    if isinstance(cell, datetime.date):
        return _Date(cell.year, cell.month, day=cell.day)
    return _read_text(_TIME.sub("", " ".join(cell_text(cell).split())))


@lru_cache(maxsize=2**14)  # without their times, most cells repeat another
def _read_text(text: str) -> _Date | None:
    if (days := as_number(text)) is not None:  # so 2024.1 is a number or a version, and no month
        # A spreadsheet that has lost a date's format shows its number of days.
        day = SPREADSHEET_EPOCH + datetime.timedelta(days) if FIRST_DAY <= days < LAST_DAY else None
        return _Date(day.year, day.month, day=day.day, could_be_a_code=True) if day else None
    if found := _YEAR_FIRST.fullmatch(text):
        return _Date(int(found["year"]), int(found["month"]), day=int(found["day"] or 0) or None)
    if found := _YEAR_LAST.fullmatch(text):
        first, second, year = int(found["first"]), int(found["second"]), _ENGLISH.convertyear(int(found["year"]))
        is_like_a_version = found["mark"] == "." and len(text) < len("dd.mm.yy")
        is_date = 1 <= min(first, second) <= 12 and max(first, second) <= 31
        return _Date(year, first, second, found["mark"], could_be_a_code=is_like_a_version) if is_date else None
    if (found := _MONTH_AND_YEAR.fullmatch(text)) and (month := month_number(found["month"])):
        return _Date(_ENGLISH.convertyear(int(found["year"])), month)
    return _read_in_words(text) if len(text) < LONGEST_DATE and _MONTH_NAME.search(text) else None


def _read_in_words(text: str) -> _Date | None:
    """dateutil fills what is missing from a default, so two defaults show which parts were there."""
    defaults = datetime.datetime(2000, 1, 1), datetime.datetime(2004, 3, 2)
    try:
        one, other = (parser.parse(text, _ENGLISH, default=default, ignoretz=True) for default in defaults)
    except (ValueError, OverflowError):
        return None
    if (one.year, one.month) != (other.year, other.month):
        return None
    return _Date(one.year, one.month, day=one.day if one.day == other.day else None)


class DateColumn:
    """Is shown every cell, and then decides. A cell without a digit, such as "unknown", has no say."""

    def __init__(self, name: str, choice: str | None) -> None:
        if choice not in (None, *DATE_CHOICES):
            raise InputError(f"dates must be one of {', '.join(DATE_CHOICES)}, not {choice!r}.")
        self._name, self._choice = name, choice
        self._takes_codes = choice is not None or _NAME_OF_DATES.search(name) is not None
        self._dates = self._others = 0
        self.example = self._other_example = ""
        self._day_first: dict[str, set[bool]] = defaultdict(set)  # by mark, as far as any date shows it
        self._unclear: dict[str, str] = {}  # by mark, a date that could be in either of two months

    def add(self, cell: Any) -> bool:
        """Returns whether the cell could be a date."""
        if self._choice == NO_DATES or not _DIGIT.search(cell_text(cell)):
            return False
        date = _read(cell)
        if date is None or (date.could_be_a_code and not self._takes_codes):
            self._others, self._other_example = self._others + 1, cell_text(cell)
            return False
        self._dates, self.example = self._dates + 1, self.example or cell
        if date.second is not None and max(date.first, date.second) > 12:
            self._day_first[date.mark].add(date.first > 12)
        elif date.second not in (None, date.first):
            self._unclear[date.mark] = cell_text(cell)
        return True

    def holds_dates(self) -> bool:
        """Raises `InputError` where that, or the order of day and month, is unclear."""
        if not self._dates or (self._dates <= self._others and self._choice is None):
            return False
        if self._others:
            raise InputError(
                f"The column {self._name!r} has dates such as {cell_text(self.example)!r}, but "
                f"{self._other_example!r} is none. Correct that, or pass --dates none to take the cells as they are."
            )
        for mark, example in self._unclear.items():
            if self._starts_with_day(mark) is None:
                raise InputError(
                    f"In the column {self._name!r}, a date such as {example!r} could start with its day or with its "
                    "month. Pass --dates day-first or --dates month-first."
                )
        return True

    def _starts_with_day(self, mark: str) -> bool | None:
        if self._choice is not None:
            return self._choice == DAY_FIRST
        shown = self._day_first[mark] or ({True} if mark == "." else set())  # whoever writes dots starts with the day
        return next(iter(shown)) if len(shown) == 1 else None

    def period_of(self, cell: Any, every: str) -> str | None:
        """The name of its day, week, month, quarter or year."""
        if is_blank(cell) or (date := _read(cell)) is None:
            return None
        month, day = date.first, date.second or date.day
        if date.second is not None and date.second <= 12 and (date.first > 12 or self._starts_with_day(date.mark)):
            month, day = date.second, date.first
        try:
            return period_name(datetime.date(date.year, month, (day or 0) if every in ("day", "week") else 1), every)
        except ValueError:
            raise InputError(
                f"In the column {self._name!r}, {cell_text(cell)!r} names no day of the calendar."
            ) from None

    def period_meant(self, value: str) -> tuple[str, str] | None:
        """The period that the user means by a value, and its kind. It may be spelt as the column's dates are."""
        if every := kind_of_period(value.upper()):
            return value.upper(), every
        if (date := _read(value)) is None:
            return None
        every = "day" if date.day or date.second else "month"
        return self.period_of(value, every) or value, every
