"""One file, of any supported format, as a table."""

import json
import logging
import re
import warnings
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import charset_normalizer

from ..errors import InputError
from .delimited import read_delimited
from .records import read_records
from .tables import Row, Table, filled, find_header, header_score, listing, name_key, table_from_rows

logger = logging.getLogger(__name__)

MAX_FILE_BYTES = 500_000_000
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
SUFFIXES = (".csv", ".tsv", ".txt", ".train", ".valid", *JSON_SUFFIXES, ".parquet", ".xlsx")
FASTTEXT_PREFIX = "__label__"
PARQUET_ROWS = 256
CELL_BYTES = 8  # the least that a cell takes in memory
ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def read_file(path: Path, encoding: str | None = None, wanted: Sequence[str] = (), sheet: str | None = None) -> Table:
    """Read `path`. `wanted` are the column names that the user gave, which help to find the header."""
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise InputError(f"{path} is not a kind of file that can be read. Save it as one of {', '.join(SUFFIXES)}.")
    if sheet is not None and suffix != ".xlsx":
        raise InputError(f"--sheet is for a workbook, and {path} is not one.")
    try:
        check_size(str(path), size := path.stat().st_size)
        if size == 0:
            raise InputError(f"{path} is empty.")
        if suffix == ".parquet":
            return _read_parquet(path)
        if suffix == ".xlsx":
            return _read_workbook(path, wanted, sheet)
        text = _read_text(path, encoding)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}.") from error
    if not text.strip():
        raise InputError(f"{path} is empty.")
    if "\0" in text[:2]:
        raise InputError(f"{path} looks like UTF-16 with no byte-order mark. Pass --encoding utf-16-le or utf-16-be.")
    if is_fasttext(text):
        return _read_fasttext(str(path), text)
    return read_records(str(path), text) if suffix in JSON_SUFFIXES else read_delimited(str(path), text, wanted)


