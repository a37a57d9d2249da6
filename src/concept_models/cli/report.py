"""`concept-models report`"""

import argparse
import logging
import random
from pathlib import Path
from typing import Any

from ..data.labelling import task_of
from ..data.loading import load_evaluation_data, stream_inputs
from ..errors import InputError
from ..metrics.evaluation import measure
from ..reporting.highlights import render_explainer_page
from ..reporting.report import write_page, write_report
from ..reporting.summary import build_report
from ..scaffolding.learned import expected_inputs
from .models import load_explainer, load_trained, reads_pairs
from .options import data_options

logger = logging.getLogger(__name__)

EXPLAINER_ROWS = 100


def run(options: argparse.Namespace) -> None:
    path = Path(options.output)
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise InputError(f"--output must name an .html file, not {path}.")
    if explainer := load_explainer(options.model):
        _write_explainer_page(explainer, options, path)
    else:
        _write_concept_page(options, path)
    logger.info(f"Wrote {path}.")


def _write_explainer_page(explainer: Any, options: argparse.Namespace, path: Path) -> None:
    chunks = [
        rows.inputs
        for rows in stream_inputs(options.data, data_options(options), options.split, **expected_inputs(explainer))
    ]
    columns = [[cell for chunk in chunks for cell in chunk[name]] for name in chunks[0]]
    total = len(columns[0])
    rows = sorted(random.Random(0).sample(range(total), min(total, EXPLAINER_ROWS)))
    explanations = explainer(*([column[row] for row in rows] for column in columns))
    tables = {"Chosen heads": explainer.heads, "Concepts that teach": explainer.concepts}
    write_page(render_explainer_page(Path(options.model).absolute().name, tables, explanations, total), path)


def _write_concept_page(options: argparse.Namespace, path: Path) -> None:
    model, tokenizer = load_trained(options.model)
    dataset = load_evaluation_data(
        options.data, task_of(model), data_options(options), options.split, reads_pairs(model), require_labels=False
    )
    found, metrics = measure(model, tokenizer, dataset.columns)
    write_report(build_report(model, found, dataset.labels, metrics, Path(options.model).absolute().name), path)
