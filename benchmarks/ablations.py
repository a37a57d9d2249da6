"""What each regulariser adds to the default recipe, beside the spread between seeds (largest less smallest).

python benchmarks/ablations.py --data DIR --split validation --train-rows 3000
"""

from common import parser, print_table
from variants import add_run_options, mean_result

METRICS = [
    "accuracy", "effective_concepts", "deletion_ratio", "coherence", "robustness_typos", "aspect_accuracy",
    "aspect_auc", "stability",
]  # fmt: skip

if __name__ == "__main__":
    arguments = parser(__doc__)
    add_run_options(arguments)
    arguments.add_argument("--set", default="cebab")
    arguments.add_argument("--seeds", type=int, default=3)
    options, rows = arguments.parse_args(), []
    for variant in ("default", "no consistency", "no distinctiveness", "neither"):
        result = mean_result(options, options.set, variant, options.seeds)
        rows.append({"model": variant, **result})
        rows.append({"model": "spread", **{metric: result.get(f"{metric}_spread") for metric in METRICS}})
    print_table(rows, ["model", *METRICS])
