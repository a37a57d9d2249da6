"""Which rows a question is about, and the group that each of them falls in."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from ..data.columns import require_column
from ..data.encoded import EncodedDataset
from ..data.groups import Condition, Grouping, group_order, rows_meeting
from ..data.labelling import find_label
from ..data.labels import REGRESSION, resolve_ids
from ..data.loading import in_chunks, read_inputs
from ..data.periods import Dates, date_formats, require_period
from ..data.tables import cell_text, listing
from ..errors import InputError
from ..models.modeling_concept import ConceptPreTrainedModel

MAX_COMBINATIONS = 5000

# A column's name is matched without its punctuation, so a sign that is not ours must not end up in it.
_CONDITION = re.compile(r"(?P<column>[^=]*?[^=!<>~^\s])\s*(?P<sign>!=|<=|>=|=|<|>)(?P<value>.*)", re.DOTALL)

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
    where: Mapping[str, Any] | Sequence[str] | None = None  # as `--where` has them; or values by column
    label: str | None = None
    dates: Dates = None

    def __post_init__(self) -> None:
        require_period(self.every)
        date_formats(self.dates)
        if len(self.columns) > 2:
            raise InputError("Group by at most two columns. To narrow a question further, use --where.")
        if self.every and not self.columns:
            raise InputError("--every needs --by with a column of dates.")

    @property
    def columns(self) -> list[str]:
        return [self.by] if isinstance(self.by, str) else list(dict.fromkeys(self.by or ()))

    @property
    def conditions(self) -> list[Condition]:
        """A row must meet them all. Several values of one column with "=" make one condition."""
        values: dict[tuple[str, str], list[str]] = {}
        if isinstance(self.where, Mapping):
            for name, some in self.where.items():
                signed = _CONDITION.fullmatch(name)  # as in {"stars>=": 4}
                key = (signed["column"], signed["sign"]) if signed and not signed["value"] else (name, "=")
                values[key] = list(map(cell_text, some if isinstance(some, list | tuple | set) else [some]))
        else:
            for text in [self.where] if isinstance(self.where, str) else self.where or ():
                if not (found := _CONDITION.fullmatch(text.strip())):
                    raise InputError(f"--where takes COLUMN=VALUE, or !=, <, <=, > or >= for the =; not {text!r}.")
                values.setdefault((found["column"], found["sign"]), []).append(found["value"].strip())
        conditions = []
        for (column, sign), some in values.items():
            alternatives = [some] if sign == "=" else [[value] for value in some]
            conditions += [Condition(column, sign, tuple(each)) for each in alternatives]
        return conditions

    @property
    def filters(self) -> list[str]:
        """In words."""
        of_columns = list(map(str, self.conditions))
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
        names = [*question.columns, *(each.column for each in question.conditions), *date_formats(question.dates)]
        self._cells: dict[str, list[Any]] = {name: [] for name in names if name}
        for rows in chunks() if self._cells else [next(iter(chunks()))]:  # so a mistake shows before any long work
            for name, cells in self._cells.items():
                column = require_column(rows.table, name)
                own = [rows.table.columns[column][at] for at in rows.positions]
                cells += resolve_ids(own, rows.table.class_names.get(column))
        matches = [rows_meeting(each, self._cells[each.column], question.dates) for each in question.conditions]
        self.is_chosen: np.ndarray | None = np.all(matches, axis=0) if matches else None

    def with_value(self, value: str) -> np.ndarray:
        """(rows,) true for the chosen rows that have this value in the question's one column."""
        [column], question = self._question.columns, self._question
        condition = Condition(column, "=", (cell_text(value),))
        found = rows_meeting(condition, self._cells[column], question.dates, question.every)
        return found if self.is_chosen is None else found & self.is_chosen

    def groups(self) -> tuple[list[Key], np.ndarray | None, dict[int, str]]:
        """The groups in order; each row's, or -1 if it is not chosen; and the kind of period of any column of dates."""
        question = self._question
        if not question.columns:
            return [("all",)], None if self.is_chosen is None else self.is_chosen - 1, {}
        groupings = [Grouping(name, self._cells[name], question.dates, question.every) for name in question.columns]
        periods = {at: grouping.every for at, grouping in enumerate(groupings) if grouping.every}
        if question.every and not periods:
            raise InputError(
                f"--every needs a column of dates, and {listing(question.columns)} holds none. If its cells only look "
                "like codes, name it, as in --dates COLUMN=spreadsheet for day numbers such as 46026."
            )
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
