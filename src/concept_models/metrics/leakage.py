"""Leakage: how much of the change in an explanation lands on sentences that did not change."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from ..inference.reading import Reading
from ..inference.tokenizing import Words
from ..models.token_kinds import SENTENCE_MARKS
from .perturbing import rewrite


def sentences(words: Words) -> list[range]:
    """The words of each sentence. It ends at its last closing mark, or where a text of a pair does."""
    is_mark = [word in SENTENCE_MARKS for word in words.strings()]
    sides = words.spans[:, 0].tolist()
    later = range(1, len(words))
    starts = [word for word in later if (is_mark[word - 1] and not is_mark[word]) or sides[word] != sides[word - 1]]
    return list(map(range, [0, *starts], [*starts, len(words)])) if len(words) else []


def _written(words: Words, sentence: range) -> str:
    side, start, _ = words.spans[sentence[0]]
    return words.texts[side][start : words.spans[sentence[-1], 2]]


def with_swapped_sentence(words: Words, donor: Words, random: np.random.Generator) -> list[str]:
    """The text, and its pair if any, with one of its sentences replaced by one of `donor`'s."""
    removed, added = (found[random.integers(len(found))] for found in (sentences(words), sentences(donor)))
    return rewrite(words, dict.fromkeys(removed, "") | {removed[0]: _written(donor, added)})


def leakage(edits: Iterable[tuple[Reading, Reading]], strengths: np.ndarray) -> float | None:
    """Over pairs of a text and its edit, the share of the change that lies on the sentences common to both.

    The change is in each concept's attention on each sentence, times the concept's strength (concepts,).
    """
    leaked = total = 0.0
    for before, after in edits:
        old, new = _by_sentence(before), _by_sentence(after)
        on_common = sum(np.abs(old[sentence] - new[sentence]) @ strengths for sentence in old.keys() & new.keys())
        removed = _added_up([old[sentence] for sentence in old if sentence not in new], len(strengths))
        added = _added_up([new[sentence] for sentence in new if sentence not in old], len(strengths))
        leaked += on_common
        total += on_common + np.abs(removed - added) @ strengths
    return float(leaked / total) if total else None


def _added_up(rows: Sequence[np.ndarray], concepts: int) -> np.ndarray:
    return sum(rows, np.zeros(concepts))


def _by_sentence(reading: Reading) -> dict[tuple[str, int], np.ndarray]:
    """Each concept's attention, by the sentence as written and by how often the text has said it before."""
    attention, seen = {}, Counter[str]()
    for sentence in sentences(reading.words):
        written = _written(reading.words, sentence)
        attention[written, seen[written]] = reading.attention[sentence].sum(0)
        seen[written] += 1
    return attention
