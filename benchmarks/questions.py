"""The seconds of whole `themes` and `compare` commands on one large file, the first time and afterwards.

python benchmarks/questions.py --data DIR
"""

import os
import tempfile
from pathlib import Path

import pandas as pd
from common import parser, print_table, run_command
from huggingface_hub import constants

from concept_models import workflows

DISCOVERED_ROWS, ASKED_ROWS = 2000, 100_000
TWO_DAYS = ["--by=date", "--before=2015-02-20", "--after=2015-02-21"]


def main() -> None:
    options = parser(__doc__).parse_args()
    tweets = pd.read_parquet(options.data / "airline" / "train.parquet")
    many = tweets.sample(ASKED_ROWS, replace=True, random_state=0)
    many["text"] += [f" #{1000 + row}" for row in range(ASKED_ROWS)]  # so that every text is different
    with tempfile.TemporaryDirectory() as scratch:
        model, data, page = (Path(scratch, name) for name in ("model", "many.csv", "page.html"))
        workflows.discover(list(tweets.text[:DISCOVERED_ROWS]), model, model=options.model)
        many.sort_values("text").to_csv(data, index=False)  # near copies then share clauses
        os.environ["HF_HUB_CACHE"], os.environ["HF_HOME"] = constants.HF_HUB_CACHE, scratch  # no earlier findings
        questions = {
            "the first": ["themes"],
            "themes by airline and day": ["themes", "--by=airline", "--by=date", "--every=day", f"--output={page}"],
            "compare two days of one airline": ["compare", *TWO_DAYS, "--where=airline=United"],
            "compare two airlines": ["compare", "--by=airline", "--before=United", "--after=JetBlue"],
        }
        rows = [
            {"question": question, **run_command(command, model, data, *flags)}
            for question, (command, *flags) in questions.items()
        ]
    print_table(rows, ["question", "seconds"])


if __name__ == "__main__":
    main()
