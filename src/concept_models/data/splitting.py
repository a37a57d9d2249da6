"""Choosing validation rows when the data has none."""

import logging
import random
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from ..errors import InputError
from .encoded import EncodedDataset
from .labels import MULTI_LABEL, SINGLE_LABEL

logger = logging.getLogger(__name__)

VALIDATION_SHARE = 0.1
MAX_VALIDATION_ROWS = 2_000

TrainedOn = Callable[[Sequence[str], Sequence[str] | None], Any]  # a flag for each text or pair, or `None` if unknown


def split_off_validation(
    dataset: EncodedDataset,
    problem_type: str,
    seed: int,
    purpose: str = "validation",
    were_trained_on: TrainedOn | None = None,
) -> tuple[EncodedDataset, EncodedDataset]:
    """The training part, and the validation part."""
    classes: list[list[int]] = [[] for _ in range(len(dataset))]
    if dataset.labels is not None and problem_type == MULTI_LABEL:
        classes = [[at for at, on in enumerate(label) if on] for label in dataset.labels]
    elif dataset.labels is not None and problem_type == SINGLE_LABEL:
        classes = [[label] for label in dataset.labels]
    rows = zip(*dataset.inputs.values(), strict=True)
    texts = [tuple(" ".join(text.casefold().split()) for text in row) for row in rows]
    seen = were_trained_on and were_trained_on(dataset.inputs["text"], dataset.inputs.get("text_pair"))
    unseen = [] if seen is None else [row for row, is_seen in enumerate(seen) if not is_seen]
    if 0 < len(unseen) <= len(dataset) / 2:  # mostly the earlier data, whose held-out rows stay so
        chosen = set(sorted(unseen, key=lambda row: zlib.crc32(ascii(texts[row]).encode()))[:MAX_VALIDATION_ROWS])
    else:
        chosen = choose_validation_rows(texts, classes, seed)
    logger.info(f"Kept {len(chosen):,} of {len(dataset):,} rows aside as the {purpose} split.")
    return dataset.select(row for row in range(len(dataset)) if row not in chosen), dataset.select(sorted(chosen))


def choose_validation_rows(texts: Sequence[Any], classes: Sequence[Sequence[int]], seed: int) -> set[int]:
    """About a tenth of the rows, in proportion to their `classes` (none for regression, several for multi-label).

    Rows with equal texts stay together, and every class keeps a row for training. The rows' order has no effect.
    """
    copies = defaultdict(list)
    for row, text in enumerate(texts):
        copies[text].append(row)
    groups = [copies[text] for text in sorted(copies)]
    random.Random(seed).shuffle(groups)

    left = Counter(label for labels in classes for label in labels)
    strata = defaultdict(list)
    for group in groups:
        labels = sorted({label for row in group for label in classes[row]})
        strata[min(labels, key=left.__getitem__, default=None)].append(group)
    # Spacing each stratum evenly over 0..1 makes every prefix of the queue proportional.
    queue = [((i + 0.5) / len(stratum), group) for stratum in strata.values() for i, group in enumerate(stratum)]
    queue.sort(key=lambda entry: entry[0])

    target = min(MAX_VALIDATION_ROWS, max(1, round(VALIDATION_SHARE * len(texts))))
    chosen: set[int] = set()
    # The second pass is for data whose every text is repeated more often than the target allows.
    for room in (target, min(MAX_VALIDATION_ROWS, len(texts) - 1)):
        for _, group in queue:
            if len(chosen) >= target:
                break
            taken = Counter(label for row in group for label in classes[row])
            if len(chosen) + len(group) <= room and all(left[label] > count for label, count in taken.items()):
                chosen.update(group)
                left.subtract(taken)
        if chosen:
            return chosen
    raise InputError(f"{len(groups):,} different texts are too few to keep some aside for validation. Add more.")
