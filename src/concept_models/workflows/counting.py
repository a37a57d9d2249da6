"""Counting the topics of some data, and accounting for a change."""

import logging
from collections.abc import Callable, Iterable
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from ..analysis.comparing import compare as compare_texts
from ..analysis.questions import Chunks, Question
from ..analysis.themes import themes as count_themes
from ..data.loading import DataOptions, stream_inputs
from ..data.spreadsheets import write_csv
from ..errors import InputError
from ..reporting.changes import change_rows, changes_page
from ..reporting.report import write_page
from ..reporting.themes import theme_rows, themes_page
from ..storage.writing import whole_file
from .loading import Loaded, load_for_prediction
from .options import Name, check_output_file, sort_options, workflow

logger = logging.getLogger(__name__)

SUFFIXES = (".csv", ".html", ".htm")


def _write(output: Name, rows: Iterable[list[Any]], page: Callable[[], str]) -> None:
    if Path(output).suffix.lower() == ".csv":
        with whole_file(Path(output)) as draft:
            write_csv(rows, draft)
    else:
        write_page(page(), output)
    logger.info(f"Wrote {output}.")


def _prepare(
    model: Name, sources: list[Any], split: str | None, output: Name | None, overwrite: bool, options: dict[str, Any]
) -> tuple[Loaded, list[Chunks], dict[str, Any]]:
    columns, question = sort_options(options, DataOptions, Question)
    if output:
        check_output_file(Path(output), SUFFIXES, sources, overwrite)
    loaded, tokenizer = load_for_prediction(str(model))

    def rereadable(data: Any) -> Chunks:
        passes = count()
        return lambda: stream_inputs(data, columns, split, loaded.config.reads_pairs, announces=next(passes) == 0)

    return (loaded, tokenizer), list(map(rereadable, sources)), vars(question)


def _title(data: Any, otherwise: str) -> str:
    return Path(data).name if isinstance(data, str) else otherwise


def _names_of(first: Any, second: Any) -> dict[str, str]:
    """The page tells the two sets apart by these alone, so files of one name keep their folders."""
    names = {"before": _title(first, "the first set"), "after": _title(second, "the second set")}
    return names if names["before"] != names["after"] else {"before": str(first), "after": str(second)}


@workflow
def themes(
    model: Name, data: Any, *, split: str | None = None, output: Name | None = None, overwrite: bool = False,
    cache: bool = True, **options: Any,
) -> dict[str, Any]:  # fmt: skip
    """What `themes --json` gives. `options` include `by`, `every`, `where` and `label`.

    `output` is a .csv file or an .html page to write as well. With `cache`, the concepts that are found in each text
    are kept under `HF_HOME`, so that no later question about the same data runs the encoder.
    """
    loaded, [chunks], question = _prepare(model, [data], split, output, overwrite, options)
    result = count_themes(*loaded, chunks, cache=cache, **question)
    if output:
        _write(output, theme_rows(result), partial(themes_page, result, _title(data, "Texts")))
    return result


@workflow
def compare(
    model: Name, data: Any, later_data: Any = None, *, before: str | None = None, after: str | None = None,
    split: str | None = None, output: Name | None = None, overwrite: bool = False, cache: bool = True, **options: Any,
) -> dict[str, Any]:  # fmt: skip
    """What `compare --json` gives, for `data` and `later_data`. The other arguments are as for `themes`.

    Or compare two groups of `data` alone: the rows with the values `before` and `after` in the column `by`.
    """
    sources = [data] if later_data is None else [data, later_data]
    of_one_file = [options.get("by") or None, before, after]
    if of_one_file.count(None) != (0 if later_data is None else 3):
        raise InputError("Give either BEFORE and AFTER, or one DATA with --by COLUMN --before VALUE --after VALUE.")
    loaded, chunks, question = _prepare(model, sources, split, output, overwrite, options)
    if before is None or after is None:
        result = compare_texts(*loaded, chunks[0], chunks[1], cache=cache, **question)
        result["names"] = _names_of(data, later_data)
    else:
        result = compare_texts(*loaded, before, after, within=chunks[0], cache=cache, **question)
        result["names"] = {"before": str(before), "after": str(after)}
    if output:
        _write(output, change_rows(result), partial(changes_page, result))
    return result
