"""The names that the local judge writes, and what enhancement does to the topics by people's labels.

python benchmarks/enhancement.py --data DIR
python benchmarks/enhancement.py --data DIR --sets airline cebab --seeds 0 1 2 --ablate

Each topic's name is written to benchmarks/runs beside ten of its clauses, to be read.
"""

import json
import resource
import tempfile
import time
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import transformers
from common import RUNS, freeze_and_cache, load, make_trainer, parser, print_table, remembered
from concept_models.judging.chat_model import ChatModel
from measures import airline_themes, aspect_accuracy, aspect_auc, theme_f1

from concept_models import ConceptTrainer, ConceptTrainingArguments, LocalJudge
from concept_models.concepts.importance import concept_strengths
from concept_models.inference.clause_table import find_clauses
from concept_models.inference.presence import find_present
from concept_models.models.configuration_concept import head_settings
from concept_models.models.topic_list import list_topics
from concept_models.storage.fingerprints import fingerprint
from concept_models.workflows.loading import load_trained

TRAIN_ROWS = {"airline": None, "cebab": 3000, "hotel": 1700, "beer": 2000, "imdb": 1500, "agnews": 8000}
TRAIN_ROWS |= {"scicite": 1500, "tweets_es": None}
WITH_THEMES = ("airline", "cebab")
VALIDATION_ROWS = 200  # of the other sets
READ_CLAUSES = 10
ABLATIONS = {
    "names only": {"enhancement_rounds": 0},
    "no comprehensibility": {"comprehensibility_weight": 0},
    "no consistency": {"consistency_weight": 0},
    "no distinctiveness": {"distinctiveness_weight": 0},
}
judge = cache(LocalJudge)  # it remembers its verdicts, which the variants share


def remember_writing() -> None:
    """The variants ask the writer the same, and it is most of the time."""
    fill = ChatModel.fill

    def remembering(model: ChatModel, opening, forms) -> list[list[str]]:
        key = f"written_{fingerprint(model._name, opening, forms)[:16]}"
        return remembered(key, lambda: {"blanks": fill(model, opening, forms)})["blanks"]

    ChatModel.fill = remembering


def people_measures(trainer: ConceptTrainer, name: str, rows: dict, states: dict, split: str) -> dict[str, float]:
    """`rows` and `states` go by split, and the latter holds the examples with their token states."""
    model, reader = trainer.model, trainer._reader
    examples, tokens = states[split]
    activations = {each: reader.predict(own, found).activations.numpy() for each, (own, found) in states.items()}
    result = {"accuracy": float((reader.predict(examples, tokens).logits.argmax(1) == examples.labels).float().mean())}
    result["concepts"] = len(model.config.live_concepts)
    if name == "airline":
        is_negative = (rows[split].label == "negative").to_numpy()
        present = find_present(activations[split], model.config)[is_negative]
        themes = airline_themes(rows[split][is_negative])
        result["theme_f1"] = float(np.mean(list(theme_f1(present, themes).values())))
        result["best topics"] = {theme: best_topic(model.config, present, holds) for theme, holds in themes.items()}
    else:
        weighted = {each: values * concept_strengths(model) for each, values in activations.items()}
        result["aspect_auc"] = aspect_auc(rows["validation"], weighted["validation"], rows[split], weighted[split])
        result["aspect_accuracy"] = aspect_accuracy(rows[split], weighted[split])
    return result


def best_topic(config, present: np.ndarray, holds: np.ndarray) -> str:
    found = {topic: present[:, concepts].any(1) for topic, concepts in config.live_topics.items()}
    best = max(found, key=lambda topic: (found[topic] & holds).sum() / (found[topic].sum() + holds.sum()))
    return config.topic_names[best]


