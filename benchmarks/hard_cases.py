"""The default recipe with little data, skewed labels, many labels and a default label, each beside baselines.

python benchmarks/hard_cases.py --data DIR
"""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from common import black_box, make_trainer, parser, print_table, remembered, tf_idf
from datasets import Dataset, DatasetDict
from variants import VARIANTS, measure_model

from concept_models.data.labels import SINGLE_LABEL, Task

HELD_OUT_ROWS = 1000
SKEW = [1, 0.3, 0.1, 0.04]  # the share of each label's rows that is kept


def few_texts(rows: pd.DataFrame, training: bool, count: int = 300) -> pd.DataFrame:
    return rows[:count] if training else rows


def skewed_labels(rows: pd.DataFrame, training: bool) -> pd.DataFrame:
    """Only the training rows are skewed, so that a model which forgets the rare labels pays for it."""
    return rows[np.random.default_rng(0).random(len(rows)) < np.array(SKEW)[rows.label]][:1500] if training else rows


def many_labels(rows: pd.DataFrame, training: bool) -> pd.DataFrame:
    """27 labels: whether food, service and ambiance are each praised, blamed or not judged."""
    aspects = rows[["food", "service", "ambiance"]].dropna()
    digits = aspects.map(lambda side: {"positive": 1, "negative": 2}.get(side, 0))
    return rows.loc[aspects.index].assign(label=digits @ [9, 3, 1])[:3000]


def default_label(rows: pd.DataFrame, training: bool) -> pd.DataFrame:
    """Praises the quiet, complains of noise or, as most reviews do, neither."""
    judged = rows[rows.noise.notna()]
    return judged.assign(label=judged.noise.map(lambda side: {"positive": 1, "negative": 2}.get(side, 0)))[:3000]


MODELS = ["default", "clause black box", "black box", "TF-IDF"]
CASES = {
    "300 texts": ("agnews", few_texts, 4),
    "1500 of agnews": ("agnews", partial(few_texts, count=1500), 4),
    "1500 of scicite": ("scicite", partial(few_texts, count=1500), 3),
    "default label": ("cebab", default_label, 3),
    "skewed labels": ("agnews", skewed_labels, 4),
    "27 labels": ("cebab", many_labels, 27),
}


def run(options, case: str, variant: str) -> dict:
    name, choose, labels = CASES[case]
    splits = DatasetDict()
    for split in ("train", "validation", "test"):
        shuffled = pd.read_parquet(options.data / name / f"{split}.parquet").sample(frac=1, random_state=0)
        rows = choose(shuffled, split == "train")[: None if split == "train" else HELD_OUT_ROWS]
        splits[split] = Dataset.from_dict(rows[["text", "label"]].to_dict("list"))
    held_out, task = splits[options.split], Task(SINGLE_LABEL, tuple(map(str, range(labels))))
    if variant == "TF-IDF":
        return tf_idf(splits["train"], splits["validation"], held_out)
    trainer = make_trainer(splits, task, options.model, num_concepts=None, **VARIANTS[variant])
    if variant.endswith("black box"):
        trainer.eval_dataset = held_out  # only so that it is cached too; training never looks at it
        return black_box(trainer, held_out)
    trainer.train()
    measured, _ = measure_model(trainer, Path(), options.split, held_out)
    return measured | {"concepts": len(trainer.model.config.live_concepts)}


def result(options, case: str, variant: str) -> dict:
    key = f"{Path(options.model).name}_{case}_{options.split}_{variant}".replace(" ", "-")
    return remembered(key, partial(run, options, case, variant))


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--cases", nargs="+", default=list(CASES), choices=CASES)
    options = arguments.parse_args()
    rows = [{"case": case, "model": each, **result(options, case, each)} for case in options.cases for each in MODELS]
    quality = ["accuracy", "macro_f1", "context", "concepts", "effective_concepts", "filler_share", "deletion_ratio"]
    print_table(rows, ["case", "model", *quality])
