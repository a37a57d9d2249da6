"""People's own categories for some rows: which rows fit their topics, and how well those do on the rest."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ...data.codebook import Example
from ...data.labels import category_key, category_names
from ...errors import InputError
from ...inference.presence import find_present
from ...inference.reader import ModelReader
from ...inference.tokenized import TokenizedTexts
from ...models.configuration_concept import MAX_TOPICS, OTHER

HELD_OUT_EVERY = 5  # of the training rows that have categories, unless the validation data has as many


@dataclass(frozen=True)
class Categories:
    """Each dictionary is by row, and has 1 for each category of that row (categories,)."""

    names: list[str]
    fitted: dict[int, torch.Tensor]  # training rows
    held_out: dict[int, torch.Tensor]  # training rows whose categories are kept for measuring
    validation: dict[int, torch.Tensor]


def find_categories(train: TokenizedTexts, validation: TokenizedTexts | None, column: str) -> Categories:
    names = [name for name in category_names(train.categories) if category_key(name) != OTHER]
    if not names:
        raise InputError(f"The column {column!r} names no topic in any training row.")
    if len(names) > MAX_TOPICS:
        raise InputError(
            f"The column {column!r} has {len(names):,} different values; the limit is {MAX_TOPICS} topics."
        )
    keys = list(map(category_key, names))

    def rows_of(examples: TokenizedTexts | None) -> dict[int, torch.Tensor]:
        cells = [set(map(category_key, cell)) for cell in examples.categories] if examples else []
        return {row: torch.tensor([float(key in cell) for key in keys]) for row, cell in enumerate(cells) if cell}

    fitted, validating, held_out = rows_of(train), rows_of(validation), {}
    if len(validating) < len(fitted) // HELD_OUT_EVERY:
        # In the order of their categories, so that each gives its share and none loses its only row.
        counts = torch.stack(list(fitted.values())).sum(0)
        ordered = sorted(fitted, key=lambda row: fitted[row].tolist())
        for row in ordered[HELD_OUT_EVERY - 1 :: HELD_OUT_EVERY]:
            if (counts - fitted[row]).min() > 0:
                held_out[row] = fitted.pop(row)
                counts -= held_out[row]
    return Categories(names, fitted, held_out, validating)


def category_examples(categories: Categories, train: TokenizedTexts) -> list[Example]:
    """The fitted rows. One that has none of the categories is an example of "other"."""
    examples = []
    for flags, words in zip(categories.fitted.values(), train.words(list(categories.fitted)), strict=True):
        held = [name for name, flag in zip(categories.names, flags, strict=True) if flag]
        examples += [Example("\n".join(words.texts), name) for name in held or [OTHER]]
    return examples


def measure_categories(
    reader: ModelReader, train: TokenizedTexts, validation: TokenizedTexts | None, column: str
) -> dict[str, Any]:
    """Each topic's precision and recall on the rows whose categories it was not fitted to."""
    config, categories = reader.model.config, find_categories(train, validation, column)
    truths, present = [], [np.zeros((0, config.num_concepts), dtype=bool)]
    for examples, rows in ((train, categories.held_out), (validation, categories.validation)):
        if rows and examples is not None:
            activations = reader.predict(examples, list(rows), "Checking topics").activations
            present.append(find_present(activations.numpy(), config))
            truths += [rows[row].tolist() for row in sorted(rows)]
    truth, found = np.array(truths, dtype=bool).reshape(-1, len(categories.names)), np.concatenate(present)

    def score(topic: int, given: np.ndarray) -> dict[str, Any]:
        held = found[:, config.live_topics.get(topic, [])].any(1)
        both = int((given & held).sum())
        precision, recall = (both / int(rows.sum()) if rows.any() else None for rows in (held, given))
        return {"topic": topic, "given": int(given.sum()), "precision": precision, "recall": recall}

    named = [(name, given) for name, given in zip(categories.names, truth.T, strict=True) if name in config.topic_names]
    return {"rows": len(truth), "topics": [score(config.topic_names.index(name), given) for name, given in named]}
