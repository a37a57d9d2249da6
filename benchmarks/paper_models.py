"""The paper's six sets, cut to what two cores bear, and the models that its tables compare."""

import argparse
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from common import RUNS, black_box, load, make_trainer, remembered, tf_idf
from datasets import DatasetDict

from concept_models import ConceptTrainer
from concept_models.data.labels import Task


class Rows(NamedTuple):
    train: int
    validation: int
    test: int


# About 80,000 tokens to train on, and 55,000 to measure on.
ROWS = {
    "cebab": Rows(2500, 300, 1689),
    "beer": Rows(500, 60, 350),
    "hotel": Rows(320, 40, 250),
    "imdb": Rows(280, 40, 200),
    "agnews": Rows(1500, 200, 1000),
    "scicite": Rows(1500, 200, 1000),
}
MODELS = {"default": {}, "paper": {"recipe": "paper"}, "black-box": {"context": "text"}, "TF-IDF": {}}


def cut_splits(options: argparse.Namespace, name: str) -> tuple[DatasetDict, Task]:
    splits, task = load(options.data / name)
    if not options.full:
        for split, count in ROWS[name]._asdict().items():
            splits[split] = splits[split].shuffle(seed=0).take(min(count, len(splits[split])))
    return splits, task


def run_name(options: argparse.Namespace, name: str, model: str, seed: int) -> str:
    size = "full" if options.full else "cut"
    return f"paper_{Path(options.model).name}_{name}_{size}_{options.split}_{model}_{seed}"


def accuracy_of(trainer: ConceptTrainer, splits: DatasetDict, split: str) -> float:
    texts = trainer._texts.of(splits[split])
    trainer._frozen.cache_too(texts)
    predictions = trainer._reader.predict(texts).logits.argmax(1)
    return float(np.mean(predictions.numpy() == texts.labels.numpy()))


def _train(options: argparse.Namespace, name: str, model: str, seed: int) -> dict:
    splits, task = cut_splits(options, name)
    held_out, folder = splits[options.split], RUNS / run_name(options, name, model, seed)
    if model == "TF-IDF":
        return tf_idf(splits["train"], splits["validation"], held_out)
    trainer = make_trainer(splits, task, options.model, seed, **MODELS[model])
    if model == "black-box":
        return black_box(trainer, held_out)
    trainer.train()
    trainer.save_model(folder)
    config = trainer.model.config
    return {
        "accuracy": accuracy_of(trainer, splits, options.split),
        "context": config.context,
        "names": [config.concept_names[concept] for concept in config.live_concepts],
    }


def trained(options: argparse.Namespace, name: str, model: str, seed: int = 0) -> dict:
    """Its figures. A concept model is then in the folder of `run_name`."""
    return remembered(run_name(options, name, model, seed), partial(_train, options, name, model, seed))
