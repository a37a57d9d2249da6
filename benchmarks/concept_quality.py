"""Accuracy and concept quality of both recipes beside a black box, and the ablation of each loss.

python benchmarks/concept_quality.py --data DIR                  # the table
python benchmarks/concept_quality.py --data DIR --ablations --split validation --sets cebab --train-rows 5000 --seeds 1
"""

from functools import partial
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from common import RUNS, black_box, load, make_trainer, parser, print_table, remembered
from measures import aspect_accuracy, hashed_coherence, stability

from concept_models.metrics.evaluation import Survey, concept_metrics, concept_strengths, perturbation_metrics
from concept_models.metrics.task import task_metrics

TRAIN_ROWS = {"agnews": 8000}
VARIANTS = {"default": {}, "black box": {}, "paper": {"recipe": "paper"}}
ABLATIONS = {
    "default": {},
    "no consistency": {"consistency_weight": 0},
    "no distinctiveness": {"distinctiveness_weight": 0},
    "no anchor": {"anchor_weight": 0},
}
COLUMNS = [
    "accuracy",
    "macro_f1",
    "effective_concepts",
    "filler_share",
    "deletion_ratio",
    "coherence",
    "hashed_coherence",
]
COLUMNS += ["robustness_typos", "robustness_synonyms", "aspect_accuracy"]


def measure_model(trainer, source: Path, split: str, held_out) -> tuple[dict, list]:
    """The metrics, and the readings that they come from."""
    model, examples, runner = trainer.model, trainer._examples(held_out), trainer._runner
    readings = runner.read(examples, runner.token_states(examples, range(len(examples)), ""))
    shuffled = {row: readings[row] for row in np.random.default_rng(0).permutation(len(readings)).tolist()}
    found = Survey(
        *(np.array([getattr(r, name) for r in readings.values()]) for name in ("logits", "activations")), shuffled
    )
    result = task_metrics(found.logits, examples.labels.numpy(), model.problem_type) | concept_metrics(model, found)
    result |= perturbation_metrics(model, trainer.processing_class, found)
    result["hashed_coherence"] = hashed_coherence(found.readings)
    if source.name == "cebab":
        rows = pd.read_parquet(source / f"{split}.parquet")
        result["aspect_accuracy"] = aspect_accuracy(rows, found.activations * concept_strengths(model))
        result["activations"] = found.activations.round(4).tolist()
    return result, found.readings


def run(options, name: str, variant: str, seed: int, key: str) -> dict:
    splits, task = load(options.data / name, options.train_rows or TRAIN_ROWS.get(name))
    trainer = make_trainer(splits, task, options.model, seed, **(VARIANTS | ABLATIONS)[variant])
    trainer.eval_dataset = splits[options.split]  # only so that it is cached too; training never looks at it
    if variant == "black box":
        return black_box(trainer, splits[options.split])
    trainer.train()
    trainer.save_model(RUNS / key)
    return measure_model(trainer, options.data / name, options.split, splits[options.split])[0]


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--sets", nargs="+", default=["cebab", "agnews", "scicite"])
    arguments.add_argument("--variants", nargs="+", choices=[*VARIANTS | ABLATIONS])
    arguments.add_argument("--seeds", type=int, default=3, help="on cebab; the other sets get one")
    arguments.add_argument("--baseline-seeds", type=int, default=1, help="for every model but the default")
    arguments.add_argument("--train-rows", type=int)
    arguments.add_argument("--ablations", action="store_true")
    options = arguments.parse_args()
    rows = []
    for name in options.sets:
        for variant in options.variants or (ABLATIONS if options.ablations else VARIANTS):
            results = []
            seeds = options.seeds if variant == "default" else min(options.seeds, options.baseline_seeds)
            for seed in range(seeds if name == "cebab" else 1):
                parts = (Path(options.model).name, name, options.train_rows or "all", options.split, variant, seed)
                key = "_".join(map(str, parts)).replace(" ", "-")
                results.append(remembered(key, partial(run, options, name, variant, seed, key)))
            row = {
                column: float(np.mean([r[column] for r in results]))
                for column in COLUMNS
                if all(r.get(column) is not None for r in results)
            }
            pairs = combinations([np.array(r["activations"]) for r in results if "activations" in r], 2)
            if stabilities := [stability(*pair) for pair in pairs]:
                row["stability"] = float(np.mean(stabilities))
            rows.append({"set": name, "model": variant, "seeds": len(results), **row})
    print_table(rows, ["set", "model", "seeds", *COLUMNS, "stability"])


if __name__ == "__main__":
    main()
