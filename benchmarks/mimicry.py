"""How well a stand-in agrees with its classifier on cebab, beside a black-box student on the same encoder and targets.

python benchmarks/mimicry.py --data DIR --classifier distilbert/distilbert-base-uncased-finetuned-sst-2-english
"""

from pathlib import Path

from common import black_box, make_trainer, parser, print_table, remembered

from concept_models.data.loading import load_unlabelled
from concept_models.scaffolding.loading import load_teacher
from concept_models.scaffolding.mimicking import label_with, measure_agreement


def run(options) -> dict:
    texts = load_unlabelled(options.data / "cebab")
    sizes = {"train": options.train_rows, "validation": 150, "test": options.test_rows}
    chosen = {name: texts[options.split if name == "test" else name] for name in sizes}
    drawn = {name: rows.select(range(len(rows))[:: max(1, len(rows) // sizes[name])]) for name, rows in chosen.items()}
    splits, task = label_with(*load_teacher(options.classifier), drawn, seed=0)
    trainer = make_trainer(splits, task, options.model, num_concepts=None)
    trainer.train()
    result = measure_agreement(trainer.predict(splits["test"]).predictions, splits["test"], task)
    if options.black_box:
        result["black box"] = black_box(make_trainer(splits, task, options.model, context="text"), splits["test"])[
            "accuracy"
        ]
    return result | {"training texts": len(splits["train"])}


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--classifier", required=True)
    arguments.add_argument("--train-rows", type=int, default=100_000)
    arguments.add_argument("--test-rows", type=int, default=100_000)
    arguments.add_argument("--black-box", action="store_true")
    options = arguments.parse_args()
    key = f"{Path(options.model).name}_mimic_{Path(options.classifier).name}_{options.train_rows}_{options.split}"
    print_table(
        [remembered(key, lambda: run(options))], ["training texts", "texts", "agreement", "baseline", "black box"]
    )
