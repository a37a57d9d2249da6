"""`concept-models themes`"""

import argparse
from pathlib import Path

from ..explaining.themes import count_themes
from ..reporting.counts import print_themes, theme_rows, themes_page
from .models import load_for_prediction
from .options import DATA_HELP, MODEL_HELP
from .tables import add_table_options, check_output, chunks_from, show


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser()
    parser.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    parser.add_argument("data", metavar="DATA", help=f"{DATA_HELP}; it needs no labels")
    parser.add_argument("--by", metavar="COLUMN", help="count for each value of this column; dates go by month")
    add_table_options(parser)
    return parser


def run(options: argparse.Namespace) -> None:
    check_output(options, options.data)
    model, tokenizer = load_for_prediction(options.model)
    result = count_themes(model, tokenizer, chunks_from(options.data, model, options), options.by)
    title = Path(options.data).name
    show(result, options, lambda: print_themes(result), lambda: theme_rows(result), lambda: themes_page(result, title))
