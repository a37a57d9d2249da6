"""Whether the flag "doubtful" falls on the names that people's labels show to be wrong.

python benchmarks/doubt.py --data DIR

A group is the texts to which people gave one label, and it is quizzed as a topic is. Its right names are that label
and model-written rewordings of it. Each right name is also tried on two other groups, where it is wrong: one of the
four nearest, and one of all. The flag was calibrated on airline and cebab, and hwu played no part.
"""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from common import parser, print_table, remembered
from concept_models.judging.quizzes import NEAR_TOPICS, QUIZ_CLAUSES, Quiz, take_quizzes
from measures import ASPECTS

from concept_models import LocalJudge
from concept_models.judging.local_judge import DEFAULT_ENCODER
from concept_models.judging.readers import Embedder
from concept_models.models.configuration_concept import is_doubtful

REWORDINGS = {
    "Bad Flight": ["Comfort on board", "Seats and cabin"],
    "Cancelled Flight": ["Cancellations", "Flights called off"],
    "Customer Service Issue": ["Customer support", "Reaching an agent"],
    "Flight Attendant Complaints": ["Cabin crew", "Rude staff"],
    "Flight Booking Problems": ["Reservations", "Buying tickets"],
    "Late Flight": ["Delays", "Punctuality"],
    "Lost Luggage": ["Baggage", "Missing bags"],
    "food": ["Dishes", "Cooking and taste"],
    "service": ["Staff", "Waiters"],
    "ambiance": ["Atmosphere", "Decor"],
    "noise": ["Noise level", "Loudness"],
}
Groups = dict[str, list[str]]


def read_groups(data: Path, name: str) -> Groups:
    rows = pd.read_parquet(data / name / "train.parquet").sample(frac=1, random_state=0)
    if name == "airline":
        labels = rows.reason.where(rows.reason.isin(REWORDINGS))
    elif name == "cebab":  # the reviews that speak of one aspect alone
        rows = rows.drop_duplicates("original_id")
        mentioned = rows[list(ASPECTS)].isin(["positive", "negative"])
        labels = mentioned.idxmax(axis=1).where(mentioned.sum(axis=1) == 1)
    else:
        labels = rows.label.str.replace("_", " ")
    return {label: texts.tolist() for label, texts in rows.text.groupby(labels)}


def attempts(groups: Groups, embed: Embedder) -> dict[str, list[tuple[str, Quiz]]]:
    random, labels = np.random.default_rng(0), list(groups)
    centres = np.array([embed(groups[label][:QUIZ_CLAUSES]).mean(0) for label in labels])
    centres /= np.linalg.norm(centres, axis=1, keepdims=True)
    ranks = np.argsort(-centres @ centres.T)[:, 1:]
    rivals = {label: [labels[at] for at in ranked] for label, ranked in zip(labels, ranks, strict=True)}

    def quiz(label: str) -> Quiz:
        holding = groups[label][:QUIZ_CLAUSES]
        sources = [rivals[label][:NEAR_TOPICS] if at % 2 else rivals[label] for at in range(len(holding))]
        drawn = [groups[random.choice(source)] for source in sources]
        return Quiz(tuple(holding), tuple(texts[at % len(texts)] for at, texts in enumerate(drawn)))

    quizzes = {label: quiz(label) for label in labels}
    right = [(name, label) for label in labels for name in (label, *REWORDINGS.get(label, ()))]
    return {
        "right": [(name, quizzes[label]) for name, label in right],
        "wrong, near": [(name, quizzes[random.choice(rivals[label][:NEAR_TOPICS])]) for name, label in right],
        "wrong, any": [(name, quizzes[random.choice(rivals[label])]) for name, label in right],
    }


def run(data: Path, name: str, reader: str) -> dict[str, list[float]]:
    judge, asked = LocalJudge(reader, writer=None), attempts(read_groups(data, name), Embedder(DEFAULT_ENCODER))
    return {kind: take_quizzes(judge, tried, "") for kind, tried in asked.items()}


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--sets", nargs="+", default=["airline", "cebab", "hwu"])
    arguments.add_argument("--reader", default=DEFAULT_ENCODER)
    options, rows = arguments.parse_args(), []
    for name in options.sets:
        key = f"doubt_{Path(options.reader).name}_{name}"
        scores = remembered(key, partial(run, options.data, name, options.reader))
        flagged = {kind: [*map(is_doubtful, scores[kind])] for kind in ("right", "wrong, near", "wrong, any")}
        flagged["wrong"] = flagged["wrong, near"] + flagged["wrong, any"]
        rows.append({"set": name} | {kind: f"{sum(flags)} of {len(flags)}" for kind, flags in flagged.items()})
    print_table(rows, ["set", "right", "wrong", "wrong, near", "wrong, any"])


if __name__ == "__main__":
    main()
