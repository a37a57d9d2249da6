"""How well each local reader, given a name, agrees with the aspect labels that people gave to cebab's reviews.

python benchmarks/readers.py --data DIR --split validation

A review's score is that of its best clause. Half of the reviews that lack an aspect's side have its other side.
"""

import re

import numpy as np
import pandas as pd
from common import parser, print_table
from sklearn.metrics import f1_score, roc_auc_score

from concept_models.judging.local_judge import ENTAILMENT, LocalJudge

NAMES = {
    ("food", "positive"): ["good food", "delicious"],
    ("food", "negative"): ["bad food", "food was bland"],
    ("service", "positive"): ["great service", "friendly staff"],
    ("service", "negative"): ["poor service", "slow service"],
    ("ambiance", "positive"): ["nice atmosphere", "great ambiance"],
    ("ambiance", "negative"): ["bad atmosphere", "ugly decor"],
    ("noise", "positive"): ["quiet", "not too loud"],
    ("noise", "negative"): ["too loud", "noisy"],
}
REVIEWS = 18  # that have it, for each name


def questions(reviews: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for (aspect, side), names in NAMES.items():
        other = "negative" if side == "positive" else "positive"
        for draw, name in enumerate(names):
            drawn = reviews.sample(frac=1, random_state=draw)
            for label, count in ((side, REVIEWS), (other, REVIEWS // 2), ("unknown", REVIEWS // 2)):
                for review, text in drawn[drawn[aspect] == label].text[:count].items():
                    clauses = [clause for clause in re.split(r"(?<=[.!?;])\s+|,? (?=but )", text) if len(clause) > 3]
                    rows += [(name, review, label == side, clause) for clause in clauses]
    return pd.DataFrame(rows, columns=["name", "review", "holds", "clause"])


def agreement(asked: pd.DataFrame, scores, threshold: float | None) -> dict[str, float | None]:
    reviews = asked.assign(score=scores).groupby(["name", "review"]).agg({"holds": "first", "score": "max"})
    auc = np.mean([roc_auc_score(group.holds, group.score) for _, group in reviews.groupby("name")])
    return {"auc": float(auc), "f1": threshold and float(f1_score(reviews.holds, reviews.score > threshold))}


if __name__ == "__main__":
    options, rows = parser(__doc__).parse_args(), []
    asked = questions(
        pd.read_parquet(options.data / "cebab" / f"{options.split}.parquet").sample(frac=1, random_state=0)
    )
    items = list(zip(asked.name, asked.clause, strict=True))
    for encoder, (entailment, _) in ENTAILMENT.items():
        judge = LocalJudge(encoder)
        likeness = (judge._embed(asked.name.tolist()) * judge._embed(asked.clause.tolist())).sum(1)
        rows.append({"reader": encoder, **agreement(asked, likeness, None)})
        rows.append({"reader": entailment, **agreement(asked, judge._entailment(items), None)})
        rows.append({"reader": "the two combined", **agreement(asked, judge.verdicts(items, ""), 0.5)})
    print_table(rows, ["reader", "auc", "f1"])
