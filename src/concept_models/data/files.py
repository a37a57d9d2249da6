"""One file, of any supported format, as a table."""

import json
import logging
import warnings
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import charset_normalizer

from concept_models.data.delimited import read_delimited
from concept_models.data.records import read_records
from concept_models.data.tables import Row, Table, filled, find_header, header_score, listing, table_from_rows
from concept_models.errors import InputError

logger = logging.getLogger(__name__)

MAX_FILE_BYTES = 500_000_000
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
SUFFIXES = (".csv", ".tsv", ".txt", *JSON_SUFFIXES, ".parquet", ".xlsx")
ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def read_file(path: Path, encoding: str | None = None, wanted: Sequence[str] = ()) -> Table:
    """Read `path`. `wanted` are the column names that the user gave, which help to find the header."""
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise InputError(f"{path} is not a kind of file that can be read. Save it as one of {', '.join(SUFFIXES)}.")
    try:
        check_size(str(path), size := path.stat().st_size)
        if size == 0:
            raise InputError(f"{path} is empty.")
        if suffix == ".parquet":
            return _read_parquet(path)
        if suffix == ".xlsx":
            return _read_workbook(path, wanted)
        text = _read_text(path, encoding)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}.") from error
    if not text.strip():
        raise InputError(f"{path} is empty.")
    if "\0" in text[:2]:
        raise InputError(f"{path} looks like UTF-16 with no byte-order mark. Pass --encoding utf-16-le or utf-16-be.")
    return read_records(str(path), text) if suffix in JSON_SUFFIXES else read_delimited(str(path), text, wanted)


def check_size(source: str, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(
            f"{source} holds {size / 1e6:,.0f} MB of data; the limit is {MAX_FILE_BYTES / 1e6:,.0f} MB. "
            "Use a sample of its rows, or fewer columns."
        )


def table_from_arrow(source: str, arrow: Any, features: dict[str, Any]) -> Table:
    """An Arrow table, given its `datasets` features in their JSON form."""
    columns = arrow.to_pydict()
    class_names = {}
    for column, feature in features.items():
        if isinstance(feature, dict) and column in columns:
            inner = feature.get("feature", feature)
            if isinstance(inner, dict) and inner.get("_type") == "ClassLabel":
                class_names[column] = inner["names"]
                columns[column] = [_class_name(source, value, inner["names"]) for value in columns[column]]
    return Table(source, columns, range(1, arrow.num_rows + 1), class_names=class_names)


def _class_name(source: str, value: Any, names: list[str]) -> Any:
    if isinstance(value, list):
        return [_class_name(source, item, names) for item in value]
    if not isinstance(value, int):
        return value
    if value >= len(names):
        raise InputError(f"{source} has the class id {value}, but names only {len(names)} classes.")
    return names[value] if value >= 0 else None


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


@contextmanager
def open_parquet(path: Path) -> Iterator[tuple[Any, Callable[[Any], Table]]]:
    """The file, and what makes a table of any of its rows."""
    import pyarrow
    import pyarrow.parquet

    try:
        with path.open("rb") as file:
            # Without these options, a whole row group is read at once.
            parquet = pyarrow.parquet.ParquetFile(file, buffer_size=2**20, pre_buffer=False)
            metadata = json.loads((parquet.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
            yield parquet, lambda rows: table_from_arrow(str(path), rows, metadata.get("info", {}).get("features", {}))
    except pyarrow.ArrowException as error:
        raise InputError(f"{path} is not a valid Parquet file: {error}") from error


def _read_parquet(path: Path) -> Table:
    with open_parquet(path) as (parquet, as_table):
        groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
        check_size(str(path), sum(group.total_byte_size for group in groups))
        return as_table(parquet.read())


def _read_workbook(path: Path, wanted: Sequence[str]) -> Table:
    try:
        sheets = _read_sheets(path)
    except (zipfile.BadZipFile, KeyError, SyntaxError) as error:
        raise InputError(f"{path} is not a valid xlsx workbook, or it is locked with a password.") from error
    starts = {name: find_header(rows, wanted) for name, rows in sheets.items() if rows}
    if not starts:
        raise InputError(f"{path} is empty.")
    best = max(starts, key=lambda name: (header_score(sheets[name][starts[name]][1], wanted), len(sheets[name])))
    if others := [name for name in starts if name != best]:
        logger.warning(f"{path}: read the sheet {best!r}, and not {listing(others)}.")
    return table_from_rows(str(path), "row", sheets[best], starts[best])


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
                    rows.append((number, cells))
    return sheets
