"""The phrases that have become commoner between two sets of texts, by more than chance."""

from collections import Counter
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
from scipy.stats import false_discovery_control, hypergeom

from ..data.encoded import EncodedDataset
from ..inference.words import word_spans
from ..storage.training_rows import row_hashes
from .themes import Chunks

FALSE_DISCOVERY_RATE = 0.05
LEAST_TEXTS = 3  # on both sides together; a rarer phrase is not worth a test
SHOWN_PHRASES = 10

Run = tuple[str, ...]


def first_sightings(rows: EncodedDataset, copies: Counter[int]) -> np.ndarray:
    """Count these rows among the `copies` of each text. Returns (rows,), true for a text's first."""
    are_new = []
    for text in row_hashes(rows.inputs["text"], rows.inputs.get("text_pair")).tolist():
        are_new.append(text not in copies)
        copies[text] += 1
    return np.array(are_new, dtype=bool)


def _words(text: str) -> Run:
    return tuple(text[start:end].lower() for start, end in word_spans(text))


def _held(words: Run, openings: Collection[Run]) -> Iterator[Run]:
    """The runs of these words that a phrase opens with, or is."""
    for start in range(len(words)):
        end = start + 1
        while end <= len(words) and words[start:end] in openings:
            yield words[start:end]
            end += 1


class _Counts:
    """How many texts hold each phrase, anywhere in them."""

    def __init__(self, phrases: Collection[Run], chunks: Chunks) -> None:
        openings = {phrase[:end] for phrase in phrases for end in range(1, len(phrase) + 1)}
        self.with_copies: Counter[Run] = Counter()
        self.without_copies: Counter[Run] = Counter()
        copies: Counter[int] = Counter()
        for rows in chunks():
            for row, is_new in zip(zip(*rows.inputs.values(), strict=True), first_sightings(rows, copies), strict=True):
                held = {run for text in row for run in _held(_words(text), openings)}
                self.with_copies.update(held)
                self.without_copies.update(held if is_new else ())
        self.different_texts = len(copies)


def rising_phrases(candidates: Counter[str], before: Chunks, after: Chunks) -> list[dict[str, Any]]:
    """By Fisher's exact test, with the false discovery rate held. None is a part of another.

    `candidates` are counted over both sides, since choosing them from one would favour it.
    """
    phrases = {_words(phrase): phrase for phrase, count in candidates.items() if count >= LEAST_TEXTS}
    if not phrases:
        return []
    old, new = _Counts(phrases, before), _Counts(phrases, after)
    earlier, later = (np.array([side.without_copies[phrase] for phrase in phrases]) for side in (old, new))
    chances = hypergeom.sf(later - 1, old.different_texts + new.different_texts, earlier + later, new.different_texts)
    has_risen = false_discovery_control(chances.clip(0, 1)) <= FALSE_DISCOVERY_RATE
    excess = later - earlier * new.different_texts / old.different_texts
    # A longer phrase wins where it is nearly as common as its words.
    merits = {
        words: more * 1.2 ** len(words) for words, more, rose in zip(phrases, excess, has_risen, strict=True) if rose
    }
    chosen: list[Run] = []
    for words in sorted(merits, key=lambda words: -merits[words]):
        if len(chosen) < SHOWN_PHRASES and not any(set(words) & set(other) for other in chosen):
            chosen.append(words)
    return [{"phrase": phrases[w], "before": old.with_copies[w], "after": new.with_copies[w]} for w in chosen]
