"""The cases that averages hide: rare words, capitals, greetings, one-line texts, a form letter and reordered rows.

python benchmarks/hard_cases.py --data DIR

The files in `cases/`, the greetings and the letter are model-written.
"""

import argparse
import tempfile
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from common import load, make_trainer, parser, print_table, remembered

from concept_models import ConceptTrainer, workflows
from concept_models.concepts.auditing import leading_topics
from concept_models.metrics.evaluation import survey
from concept_models.training.new_model import DEFAULT_ENCODER

CASES = Path(__file__).with_name("cases")
TRAIN_ROWS, VALIDATION_ROWS, CHANGED_TEXTS = 1500, 200, 300
# None of these is among the greetings that training puts before its clauses.
GREETINGS = ("Dear Brightwell team ", "Hiya Priyanka, ", "Morning folks ", "To the people at Oakhurst: ")
LETTER = (
    "I urge you to keep the morning flight to our town. Many of us need it to reach the hospital. "
    "Your fares are high enough already. Please think again."
)
FIRST_NAMES = ("Ada", "Bo", "Cy", "Dev", "Eli", "Flo", "Gus", "Hal", "Ivy", "Jo", "Kit", "Lou", "Max", "Nia", "Oz")
LAST_NAMES = ("Alder", "Birch", "Cedar", "Elm", "Hazel", "Larch", "Maple", "Pine", "Rowan", "Yew")


def _labels(trainer: ConceptTrainer, texts: list[str]) -> np.ndarray:
    return survey(trainer.model, trainer.processing_class, texts, None).logits.argmax(1)


def _topics(trainer: ConceptTrainer, texts: list[str]) -> np.ndarray:
    return np.array(leading_topics(trainer._reader, trainer.processing_class, texts))


def _greeted(texts: list[str], shift: int) -> list[str]:
    return [GREETINGS[(row + shift) % len(GREETINGS)] + text for row, text in enumerate(texts)]


def moved_by_greetings(trainer: ConceptTrainer, texts: list[str]) -> float:
    """The share of texts whose leading topic changes when one greeting takes the place of another."""
    some = texts[:CHANGED_TEXTS]
    return float(np.mean(_topics(trainer, _greeted(some, 0)) != _topics(trainer, _greeted(some, 1))))


def short_cases_right(trainer: ConceptTrainer, name: str) -> int:
    """Of a few words each: complaints in rare words for airline, and one-line ones for complaints."""
    if name == "airline":
        texts = (CASES / "rare-complaints.txt").read_text(encoding="utf-8").splitlines()
        cases = pd.DataFrame({"text": texts, "label": "negative"})
    else:
        cases = pd.read_csv(CASES / "one-line-complaints.csv")
    return int((_labels(trainer, list(cases.text)) == cases.label.map(trainer.model.config.label2id)).sum())


def _trained(options: argparse.Namespace, name: str, reorder: bool = False) -> ConceptTrainer:
    splits, task = load(options.data / name, TRAIN_ROWS)
    splits["validation"] = splits["validation"].shuffle(seed=0).take(min(VALIDATION_ROWS, len(splits["validation"])))
    if reorder:
        splits["train"] = splits["train"].sort("label")
    trainer = make_trainer(splits, task, options.model)
    trainer.train()
    return trainer


def _changes(case: str, before: tuple[ConceptTrainer, list[str]], after: tuple[ConceptTrainer, list[str]]) -> dict:
    """Each of the two is a model with the texts that it reads."""
    return {
        f"{case}: share with another label": float(np.mean(_labels(*before) != _labels(*after))),
        f"{case}: share with another leading topic": float(np.mean(_topics(*before) != _topics(*after))),
    }


def tweets(options: argparse.Namespace) -> dict:
    trainer, reordered = _trained(options, "airline"), _trained(options, "airline", reorder=True)
    texts = list(pd.read_parquet(options.data / "airline" / f"{options.split}.parquet").text[:CHANGED_TEXTS])
    return {
        "rare words: right, of 21": short_cases_right(trainer, "airline"),
        **_changes("capitals", (trainer, texts), (trainer, [text.upper() for text in texts])),
        **_changes("greetings", (trainer, _greeted(texts, 0)), (trainer, _greeted(texts, 1))),
        **_changes("reordered rows", (trainer, texts), (reordered, texts)),
    }


def one_line_texts(options: argparse.Namespace) -> dict:
    return {"one-line texts: right, of 12": short_cases_right(_trained(options, "complaints"), "complaints")}


def form_letter(options: argparse.Namespace) -> dict:
    others = load(options.data / "airline", TRAIN_ROWS)[0]["train"]["text"][:]
    letters = [f"{LETTER} {first} {last}" for first, last in product(FIRST_NAMES, LAST_NAMES)]
    with tempfile.TemporaryDirectory() as folder:
        workflows.discover(others + letters, folder, model=options.model)
        explain = workflows.load(folder)

    def held(texts: list[str]) -> list[set[str]]:
        return [{concept["name"] for concept in each["concepts"] if concept["present"]} for each in explain(texts)]

    by_letters, by_others = held(letters), held(others[:CHANGED_TEXTS])
    cases = {
        "copies with its topic": ["form letter" in topics for topics in by_letters],
        "copies with another topic": [bool(topics - {"form letter"}) for topics in by_letters],
        "tweets with its topic": ["form letter" in topics for topics in by_others],
    }
    return {f"form letter: share of {case}": float(np.mean(outcomes)) for case, outcomes in cases.items()}


def main() -> None:
    options, rows = parser(__doc__, DEFAULT_ENCODER).parse_args(), []
    for part in (tweets, one_line_texts, form_letter):
        key = f"cases_{Path(options.model).name}_{options.split}_{part.__name__}"
        rows += [{"case": case, "figure": figure} for case, figure in remembered(key, partial(part, options)).items()]
    print_table([row for row in rows if row["case"] != "total_seconds"], ["case", "figure"])


if __name__ == "__main__":
    main()
