"""CSV and TSV text, with whichever separator it was saved with."""

import csv
import io
import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from concept_models.data.tables import (
    HEADER_SEARCH_ROWS,
    Row,
    Table,
    filled,
    find_header,
    header_score,
    table_from_rows,
)
from concept_models.errors import InputError

logger = logging.getLogger(__name__)

SEPARATORS = "\t,;|"


def read_delimited(source: str, text: str, wanted: Sequence[str]) -> Table:
    # The module's own limit, 131,072 characters a cell, is below the limit for a text.
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    declared = re.match(r'"?sep=([^"\r\n])"?[,;\t]*(?=[\r\n])', text, re.IGNORECASE)
    if declared:
        text = text[declared.end() :]
    separators = declared[1] if declared else SEPARATORS
    tops = {separator: _top_rows(text, separator) for separator in separators}
    if not all(any(filled(cells) for _, cells in top) for top in tops.values()):
        raise InputError(f"{source} has no rows of data.")
    separator = max(separators, key=lambda separator: _fit(tops[separator], wanted))
    start = find_header(tops[separator], wanted)
    header = tops[separator][start][1]
    # Spaces after a separator belong to the text, unless the header shows that they are the writer's habit.
    spaced = len(header) > 1 and header[1].startswith(" ")

    rows = _plain_tab_rows(text, start) if separator == "\t" else None
    if rows is None:
        rows = list(_rows(source, text, delimiter=separator, skipinitialspace=spaced, strict=True))
        _check_cell_counts(source, rows[start:], separator)
        _warn_of_swallowed_rows(source, rows[start:], separator)
    return table_from_rows(source, "line", rows, start)


def _rows(source: str, text: str, **dialect: Any) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text, newline=""), **dialect)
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


def _plain_tab_rows(text: str, start: int) -> list[Row] | None:
    """The rows of a TSV file whose quotes are ordinary characters, as in most research data; else None."""
    rows = list(_rows("", text, delimiter="\t", quoting=csv.QUOTE_NONE))
    table = [cells for _, cells in rows[start:] if cells]
    if len(table[0]) < 2 or any(len(cells) != len(table[0]) for cells in table):
        return None
    opening = (cell for cells in table for cell in cells if cell.startswith('"'))
    quoted = all(len(cell) > 1 and cell.endswith('"') and '"' not in cell[1:-1].replace('""', "") for cell in opening)
    return None if quoted else rows


def _check_cell_counts(source: str, rows: Sequence[Row], separator: str) -> None:
    width = len(rows[0][1])
    body = [(line, cells) for line, cells in rows[1:] if filled(cells)]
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
