"""`DATA` as data sets with the columns `text`, `text_pair` (for pairs) and `label`."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from concept_models.data.columns import (
    find_column,
    find_label_columns,
    find_pair_column,
    find_text_column,
    require_column,
)
from concept_models.data.examples import Examples, has_labels, read_examples, read_texts
from concept_models.data.files import read_file
from concept_models.data.labels import MULTI_LABEL, REGRESSION, SINGLE_LABEL, Task, encode_labels, infer_task
from concept_models.data.sources import SPLIT_NAMES, WHOLE_FILE, Splits, find_splits
from concept_models.data.splitting import choose_validation_rows
from concept_models.data.streaming import stream_file
from concept_models.data.tables import Table, listing
from concept_models.errors import InputError

if TYPE_CHECKING:
    import datasets

logger = logging.getLogger(__name__)

ROWS_PER_CHUNK = 512

Columns = dict[str, list[Any]]


@dataclass(frozen=True)
class DataOptions:
    """The command line's --text-column, --text-pair-column, --label-column and --encoding."""

    text_column: str | None = None
    text_pair_column: str | None = None
    label_column: str | None = None
    encoding: str | None = None


AUTOMATIC = DataOptions()


def load_training_data(
    source: str | os.PathLike,
    options: DataOptions = AUTOMATIC,
    problem_type: str | None = None,
    seed: int = 42,
    task: Task | None = None,
) -> tuple[datasets.DatasetDict, Task]:
    """The splits "train", "validation" (split off when absent) and "test" (if labelled), and their task.

    Pass a trained model's `task` to keep its labels and their order.
    """
    if task and problem_type not in (None, task.problem_type):
        raise InputError(f"The model was trained for {task.problem_type}, and cannot go on as {problem_type}.")
    splits = _open(source, options)
    first = "train" if "train" in splits else WHOLE_FILE
    if first not in splits:
        raise InputError(f"{source} has no train split, only {listing(list(splits))}.")
    table = splits[first]()
    texts = _text_columns(table, options, pairs=None)
    labels = _label_columns(table, options, texts, task, required=True)
    _announce(table, texts, labels)
    if task is None:
        if len(labels) > 1 and problem_type not in (None, MULTI_LABEL):
            raise InputError(f"Several label columns make a {MULTI_LABEL} task, not {problem_type}.")
        examples = read_examples(table, texts, labels, problem_type)
        with _naming(table):
            task = infer_task(examples.labels, problem_type, examples.class_names, ",".join(labels))
    else:
        examples = read_examples(table, texts, labels, task.problem_type, task.label_names)
    logger.info(f"The task is {task.problem_type}, predicting {listing(task.label_names)}.")

    parts = {"train": _encode(table, examples, task)}
    for split in ("validation", "test"):
        if split in splits and (part := _read_held_out(splits[split](), texts, labels, task)):
            parts[split] = part
    if "validation" not in parts:
        parts |= _split_off_validation(parts["train"], task, seed)

    import datasets

    ordered = [split for split in ("train", "validation", "test") if split in parts]
    return datasets.DatasetDict({split: _dataset(parts[split]) for split in ordered}), task


def load_evaluation_data(
    source: str | os.PathLike,
    task: Task,
    options: DataOptions = AUTOMATIC,
    split: str | None = None,
    pairs: bool = False,
    require_labels: bool = True,
) -> datasets.Dataset:
    """One split, labelled by a trained model's `task`: by default test, else validation, else the only one."""
    splits = _open(source, options)
    candidates = _candidate_splits(source, splits, split)
    for name in candidates:
        table = splits[name]()
        texts = _text_columns(table, options, pairs)
        labels = _label_columns(table, options, texts, task, required=require_labels and name == candidates[-1])
        if has_labels(table, labels):
            break
        if not require_labels:
            labels = []
            break
        if name == candidates[-1]:
            raise InputError(f"{table.source} has no labels in {listing(labels)}.")
        logger.warning(f"{table.source} has no labels, so it is left out.")
    _announce(table, texts, labels)
    return _dataset(_encode(table, read_examples(table, texts, labels, task.problem_type, task.label_names), task))


def stream_inputs(
    source: str | os.PathLike,
    options: DataOptions = AUTOMATIC,
    split: str | None = None,
    pairs: bool = False,
    images: bool = False,
) -> Iterator[Columns]:
    """One split's texts, or its images, in chunks and as given. An empty text stays, so that output lines up."""
    splits = _open(source, options, stream_file)
    tables = splits[_candidate_splits(source, splits, split)[0]]()
    texts: list[str] = []
    for table in [tables] if isinstance(tables, Table) else tables:
        if not (texts or images):
            _announce(table, texts := _text_columns(table, options, pairs), [])
        columns = _images(table) if images else read_texts(table, [require_column(table, name) for name in texts])
        for start in range(0, len(table.numbers), ROWS_PER_CHUNK):
            yield {name: column[start : start + ROWS_PER_CHUNK] for name, column in columns.items()}