def check_size(source: str, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(
            f"{source} holds at least {size / 1e6:,.0f} MB of data; the limit is {MAX_FILE_BYTES / 1e6:,.0f} MB. "
            "Use a sample of its rows, or fewer columns."
        )


def class_names_of(features: Mapping[str, Any]) -> dict[str, list[str]]:
    """The names of each `ClassLabel` column, from `datasets` features in their JSON form."""
    inner = {column: found.get("feature", found) for column, found in features.items() if isinstance(found, dict)}
    return {column: found["names"] for column, found in inner.items() if "ClassLabel" in found.values()}


def is_fasttext(text: str) -> bool:
    return text.lstrip().startswith(FASTTEXT_PREFIX)


def _read_fasttext(source: str, text: str) -> Table:
    """Each line has its labels and then its text."""
    pattern = re.compile(rf"\s*(?P<labels>({FASTTEXT_PREFIX}\S+\s*)*)(?P<text>.*)")
    lines = {number: pattern.match(line) for number, line in enumerate(text.split("\n"), 1) if line.strip()}
    rows = [line for line in lines.values() if line]
    labels: list[Any] = [[label.removeprefix(FASTTEXT_PREFIX) for label in row["labels"].split()] for row in rows]
    if max(map(len, labels)) == 1:
        labels = [found[0] if found else None for found in labels]
    return Table(source, {"text": [row["text"].rstrip("\r") for row in rows], "label": labels}, list(lines), "line")


def _read_text(path: Path, encoding: str | None) -> str:
    data = path.read_bytes()
    if encoding:
        try:
            return data.decode(encoding).removeprefix("\ufeff")
        except (LookupError, UnicodeError) as error:
            raise InputError(f"{path} cannot be read with --encoding {encoding}: {error}.") from error
    return data.decode(detect_encoding(path, data)).removeprefix("\ufeff")


def detect_encoding(path: Path, data: bytes) -> str:
    # No threshold: texts full of emoji and symbols look like noise to the library, and are still texts.
    matches = charset_normalizer.from_bytes(data, cp_isolation=ENCODINGS, threshold=1e9, preemptive_behaviour=False)
    if not matches:
        raise InputError(f"{path} is not UTF-8, UTF-16 or Windows-1252 text. Name its encoding with --encoding.")
    match = min(matches, key=lambda match: ENCODINGS.index(match.encoding))
    if match.encoding == "cp1252":
        logger.warning(f"{path} is not UTF-8, so it was read as Windows-1252. If that is wrong, pass --encoding.")
    return match.encoding


def parquet_tables(path: Path) -> Iterator[tuple[Table, int]]:
    """The file a few rows at a time, each with its size. Compression and dictionaries hide that until it is read."""
    import pyarrow
    import pyarrow.parquet

    try:
        with path.open("rb") as file:
            # Without these options, a whole row group is read at once.
            parquet = pyarrow.parquet.ParquetFile(file, buffer_size=2**20, pre_buffer=False)
            metadata = json.loads((parquet.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
            names, end = class_names_of(metadata.get("info", {}).get("features", {})), 1
            for batch in parquet.iter_batches(PARQUET_ROWS) if parquet.metadata.num_rows else [parquet.read()]:
                numbers = range(end, end := end + batch.num_rows)
                size = max(batch.nbytes, CELL_BYTES * batch.num_rows * batch.num_columns)
                yield Table(str(path), batch.to_pydict(), numbers, class_names=names), size
    except pyarrow.ArrowException as error:
        raise InputError(f"{path} is not a valid Parquet file: {error}") from error


def _read_parquet(path: Path) -> Table:
    columns: dict[str, list[Any]] = {}
    total = 0
    for table, size in parquet_tables(path):
        check_size(str(path), total := total + size)
        for name, cells in table.columns.items():
            columns.setdefault(name, []).extend(cells)
    return replace(table, columns=columns, numbers=range(1, table.numbers[-1] + 1))


def _read_workbook(path: Path, wanted: Sequence[str], sheet: str | None) -> Table:
    try:
        sheets = {name: rows for name, rows in _read_sheets(path).items() if rows}
    except (zipfile.BadZipFile, KeyError, SyntaxError) as error:
        raise InputError(f"{path} is not a valid xlsx workbook, or it is locked with a password.") from error
    except InputError:
        raise
    except (TypeError, ValueError) as error:  # openpyxl is stricter than Excel, even about styles
        raise InputError(f"{path} has a part that cannot be read. Save it again in Excel, or as CSV.") from error
    if not sheets:
        raise InputError(f"{path} is empty.")
    if sheet is None:
        meant = _sheets_with_data(sheets, wanted)
    else:
        meant = [sheet] if sheet in sheets else [name for name in sheets if name_key(name) == name_key(sheet)]
    if len(meant) != 1:
        problem = f"has no filled sheet {sheet!r}" if sheet else "has several sheets that could hold the data"
        raise InputError(f"{path} {problem}. Pass --sheet with one of {listing(meant or list(sheets), 30)}.")
    if sheet is None and (others := [name for name in sheets if name != meant[0]]):
        logger.warning(f"{path}: read the sheet {meant[0]!r}, and not {listing(others)}.")
    rows = sheets[meant[0]]
    return table_from_rows(str(path), "row", rows, find_header(rows, wanted, str(path)))


def _sheets_with_data(sheets: Mapping[str, list[Row]], wanted: Sequence[str]) -> list[str]:
    """Those whose header surely names the columns, or else all that have rows under a header."""
    starts = {name: find_header(rows, wanted) for name, rows in sheets.items()}
    tables = [name for name, start in starts.items() if any(filled(cells) for _, cells in sheets[name][start + 1 :])]
    sure = [name for name in tables if header_score(sheets[name][starts[name]][1], wanted) > 1]
    return sure or tables or list(sheets)


def _read_sheets(path: Path) -> dict[str, list[Row]]:
    """The rows of each visible sheet, from its first filled one."""
    import openpyxl
    from openpyxl.utils.escape import unescape

    def value(cell: Any) -> Any:
        if cell.data_type == "e":
            return None
        return unescape(cell.value) if isinstance(cell.value, str) else cell.value

    with zipfile.ZipFile(path) as archive:
        check_size(str(path), sum(member.file_size for member in archive.infolist()))
    sheets: dict[str, list[Row]] = {}
    # openpyxl warns about styles and extensions, none of which bear on the values.
    with (
        warnings.catch_warnings(action="ignore"),
        closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book,
    ):
        for sheet in book.worksheets:
            if sheet.sheet_state != "visible":
                continue
            # Some writers state a wrong size, which would cut rows off.
            sheet.reset_dimensions()
            rows = sheets[sheet.title] = []
            for number, row in enumerate(sheet.iter_rows(), 1):
                cells = [value(cell) for cell in row]
                if rows or filled(cells):
                    rows.append((number, cells or [None]))
    return sheets
