"""`concept-models themes`"""

import argparse
from pathlib import Path

from ..analysis.themes import count_themes
from ..reporting.counts import print_themes, theme_rows, themes_page
from .models import load_for_prediction
from .tables import check_output, chunks_from, show


def run(options: argparse.Namespace) -> None:
    check_output(options, options.data)
    model, tokenizer = load_for_prediction(options.model)
    result = count_themes(model, tokenizer, chunks_from(options.data, model, options), options.by, options.dates)
    title = Path(options.data).name
    show(result, options, lambda: print_themes(result), lambda: theme_rows(result), lambda: themes_page(result, title))
