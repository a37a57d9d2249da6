"""Both recipes, black boxes and other baselines on six sets, beside the published figures. A rerun resumes.

python benchmarks/paper_table.py --data DIR
python benchmarks/paper_table.py --data DIR --model FacebookAI/roberta-base --full    # on a bigger machine
"""

from common import parser, print_table
from variants import add_run_options, mean_result

SETS = ["cebab", "beer", "hotel", "imdb", "agnews", "scicite"]
MODELS = ["TF-IDF", "black box", "clause black box", "COCKATIEL", "paper", "default"]
CEBAB_SETTINGS = ["default", "sentence", "text", "10 concepts", "50 concepts"]
METRICS = [
    "accuracy", "macro_f1", "effective_concepts", "filler_share", "deletion_ratio", "coherence", "hashed_coherence",
    "robustness_typos", "robustness_synonyms", "leakage", "edit_leakage", "aspect_accuracy", "aspect_auc", "stability",
]  # fmt: skip
# Sun et al., 2025, tables 1 and 2, in the order of SETS.
PUBLISHED = {
    "accuracy": {
        "black box": [0.682, 0.882, 0.981, 0.937, 0.941, 0.858],
        "ECO-Concept": [0.697, 0.885, 0.981, 0.937, 0.941, 0.860],
    },
    "coherence": {
        "COCKATIEL": [0.47, 0.42, 0.49, 0.41, 0.41, 0.50],
        "ECO-Concept": [0.51, 0.49, 0.48, 0.52, 0.54, 0.52],
    },
}


def main() -> None:
    arguments = parser(__doc__)
    add_run_options(arguments)
    arguments.add_argument("--sets", nargs="+", default=SETS, choices=SETS)
    arguments.add_argument("--variants", nargs="+", default=MODELS + CEBAB_SETTINGS, choices=MODELS + CEBAB_SETTINGS)
    arguments.add_argument("--seeds", type=int, default=3, help="of the default and the black box on cebab")
    options = arguments.parse_args()

    def result(name: str, variant: str) -> dict[str, float]:
        repeated = name == "cebab" and variant in ("default", "black box")
        return mean_result(options, name, variant, options.seeds if repeated else 1)

    models = [model for model in MODELS if model in options.variants]
    results = {model: {name: result(name, model) for name in options.sets} for model in models}
    rows = []
    for metric in METRICS:
        found = {model: {name: each.get(metric) for name, each in results[model].items()} for model in models}
        for model, figures in PUBLISHED.get(metric, {}).items():
            found[f"published {model}"] = dict(zip(SETS, figures, strict=True))
        rows += [{"metric": metric, "model": model, **row} for model, row in found.items() if any(row.values())]
    print_table(rows, ["metric", "model", *options.sets])
    if "cebab" in options.sets:
        settings = [variant for variant in CEBAB_SETTINGS if variant in options.variants]
        print_table([{"cebab": variant, **result("cebab", variant)} for variant in settings], ["cebab", *METRICS])


if __name__ == "__main__":
    main()
