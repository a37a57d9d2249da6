"""JSON and JSON Lines text, told apart by content, since both go by the name .json."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from ..errors import InputError
from .tables import Lines, Table, batches, check_width, listing

_NOT_SPACE = re.compile(r"\S")


def holds_json_lines(lines: Lines) -> bool:
    opening = list(islice(filter(str.strip, lines()), 2))
    try:
        return len(opening) == 2 and bool([json.loads(line, strict=False) for line in opening])
    except (ValueError, RecursionError):
        return False


def line_tables(source: str, lines: Lines, size: int | None) -> Iterator[Table]:
    """Every table has every column, though a field may first come in the last record."""
    names: list[str] = []

    def tables() -> Iterator[Table]:
        for at, block in enumerate(batches(lines(), size)):
            if found := list(_values(source, "".join(block), first_line=1 + at * (size or 0))):
                numbers, records = zip(*found, strict=True)
                yield _from_records(source, records, numbers, "line", names)

    for table in tables() if size else ():
        names = list(table.columns)
    return tables()


def read_document(source: str, text: str) -> Table:
    lines, values = zip(*_values(source, text), strict=True)
    if len(values) > 1:
        return _from_records(source, values, lines, "line")
    document = values[0]
    if isinstance(document, dict):
        wrapped = [key for key, value in document.items() if _is_record_list(value)]
        if len(wrapped) > 1:
            raise InputError(f"{source} holds several lists of records ({listing(wrapped)}). Give each its own file.")
        if _is_column_set(document) and not (wrapped and len(document) == 1):
            return _from_columns(source, document)
        if wrapped:
            document = document[wrapped[0]]
    records = document if isinstance(document, list) else [document]
    return _from_records(source, records, range(1, len(records) + 1), "record")


def _values(source: str, text: str, first_line: int = 1) -> Iterator[tuple[int, Any]]:
    """Each top-level value, with the line it starts on."""
    # Not strict, so that a tab or line break typed inside a string is part of the text.
    decoder = json.JSONDecoder(strict=False)
    line, start, end = first_line, 0, 0
    while found := _NOT_SPACE.search(text, end):
        line += text.count("\n", start, found.start())
        start = found.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise InputError(
                f"{source} is not valid JSON or JSON Lines at line {first_line - 1 + error.lineno}, "
                f"column {error.colno}, near {text[max(error.pos - 15, 0) : error.pos + 15]!r}: {error.msg}."
            ) from error
        except (ValueError, RecursionError) as error:
            raise InputError(f"{source} is not valid JSON or JSON Lines: {error}.") from error
        yield line, value


def _is_record_list(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _is_column_set(document: dict[str, Any]) -> bool:
    return {type(value) for value in document.values()} in ({list}, {dict})


def _from_columns(source: str, columns: dict[str, Any]) -> Table:
    check_width(source, len(columns))
    if all(isinstance(column, dict) for column in columns.values()):
        # pandas' default: each column maps a row's index to its value.
        index = dict.fromkeys(key for column in columns.values() for key in column)
        columns = {name: [column.get(key) for key in index] for name, column in columns.items()}
    lengths = {name: len(column) for name, column in columns.items()}
    if len(set(lengths.values())) > 1:
        raise InputError(f"{source}: the columns differ in length: {listing(list(lengths.items()))}.")
    return Table(source, columns, range(1, max(lengths.values()) + 1))


def _from_records(
    source: str, records: Sequence[Any], numbers: Sequence[int], unit: str, names: Sequence[str] = ()
) -> Table:
    if all(isinstance(record, str) for record in records):
        return Table(source, {"text": list(records)}, numbers, unit)
    columns: dict[str, list[Any]] = {name: [None] * len(records) for name in names}
    spellings = {name.strip().casefold(): name for name in reversed(names)}
    for i, record in enumerate(records):
        if not isinstance(record, dict):
            raise InputError(
                f'{source}, {unit} {numbers[i]}: expected an object such as {{"text": ..., "label": ...}}, '
                f"but found {listing([record])}."
            )
        for key, value in record.items():
            # "Text" in one record is "text" in another, unless a record has both.
            name = spellings.setdefault(key.strip().casefold(), key)
            name = key if name in record else name
            if name not in columns:
                check_width(source, len(columns) + 1)
                columns[name] = [None] * len(records)
            columns[name][i] = value
    return Table(source, columns, numbers, unit)
