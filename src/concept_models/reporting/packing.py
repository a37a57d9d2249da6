"""Predictions as the compact JSON that the report's script reads."""

import json
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from .markup import accounts_of, texts_of

Truth = str | Sequence[str] | float | Sequence[float] | None
RUNNERS_UP = 2


def to_json(value: Any) -> str:
    """JSON that is safe inside a script element: without `<`, nothing in it can close the element or open a comment."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")


def encode(page: str) -> bytes:
    # A lone surrogate has no UTF-8 form. Its backslash escape is valid JSON, so offsets after it still hold.
    return page.encode("utf-8", errors="backslashreplace")


def pack_predictions(
    predictions: Sequence[tuple[Mapping[str, Any], Truth]], quoted: Collection[int], label_names: Sequence[str],
    regression: bool, budget: int,
) -> list[str]:  # fmt: skip
    """One JSON row for each of the `quoted` predictions and then of the first, as many as fit in `budget` bytes."""
    label_ids = {name: id_ for id_, name in enumerate(label_names)}
    rows = {}
    for index in dict.fromkeys([*quoted, *range(len(predictions))]):
        row = to_json(_pack(*predictions[index], label_ids, regression))
        budget -= len(encode(row)) + 1
        if budget < 0:
            break
        rows[index] = row
    return [rows[index] for index in sorted(rows)]


def _rounded(value: float, digits: int = 6) -> float | None:
    return float(f"{value:.{digits}g}") if math.isfinite(value) else None  # JSON has no NaN


def _pack(explanation: Mapping[str, Any], truth: Truth, label_ids: Mapping[str, int], regression: bool) -> list[Any]:
    """The fields are unnamed to save room; `unpack` in report_data.js names them."""
    truths: list[Any] = list(truth) if isinstance(truth, Iterable) and not isinstance(truth, str) else [truth]
    accounts = accounts_of(explanation, also=truths)
    # Every label's account has the same concepts with the same words, so those are stored once.
    concepts = accounts[0]["concepts"]
    runners_up = []
    if "label" in explanation and not regression:
        scores = explanation["scores"]
        others = sorted(scores.keys() - {explanation["label"]}, key=lambda name: (-scores[name], name))
        runners_up = [[label_ids[name], _rounded(scores[name], 3)] for name in others[:RUNNERS_UP]]
    predicted = [label_ids[name] for name in explanation.get("labels", [accounts[0]["label"]])]
    return [
        list(texts_of(explanation).values()),
        explanation.get("outcomes", predicted),
        int(explanation.get("is_scored", True)),
        # A true label that the model does not know has no id, and stays a name.
        None if truth is None else [_rounded(each) if regression else label_ids.get(each, each) for each in truths],
        runners_up,
        [_pack_concept(concept, len(explanation["text"])) for concept in concepts],
        [_pack_account(account, label_ids, concepts) for account in accounts],
    ]


def _pack_concept(concept: Mapping[str, Any], first_length: int) -> list[Any]:
    """The id, the activation, whether it is held, and each word's start, length and weight.

    A pair's offsets run on through both texts.
    """
    packed = [concept["id"], _rounded(concept["activation"], 5), int(concept.get("held", True))]
    for span in concept["spans"]:
        shift = first_length if span.get("field") == "text_pair" else 0
        packed += [shift + span["start"], span["end"] - span["start"], _rounded(span["weight"], 2)]
    return packed


def _pack_account(
    account: Mapping[str, Any], label_ids: Mapping[str, int], concepts: Sequence[Mapping[str, Any]]
) -> list[Any]:
    contributions = {concept["id"]: concept["contribution"] for concept in account["concepts"]}
    amounts = [account["score"], account["baseline"], *(contributions[concept["id"]] for concept in concepts)]
    return [label_ids[account["label"]], *map(_rounded, amounts)]
