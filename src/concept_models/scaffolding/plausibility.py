"""Plausibility: how well an explainer ranks the words that people marked."""

import re
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from ..data.columns import require_column
from ..data.loading import read_inputs
from ..errors import InputError
from ..inference.explanation import SIDES
from ..progress import progress_bar
from .arguments import ScaffoldArguments
from .explainers import signal_weights
from .highlighting import weigh_words
from .rows import select
from .teacher_reader import TeacherReader

MARKS = dict(zip(SIDES, ("marks", "pair_marks"), strict=True))


def plausibility(
    teacher: Any, dataset: Any, explainer: Any, processing_class: Any, args: ScaffoldArguments | None = None
) -> dict[str, float]:
    """The AUC of an explainer's word weights against people's marks, as a mean over texts. Long texts are read whole.

    Args:
        teacher: A transformers classifier or regressor of texts, or a concept model.
        dataset: A `Dataset` with the columns `text` and `marks`, and for pairs `text_pair` and maybe `pair_marks`. A
            row's marks are `[start, end)` character spans, or a 0 or 1 for each space-separated word.
        explainer: A name such as `"attention"`, or a `LearnedExplainer`.
        processing_class: The teacher's tokenizer.
        args: Its `max_length` is the window, and at most `test_examples` rows are read.

    Returns:
        `plausibility`, and for `pair_marks` also `pair_plausibility`. Texts with all or no words marked do not count.
    """
    args = args or ScaffoldArguments()
    reader = TeacherReader(teacher, processing_class, args.max_length)
    weights = signal_weights(explainer, reader)
    if reader.reads_images or not weights:
        raise InputError("Plausibility needs a teacher of texts, and another explainer than 'none'.")
    given = read_inputs(dataset)
    rows = dict(given.inputs)
    if "marks" not in rows:  # as it is in what a command has read
        names = ["marks", *(["pair_marks"] if "pair_marks" in given.table.columns else [])]
        rows |= {name: given.table.columns[require_column(given.table, name)] for name in names}
    rows = select(rows, np.random.default_rng(0).permutation(len(rows["text"]))[: args.test_examples].tolist())
    spans = {
        side: [_as_spans(marks, text) for marks, text in zip(rows[MARKS[field]], rows[field], strict=True)]
        for side, field in enumerate(SIDES)
        if field in rows and MARKS[field] in rows
    }
    areas: dict[int, list[float]] = {side: [] for side in spans}
    weighed = progress_bar(
        "Plausibility", weigh_words(reader, weights, rows), total=len(rows["text"]), disable=args.disable_tqdm
    )
    for row, (words, shares, _) in enumerate(weighed):
        for side, found in spans.items():
            own = words.spans[:, 0] == side
            starts, ends = words.spans[own, 1:].T
            marked = ((starts[:, None] < found[row][:, 1]) & (ends[:, None] > found[row][:, 0])).any(1)
            if 0 < marked.sum() < len(marked):
                areas[side].append(roc_auc_score(marked, shares[own]))
    if not all(areas.values()):
        raise InputError("No text has both marked and unmarked words, so there is nothing to rank.")
    return {("plausibility", "pair_plausibility")[side]: float(np.mean(found)) for side, found in areas.items()}


def _as_spans(marks: Any, text: str) -> np.ndarray:
    """(spans, 2)"""
    words = np.array([word.span() for word in re.finditer(r"[^ ]+", text)]).reshape(-1, 2)
    try:
        values = np.array([] if marks is None else marks, dtype=int)
    except (TypeError, ValueError):
        values = np.array(-1)
    if values.size == 0 or (values.ndim == 2 and values.shape[1] == 2):
        return values.reshape(-1, 2)
    if values.shape == (len(words),) and np.isin(values, (0, 1)).all():
        return words[values == 1]
    raise InputError(
        f"Marks must be a list of [start, end) spans, or a 0 or 1 for each of the text's {len(words)} "
        f"space-separated words, not {marks!r:.60}."
    )
