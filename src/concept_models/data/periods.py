"""The names of days, weeks, months, quarters and years. They sort in time."""

import datetime
import re

from ..errors import InputError

_NAMES = {
    "day": re.compile(r"\d{4}-\d\d-\d\d"),
    "week": re.compile(r"\d{4}-W\d\d"),  # as in ISO 8601, where a week starts on Monday
    "month": re.compile(r"\d{4}-\d\d"),
    "quarter": re.compile(r"\d{4}-Q[1-4]"),
    "year": re.compile(r"(19|20)\d\d"),
}
PERIODS = tuple(_NAMES)


def require_period(every: str | None) -> None:
    if every not in (None, *PERIODS):
        raise InputError(f"every must be one of {', '.join(PERIODS)}, not {every!r}.")


def period_name(day: datetime.date, every: str) -> str:
    if every == "week":
        year, week, _ = day.isocalendar()
        return f"{year}-W{week:02}"
    if every == "quarter":
        return f"{day.year}-Q{(day.month + 2) // 3}"
    return day.isoformat()[: {"day": 10, "month": 7, "year": 4}[every]]


def kind_of_period(name: str) -> str | None:
    return next((every for every, pattern in _NAMES.items() if pattern.fullmatch(name)), None)


def first_day(name: str) -> datetime.date:
    """Of the period with this name."""
    if "Q" in name:
        return datetime.date(int(name[:4]), 3 * int(name[-1]) - 2, 1)
    return datetime.date.fromisoformat(f"{name}-1" if "W" in name else f"{name}-01-01"[:10])
