"""Multi-label, regression, pairs and long texts, each beside a black box or a model that truncates.

python benchmarks/tasks.py --data DIR
"""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from common import MULTILINGUAL, RUNS, black_box, make_trainer, parser, print_table, remembered
from datasets import Dataset, DatasetDict
from sklearn.metrics import roc_auc_score
from transformers import AutoModel, AutoTokenizer

from concept_models.data.labels import MULTI_LABEL, REGRESSION, SINGLE_LABEL, Task
from concept_models.inference.reader import read_texts
from concept_models.metrics.task import HEADLINE

ASPECTS = [(aspect, side) for aspect in ("food", "service", "ambiance", "noise") for side in ("positive", "negative")]
BLACK_BOXES = ("black box", "random head")


def aspects(rows: pd.DataFrame) -> dict:
    """The rows whose four aspects were all annotated."""
    rows = rows.dropna(subset=[aspect for aspect, _ in ASPECTS])
    flags = np.stack([rows[aspect] == side for aspect, side in ASPECTS], axis=1).astype(float)
    return {"text": rows.text.tolist(), "label": flags.tolist()}


def stars(rows: pd.DataFrame) -> dict:
    return {"text": rows.text.tolist(), "label": (rows.label + 1.0).tolist()}


def translations(rows: pd.DataFrame) -> dict:
    return {"text": rows.source.tolist(), "text_pair": rows.translation.tolist(), "label": rows.score.tolist()}


def reviews(rows: pd.DataFrame) -> dict:
    return {"text": rows.text.tolist(), "label": rows.label.tolist()}


TASKS = {
    "multi-label": ("cebab", aspects, Task(MULTI_LABEL, tuple(" ".join(pair) for pair in ASPECTS))),
    "regression": ("cebab", stars, Task(REGRESSION, ("stars",))),
    "pairs": ("mlqe_pe", translations, Task(REGRESSION, ("score",))),
    "long": ("movie_rationales", reviews, Task(SINGLE_LABEL, ("negative", "positive"))),
}


def load(options, name: str) -> DatasetDict:
    """The held-out split stands in as "validation", where it is cached; training never looks at it."""
    folder, convert, _ = TASKS[name]
    train, held_out = (
        Dataset.from_dict(convert(pd.read_parquet(options.data / folder / f"{split}.parquet")))
        for split in ("train", options.split)
    )
    if name != "long":
        held_out = held_out.shuffle(seed=0).take(min(options.test_rows, len(held_out)))
    return DatasetDict(train=train.shuffle(seed=0).take(min(options.train_rows, len(train))), validation=held_out)


def rationale_auc(model, tokenizer, rows: pd.DataFrame) -> float:
    """How well words' contributions to the true label rank the words that people marked; the mean over reviews."""
    weight, aucs = model.contribution_weights()[0].detach().numpy(), []
    for reading, label, spans in zip(
        read_texts(model, tokenizer, rows.text.tolist()), rows.label, rows.rationale_spans, strict=True
    ):
        starts = reading.words.spans[:, 1]
        if len(spans):
            marked = np.any([(starts >= start) & (starts < end) for start, end in spans], axis=0)
            aucs.append(roc_auc_score(marked, reading.attention @ weight[label]))
    return float(np.mean(aucs))


def run(options, name: str, variant: str) -> dict:
    splits, (folder, _, task) = load(options, name), TASKS[name]
    encoder = MULTILINGUAL if name == "pairs" else options.model
    tokenizer, metric = AutoTokenizer.from_pretrained(encoder), HEADLINE[task.problem_type]
    if variant == "truncated":
        splits = splits.map(lambda row: tokenizer(row["text"], truncation=True, max_length=256))
    # The context is given, since choosing one would look at the held-out split.
    is_black_box = variant in BLACK_BOXES
    trainer = make_trainer(splits, task, encoder, context="text" if is_black_box or name == "pairs" else "clause")
    if is_black_box:
        scores = black_box(trainer, splits["validation"], random_head=variant == "random head")
        return {"metric": metric, "score": scores[metric]}
    trainer.train()
    trainer.save_model(saved := RUNS / f"{Path(encoder).name}_{name}_{variant}")
    trainer.model.load_state_dict(AutoModel.from_pretrained(saved).state_dict())  # it is scored as it loads again
    result = {
        "metric": metric,
        "score": trainer.evaluate()[f"eval_{metric}"],
        "names": trainer.model.config.concept_names,
    }
    if (name, variant) == ("long", "concepts"):
        result["rationale_auc"] = rationale_auc(
            trainer.model, tokenizer, pd.read_parquet(options.data / folder / f"{options.split}.parquet")
        )
    return result


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    arguments.add_argument("--train-rows", type=int, default=100_000)
    arguments.add_argument("--test-rows", type=int, default=100_000)
    options, rows = arguments.parse_args(), []
    for name in options.tasks:
        for variant in ("concepts", "truncated") if name == "long" else ("concepts", *BLACK_BOXES):
            key = (
                f"{Path(options.model).name}_{name}_{options.train_rows}_{options.test_rows}_{options.split}_{variant}"
            )
            rows.append(
                {
                    "task": name,
                    "model": variant,
                    **remembered(key.replace(" ", "-"), partial(run, options, name, variant)),
                }
            )
    print_table(rows, ["task", "model", "metric", "score", "rationale_auc"])


if __name__ == "__main__":
    main()
