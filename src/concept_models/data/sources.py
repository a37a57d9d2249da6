"""What `DATA` points at: a file, a folder of splits, a data set on the Hub, or data that is in Python already."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ..errors import InputError
from .files import SUFFIXES, check_size, class_names_of
from .tables import Table

SPLIT_NAMES = {"train": "train", "training": "train", "test": "test"} | dict.fromkeys(
    ("validation", "val", "valid", "dev"), "validation"
)
WHOLE_FILE = "all"
"""The name of a single file's only split."""

TRANSFORMED_ROWS = 256

_HUB_ID = re.compile(r"(?P<repo>(?P<owner>\w[\w.-]*)/[\w.-]+)(:(?P<config>[\w.-]+))?", re.ASCII)
_OTHER_FILE_SUFFIXES = (".xls", ".ods", ".pkl", ".pickle", ".gz", ".zip", ".arrow")

Splits = dict[str, Callable[[], Any]]
"""A reader for each split, so that only the ones needed are read. It gives a `Table`, or what `read` does."""


def find_splits(source: Any, read: Callable[[Path], Any]) -> Splits:
    if isinstance(source, Mapping):
        return {SPLIT_NAMES.get(split) or split: partial(table_from_dataset, rows) for split, rows in source.items()}
    if not isinstance(source, str | os.PathLike):
        return {WHOLE_FILE: partial(table_from_dataset, source)}
    name = os.fspath(source)
    path = Path(os.path.expanduser(name))
    if name and os.path.isdir(path):
        return {split: partial(read, file) for split, file in _split_files(path).items()}
    if name and os.path.exists(path):
        return {WHOLE_FILE: partial(read, path)}
    hub_id = _HUB_ID.fullmatch(name)
    if not hub_id or name.lower().endswith(SUFFIXES + _OTHER_FILE_SUFFIXES) or os.path.isdir(hub_id["owner"]):
        hint = "" if path.suffix or os.sep in name else " A data set on the Hub is named owner/name."
        raise InputError(f"{name}: no such file or folder.{hint}")
    return _hub_splits(name, hub_id["repo"], hub_id["config"])


def _split_files(folder: Path) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for file in sorted(folder.glob("*")):
        split = SPLIT_NAMES.get(file.stem.lower())
        if split and file.suffix.lower() in SUFFIXES:
            if split in files:
                raise InputError(f"{folder} has two {split} files, {files[split].name} and {file.name}. Keep one.")
            files[split] = file
    if not files:
        raise InputError(f"{folder} has no train, validation or test file (such as train.csv). Give a file's path.")
    return files


def _hub_splits(name: str, repo: str, config: str | None) -> Splits:
    import datasets
    import huggingface_hub

    try:
        if not huggingface_hub.is_offline_mode():
            # One quick question first: `load_dataset` retries for a long time, and this may be a mistyped path.
            huggingface_hub.dataset_info(repo, timeout=5)
        loaded = datasets.load_dataset(repo, config)
    except Exception as error:  # The Hub client, its HTTP library and the builders share no base class.
        raise InputError(
            f"{name}: no such file or folder, and it could not be loaded from the Hub as a data set: {error}"
        ) from error
    splits: Splits = {}
    for split, dataset in loaded.items():
        usual = SPLIT_NAMES.get(split, split)
        splits[split if usual in loaded else usual] = partial(_hub_table, f"{name} ({split})", dataset)
    return splits


def _hub_table(source: str, dataset: Any) -> Table:
    check_size(source, dataset.data.nbytes)
    return replace(table_from_dataset(dataset, source), is_from_python=False)


class _DatasetColumns(Mapping[str, list[Any]]):
    """A column is read when it is asked for, since a data set may have large ones that nothing here needs."""

    def __init__(self, dataset: Any) -> None:
        self._dataset, self._read = dataset, dict[str, list[Any]]()
        # Another format would drop a transform, which may be there to redact the texts.
        self._has_transform = hasattr(dataset, "with_format") and dataset.format["type"] == "custom"
        stored_names = None if self._has_transform else getattr(dataset, "column_names", None)
        self._names = stored_names or list(dataset[0])

    def __getitem__(self, name: str) -> list[Any]:
        if name not in self._read:
            self._read[name] = self._column(name)
        return self._read[name]

    def _column(self, name: str) -> list[Any]:
        if self._has_transform:
            cells = (cell for batch in self._dataset.iter(TRANSFORMED_ROWS) for cell in batch[name])
        elif hasattr(self._dataset, "with_format"):
            return self._dataset.with_format("arrow")[:][name].to_pylist()
        else:
            cells = (self._dataset[row][name] for row in range(len(self._dataset)))
        return [cell.tolist() if hasattr(cell, "tolist") else cell for cell in cells]

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def table_from_dataset(dataset: Any, source: str = "The data set") -> Table:
    """A `datasets.Dataset`, a data frame, or any sequence of dictionaries or of texts."""
    if not hasattr(dataset, "__len__") or isinstance(dataset, dict):
        raise InputError(f"Give one split with a length, such as dataset['train'], not {type(dataset).__name__}.")
    if not len(dataset):
        raise InputError(f"{source} has no rows.")
    if hasattr(dataset, "iloc"):
        dataset = dataset.to_dict("records") if dataset.ndim == 2 else dataset.tolist()
    if isinstance(dataset[0], str):
        dataset = [{"text": text} for text in dataset]
    features = dataset.features.to_dict() if hasattr(dataset, "features") else {}
    numbers = range(1, len(dataset) + 1)
    return Table(source, _DatasetColumns(dataset), numbers, class_names=class_names_of(features), is_from_python=True)
