"""`themes` and `compare` on cebab reviews that are drawn to have a known share of complaints about noise.

python benchmarks/counting.py --data DIR --model FOLDER      # a concept model that was trained on cebab

The aspect labels only choose the samples. The noise concepts are found as a user would: by their top words.
"""

from functools import cache

import numpy as np
import pandas as pd
from common import parser, print_table

from concept_models import compare, themes
from concept_models.inference import reading
from concept_models.workflows.loading import load_trained

SAMPLE = 400
DRAWS = 10
NEW_PROBLEM = ["The parking garage was full.", "We got a ticket in the parking garage.", "The app kept crashing."]

options = parser(__doc__).parse_args()
model, tokenizer = load_trained(options.model)
reviews = pd.read_parquet(options.data / "cebab" / f"{options.split}.parquet").dropna(subset="noise")
noisy, others = (reviews.text[(reviews.noise == "negative") == side].tolist() for side in (True, False))
config, random, read_texts = model.config, np.random.default_rng(0), reading.read_texts
loud = [c for c in config.live_concepts if {"loud", "noisy"} & set(config.concept_words[c][:2])]

# The draws repeat the same texts, so each is read once.
known = dict(zip(noisy + others, read_texts(model, tokenizer, noisy + others, None, True), strict=True))
read_new = cache(lambda text: next(read_texts(model, tokenizer, [text], None, True)))
reading.read_texts = lambda _, __, texts, *___: (known.get(text) or read_new(text) for text in texts)


def draw(share: float) -> list[str]:
    count = round(share * SAMPLE)
    return [*random.choice(noisy, count).tolist(), *random.choice(others, SAMPLE - count).tolist()]


def counted(share: float) -> float:
    concepts = themes(model, tokenizer, draw(share))["groups"][0]["concepts"]
    return max(each["share"] for each in concepts if each["id"] in loud)


def leaders() -> list[int]:
    """The first concept of each label, led by the label that changed most."""
    accounts = compare(model, tokenizer, draw(0.1), draw(0.3))["labels"]
    return [account["concepts"][0]["id"] for account in sorted(accounts, key=lambda account: -abs(account["change"]))]


def false_alarms() -> float:
    before, after = (random.choice(noisy + others, SAMPLE).tolist() for _ in range(2))
    return np.mean(
        [c["low"] > 0 or c["high"] < 0 for c in compare(model, tokenizer, before, after)["labels"][0]["concepts"]]
    )


firsts = np.isin([leaders() for _ in range(DRAWS)], loud)
figures = {
    **{f"counted at {share:.0%}": np.mean([counted(share) for _ in range(DRAWS)]) for share in (0.1, 0.3)},
    "noise is first, for the label that changed most": firsts[:, 0].mean(),
    "noise is first, over all labels": firsts.mean(),
    "intervals that exclude zero with no change": np.mean([false_alarms() for _ in range(2 * DRAWS)]),
}
print_table([{"measure": name, "value": float(value)} for name, value in figures.items()], ["measure", "value"])
planted = [f"{text} {random.choice(NEW_PROBLEM)}" if random.random() < 0.15 else text for text in draw(0.1)]
print("With a new problem planted:", compare(model, tokenizer, draw(0.1), planted)["uncovered"])
