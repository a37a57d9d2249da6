"""Choosing validation rows when the data has none."""

import random
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

from concept_models.errors import InputError

VALIDATION_SHARE = 0.1
MAX_VALIDATION_ROWS = 2_000


def choose_validation_rows(texts: Sequence[Hashable], classes: Sequence[Sequence[int]], seed: int) -> set[int]:
    """About a tenth of the rows, in proportion to their `classes` (none for regression, several for multi-label).

    Rows with equal texts stay together, and every class keeps a row for training.
    """
    copies = defaultdict(list)
    for row, text in enumerate(texts):
        copies[text].append(row)
    groups = list(copies.values())
    random.Random(seed).shuffle(groups)

    left = Counter(label for labels in classes for label in labels)
    strata = defaultdict(list)
    for group in groups:
        strata[min(classes[group[0]], key=left.__getitem__, default=None)].append(group)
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
