"""The default recipe with little data, skewed labels and many labels, each beside a black box.

python benchmarks/hard_cases.py --data DIR
"""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from common import black_box, make_trainer, parser, print_table, remembered
from datasets import Dataset, DatasetDict
from variants import measure_model

from concept_models.data.labels import SINGLE_LABEL, Task

HELD_OUT_ROWS = 1000
SKEW = [1, 0.3, 0.1, 0.04]  # the share of each label's rows that is kept


def few_texts(rows: pd.DataFrame, training: bool) -> pd.DataFrame:
    return rows[:300] if training else rows


def skewed_labels(rows: pd.DataFrame, training: bool) -> pd.DataFrame:
    """Only the training rows are skewed, so that a model which forgets the rare labels pays for it."""
    return rows[np.random.default_rng(0).random(len(rows)) < np.array(SKEW)[rows.label]][:1500] if training else rows


def many_labels(rows: pd.DataFrame, training: bool) -> pd.DataFrame:
    """27 labels: whether food, service and ambiance are each praised, blamed or not judged."""
    aspects = rows[["food", "service", "ambiance"]].dropna()
    digits = aspects.map(lambda side: {"positive": 1, "negative": 2}.get(side, 0))
    return rows.loc[aspects.index].assign(label=digits @ [9, 3, 1])[:3000]


CASES = {
    "300 texts": ("agnews", few_texts, 4),
    "skewed labels": ("agnews", skewed_labels, 4),
    "27 labels": ("cebab", many_labels, 27),
}


def run(options, case: str, variant: str) -> dict:
    name, choose, labels = CASES[case]
    train, held_out = (
        choose(
            pd.read_parquet(options.data / name / f"{split}.parquet").sample(frac=1, random_state=0), split == "train"
        )
        for split in ("train", options.split)
    )
    frames = {"train": train, "validation": held_out[:HELD_OUT_ROWS]}  # it is cached there; training never looks at it
    splits = DatasetDict(
        {part: Dataset.from_dict(rows[["text", "label"]].to_dict("list")) for part, rows in frames.items()}
    )
    trainer = make_trainer(splits, Task(SINGLE_LABEL, tuple(map(str, range(labels)))), options.model, num_concepts=None)
    if variant == "black box":
        return black_box(trainer, splits["validation"])
    trainer.train()
    config = trainer.model.config
    names = {"concepts": len(config.live_concepts), "names": [config.concept_names[c] for c in config.live_concepts]}
    return measure_model(trainer, Path(), options.split, splits["validation"])[0] | names


if __name__ == "__main__":
    options, rows = parser(__doc__).parse_args(), []
    for case in CASES:
        for variant in ("default", "black box"):
            key = f"{Path(options.model).name}_{case}_{options.split}_{variant}".replace(" ", "-")
            rows.append({"case": case, "model": variant, **remembered(key, partial(run, options, case, variant))})
    quality = ["accuracy", "macro_f1", "concepts", "effective_concepts", "filler_share", "deletion_ratio"]
    print_table(rows, ["case", "model", *quality])
