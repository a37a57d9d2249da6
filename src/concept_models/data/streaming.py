"""A large file as a series of tables, so that reading it takes no more memory than reading a small one."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import TextIO

from ..errors import InputError
from .delimited import stream_delimited
from .files import JSON_SUFFIXES, detect_encoding, is_fasttext, parquet_tables, read_file
from .records import read_record_lines
from .tables import Table

WHOLE_FILE_BYTES = 1_000_000
ROWS_PER_TABLE = 2048


def stream_file(
    path: Path, encoding: str | None = None, wanted: Sequence[str] = (), sheet: str | None = None
) -> Iterator[Table]:
    """Parquet, CSV, TSV and JSON Lines are streamed. Any other file has to be read whole."""
    suffix = path.suffix.lower()
    if suffix == ".parquet" and path.stat().st_size and sheet is None:
        yield from (table for table, _ in parquet_tables(path))
    elif suffix not in (".csv", ".tsv", ".txt", *JSON_SUFFIXES) or path.stat().st_size <= WHOLE_FILE_BYTES or sheet:
        yield read_file(path, encoding, wanted, sheet)
    else:
        with _open_text(path, encoding) as file:
            start, opening = file.tell(), file.read(100)
            file.seek(start)
            if suffix not in JSON_SUFFIXES and not is_fasttext(opening):
                yield from stream_delimited(str(path), file, wanted, ROWS_PER_TABLE)
            elif _holds_json_lines(file):
                names: list[str] = []
                for table in _line_tables(path, file, names):  # a field may first come in the last record
                    names[:] = table.columns
                file.seek(start)
                yield from _line_tables(path, file, names)
            else:
                yield read_file(path, encoding, wanted)


def _line_tables(path: Path, file: TextIO, names: Sequence[str]) -> Iterator[Table]:
    first_line = 1
    while lines := list(islice(file, ROWS_PER_TABLE)):
        if (text := "".join(lines)).strip():
            yield read_record_lines(str(path), text, first_line, names)
        first_line += len(lines)


@contextmanager
def _open_text(path: Path, encoding: str | None) -> Iterator[TextIO]:
    with path.open("rb") as raw:
        # The first stretch that is not plain ASCII tells the encodings apart. It is cut where no character is.
        blocks = iter(lambda: raw.read(WHOLE_FILE_BYTES) + raw.readline(), b"")
        sample = b"" if encoding else next((block for block in blocks if not block.isascii()), b"")
    name = encoding or detect_encoding(path, sample[:2] + b"  " if sample[:2] in (b"\xff\xfe", b"\xfe\xff") else sample)
    try:
        with path.open(encoding=name, newline="") as file:
            if file.read(1) != "\ufeff":
                file.seek(0)
            yield file
    except (LookupError, UnicodeError) as error:
        raise InputError(f"{path} cannot be read as {name}: {error}. Name its encoding with --encoding.") from error


def _holds_json_lines(file: TextIO) -> bool:
    start = file.tell()
    try:
        lines = list(islice(filter(str.strip, iter(lambda: file.readline(10 * WHOLE_FILE_BYTES), "")), 2))
        return len([json.loads(line, strict=False) for line in lines]) == 2
    except (ValueError, RecursionError):
        return False
    finally:
        file.seek(start)
