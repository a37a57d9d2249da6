"""Explanations as JSON Lines, CSV or Parquet."""

import csv
import json
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..explaining.explanation import SIDES
from ..reporting.markup import name_of

Lines = Callable[[], Iterator[list[str]]]  # starts a pass over the explanations, as chunks of JSON lines
SHOWN_WORDS = 6


def _write_json_lines(lines: Lines, path: Path, _: Mapping[int, str]) -> None:
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(f"{line}\n" for chunk in lines() for line in chunk)


def _write_parquet(lines: Lines, path: Path, _: Mapping[int, str]) -> None:
    import pyarrow
    import pyarrow.parquet

    # A chunk whose lists are all empty does not show their type, so a first pass looks at every chunk.
    schema = pyarrow.schema([])
    for chunk in lines():
        found = pyarrow.Table.from_pylist(list(map(json.loads, chunk))).schema
        schema = pyarrow.unify_schemas([schema, found], promote_options="permissive")
    with pyarrow.parquet.ParquetWriter(path, schema) as writer:
        for chunk in lines():
            writer.write_table(pyarrow.Table.from_pylist(list(map(json.loads, chunk)), schema))


def _write_csv(lines: Lines, path: Path, concepts: Mapping[int, str]) -> None:
    # The byte-order mark tells Excel the encoding. Quotes keep a text in one cell whatever separator it expects.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        for number, line in enumerate((line for chunk in lines() for line in chunk), 1):
            rows = list(_flatten(json.loads(line), concepts))
            if number == 1:
                writer.writerow(map(as_cell, ["row", *rows[0]]))
            writer.writerows(map(as_cell, [number, *row.values()]) for row in rows)


def as_cell(value: Any) -> Any:
    """Put an apostrophe before a text that a spreadsheet might take for a formula."""
    if not isinstance(value, str):
        return value
    visible = (letter for letter in value if not unicodedata.category(letter).startswith(("Z", "C")))
    first = unicodedata.normalize("NFKC", next(visible, " "))[0]
    return f"'{value}" if first in "=+-@" or value.startswith(("\t", "\r", "\n")) else value


def _flatten(explanation: Mapping[str, Any], concepts: Mapping[int, str]) -> Iterator[dict[str, Any]]:
    """A row for each label that is explained: one, or in a multi-label task all."""
    texts = {field: explanation[field] for field in SIDES if field in explanation}
    accounts = explanation.get("explanations", [explanation])
    if "label" not in accounts[0]:  # a learned explainer has one explanation for all the labels
        accounts = [{**explanation, "label": label, "score": score} for label, score in explanation["scores"].items()]
    for account in accounts:
        row = texts | {"label": account["label"], "score": account["score"]}
        if "concepts" not in account:
            yield row | ({"words": _words(texts, account["spans"])} if texts else {})
            continue
        top = (account["concepts"] or [{"name": "", "spans": []}])[0]
        adds = {concept["id"]: concept["contribution"] for concept in account["concepts"]}
        row |= {"top_concept": name_of(top), "words": _words(texts, top["spans"]), "baseline": account["baseline"]}
        yield row | {f"#{concept} {name}": adds.get(concept, 0.0) for concept, name in concepts.items()}


def _words(texts: Mapping[str, str], spans: Sequence[Mapping[str, Any]]) -> str:
    ranked = sorted(spans, key=lambda span: -span["weight"])[:SHOWN_WORDS]
    return ", ".join(texts[span.get("field", "text")][span["start"] : span["end"]] for span in ranked)


WRITERS = {".jsonl": _write_json_lines, ".csv": _write_csv, ".parquet": _write_parquet}
