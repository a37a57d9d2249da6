"""How true the local judge's names are, and what the comprehensibility loss adds to the same steps without it.

python benchmarks/enhancement.py --data DIR                                  # after paper_table.py
python benchmarks/enhancement.py --data DIR --sets cebab --seeds 3 --train-rows 3000   # after ablations.py

It starts from those scripts' models. The names are scored by a reader that took no part in naming or training.
"""

import tempfile
import time
from functools import cache, partial
from pathlib import Path

import numpy as np
import transformers
from common import RUNS, load, parser, print_table, remembered
from measures import aspect_accuracy
from pandas import read_parquet
from variants import TRAIN_ROWS

from concept_models import ConceptTrainer, ConceptTrainingArguments, LocalJudge
from concept_models.cli.models import load_trained
from concept_models.explaining.clauses import find_clauses
from concept_models.judging.local_judge import EXAMINING_ENCODER
from concept_models.metrics.evaluation import Survey, concept_metrics, concept_strengths
from concept_models.metrics.names import name_scores, names_alone

VARIANTS = {"with the loss": 1.0, "without the loss": 0.0}
HELD_OUT_CHARACTERS = 240_000
judge = cache(LocalJudge)  # it remembers its verdicts, which both variants share


def shortened(rows):
    shuffled = rows.shuffle(seed=0)
    return shuffled.take(int((np.cumsum([len(text) for text in shuffled["text"]]) <= HELD_OUT_CHARACTERS).sum()))


def run(options, name: str, seed: int, key: str) -> dict:
    splits, _ = load(options.data / name, options.train_rows or TRAIN_ROWS.get(name))
    origin = f"{options.train_rows}_validation" if options.train_rows else "all_test"
    source = str(RUNS / f"{Path(options.model).name}_{name}_{origin}_default_{seed}")
    model, tokenizer = load_trained(source)
    args = ConceptTrainingArguments(
        tempfile.mkdtemp(), seed=seed, frozen_cache_dir=str(RUNS / "cache"), disable_tqdm=True
    )
    datasets = {"train_dataset": splits["train"], "eval_dataset": shortened(splits["validation"])}
    trainer = ConceptTrainer(model, args, processing_class=tokenizer, **datasets)
    trainer.remove_callback(transformers.PrinterCallback)
    runner, results = trainer._runner, {}
    runner.prepare([trainer._examples(trainer.train_dataset)], RUNS / "cache")  # as after train()
    is_whole = name == "cebab"  # its edits must stay beside their originals
    held_out = trainer._examples(splits[options.split] if is_whole else shortened(splits[options.split]))
    states = dict(runner.token_states(held_out, range(len(held_out)), ""))
    for variant in options.variants:
        model.load_state_dict(load_trained(source)[0].state_dict())
        model.config.concept_importances = load_trained(source)[0].config.concept_importances
        args.comprehensibility_weight, start = VARIANTS[variant], time.process_time()
        rounds = trainer.enhance(judge())
        result = {"core_seconds": round(time.process_time() - start), "kept": all(done.kept for done in rounds)}
        readings = runner.read(held_out, states.items())
        sample = {row: readings[row] for row in np.random.default_rng(0).permutation(len(readings)).tolist()}
        logits, activations = (
            np.array([getattr(r, part) for r in readings.values()]) for part in ("logits", "activations")
        )
        result["accuracy"] = float(np.mean(logits.argmax(1) == held_out.labels.numpy()))
        result |= concept_metrics(model, Survey(logits, activations, sample))
        if is_whole:
            rows = read_parquet(options.data / name / f"{options.split}.parquet")
            result["aspect_accuracy"] = aspect_accuracy(rows, activations * concept_strengths(model))
        result |= name_scores(model, find_clauses(model, tokenizer, sample), judge(EXAMINING_ENCODER), "")
        if variant == "with the loss":
            trainer.save_model(RUNS / key)
            if options.names_alone:
                result |= names_alone(model, sample, held_out.labels.tolist(), judge(EXAMINING_ENCODER), "")
        results[variant] = result
    return results


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--sets", nargs="+", default=["cebab", "agnews", "scicite"])
    arguments.add_argument("--variants", nargs="+", default=list(VARIANTS), choices=VARIANTS)
    arguments.add_argument("--seeds", type=int, default=1)
    arguments.add_argument("--train-rows", type=int)
    arguments.add_argument(
        "--names-alone", action="store_true", help="also predict from the names alone, which is slow"
    )
    options, rows = arguments.parse_args(), []
    for name in options.sets:
        for seed in range(options.seeds):
            key = f"{Path(options.model).name}_{name}_{options.train_rows or 'all'}_{options.split}_enhanced_{seed}"
            results = remembered(key, partial(run, options, name, seed, key))
            rows += [{"set": name, "seed": seed, "rounds": each, **results[each]} for each in options.variants]
    names = ["name_score", "name_score_control", "trusted_importance", "trusted_importance_control", "names_alone_gain"]
    quality = ["accuracy", "effective_concepts", "filler_share", "aspect_accuracy"]
    print_table(rows, ["set", "seed", "rounds", *names, *quality, "kept", "core_seconds"])


if __name__ == "__main__":
    main()
