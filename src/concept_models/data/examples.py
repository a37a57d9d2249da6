"""The texts and raw labels of a table, row by row, checked against the limits."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from concept_models.data.labels import MULTI_LABEL, find_unlabelled
from concept_models.data.tables import Table, cell_text, is_blank, listing, warn_skipped
from concept_models.errors import InputError

logger = logging.getLogger(__name__)

MAX_TEXT_CHARACTERS = 1_000_000

_FLAGS = dict.fromkeys(("1", "1.0", "true", "yes", "y", "x"), True) | dict.fromkeys(
    ("0", "0.0", "false", "no", "n", ""), False
)
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Examples:
    """The usable rows of a table. `texts` has the column "text", and "text_pair" for pairs."""

    texts: dict[str, list[str]]
    labels: list[Any]
    class_names: Sequence[str] | None


def read_texts(table: Table, columns: Sequence[str]) -> dict[str, list[str]]:
    """Every row's text (and second text) as given, with "" for an empty cell."""
    return {
        name: [_text(table, column, i) for i in range(len(table.numbers))]
        for name, column in zip(("text", "text_pair"), columns, strict=False)
    }


def read_examples(
    table: Table,
    text_columns: Sequence[str],
    label_columns: Sequence[str],
    problem_type: str | None,
    known_labels: Sequence[str] = (),
) -> Examples:
    """The rows that have a text and, unless there are no `label_columns`, a label. The others are counted aloud."""
    texts = read_texts(table, text_columns)
    labels, class_names = _raw_labels(table, label_columns)
    unlabelled = find_unlabelled(labels, class_names or known_labels) if labels else [False] * len(table.numbers)
    # In a column of cells such as "food; service", an empty one says that no label applies.
    if problem_type == MULTI_LABEL and any(unlabelled) and not any(isinstance(label, list) for label in labels):
        logger.warning(f"{table.source}: {sum(unlabelled):,} empty label cells are read as 'no label applies'.")
        labels = [None if missing else label for label, missing in zip(labels, unlabelled, strict=True)]
        unlabelled = [False] * len(labels)

    kept, no_text, no_label = [], [], []
    for i, number in enumerate(table.numbers):
        if any(is_blank(column[i]) for column in texts.values()):
            no_text.append(number)
        elif unlabelled[i]:
            no_label.append(number)
        else:
            kept.append(i)
    if not kept:
        missing = f"a label in {listing(label_columns)}" if no_label else f"a text in {listing(text_columns)}"
        raise InputError(f"{table.source} has no usable rows: they lack {missing}.")
    warn_skipped(table.source, table.unit, no_text, "with no text")
    warn_skipped(table.source, table.unit, no_label, "with no label")
    texts = {name: [column[i] for i in kept] for name, column in texts.items()}
    return Examples(texts, [labels[i] for i in kept] if labels else [], class_names)


def has_labels(table: Table, label_columns: Sequence[str]) -> bool:
    return any(not is_blank(value) for column in label_columns for value in table.columns[column])


def _text(table: Table, column: str, index: int) -> str:
    value = table.columns[column][index]
    if isinstance(value, list | dict | bytes):
        raise InputError(f"{table.place(index)}: the column {column!r} holds {listing([value])}, which is not a text.")
    text = cell_text(value)
    if len(text) > MAX_TEXT_CHARACTERS:
        raise InputError(
            f"{table.place(index)}: the text has {len(text):,} characters; the limit is {MAX_TEXT_CHARACTERS:,}."
        )
    # JSON can hold half an emoji, as in a tweet cut short, which neither Arrow nor a tokenizer accepts.
    if not text.isascii() and _SURROGATE.search(text):
        logger.warning(f"{table.place(index)}: replaced half of a two-part character with U+FFFD.")
        return _SURROGATE.sub("\ufffd", text)
    return text


def _raw_labels(table: Table, columns: Sequence[str]) -> tuple[list[Any], Sequence[str] | None]:
    """One label column as it is, or several 0/1 columns as lists of the names that are set."""
    if not columns:
        return [], None
    if len(columns) == 1:
        return table.columns[columns[0]], table.class_names.get(columns[0])
    return [[column for column in columns if _flag(table, column, i)] for i in range(len(table.numbers))], columns


def _flag(table: Table, column: str, index: int) -> bool:
    value = table.columns[column][index]
    flag = _FLAGS.get(cell_text(value).strip().lower())
    if flag is None:
        raise InputError(
            f"{table.place(index)}: each of several label columns must hold 0 or 1, "
            f"but {column!r} holds {listing([value])}."
        )
    return flag
