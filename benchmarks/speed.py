"""What explanations cost, as ratios to a stock classifier with the same encoder. Run it on an idle machine.

python benchmarks/speed.py MODEL --data DIR --model FacebookAI/roberta-base

MODEL is a concept model that was trained on cebab, on that encoder.
"""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import transformers
from captum.attr import LayerIntegratedGradients
from common import load, make_trainer, parser, print_table
from transformers import AutoModelForSequenceClassification, Trainer, TrainerCallback, TrainingArguments, pipeline

from concept_models.cli.models import load_for_prediction, load_trained
from concept_models.deploying.export import export_onnx
from concept_models.explaining.explanation import Explainer
from concept_models.explaining.reading import read_texts

BATCH = 32
STEPS = 8  # the first is not timed


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


class Timed(Exception):
    pass


class Stopwatch(TrainerCallback):
    def __init__(self) -> None:
        self.times: list[float] = []

    def on_step_end(self, *args, **kwargs) -> None:
        self.times.append(time.perf_counter())
        if len(self.times) == STEPS:
            raise Timed  # what follows the steps is not part of one


def step_seconds(trainer: Trainer) -> float:
    trainer.add_callback(stopwatch := Stopwatch())
    try:
        trainer.train()
    except Timed:
        return float(np.diff(stopwatch.times).mean())
    raise RuntimeError("The data ran out.")


def training_step(options, splits, task, stock, tokenizer) -> dict:
    """Both take the same texts, in the same order."""
    splits = type(splits)(train=splits["train"].take(BATCH * STEPS), validation=splits["validation"].take(BATCH))
    ours = make_trainer(splits, task, options.model, trainable_layers="all", train_sampling_strategy="sequential")
    args = TrainingArguments(
        tempfile.mkdtemp(), per_device_train_batch_size=BATCH, train_sampling_strategy="sequential", disable_tqdm=True
    )
    rows = splits["train"].map(lambda row: tokenizer(row["text"]))
    theirs = step_seconds(Trainer(stock, args, train_dataset=rows, processing_class=tokenizer))
    return {"work": "a training step, all layers", "ours": step_seconds(ours), "beside": theirs}


def explaining(model, stock, tokenizer, texts: list[str]) -> list[dict]:
    ours = pipeline("concept-classification", model=model, tokenizer=tokenizer, batch_size=BATCH)
    theirs = pipeline("text-classification", model=stock.eval(), tokenizer=tokenizer, batch_size=BATCH)
    ours(texts[:BATCH]), theirs(texts[:BATCH])
    own, few = seconds(lambda: ours(texts)) / len(texts), texts[:8]
    gradients = LayerIntegratedGradients(lambda ids: stock(ids).logits, stock.base_model.embeddings)

    def integrate() -> None:
        for text in few:
            ids = tokenizer(text, return_tensors="pt").input_ids
            gradients.attribute(ids, torch.full_like(ids, tokenizer.pad_token_id), target=0, n_steps=50)

    return [
        {
            "work": "a text, beside the stock pipeline",
            "ours": own,
            "beside": seconds(lambda: theirs(texts)) / len(texts),
        },
        {
            "work": "8 texts, beside integrated gradients",
            "ours": seconds(lambda: ours(few)),
            "beside": seconds(integrate),
        },
    ]


def int8(model, tokenizer, texts: list[str]) -> dict:
    labels, times = [], []
    with tempfile.TemporaryDirectory() as folder:
        export_onnx(model, tokenizer, Path(folder), int8=True)
        for each in (load_for_prediction(folder)[0], model):
            start = time.perf_counter()
            labels.append([found["label"] for found in map(Explainer(each), read_texts(each, tokenizer, texts))])
            times.append((time.perf_counter() - start) / len(texts))
    same = float(np.mean(np.equal(*labels)))
    return {"work": "a text in ONNX int8, beside PyTorch", "ours": times[0], "beside": times[1], "same_labels": same}


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("trained", metavar="MODEL")
    arguments.add_argument("--rows", nargs="+", default=["explaining", "int8", "step"])
    options = arguments.parse_args()
    splits, task = load(options.data / "cebab")
    (model, tokenizer), texts = load_trained(options.trained), splits[options.split].shuffle(seed=0)["text"][:]
    transformers.set_seed(0)
    stock = AutoModelForSequenceClassification.from_pretrained(options.model, num_labels=len(task.label_names))
    rows = explaining(model, stock, tokenizer, texts[:256]) if "explaining" in options.rows else []
    rows += [int8(model, tokenizer, texts[:1000])] if "int8" in options.rows else []
    rows += [training_step(options, splits, task, stock, tokenizer)] if "step" in options.rows else []
    rows = [row | {"times_faster": row["beside"] / row["ours"]} for row in rows]
    print_table(rows, ["work", "ours", "beside", "times_faster", "same_labels"])