def write_sheet(trainer: ConceptTrainer, path: Path) -> None:
    """The clauses are from the validation texts, which the writer did not see."""
    model, examples = trainer.model, trainer._texts.of(trainer.eval_dataset)
    readings = trainer._reader.read(examples, trainer._reader.sample_states(examples, trainer.args.seed))
    table, lines = find_clauses(readings).by_topic(model.config), []
    for topic in list_topics(model.config):
        clauses = table.texts(table.holding(model.config.live_topics[topic.id][0], READ_CLAUSES))
        lines += [f"# {topic.shown_name} | {topic.name_score} | {topic.describe_sides()}", *map(json.dumps, clauses)]
    path.write_text("\n".join(lines), encoding="utf-8")


def run(options, name: str, seed: int, key: str) -> dict:
    splits, task = load(options.data / name, TRAIN_ROWS[name])
    if name not in WITH_THEMES:
        splits["validation"] = splits["validation"].shuffle(seed=0).take(VALIDATION_ROWS)
    source = RUNS / f"unnamed_{Path(options.model).name}_{name}_{seed}"
    if not source.exists():
        trainer = make_trainer(splits, task, options.model, seed)
        trainer.train()
        trainer.save_model(source)

    model, tokenizer = load_trained(str(source))
    args = ConceptTrainingArguments(
        tempfile.mkdtemp(), seed=seed, disable_tqdm=True, frozen_cache_dir=str(RUNS / "cache")
    )
    data = {"train_dataset": splits["train"], "eval_dataset": splits["validation"]}
    trainer = ConceptTrainer(model, args, processing_class=tokenizer, **data)
    trainer.remove_callback(transformers.PrinterCallback)
    examples = [trainer._texts.of(dataset) for dataset in data.values()]
    freeze_and_cache(trainer)  # with the next lines, as train() leaves it
    for own in examples:
        trainer._reader.sample_states(own, seed, "")

    results, states = {}, {}
    if name in WITH_THEMES:
        for split in {"validation", options.split}:
            own = trainer._texts.of(splits[split])
            states[split] = own, trainer._reader.states(own, range(len(own)))
        rows = {split: pd.read_parquet(options.data / name / f"{split}.parquet") for split in states}
        results["trained"] = people_measures(trainer, name, rows, states, options.split)
    usual = dict(vars(args))
    for variant, settings in ({"enhanced": {}} | (ABLATIONS if options.ablate else {})).items():
        # The same trainer goes back to the start, so that the texts are not read again.
        fresh = load_trained(str(source))[0]
        model.load_state_dict(fresh.state_dict())
        model.config.update(head_settings(fresh.config))
        vars(args).update(usual | settings)
        start = time.perf_counter()
        trainer.enhance(judge(writer=options.writer or None))
        results[variant] = {"seconds": round(time.perf_counter() - start)}
        results[variant]["peak_gb"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
        if states:
            results[variant] |= people_measures(trainer, name, rows, states, options.split)
        if variant == "enhanced":
            trainer.save_model(RUNS / key)
            write_sheet(trainer, RUNS / f"{key}.txt")
    return {"variants": results}


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--sets", nargs="+", default=list(TRAIN_ROWS)[:7], choices=TRAIN_ROWS)
    arguments.add_argument("--seeds", nargs="+", type=int, default=[0])
    arguments.add_argument("--writer", default="auto", help="a chat model, or an empty name for phrases")
    arguments.add_argument("--ablate", action="store_true", help="also with each loss switched off")
    options, rows = arguments.parse_args(), []
    remember_writing()
    for name in options.sets:
        for seed in options.seeds:
            parts = (Path(options.model).name, Path(options.writer).name, name, options.split, seed, options.ablate)
            key = "_".join(map(str, ("named", *parts)))
            variants = remembered(key, partial(run, options, name, seed, key))["variants"]
            rows += [{"set": name, "seed": seed, "variant": variant, **each} for variant, each in variants.items()]
    measures = ["accuracy", "concepts", "theme_f1", "aspect_auc", "aspect_accuracy", "seconds", "peak_gb"]
    print_table(rows, ["set", "seed", "variant", *measures])


if __name__ == "__main__":
    main()
