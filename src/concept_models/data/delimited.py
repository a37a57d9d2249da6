"""CSV and TSV text, with whichever separator it was saved with."""

import csv
import io
import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, TextIO

from ..errors import InputError
from .tables import (
    HEADER_SEARCH_ROWS,
    Row,
    Table,
    filled,
    find_header,
    header_score,
    table_from_rows,
)

logger = logging.getLogger(__name__)

SEPARATORS = "\t,;|"
LAYOUT_CHARACTERS = 1_000_000


def read_delimited(source: str, text: str, wanted: Sequence[str]) -> Table:
    # The module's own limit, 131,072 characters a cell, is below the limit for a text.
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    skipped, start, dialect = _layout(source, text, wanted)
    return _table(source, list(_rows(source, text[skipped:], **dialect)), start, dialect)


def stream_delimited(source: str, file: TextIO, wanted: Sequence[str], rows_per_table: int) -> Iterator[Table]:
    """The separator and the header are found from the start of the file."""
    csv.field_size_limit(max(csv.field_size_limit(), 2 * LAYOUT_CHARACTERS))
    opening = file.read(LAYOUT_CHARACTERS) + file.readline()
    position = file.tell()
    skipped, start, dialect = _layout(source, opening, wanted, file)
    file.seek(position)
    rows = _rows(source, chain(io.StringIO(opening[skipped:], newline=""), file), **dialect)
    top = list(islice(rows, start + 1))
    block = list(islice(rows, rows_per_table))
    while block:
        following = list(islice(rows, rows_per_table))
        if len(following) < rows_per_table:  # the last few rows, such as a total, may be no table by themselves
            block, following = block + following, []
        while following and block and not filled(block[-1][1]):  # a table ends at its last filled row
            following.insert(0, block.pop())
        if any(filled(cells) for _, cells in block):
            yield _table(source, top + block, len(top) - 1, dialect)
            top = top[-1:]
        block = following


def _layout(source: str, text: str, wanted: Sequence[str], rest: Iterable[str] = ()) -> tuple[int, int, dict[str, Any]]:
    """The characters before the first row, the index of the header's row, and the dialect. `rest` follows `text`."""
    declared = re.match(r'"?sep=([^"\r\n])"?[,;\t]*(?=[\r\n])', text, re.IGNORECASE)
    skipped, separators = (declared.end(), declared[1]) if declared else (0, SEPARATORS)
    text = text[skipped:]
    tops = {separator: _top_rows(text, separator) for separator in separators}
    if not all(any(filled(cells) for _, cells in top) for top in tops.values()):
        raise InputError(f"{source} has no rows of data.")
    separator = max(separators, key=lambda separator: _fit(tops[separator], wanted))
    start = find_header(tops[separator], wanted, source)
    if separator == "\t" and _has_plain_quotes(chain(io.StringIO(text, newline=""), rest), start):
        return skipped, start, {"delimiter": separator, "quoting": csv.QUOTE_NONE}
    header = tops[separator][start][1]
    # Spaces after a separator belong to the text, unless the header shows that they are the writer's habit.
    spaced = len(header) > 1 and header[1].startswith(" ")
    return skipped, start, {"delimiter": separator, "skipinitialspace": spaced, "strict": True}


def _table(source: str, rows: Sequence[Row], start: int, dialect: dict[str, Any]) -> Table:
    _check_cell_counts(source, rows[start:], dialect["delimiter"])
    _warn_of_swallowed_rows(source, rows[start:], dialect["delimiter"])
    return table_from_rows(source, "line", rows, start)


def _rows(source: str, text: str | Iterable[str], **dialect: Any) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text, newline="") if isinstance(text, str) else text, **dialect)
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


def _top_rows(text: str, separator: str) -> list[Row]:
    return list(islice(_rows("", text, delimiter=separator), HEADER_SEARCH_ROWS))


def _fit(top: Sequence[Row], wanted: Sequence[str]) -> tuple[int, bool, float]:
    """How well a separator explains the first rows: known names, several columns, rows as wide as the header."""
    header, *body = [cells for _, cells in top[find_header(top, wanted) :] if filled(cells)]
    agreeing = sum(len(cells) == len(header) for cells in body)
    return header_score(header, wanted), len(header) > 1, agreeing / max(len(body), 1)


def _has_plain_quotes(lines: Iterable[str], start: int) -> bool:
    """Whether the quotes of a TSV file are ordinary characters, as in most research data."""
    widths, quoted = set(), True
    for _, cells in islice(_rows("", lines, delimiter="\t", quoting=csv.QUOTE_NONE), start, None):
        widths.add(len(cells))
        for cell in (cell for cell in cells if cell.startswith('"')):
            quoted &= len(cell) > 1 and cell.endswith('"') and '"' not in cell[1:-1].replace('""', "")
    return len(widths - {0}) == 1 and max(widths) > 1 and not quoted


def _check_cell_counts(source: str, rows: Sequence[Row], separator: str) -> None:
    width = len(rows[0][1])
    body = [(line, cells) for line, cells in rows[1:] if any(map(str.strip, cells))]
    counts = Counter(len(cells) for _, cells in body)
    for line, cells in body:
        # Some programs end every row with a separator. In only a few rows, it may be an empty last cell pushed along.
        if len(cells) > width and (filled(cells[width:]) or counts[len(cells)] < counts[width]):
            raise InputError(
                f"{source}, line {line} has {len(cells)} cells, but the header (line {rows[0][0]}) has {width}. "
                f'A text that contains {separator!r} must be in quotes (").'
            )


def _warn_of_swallowed_rows(source: str, rows: Sequence[Row], separator: str) -> None:
    """Two stray quotes make one valid cell of all the rows between them, whose first line then ends as rows do."""
    endings = {cells[-1] for _, cells in rows if len(cells) > 1 and cells[-1].strip()}
    for line, cells in rows:
        for cell in cells:
            first, newline, _ = cell.partition("\n")
            if newline and separator in first and first.rstrip("\r").rpartition(separator)[2] in endings:
                logger.warning(f"{source}, line {line}: a quoted cell seems to hold other rows. Is a quote unclosed?")
                return
