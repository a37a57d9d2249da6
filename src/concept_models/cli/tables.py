"""What `themes` and `compare` share: reading in chunks, and showing a result."""

import argparse
import json
import logging
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

from ..analysis.themes import Chunks
from ..data.loading import stream_inputs
from ..deploying.writers import write_csv
from ..models.modeling_concept import ConceptPreTrainedModel
from ..reporting.report import write_page
from ..storage.writing import whole_file
from .models import reads_pairs
from .options import check_output_file, data_options

logger = logging.getLogger(__name__)


def check_output(options: argparse.Namespace, *sources: str) -> None:
    if options.output is not None:
        check_output_file(Path(options.output), (".csv", ".html", ".htm"), sources, options.overwrite)


def chunks_from(source: str, model: ConceptPreTrainedModel, options: argparse.Namespace) -> Chunks:
    return partial(stream_inputs, source, data_options(options), options.split, reads_pairs(model))


def show(
    result: dict[str, Any], options: argparse.Namespace, print_table: Callable[[], None],
    rows: Callable[[], Iterable[list[Any]]], page: Callable[[], str],
) -> None:  # fmt: skip
    if options.json:
        print(json.dumps(result))
    else:
        print_table()
    if options.output is None:
        return
    if options.output.lower().endswith(".csv"):
        with whole_file(Path(options.output)) as draft:
            write_csv(rows(), draft)
    else:
        write_page(page(), options.output)
    logger.info(f"Wrote {options.output}.")
