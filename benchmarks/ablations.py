"""What each loss of the default recipe adds.

python benchmarks/ablations.py --data DIR --split validation --train-rows 2000
"""

from common import parser, print_table
from variants import add_run_options, mean_result

METRICS = ["accuracy", "effective_concepts", "filler_share", "deletion_ratio", "coherence", "aspect_accuracy"]

if __name__ == "__main__":
    arguments = parser(__doc__)
    add_run_options(arguments)
    arguments.add_argument("--set", default="cebab")
    options = arguments.parse_args()
    variants = ["default", "no consistency", "no distinctiveness", "no anchor"]
    rows = [{"model": variant, **mean_result(options, options.set, variant)} for variant in variants]
    print_table(rows, ["model", *METRICS])