def load_unlabelled(
    source: str | os.PathLike,
    options: DataOptions = AUTOMATIC,
    images: bool = False,
    pairs: bool | None = None,
    also: Mapping[str, str] | None = None,
) -> datasets.DatasetDict:
    """Every split's texts, or its column `image`; a single file is "train". `also` maps new names to more columns."""
    import datasets

    found = datasets.DatasetDict()
    for split, read in _open(source, options).items():
        if split in ("train", "validation", "test", WHOLE_FILE):
            table = read()
            columns: Columns = {name: table.columns[require_column(table, old)] for name, old in (also or {}).items()}
            columns |= _images(table) if images else read_texts(table, _text_columns(table, options, pairs))
            try:
                found["train" if split == WHOLE_FILE else split] = _dataset(columns)
            except (TypeError, ValueError) as error:
                raise InputError(f"{table.source}: a column mixes different kinds of values. {error}") from error
    return found


def _images(table: Table) -> Columns:
    stored = [name for name, cells in table.columns.items() if isinstance(cells[0], dict) and "bytes" in cells[0]]
    return {"image": table.columns[stored[0] if len(stored) == 1 else require_column(table, "image")]}


def _open(source: str | os.PathLike, options: DataOptions, read: Callable = read_file) -> Splits:
    names = [options.text_column, options.text_pair_column, *(options.label_column or "").split(",")]
    return find_splits(source, options.encoding, [name for name in names if name], read)


def _candidate_splits(source: str | os.PathLike, splits: Splits, split: str | None) -> list[str]:
    if WHOLE_FILE in splits or (split is None and len(splits) == 1):
        return list(splits)
    asked = ["test", "validation"] if split is None else [split if split in splits else SPLIT_NAMES.get(split, split)]
    if found := [name for name in asked if name in splits]:
        return found
    raise InputError(f"{source} has no {' or '.join(asked)} split, only {listing(list(splits))}.")


def _text_columns(table: Table, options: DataOptions, pairs: bool | None) -> list[str]:
    """The text column, and the second one of a pair. With `pairs=None`, the data decides."""
    text = find_text_column(table, options.text_column, [options.text_pair_column, options.label_column])
    pair = find_pair_column(table, options.text_pair_column, text)
    if pairs and pair is None:
        raise InputError(
            f"The model reads pairs of texts. Name the second column of {table.source} with --text-pair-column: "
            f"one of {listing([column for column in table.columns if column != text], 30) or 'none'}."
        )
    if pair and pairs is False and not options.text_pair_column:
        logger.warning(f"{table.source}: the model reads single texts, so the column {pair!r} is not used.")
        return [text]
    return [text, pair] if pair else [text]


def _label_columns(
    table: Table, options: DataOptions, texts: Sequence[str], task: Task | None, required: bool
) -> list[str]:
    # A model trained on a column of numbers, or on several 0/1 columns, has their names as its labels.
    if options.label_column is None and task and task.problem_type != SINGLE_LABEL:
        columns = [column for name in task.label_names if (column := find_column(table, name))]
        if len(columns) == len(task.label_names) and not set(columns) & set(texts):
            return columns
    return find_label_columns(table, options.label_column, texts, required)


def _announce(table: Table, texts: Sequence[str], labels: Sequence[str]) -> None:
    logger.info(
        f"{table.source}: texts from {listing(texts)}" + (f", labels from {listing(labels)}." if labels else ".")
    )


@contextmanager
def _naming(table: Table) -> Iterator[None]:
    """Say which file a message about labels is about."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{table.source}: {error}") from error


def _encode(table: Table, examples: Examples, task: Task) -> Columns:
    if not examples.labels:
        return examples.texts
    with _naming(table):
        return examples.texts | {"label": encode_labels(examples.labels, task)}


def _read_held_out(table: Table, texts: Sequence[str], labels: Sequence[str], task: Task) -> Columns | None:
    """A validation or test split, read from the same columns as the training split; None if it has no labels."""
    texts = [require_column(table, column) for column in texts]
    if not has_labels(table, [column for name in labels if (column := find_column(table, name))]):
        logger.warning(f"{table.source} has no labels in {listing(labels)}, so it is left out.")
        return None
    labels = [require_column(table, column) for column in labels]
    return _encode(table, read_examples(table, texts, labels, task.problem_type, task.label_names), task)


def _split_off_validation(columns: Columns, task: Task, seed: int) -> dict[str, Columns]:
    labels = columns["label"]
    classes: list[list[int]]
    if task.problem_type == MULTI_LABEL:
        classes = [[i for i, on in enumerate(label) if on] for label in labels]
    else:
        classes = [[] if task.problem_type == REGRESSION else [label] for label in labels]
    rows = zip(*(column for name, column in columns.items() if name != "label"), strict=True)
    texts = [tuple(" ".join(text.casefold().split()) for text in row) for row in rows]
    chosen = choose_validation_rows(texts, classes, seed)
    logger.info(f"Kept {len(chosen):,} of {len(labels):,} rows aside for validation.")
    return {
        split: {name: [v for i, v in enumerate(column) if (i in chosen) == held] for name, column in columns.items()}
        for split, held in (("train", False), ("validation", True))
    }


def _dataset(columns: Columns) -> datasets.Dataset:
    # Imported late: it takes seconds, and a mistake in the input should be reported at once.
    import datasets

    return datasets.Dataset.from_dict(columns)
