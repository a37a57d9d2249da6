"""`concept-models report`"""

import argparse
import logging
from pathlib import Path

from datasets import Dataset

from ..data.loading import load_evaluation_data
from ..errors import InputError
from ..metrics.evaluation import Metrics, measure
from ..reporting.report import write_report
from ..reporting.summary import build_report
from ..training.labelling import task_of
from .models import Loaded, load_trained, reads_pairs
from .options import DATA_HELP, MODEL_HELP, add_data_options, data_options

logger = logging.getLogger(__name__)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser()
    parser.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    parser.add_argument("data", metavar="DATA", help=f"{DATA_HELP}; labels are optional")
    parser.add_argument("--output", required=True, metavar="FILE.html", help="the page to write")
    add_data_options(parser, split=True)
    return parser


def write_model_report(loaded: Loaded, dataset: Dataset, path: Path, title: str) -> Metrics:
    rows = dataset.to_dict()
    found, metrics = measure(*loaded, rows)
    write_report(build_report(loaded[0], found, rows.get("label"), metrics, title), path)
    return metrics


def run(options: argparse.Namespace) -> None:
    path = Path(options.output)
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise InputError(f"--output must name an .html file, not {path}.")
    loaded = model, _ = load_trained(options.model)
    dataset = load_evaluation_data(
        options.data, task_of(model), data_options(options), options.split, reads_pairs(model), require_labels=False
    )
    write_model_report(loaded, dataset, path, Path(options.model).absolute().name)
    logger.info(f"Wrote {path}.")
