"""The accuracy of what a user would train in place of a concept model. codebooks.py has the concept model's.

python benchmarks/baselines.py --data DIR
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

from common import linear_probe, load, parser, print_table, remembered, tf_idf
from fine_tuning import stock_trainer

STOCK_RATE = 1e-4  # twice the default, since MiniLM is narrow
STOCK_EPOCHS = {"hwu": 6}  # or else 3; a random head with 64 labels needs longer


def stock(options: argparse.Namespace, name: str) -> dict:
    """Every layer, with the epoch that does best on validation."""
    best_epoch = {"eval_strategy": "epoch", "save_strategy": "epoch", "load_best_model_at_end": True}
    with tempfile.TemporaryDirectory() as folder:
        trainer, splits = stock_trainer(
            options.data / name, options.model, Path(folder), learning_rate=STOCK_RATE,
            num_train_epochs=STOCK_EPOCHS.get(name, 3), metric_for_best_model="accuracy", **best_epoch,
        )  # fmt: skip
        trainer.train()
    return {"accuracy": trainer.evaluate(splits[options.split])["eval_accuracy"]}


def _splits(options: argparse.Namespace, name: str) -> list:
    splits, _ = load(options.data / name, options.train_rows)
    return [splits[split] for split in ("train", "validation", options.split)]


BASELINES = {
    "TF-IDF": lambda options, name: tf_idf(*_splits(options, name)),
    "probe": lambda options, name: linear_probe(options.model, *_splits(options, name)),
    "stock": stock,
}


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--sets", nargs="+", default=["airline", "cebab", "hwu"])
    arguments.add_argument("--baselines", nargs="+", default=list(BASELINES), choices=BASELINES)
    arguments.add_argument("--train-rows", type=int, help="for all but the stock Trainer")
    options = arguments.parse_args()

    def accuracy(baseline: str, name: str) -> float:
        key = f"baselines_{Path(options.model).name}_{name}_{options.split}_{options.train_rows}_{baseline}"
        return remembered(key, partial(BASELINES[baseline], options, name))["accuracy"]

    rows = [{"model": each} | {name: accuracy(each, name) for name in options.sets} for each in options.baselines]
    print_table(rows, ["model", *options.sets])


if __name__ == "__main__":
    main()
