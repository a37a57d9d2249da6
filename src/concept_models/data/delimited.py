"""CSV and TSV text, with whichever separator it was saved with."""

import csv
import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from ..errors import InputError
from .grids import HEADER_SEARCH_ROWS, Row, find_header, grid_tables, header_score
from .tables import Lines, Table, batches, filled

logger = logging.getLogger(__name__)

SEPARATORS = "\t,;|"
MAX_CELL_CHARACTERS = 20_000_000  # the csv module's own limit is below the limit for a text

_DECLARED_SEPARATOR = re.compile(r'"?sep=([^"\r\n])"?[,;\t]*[\r\n]', re.IGNORECASE)


def delimited_tables(source: str, lines: Lines, wanted: Sequence[str], size: int | None) -> Iterator[Table]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
    declared = _DECLARED_SEPARATOR.match(next(lines()))

    def rows(separator: str, **dialect: Any) -> Iterator[Row]:
        kept = chain([""], islice(lines(), 1, None)) if declared else lines()
        return _rows(source, kept, delimiter=separator, **dialect)

    separators = declared[1] if declared else SEPARATORS
    tops = {separator: list(islice(rows(separator), HEADER_SEARCH_ROWS)) for separator in separators}
    if not all(any(filled(cells) for _, cells in top) for top in tops.values()):
        raise InputError(f"{source} has no rows of data.")
    separator = max(separators, key=lambda separator: _fit(tops[separator], wanted))
    start = find_header(tops[separator], wanted, source)
    _, header = tops[separator][start]
    if separator == "\t" and _has_plain_quotes(islice(rows(separator, quoting=csv.QUOTE_NONE), start, None)):
        found = rows(separator, quoting=csv.QUOTE_NONE)
    else:
        # Spaces after a separator belong to the text, unless the header shows that they are the writer's habit.
        is_spaced = len(header) > 1 and header[1].startswith(" ")
        found = rows(separator, skipinitialspace=is_spaced, strict=True)
    return grid_tables(source, "line", _checked(source, found, start, separator, size), start, size)


def _rows(source: str, lines: Iterable[str], **dialect: Any) -> Iterator[Row]:
    reader = csv.reader(lines, **dialect)
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f'{source}, line {line}: a cell opens with a quote (") that is not closed where the cell ends. '
            'Put the whole cell in quotes, and double each quote inside it ("").'
        ) from error


def _fit(top: Sequence[Row], wanted: Sequence[str]) -> tuple[int, bool, float]:
    """How well a separator explains the first rows: known names, several columns, rows as wide as the header."""
    header, *body = [cells for _, cells in top[find_header(top, wanted) :] if filled(cells)]
    agreeing = sum(len(cells) == len(header) for cells in body)
    return header_score(header, wanted), len(header) > 1, agreeing / max(len(body), 1)


def _has_plain_quotes(rows: Iterable[Row]) -> bool:
    """Whether the quotes of a TSV file are ordinary characters, as in most research data."""
    widths, quoted = set(), True
    for _, cells in rows:
        widths.add(len(cells))
        for cell in (cell for cell in cells if cell.startswith('"')):
            quoted &= len(cell) > 1 and cell.endswith('"') and '"' not in cell[1:-1].replace('""', "")
    return len(widths - {0}) == 1 and max(widths) > 1 and not quoted


def _checked(source: str, rows: Iterator[Row], start: int, separator: str, size: int | None) -> Iterator[Row]:
    """The same rows. Those under the header must be no wider than it is."""
    yield from (top := list(islice(rows, start + 1)))
    header_line, header = top[-1]
    width, counts = len(header), Counter[int]()
    for block in batches(rows, size):
        body = [(line, cells) for line, cells in block if any(map(str.strip, cells))]
        counts.update(len(cells) for _, cells in body)
        for line, cells in body:
            # Some programs end every row with a separator. In a few rows, it may be an empty last cell pushed along.
            if len(cells) > width and (filled(cells[width:]) or counts[len(cells)] < counts[width]):
                raise InputError(
                    f"{source}, line {line} has {len(cells)} cells, but the header (line {header_line}) has {width}. "
                    f'A text that contains {separator!r} must be in quotes (").'
                )
        _warn_of_swallowed_rows(source, body, separator)
        yield from block


def _warn_of_swallowed_rows(source: str, rows: Sequence[Row], separator: str) -> None:
    """Two stray quotes make one valid cell of all the rows between them, whose first line then ends as rows do."""
    endings = {cells[-1] for _, cells in rows if len(cells) > 1 and cells[-1].strip()}
    for line, cells in rows:
        for cell in cells:
            first, newline, _ = cell.partition("\n")
            if newline and separator in first and first.rstrip("\r").rpartition(separator)[2] in endings:
                logger.warning(f"{source}, line {line}: a quoted cell seems to hold other rows. Is a quote unclosed?")
                return
