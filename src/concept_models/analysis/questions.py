"""Which rows a question is about, and the group that each of them falls in."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from ..data.columns import require_column
from ..data.encoded import EncodedDataset
from ..data.groups import Grouping, group_order, rows_with
from ..data.labelling import find_label
from ..data.labels import REGRESSION, resolve_ids
from ..data.loading import in_chunks, read_inputs
from ..data.periods import require_period
from ..data.tables import cell_text, listing
from ..errors import InputError
from ..models.modeling_concept import ConceptPreTrainedModel

MAX_COMBINATIONS = 5000

Chunks = Callable[[], Iterable[EncodedDataset]]  # starts a pass over the rows
Key = tuple[str, ...]  # a group's value in each column


def chunks_of(data: Any) -> Chunks:
    rows = read_inputs(data)
    return lambda: in_chunks(rows)


@dataclass(frozen=True)
class Question:
    """The flags of these names."""

    by: str | Sequence[str] | None = None
    every: str | None = None
    where: Mapping[str, Any] | Sequence[str] | None = None  # a value or a list of them by column; or as COLUMN=VALUE
    label: str | None = None
    dates: str | None = None

    def __post_init__(self) -> None:
        require_period(self.every)
        if len(self.columns) > 2:
            raise InputError("Group by at most two columns. To narrow a question further, use --where.")
        if self.every and not self.columns:
            raise InputError("--every needs --by with a column of dates.")

    @property
    def columns(self) -> list[str]:
        return [self.by] if isinstance(self.by, str) else list(dict.fromkeys(self.by or ()))

    @property
    def conditions(self) -> dict[str, list[str]]:
        """A row must have one of the values in each of these columns."""
        if isinstance(self.where, Mapping):
            listed = {
                name: some if isinstance(some, list | tuple | set) else [some] for name, some in self.where.items()
            }
            return {name: list(map(cell_text, values)) for name, values in listed.items()}
        found: dict[str, list[str]] = {}
        for condition in [self.where] if isinstance(self.where, str) else self.where or ():
            name, equals, value = condition.partition("=")
            if not equals:
                raise InputError(f"--where takes COLUMN=VALUE, not {condition!r}.")
            found.setdefault(name.strip(), []).append(value)
        return found

    @property
    def filters(self) -> list[str]:
        """In words."""
        of_columns = [f"{name} is {' or '.join(values)}" for name, values in self.conditions.items()]
        return of_columns + ([f"the predicted label is {self.label}"] if self.label else [])

    def label_id(self, model: ConceptPreTrainedModel) -> int | None:
        if self.label is None:
            return None
        if model.problem_type == REGRESSION:
            raise InputError("--label needs a model that predicts labels. To choose rows by a column, use --where.")
        return find_label(model, self.label)


class ChosenRows:
    """The rows of some data that meet a question's conditions. Only the columns that it asks about are held."""

    def __init__(self, chunks: Chunks, question: Question) -> None:
        self.chunks, self._question = chunks, question
        self._cells: dict[str, list[Any]] = {name: [] for name in (*question.columns, *question.conditions)}
        for rows in chunks() if self._cells else [next(iter(chunks()))]:  # so a mistake shows before any long work
            for name, cells in self._cells.items():
                column = require_column(rows.table, name)
                own = [rows.table.columns[column][at] for at in rows.positions]
                cells += resolve_ids(own, rows.table.class_names.get(column))
        matches = [
            rows_with(name, self._cells[name], values, question.dates) for name, values in question.conditions.items()
        ]
        self.is_chosen: np.ndarray | None = np.all(matches, axis=0) if matches else None

    def with_value(self, value: str) -> np.ndarray:
        """(rows,) true for the chosen rows that have this value in the question's one column."""
        [column], question = self._question.columns, self._question
        found = rows_with(column, self._cells[column], [cell_text(value)], question.dates, question.every)
        return found if self.is_chosen is None else found & self.is_chosen

    def groups(self) -> tuple[list[Key], np.ndarray | None, dict[int, str]]:
        """The groups in order; each row's, or -1 if it is not chosen; and the kind of period of any column of dates."""
        question = self._question
        if not question.columns:
            return [("all",)], None if self.is_chosen is None else self.is_chosen - 1, {}
        groupings = [Grouping(name, self._cells[name], question.dates, question.every) for name in question.columns]
        periods = {at: grouping.every for at, grouping in enumerate(groupings) if grouping.every}
        if question.every and not periods:
            raise InputError(f"--every needs a column of dates, and {listing(question.columns)} holds none.")
        named = (map(grouping, self._cells[name]) for grouping, name in zip(groupings, question.columns, strict=True))
        of_rows = list(zip(*named, strict=True))
        chosen = of_rows if self.is_chosen is None else compress(of_rows, self.is_chosen)
        keys = sorted(set(chosen), key=lambda key: list(map(group_order, key)))
        if len(keys) > MAX_COMBINATIONS:
            raise InputError(
                f"That makes {len(keys):,} groups; the limit is {MAX_COMBINATIONS:,}. Try a longer --every."
            )
        numbers = {key: at for at, key in enumerate(keys)}
        groups = np.array([numbers.get(key, -1) for key in of_rows])
        return keys, groups if self.is_chosen is None else np.where(self.is_chosen, groups, -1), periods
