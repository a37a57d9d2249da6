"""Labels that are numbers, as people write them."""

import logging
import math
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

from ..errors import InputError
from .tables import cell_text, listing

logger = logging.getLogger(__name__)

_NUMBER = r"[-+]?(?:\d+(?:[.,]\d+)?|\.\d+)(?:[eE][-+]?\d+)?"
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(?P<mark>[., ])\d{3}((?P=mark)\d{3})*(?P<decimals>(?!(?P=mark))[.,]\d+)?")
_NUMBER_IN_NAME = re.compile(rf"(?:[^\W\d]+[ _])*({_NUMBER})(?:[ _-][^\W\d]+)*")


def _plain(value: Any) -> str:
    text = unicodedata.normalize("NFKC", cell_text(value)).replace("\N{MINUS SIGN}", "-").strip()
    grouped = _GROUPED.fullmatch(text)
    # A point or comma surely groups thousands only when the other one marks the decimals.
    if grouped and (grouped["decimals"] or grouped["mark"] == " "):
        return text.replace(grouped["mark"], "")
    return text


def as_number(value: Any) -> float | None:
    """The value of a label that is a number and nothing else."""
    text = _plain(value)
    return float(text.replace(",", ".")) if re.fullmatch(_NUMBER, text) else None


def read_numbers(values: Sequence[Any]) -> list[float]:
    """Regression targets, from numbers or from names that hold one, such as "3 stars"."""
    written = []
    for value in values:
        found = _NUMBER_IN_NAME.fullmatch(_plain(int(value) if isinstance(value, bool) else value))
        if not found or not math.isfinite(float(found[1].replace(",", "."))):
            raise InputError(f"Regression needs a plain number for each text, but one label is {listing([value])}.")
        written.append(found[1])
    if commas := [number for number in written if "," in number]:
        if points := [number for number in written if "." in number]:
            raise InputError(f"The labels mix commas and points, as in {commas[0]!r} and {points[0]!r}. Use points.")
        if all(re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", number) for number in commas):
            raise InputError(
                f"The comma in the label {commas[0]!r} could mark decimals or thousands. "
                "Write decimals with a point, and thousands with no separator."
            )
        logger.warning(f"Read the comma in labels such as {commas[0]!r} as a decimal mark.")
    return [float(number.replace(",", ".")) for number in written]
