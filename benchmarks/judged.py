"""The paper's second table and its reader studies, with a chat model in the place of its readers.

python benchmarks/judged.py --data DIR    # from the recorded answers
python benchmarks/judged.py --data DIR --writer NAME --scorer NAME    # asks these OpenAI models what is not recorded
"""

import argparse
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from common import RUNS, freeze_and_cache, make_trainer, parser, print_table, remembered, trainer_of
from datasets import DatasetDict
from k_means import GROUPS, read_with_k_means
from paper_models import cut_splits, run_name, trained
from recorded_judge import RecordedJudge

from concept_models import ConceptTrainer, OpenAIJudge
from concept_models.concepts.evidence import WordCounts, gather_evidence
from concept_models.data.labels import Task
from concept_models.inference.clause_table import find_clauses
from concept_models.inference.reading import Reading
from concept_models.metrics import judged
from concept_models.metrics.evaluation import coherence
from concept_models.training.new_model import DEFAULT_ENCODER
from concept_models.workflows.loading import load_trained

ANSWERS = Path(__file__).with_name("answers")
TASKS = {
    "cebab": "The model reads a restaurant review and predicts its stars, from 1 to 5.",
    "agnews": "The model reads a news item and predicts its section: World, Sports, Business or Sci/Tech.",
}
METHODS = ["default", "default-judged", "paper", "paper-judged", "k-means", "scrambled"]
NAMELESS = ("paper", "k-means")  # the writer names their concepts, as the paper does for its baselines
PAPER_ROUNDS = {"enhancement_rounds": 3, "max_accuracy_drop": 1.0}  # the paper undoes no round
MEASURES = ["semantics", "distinctiveness", "consistency", "intruder", "simulation", "unexplained"]


@dataclass(frozen=True)
class Concepts:
    """What one method made of the held-out texts."""

    trainer: ConceptTrainer
    readings: list[Reading]
    live: list[int]


def recorded(options: argparse.Namespace, name: str, role: str) -> RecordedJudge:
    chat_model = getattr(options, role)
    judge = chat_model and OpenAIJudge(chat_model, max_concurrency=64, timeout=3600)
    return RecordedJudge(ANSWERS / f"{name}-{role}.jsonl", judge)


def scrambled(reading: Reading, live: list[int], random: np.random.Generator) -> Reading:
    """Concepts with no meaning: in each clause, they trade places at random."""
    attention = reading.attention.copy()
    for clause in reading.clauses:
        words = attention[clause.start : clause.stop]
        words[:, live] = words[:, random.permutation(live)]
    return replace(reading, attention=attention, activations=attention.sum(0))


def find_concepts(options: argparse.Namespace, name: str, method: str, splits: DatasetDict, task: Task) -> Concepts:
    held_out, writer = splits[options.split], recorded(options, name, "writer")
    if method == "k-means":
        trainer = make_trainer(splits, task, options.model, context="clause")
        return Concepts(trainer, read_with_k_means(trainer, held_out), list(range(GROUPS)))
    if method == "default-judged":
        trainer = make_trainer(splits, task, options.model, judge=writer, task_description=TASKS[name])
        trainer.train()
    else:
        recipe = "paper" if method.startswith("paper") else "default"
        trained(options, name, recipe)
        model, tokenizer = load_trained(str(RUNS / run_name(options, name, recipe, 0)))
        trainer = trainer_of(model, tokenizer, splits, recipe=recipe, **PAPER_ROUNDS)
        freeze_and_cache(trainer)
    if method == "paper-judged":
        trainer.enhance(writer, TASKS[name])
    texts, live = trainer._texts.of(held_out), trainer.model.config.live_concepts
    trainer._frozen.cache_too(texts)
    readings = list(trainer._reader.read(texts).values())
    if method == "scrambled":
        random = np.random.default_rng(0)
        readings = [scrambled(reading, live, random) for reading in readings]
    return Concepts(trainer, readings, live)


def measure(options: argparse.Namespace, name: str, method: str) -> dict:
    splits, labelling = cut_splits(options, name)
    found, task = find_concepts(options, name, method, splits, labelling), TASKS[name]
    model, readings, live = found.trainer.model, found.readings, found.live
    by_row = dict(enumerate(readings))
    evidence = list(gather_evidence(by_row, find_clauses(by_row), live).values())
    if method in NAMELESS:
        namings = recorded(options, name, "writer").name_concepts(evidence, task)
        names = [naming.name if naming and naming.name else "no clear meaning" for naming in namings]
    else:
        names = [model.config.concept_names[concept] for concept in live]
    labels = splits[options.split]["label"][:]
    scorer = recorded(options, name, "scorer")
    simulate = partial(judged.simulation_accuracy, model, dict(zip(live, names, strict=True)), judge=scorer, task=task)
    unexplained = [replace(reading, activations=np.zeros_like(reading.activations)) for reading in readings]
    return {
        "concepts": len(live),
        "names": names,
        "accuracy": float(np.mean([reading.logits.argmax() for reading in readings] == np.array(labels))),
        **judged.semantics_and_distinctiveness(evidence, scorer, task),
        "consistency": coherence(readings, WordCounts(readings), live)["coherence"],
        "intruder": judged.intruder_accuracy(live, readings, scorer, task),
        "simulation": simulate(readings),
        "unexplained": simulate(unexplained),
    }


def main() -> None:
    arguments = parser(__doc__, DEFAULT_ENCODER)
    arguments.add_argument("--sets", nargs="+", default=list(TASKS), choices=TASKS)
    arguments.add_argument("--methods", nargs="+", default=METHODS, choices=METHODS)
    arguments.add_argument("--writer", help="the chat model that writes codebooks, names and highlights")
    arguments.add_argument("--scorer", help="the chat model that judges the results")
    arguments.set_defaults(full=False)
    options, rows = arguments.parse_args(), []
    for name in options.sets:
        for method in options.methods:
            key = f"judged_{run_name(options, name, method, 0)}"
            rows.append({"set": name, "method": method, **remembered(key, partial(measure, options, name, method))})
    print_table(rows, ["set", "method", "concepts", "accuracy", *MEASURES])


if __name__ == "__main__":
    main()
