"""The accuracy of both recipes and of a black box on the paper's six sets, beside the published figures.

python benchmarks/paper_table.py --data DIR
python benchmarks/paper_table.py --data DIR --model FacebookAI/roberta-base --full    # on a bigger machine
"""

import argparse

import numpy as np
from common import parser, print_table
from paper_models import MODELS, ROWS, trained

from concept_models.training.new_model import DEFAULT_ENCODER

REPEATED_SETS = ("cebab", "scicite")
# Sun et al., 2025, table 1, in the order of ROWS.
PUBLISHED = {
    "published ECO-Concept": [0.697, 0.885, 0.981, 0.937, 0.941, 0.860],
    "published black box": [0.682, 0.882, 0.981, 0.937, 0.941, 0.858],
}


def cell(options: argparse.Namespace, name: str, model: str) -> str:
    """The mean over the seeds, with their range in brackets."""
    seeds = options.seeds if name in REPEATED_SETS and model != "TF-IDF" else 1
    accuracies = [trained(options, name, model, seed)["accuracy"] for seed in range(seeds)]
    spread = f" ({np.ptp(accuracies):.3f})" if seeds > 1 else ""
    return f"{np.mean(accuracies):.3f}{spread}"


def main() -> None:
    arguments = parser(__doc__, DEFAULT_ENCODER)
    arguments.add_argument("--sets", nargs="+", default=list(ROWS), choices=ROWS)
    arguments.add_argument("--models", nargs="+", default=list(MODELS), choices=MODELS)
    arguments.add_argument("--seeds", type=int, default=3, help=f"on {' and '.join(REPEATED_SETS)}")
    arguments.add_argument("--full", action="store_true", help="every row of every split")
    options = arguments.parse_args()
    rows = [{"model": model} | {name: cell(options, name, model) for name in options.sets} for model in options.models]
    rows += [{"model": model, **dict(zip(ROWS, figures, strict=True))} for model, figures in PUBLISHED.items()]
    print_table(rows, ["model", *options.sets])


if __name__ == "__main__":
    main()
