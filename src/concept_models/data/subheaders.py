"""The further rows of headings that survey tools write under the header."""

import re
from dataclasses import replace
from typing import Any

from ..errors import InputError
from .tables import Table, cell_text, is_blank, listing

MOST_ROWS = 3
LEAST_ROWS_BELOW = 5
SEEN_ROWS = 1000


def without_subheaders(table: Table, skip_rows: int | None) -> Table:
    """Without its first `skip_rows` rows. If that is not given, rows that look like headings are refused."""
    if skip_rows is None:
        if count := _count_subheaders(table):
            places = f"{table.unit}{'s' * (count > 1)} {listing(table.numbers[:count])}"
            cells = [cell for column in table.columns.values() if not is_blank(cell := column[0])]
            raise InputError(
                f"{table.source} seems to have more headings under its header ({places}, such as {listing(cells, 3)})."
                f" Pass --skip-rows {count} to leave them out, or --skip-rows 0 if they are data."
            )
        return table
    if skip_rows < 0:
        raise InputError(f"--skip-rows must be 0 or more, not {skip_rows}.")
    columns = {name: cells[skip_rows:] for name, cells in table.columns.items()}
    return replace(table, columns=columns, numbers=table.numbers[skip_rows:])


def _is_figure(cell: Any) -> bool:
    """A number or a date."""
    return re.match(r"\s*[-+]?\d", cell_text(cell)) is not None


def _count_subheaders(table: Table) -> int:
    """The first rows that have words in every column where the others have figures."""

    def holds_figures(cells: list[Any]) -> bool:
        below = [cell for cell in cells[MOST_ROWS:SEEN_ROWS] if not is_blank(cell)]
        return len(below) >= LEAST_ROWS_BELOW and all(map(_is_figure, below))

    columns = list(filter(holds_figures, table.columns.values()))

    def is_heading(row: int) -> bool:
        cells = [column[row] for column in columns if not is_blank(column[row])]
        words = [word for cell in cells for word in re.findall(r"[^\W\d]{3,}", cell_text(cell))]
        is_gap = len(set(words)) < 2 and len(set(cells)) < 2  # such as "unknown"
        return bool(words) and not is_gap and not any(map(_is_figure, cells))

    return next((row for row in range(MOST_ROWS) if not is_heading(row)), MOST_ROWS) if columns else 0
