"""What explanations cost, beside a stock classifier on the same encoder that merely predicts. Use an idle machine.

python benchmarks/speed.py MODEL --data DIR --model sentence-transformers/all-distilroberta-v1

MODEL is a concept model that was trained on cebab, on that encoder.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from common import parser, print_table
from transformers import AutoModelForSequenceClassification, pipeline

from concept_models.deploying.export import export_onnx
from concept_models.inference.explanation import Explainer
from concept_models.inference.reader import read_texts
from concept_models.workflows.loading import load_for_prediction, load_trained

STOCK_BATCHES = (8, 32)  # the stock pipeline gets whichever is faster
IMDB_TEXTS = 40
SHORT_TEXTS = 100


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def throughput(explain, stock, texts: list[str]) -> dict:
    """Both get the texts sorted by their tokens, and neither has to cut one."""
    lengths = {text: len(stock.tokenizer(text, verbose=False).input_ids) for text in texts}
    texts = sorted((text for text in texts if lengths[text] <= 512), key=lengths.get)
    theirs = min(seconds(partial(stock, texts, batch_size=size)) for size in STOCK_BATCHES)
    return {"texts": len(texts), "ours": seconds(partial(explain, texts)), "beside": theirs}


def latency(explain, stock, texts: list[str]) -> dict:
    """The median time for one text, with the models loaded."""
    own, theirs = (float(np.median([seconds(partial(each, [text])) for text in texts])) for each in (explain, stock))
    return {"texts": len(texts), "ours": own, "beside": theirs}


def int8_explainer(model, tokenizer) -> Callable[[list[str]], list[dict]]:
    with tempfile.TemporaryDirectory() as folder:
        export_onnx(model, tokenizer, Path(folder), int8=True)
        exported = load_for_prediction(folder)[0]
    explain = Explainer(exported)
    return lambda texts: [explain(reading) for reading in read_texts(exported, tokenizer, texts)]


def kept_shares(first, second, texts: list[str]) -> tuple[float, float]:
    """Of the texts, those that get the same label, and those that hold the same topics."""

    def topics(explanation: dict) -> set[int]:
        return {concept["topic"] for concept in explanation["concepts"] if concept["present"]}

    pairs = list(zip(first(texts), second(texts), strict=True))
    labels = np.mean([one["label"] == other["label"] for one, other in pairs])
    return float(labels), float(np.mean([topics(one) == topics(other) for one, other in pairs]))


def answer_time(*arguments: str) -> dict:
    command = [Path(sys.executable).with_name("concept-models"), *arguments]
    return {"ours": seconds(partial(subprocess.run, command, capture_output=True))}


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("trained", metavar="MODEL")
    options = arguments.parse_args()
    cebab, imdb = (pd.read_parquet(options.data / name / f"{options.split}.parquet") for name in ("cebab", "imdb"))
    model, tokenizer = load_trained(options.trained)
    plain = AutoModelForSequenceClassification.from_pretrained(options.model, num_labels=model.config.num_labels)
    explain = pipeline("concept-classification", model=model, tokenizer=tokenizer)
    stock = pipeline("text-classification", model=plain, tokenizer=tokenizer)
    in_int8 = int8_explainer(model, tokenizer)
    reviews, originals = cebab.text.tolist()[:1000], cebab.text[cebab.is_original].tolist()
    long_reviews = imdb.text.tolist()[:IMDB_TEXTS]
    labels, topics = kept_shares(explain, in_int8, reviews)
    stock(originals[:32])  # a first call is slow
    short = [text for text in originals if len(text.split()) <= 15][:SHORT_TEXTS]
    rows = {
        "cebab": throughput(explain, stock, reviews),
        "cebab without its edits, which repeat clauses": throughput(explain, stock, originals),
        "imdb": throughput(explain, stock, long_reviews),
        "cebab without its edits, ONNX int8": throughput(in_int8, stock, originals),
        "imdb, ONNX int8": throughput(in_int8, stock, long_reviews),
        "one short text, ONNX int8": latency(in_int8, stock, short),
        "--help": answer_time("--help"),
        "a mistake in the flags": answer_time("train", "a.csv", "--output", "b", "--epochs", "2"),
    }
    for row in rows.values():
        row["times_faster"] = row["beside"] / row["ours"] if "beside" in row else None
    columns = ["work", "texts", "ours", "beside", "times_faster"]
    print_table([{"work": work, **row} for work, row in rows.items()], columns)
    print(f"ONNX int8 keeps the label of {labels:.1%} of the cebab reviews, and the topics of {topics:.1%}.")


if __name__ == "__main__":
    main()
