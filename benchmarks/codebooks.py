"""How well the topics match people's, with each way of getting a codebook, and what each part of the method does.

python benchmarks/codebooks.py --data DIR --codebooks DIR
python benchmarks/codebooks.py --data DIR --codebooks DIR --sets cebab --ways examples --seeds 3 --without consistency

A set with no codebook takes only `--ways keyless`. bug_reports.py makes the set "bugs".
"""

import argparse
import re
from contextlib import nullcontext
from functools import partial
from itertools import product
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
from common import RUNS, load, make_trainer, parser, print_table, remembered
from hard_cases import moved_by_greetings, short_cases_right
from measures import calibration_error, themes_of, topic_f1

from concept_models import ConceptTrainer
from concept_models.concepts.auditing import leading_topics
from concept_models.data.codebook import Entry, read_codebook
from concept_models.data.encoded import plain_rows
from concept_models.inference.presence import find_present
from concept_models.inference.tokenized import TokenizedTexts
from concept_models.metrics.evaluation import decided_by_topics, survey

TRAIN_ROWS = {
    "airline": None,
    "cebab": None,
    "complaints": None,
    "scicite": 1500,
    "agnews": 1500,
    "hwu": None,
    "bugs": None,
    "tweets_es": None,
}
VALIDATION_ROWS, MOST_SCORED_ROWS = 500, 3000
WITH_THEMES = ("airline", "cebab", "complaints")
WAYS = ("examples", "definitions", "keyless")
LOSSES = ("consistency", "distinctiveness", "comprehensibility")
# The other parts that can be switched off: what in the package is replaced, and by what.
PARTS = {
    "stock-text": ("training.lesson.Lesson.is_stock", lambda _, roles, __: torch.zeros_like(roles.votes).bool()),
    "short-texts": ("concepts.discovery.building.short_text_length", lambda _: 1),
}
COLUMNS = [
    "accuracy",
    "without word pairs",
    "topic F1",
    "agreement",
    "moved by a greeting",
    "calibration error",
    "decided by topics",
    "topics",
    "short cases right",
]


def given(folder: Path, way: str) -> dict:
    """The arguments for one way of getting a codebook."""
    if way == "examples":
        return {"codebook": str(folder / "codebook.yaml"), "examples": str(folder / "examples.csv")}
    if way == "definitions":
        return {"codebook": [Entry(entry.name, entry.definition) for entry in read_codebook(folder / "codebook.yaml")]}
    return {}


def measure(trainer: ConceptTrainer, name: str, rows: pd.DataFrame, audit: pd.DataFrame | None) -> dict:
    model, tokenizer, config = trainer.model, trainer.processing_class, trainer.model.config
    trainer._frozen.cache_too(TokenizedTexts(plain_rows(list(rows.text)), tokenizer))
    predict = partial(survey, model, tokenizer, list(rows.text), None, trainer._reader.frozen_states)
    found = predict()
    labels = [config.label2id.get(label, label) for label in rows.label]  # a set has either names or ids
    topics = {topic: own for topic, own in config.live_topics.items() if topic != config.other_topic}
    result = {
        "accuracy": float(np.mean(found.logits.argmax(1) == labels)),
        "calibration error": calibration_error(found.logits, np.array(labels)),
        "decided by topics": decided_by_topics(model, found.activations),
        "sides": config.has_sides,
        "topics": len(topics),
        "names": [config.topic_names[topic] for topic in topics],
    }
    if config.word_pair_rows:  # training never sees the table, so this is the model that would have been without it
        with patch.object(model.topics, "word_pairs", torch.zeros_like(model.topics.word_pairs)):
            result["without word pairs"] = float(np.mean(predict().logits.argmax(1) == labels))
    if name in WITH_THEMES:
        present = find_present(found.activations, config)
        has_topic = np.stack([present[:, own].any(1) for own in topics.values()], axis=1)
        is_marked, themes = themes_of(name, rows)
        result["by theme"] = topic_f1(has_topic[is_marked], themes)
        result["topic F1"] = float(np.mean(list(result["by theme"].values())))
    if audit is not None:
        result["agreement"] = float(np.mean(audit.topic == leading_topics(trainer._reader, tokenizer, audit.text)))
    if name in ("airline", "cebab"):
        result["moved by a greeting"] = moved_by_greetings(trainer, list(rows.text))
    if name in ("airline", "complaints"):
        result["short cases right"] = short_cases_right(trainer, name)
    return result


def run(options: argparse.Namespace, name: str, way: str, without: str | None, seed: int, folder: Path) -> dict:
    splits, task = load(options.data / name, options.train_rows or TRAIN_ROWS[name])
    splits["validation"] = splits["validation"].shuffle(seed=0).take(min(VALIDATION_ROWS, len(splits["validation"])))
    arguments = given(options.codebooks / name, way) | ({f"{without}_weight": 0.0} if without in LOSSES else {})
    arguments |= {"trainable_layers": options.trainable_layers, "num_concepts": options.num_concepts}
    trainer = make_trainer(splits, task, options.model, seed, **arguments)
    with patch(f"concept_models.{PARTS[without][0]}", PARTS[without][1]) if without in PARTS else nullcontext():
        trainer.train()
    trainer.save_model(folder)
    rows = pd.read_parquet(options.data / name / f"{options.split}.parquet")
    rows = rows.sample(MOST_SCORED_ROWS, random_state=0) if len(rows) > MOST_SCORED_ROWS else rows
    audit = None if way == "keyless" else pd.read_csv(options.codebooks / name / "audit.csv")
    return measure(trainer, name, rows, audit)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--codebooks", type=Path, default=Path(), help="a folder with one folder per set")
    arguments.add_argument("--sets", nargs="+", default=WITH_THEMES, choices=TRAIN_ROWS)
    arguments.add_argument("--ways", nargs="+", default=WAYS, choices=WAYS)
    arguments.add_argument("--without", nargs="+", default=[], choices=[*LOSSES, *PARTS], help="each in turn")
    arguments.add_argument("--seeds", type=int, default=1)
    arguments.add_argument("--train-rows", type=int)
    arguments.add_argument("--num-concepts", type=int)
    arguments.add_argument("--trainable-layers", default="1")
    options, table = arguments.parse_args(), []
    for name, way, without in product(options.sets, options.ways, [None, *options.without]):
        results = []
        for seed in range(options.seeds):
            settings = (options.split, options.train_rows, options.trainable_layers, without, seed)
            parts = ("codebooks", Path(options.model).name, name, way, *settings, *filter(None, [options.num_concepts]))
            key = re.sub(r"[^\w.-]+", "-", "_".join(map(str, parts)))
            results.append(remembered(key, partial(run, options, name, way, without, seed, RUNS / key)))
        figures = pd.DataFrame(results).reindex(columns=COLUMNS).dropna(axis=1)
        table.append({"set": name, "codebook": way, "without": without, **figures.mean()})
        if options.seeds > 1:
            table.append({"without": "range over seeds", **(figures.max() - figures.min())})
    print_table(table, ["set", "codebook", "without", *COLUMNS])


if __name__ == "__main__":
    main()
