"""One file, of any supported format, as tables."""

import codecs
import json
import logging
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import charset_normalizer

from ..errors import InputError
from .delimited import delimited_tables
from .grids import Row, find_header, grid_tables, header_score
from .records import holds_json_lines, line_tables, read_document
from .tables import Table, filled, listing, name_key

logger = logging.getLogger(__name__)

MAX_FILE_BYTES = 500_000_000
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
SUFFIXES = (".csv", ".tsv", ".txt", ".train", ".valid", *JSON_SUFFIXES, ".parquet", ".xlsx")
FASTTEXT_PREFIX = "__label__"
PARQUET_ROWS = 256
CELL_BYTES = 8  # the least that a cell takes in memory
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
SAMPLE_BYTES = 1_000_000


def read_file(path: Path, encoding: str | None = None, wanted: Sequence[str] = (), sheet: str | None = None) -> Table:
    [table] = read_tables(path, encoding, wanted, sheet)
    return table


def read_tables(
    path: Path, encoding: str | None, wanted: Sequence[str], sheet: str | None, size: int | None = None
) -> Iterator[Table]:
    """One table of the whole file or, so that memory stays flat, tables of at most `size` rows where its format allows.

    `wanted` are the column names that the user gave, which help to find the header.
    """
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise InputError(f"{path} is not a kind of file that can be read. Save it as one of {', '.join(SUFFIXES)}.")
    if sheet is not None and suffix != ".xlsx":
        raise InputError(f"--sheet is for a workbook, and {path} is not one.")
    try:
        if size is None:
            check_size(str(path), path.stat().st_size)
        if suffix == ".parquet":
            yield from _parquet_tables(path, size)
        elif suffix == ".xlsx":
            yield _read_workbook(path, wanted, sheet)
        else:
            yield from _text_tables(path, encoding or find_encoding(path), wanted, size)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}.") from error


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


def find_encoding(path: Path) -> str:
    if (sample := _sample(path)).startswith(codecs.BOM_UTF8):  # the library would still weigh it against Windows-1252
        return "utf_8"
    match = charset_normalizer.from_bytes(sample, cp_isolation=ENCODINGS, preemptive_behaviour=False).best()
    if match is None:
        raise InputError(f"{path} is not UTF-8, UTF-16 or Windows-1252 text. Name its encoding with --encoding.")
    if match.encoding == "cp1252":
        logger.warning(f"{path} was read as Windows-1252, and not as UTF-8. If that is wrong, pass --encoding.")
    return match.encoding


def _sample(path: Path) -> bytes:
    """The first stretch that is more than ASCII, since a large file is never held whole. No character is cut."""
    sample = bytearray()
    with path.open("rb") as file:
        while sample.isascii() and file.peek():
            sample[:] = file.read(SAMPLE_BYTES)
        while not sample[-1:].isascii() and file.peek():
            sample += file.read(2)
    return bytes(sample)


def read_lines(path: Path, encoding: str) -> Iterator[str]:
    try:
        with path.open(encoding=encoding, newline="") as file:
            yield file.readline().removeprefix("\ufeff")
            yield from file
    except (LookupError, UnicodeError) as error:
        raise InputError(f"{path} cannot be read as {encoding}: {error}. Name its encoding with --encoding.") from error


def _text_tables(path: Path, encoding: str, wanted: Sequence[str], size: int | None) -> Iterable[Table]:
    source, lines = str(path), partial(read_lines, path, encoding)
    is_json = path.suffix.lower() in JSON_SUFFIXES
    opening = next(filter(str.strip, lines()), None)
    if opening is None:
        raise InputError(f"{path} is empty.")
    if "\0" in opening[:2]:
        raise InputError(f"{path} looks like UTF-16 with no byte-order mark. Pass --encoding utf-16-le or utf-16-be.")
    is_fasttext = opening.lstrip().startswith(FASTTEXT_PREFIX)
    if not (is_json or is_fasttext):
        return delimited_tables(source, lines, wanted, size)
    if is_json and holds_json_lines(lines):
        return line_tables(source, lines, size)
    check_size(source, path.stat().st_size)
    return [_read_fasttext(source, lines()) if is_fasttext else read_document(source, "".join(lines()))]


def _read_fasttext(source: str, lines: Iterable[str]) -> Table:
    """Each line has its labels and then its text."""
    pattern = re.compile(rf"\s*(?P<labels>({FASTTEXT_PREFIX}\S+\s*)*)(?P<text>[^\r\n]*)")
    rows = {number: row for number, line in enumerate(lines, 1) if line.strip() and (row := pattern.match(line))}
    labels: list[Any] = [row["labels"].replace(FASTTEXT_PREFIX, "").split() for row in rows.values()]
    if max(map(len, labels)) == 1:
        labels = [found[0] if found else None for found in labels]
    return Table(source, {"text": [row["text"] for row in rows.values()], "label": labels}, list(rows), "line")


def _parquet_tables(path: Path, size: int | None) -> Iterator[Table]:
    import pyarrow
    import pyarrow.parquet

    try:
        with path.open("rb") as file:
            # Without these options, a whole row group is read at once.
            parquet = pyarrow.parquet.ParquetFile(file, buffer_size=2**20, pre_buffer=False)
            metadata = json.loads((parquet.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
            names = class_names_of(metadata.get("info", {}).get("features", {}))
            numbers = range(1, parquet.metadata.num_rows + 1)
            batches = parquet.iter_batches(min(size or PARQUET_ROWS, PARQUET_ROWS))
            if size is None or not numbers:
                batches = [pyarrow.Table.from_batches(_within_limit(path, batches), parquet.schema_arrow)]
            for batch in batches:
                yield Table(str(path), batch.to_pydict(), numbers[: batch.num_rows], class_names=names)
                numbers = numbers[batch.num_rows :]
    except pyarrow.ArrowException as error:
        raise InputError(f"{path} is not a valid Parquet file: {error}") from error


def _within_limit(path: Path, batches: Iterable[Any]) -> Iterator[Any]:
    """Compression and dictionaries hide a Parquet file's size until it is read."""
    total = 0
    for batch in batches:
        total += max(batch.nbytes, CELL_BYTES * batch.num_rows * batch.num_columns)
        check_size(str(path), total)
        yield batch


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
    [table] = grid_tables(str(path), "row", iter(rows), find_header(rows, wanted, str(path)))
    return table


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
