"""`concept-models compare`"""

import argparse
from functools import partial
from pathlib import Path

from ..analysis.comparing import compare_chunks
from ..data.labels import REGRESSION
from ..reporting.counts import change_rows, changes_page, print_changes
from .models import load_for_prediction
from .tables import check_output, chunks_from, show


def run(options: argparse.Namespace) -> None:
    sources = options.before, options.after
    check_output(options, *sources)
    model, tokenizer = load_for_prediction(options.model)
    result = compare_chunks(model, tokenizer, *(chunks_from(source, model, options) for source in sources))
    is_regression, title = model.problem_type == REGRESSION, " to ".join(Path(source).name for source in sources)
    page = partial(changes_page, result, is_regression, title)
    show(result, options, partial(print_changes, result, is_regression), partial(change_rows, result), page)
