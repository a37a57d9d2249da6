"""This library beside the others that a user would weigh, on cebab, with one encoder and one set of training texts.

pip install bertopic
python benchmarks/rivals.py --data DIR --train-rows 3000
"""

import time
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import torch
from common import black_box, load, make_trainer, parser, print_table, remembered, tf_idf
from measures import aspect_accuracy, aspect_auc, edit_leakage
from rival_models import RIVALS, Rival
from sklearn.linear_model import RidgeClassifier

from concept_models import ConceptConfig, LocalJudge
from concept_models.concepts.choosing import Chooser
from concept_models.concepts.evidence import gather_evidence
from concept_models.inference.clause_table import cut_clauses, find_clauses
from concept_models.inference.reading import Reading
from concept_models.judging.local_judge import EXAMINING_ENCODER
from concept_models.metrics.concepts import is_filler
from concept_models.metrics.names import name_scores

NAMING_TEXTS = 2000
judge = cache(LocalJudge)


def read_by_clause(rival: Rival, stand_in, trainer, texts: list[str]) -> dict[int, Reading]:
    """Most rivals mark no words. So each clause is given to the rival alone, and its content words share the result."""
    words = trainer._texts.of([{"text": text} for text in texts]).words(range(len(texts)))
    blank = (np.zeros((len(own), stand_in.config.num_concepts), np.float32) for own in words)
    readings = {row: Reading(own, next(blank), np.zeros(0), np.zeros(0)) for row, own in enumerate(words)}
    clauses = [clause for clause, _ in cut_clauses(stand_in, trainer.processing_class, readings)]
    distinct = list(dict.fromkeys(clause.text for clause in clauses))
    found = dict(zip(distinct, rival.activate(distinct).clip(min=0), strict=True))
    for clause in clauses:
        strings = words[clause.row].strings()
        content = [word for word in clause.words if not is_filler(strings[word])]
        readings[clause.row].attention[content] = found[clause.text] / max(1, len(content))
    return {row: replace(reading, activations=reading.attention.sum(0)) for row, reading in readings.items()}


def score_names(rival: Rival, trainer, activations: np.ndarray, labels: np.ndarray, texts: list[str]) -> dict:
    """The local judge names every rival's concepts, and the examining reader scores the names. Nothing is trained."""
    importances = np.abs(activations).mean(0) * rival.strengths
    concepts = np.flatnonzero(activations.std(0) > 0).tolist()
    pushes = RidgeClassifier().fit(activations, labels).coef_  # only to tell which concepts take one side
    config = ConceptConfig(
        num_concepts=len(importances), disabled_concepts=sorted(set(range(len(importances))) - set(concepts)),
        concept_importances=(importances / importances.sum()).tolist(), concept_names=rival.names,
    )  # fmt: skip
    config.complete()
    vectors = torch.nn.functional.normalize(torch.tensor(activations - activations.mean(0)).T)
    head = SimpleNamespace(concept_vectors=lambda: vectors)
    stand_in = SimpleNamespace(config=config, head=head, contribution_weights=lambda: (torch.tensor(pushes), None))

    def clauses_of(some: list[str]) -> tuple:
        readings = read_by_clause(rival, stand_in, trainer, some)
        return readings, find_clauses(stand_in, trainer.processing_class, readings)

    if rival.names is None:
        readings, seen = clauses_of(trainer.train_dataset["text"][:NAMING_TEXTS])
        names = Chooser(stand_in, gather_evidence(readings, seen, concepts), seen, {}, judge(), "").choose().names
        config.concept_names = [names.get(concept) or "unnamed" for concept in range(config.num_concepts)]
        config.match_names()
    return name_scores(stand_in, clauses_of(texts)[1], judge(EXAMINING_ENCODER), "") | {"names": config.concept_names}


def run(options, name: str) -> dict:
    splits, task = load(options.data / "cebab", options.train_rows)
    tables = {split: pd.read_parquet(options.data / "cebab" / f"{split}.parquet") for split in splits}
    start, scored = time.process_time(), tables[options.split]
    if name == "TF-IDF":
        result = tf_idf(splits["train"], splits["validation"], splits[options.split])
        return result | {"core_seconds": round(time.process_time() - start)}
    # No cache is shared, so that each pays for its own pass through the encoder.
    context = "clause" if name == "concept-models" else "text"
    trainer = make_trainer(splits, task, options.model, context=context, frozen_cache_dir=None)
    trainer.eval_dataset = None
    if name == "black box":
        return black_box(trainer, splits[options.split]) | {"core_seconds": round(time.process_time() - start)}
    aspects = tables["train"].drop_duplicates("text").set_index("text").loc[splits["train"]["text"][:]]
    rival = RIVALS[name](trainer, aspects)
    result = {"core_seconds": round(time.process_time() - start)}

    texts = scored.text.tolist()
    activations, matched = rival.activate(texts), rival.activate(tables["validation"].text.tolist())
    result["accuracy"] = float(np.mean(rival.predict(activations) == scored.label))
    result["aspect_accuracy"] = aspect_accuracy(scored, activations * rival.strengths)
    result["aspect_auc"] = aspect_auc(
        tables["validation"], matched * rival.strengths, scored, activations * rival.strengths
    )
    if rival.read is not None:
        result["edit_leakage"] = edit_leakage(scored, rival.read(texts), rival.strengths)
    return result | score_names(rival, trainer, activations, scored.label.to_numpy(), texts)


def main() -> None:
    arguments, every = parser(__doc__), [*RIVALS, "TF-IDF", "black box"]
    arguments.add_argument("--rivals", nargs="+", default=every, choices=every)
    arguments.add_argument("--train-rows", type=int)
    options, rows = arguments.parse_args(), []
    for name in options.rivals:
        key = f"{Path(options.model).name}_rival_{options.train_rows or 'all'}_{options.split}_{name}".replace(" ", "-")
        rows.append({"model": name, **remembered(key, partial(run, options, name))})
    names = ["name_score", "name_score_control", "trusted_importance"]
    print_table(rows, ["model", "accuracy", "aspect_accuracy", "aspect_auc", "edit_leakage", *names, "core_seconds"])


if __name__ == "__main__":
    main()
