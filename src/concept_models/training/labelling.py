"""Matching a model's labels to those of its training data."""

from collections.abc import Sequence
from typing import Any

from ..data.labels import MULTI_LABEL, REGRESSION, SINGLE_LABEL, Task, encode_labels, infer_task
from ..errors import InputError
from ..models.modeling_concept import ConceptPreTrainedModel
from .examples import LABEL_COLUMNS, Table


def task_of(model: ConceptPreTrainedModel) -> Task:
    return Task(model.problem_type, tuple(model.config.id2label[label] for label in range(model.config.num_labels)))


def describe_task(model: ConceptPreTrainedModel) -> str:
    task = task_of(model)
    names = ", ".join(task.label_names[:30]) + (", ..." if len(task.label_names) > 30 else "")
    if task.problem_type == REGRESSION:
        return f"The model reads a text and predicts a number: {names}."
    return f"The model reads a text and chooses among these labels: {names}."


def label_settings(task: Task) -> dict[str, Any]:
    """The fields of a configuration that describe `task`."""
    return {
        "problem_type": task.problem_type,
        "id2label": dict(enumerate(task.label_names)),
        "label2id": {name: label for label, name in enumerate(task.label_names)},
    }


def _are_encoded(values: Sequence[Any], task: Task) -> bool:
    """Whether the labels are already what the model takes, as in any data set made for `Trainer`."""
    count = len(task.label_names)
    if task.problem_type == SINGLE_LABEL:
        # Against labels named 1 to 5, a 1 is a name, unless there is also a 0.
        are_names = all(str(value) in task.label_names for value in values)
        return not are_names and all(type(value) is int and 0 <= value < count for value in values)
    rows = all(isinstance(row, list) and len(row) == count and all(type(v) is float for v in row) for row in values)
    return rows and (task.problem_type == REGRESSION or all(0 <= v <= 1 for row in values for v in row))


def adopt_labels(model: ConceptPreTrainedModel, table: Table, label_column: str | None) -> None:
    """Give a model whose labels have no names yet those of its training data."""
    config, present = model.config, task_of(model)
    column = table.find(label_column, LABEL_COLUMNS)
    if column is None:
        raise InputError(f"Which column holds the labels? Set label_column to one of: {', '.join(table.names)}.")
    if config.training_summary or any(name != f"LABEL_{label}" for label, name in enumerate(present.label_names)):
        return
    values, class_names = table.column(column), table.class_names(column)
    problem_type = config.problem_type or (REGRESSION if config.num_labels == 1 else None)
    if problem_type in (REGRESSION, MULTI_LABEL) and config.num_labels > 1 and _are_encoded(values, present):
        return
    task = infer_task(values, problem_type, class_names, column)
    if task.problem_type == SINGLE_LABEL and not class_names and _are_encoded(values, present):
        task = Task(SINGLE_LABEL, tuple(map(str, range(config.num_labels))))
    # Two is what a configuration has when nobody said otherwise.
    if config.num_labels not in (2, len(task.label_names)):
        raise InputError(
            f"The model has num_labels={config.num_labels}, but the data has {len(task.label_names)} labels."
        )
    config.update(label_settings(task))
    if model.classifier.out_features != config.num_labels:
        model.reset_head()


def read_labels(model: ConceptPreTrainedModel, table: Table, label_column: str | None) -> list[Any] | None:
    """The table's labels as the model takes them, or `None` if it has none."""
    column = table.find(label_column if label_column in table.names else None, LABEL_COLUMNS)
    if column is None:
        return None
    values, class_names, task = table.column(column), table.class_names(column), task_of(model)
    if class_names and task.problem_type == SINGLE_LABEL and not set(class_names) & set(task.label_names):
        class_names = None  # the user gave the same ids other names in id2label
    return values if not class_names and _are_encoded(values, task) else encode_labels(values, task, class_names)
