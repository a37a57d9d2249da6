"""Counting the topics of some data, and accounting for a change."""

import logging
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

from ..analysis.comparing import compare_chunks
from ..analysis.themes import count_themes
from ..data.labels import REGRESSION
from ..data.loading import DataOptions, stream_inputs
from ..deploying.writers import write_csv
from ..reporting.counts import change_rows, changes_page, theme_rows, themes_page
from ..reporting.report import write_page
from ..storage.writing import whole_file
from .loading import load_for_prediction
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


@workflow
def themes(
    model: Name, data: Any, *, by: str | None = None, dates: str | None = None, split: str | None = None,
    output: Name | None = None, overwrite: bool = False, **options: Any,
) -> dict[str, Any]:  # fmt: skip
    """What `themes --json` gives. `output` is a .csv file or an .html page to write as well."""
    [columns] = sort_options(options, DataOptions)
    if output:
        check_output_file(Path(output), SUFFIXES, [data], overwrite)
    loaded, tokenizer = load_for_prediction(str(model))
    result = count_themes(
        loaded, tokenizer, partial(stream_inputs, data, columns, split, loaded.config.reads_pairs), by, dates
    )
    if output:
        _write(output, theme_rows(result), partial(themes_page, result, Path(data).name))
    return result


@workflow
def compare(
    model: Name, before: Any, after: Any, *, split: str | None = None, output: Name | None = None,
    overwrite: bool = False, **options: Any,
) -> dict[str, Any]:  # fmt: skip
    """What `compare --json` gives. `output` is a .csv file or an .html page to write as well."""
    [columns] = sort_options(options, DataOptions)
    if output:
        check_output_file(Path(output), SUFFIXES, [before, after], overwrite)
    loaded, tokenizer = load_for_prediction(str(model))
    sides = (partial(stream_inputs, data, columns, split, loaded.config.reads_pairs) for data in (before, after))
    result = compare_chunks(loaded, tokenizer, *sides) | {"is_regression": loaded.problem_type == REGRESSION}
    if output:
        title = f"{Path(before).name} to {Path(after).name}"
        _write(output, change_rows(result), partial(changes_page, result, result["is_regression"], title))
    return result
