"""`concept-models export`"""

import argparse
import logging
from pathlib import Path

from ..deploying.export import export_onnx
from .models import load_trained
from .options import MODEL_HELP
from .output_folder import check_output, remove_other_kinds

logger = logging.getLogger(__name__)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser()
    parser.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    parser.add_argument("--output", required=True, metavar="DIR", help="the folder for model.onnx and its tokenizer")
    parser.add_argument("--int8", action="store_true", help="faster and smaller; close predictions may change")
    parser.add_argument("--overwrite", action="store_true", help="replace a model that is in that folder")
    return parser


def run(options: argparse.Namespace) -> None:
    check_output(options.output, options.overwrite, options.model)
    export_onnx(*load_trained(options.model), Path(options.output), options.int8)
    remove_other_kinds(options.output, "export")
    logger.info(f"Exported to {options.output}. Give that folder to concept-models explain.")
