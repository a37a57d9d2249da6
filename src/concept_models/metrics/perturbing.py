"""Changing a text's words, for the deletion and robustness tests."""

from collections.abc import Mapping

import numpy as np
import torch
from torch.nn import functional as F
from transformers import PreTrainedTokenizerBase

from ..inference.tokenizing import Words
from ..inference.words import is_punctuation

CHANGED_SHARE = 0.05


def rewrite(words: Words, replacements: Mapping[int, str]) -> list[str]:
    """The text, and its pair if any, with some words replaced. An empty replacement takes a space with it."""
    pieces: list[list[str]] = [[] for _ in words.texts]
    done = [0] * len(words.texts)
    for word in sorted(replacements):
        side, start, end = words.spans[word].tolist()
        before = words.texts[side][done[side] : start]
        pieces[side] += [before if replacements[word] else before.removesuffix(" "), replacements[word]]
        done[side] = end
    return [("".join(pieces[side]) + text[done[side] :]).strip() for side, text in enumerate(words.texts)]


def real_words(words: Words) -> list[int]:
    return [index for index, word in enumerate(words.strings()) if not is_punctuation(word)]


def with_typos(words: Words, random: np.random.Generator) -> list[str]:
    """Swap, drop or double a letter in 5% of the words, and in at least one."""
    strings = words.strings()

    def typo(word: str) -> str:
        at = int(random.integers(len(word) - 1))
        head, one, two, tail = word[:at], word[at], word[at + 1], word[at + 2 :]
        return head + [two + one, two, one + one + two][random.integers(3)] + tail

    candidates = [index for index, word in enumerate(strings) if len(word) > 1 and word.isalpha()]
    return rewrite(words, {index: typo(strings[index]) for index in _some(words, candidates, random)})


def with_synonyms(words: Words, synonyms: Mapping[str, str], random: np.random.Generator) -> list[str]:
    """Replace 5% of the words, and at least one, by their synonyms."""
    strings = [word.lower() for word in words.strings()]
    candidates = [index for index, word in enumerate(strings) if word in synonyms]
    return rewrite(words, {index: synonyms[strings[index]] for index in _some(words, candidates, random)})


def _some(words: Words, candidates: list[int], random: np.random.Generator) -> list[int]:
    return random.permutation(candidates)[: max(1, round(CHANGED_SHARE * len(real_words(words))))].tolist()


def nearest_words(
    vocabulary: list[str], tokenizer: PreTrainedTokenizerBase, embeddings: torch.Tensor
) -> dict[str, str]:
    """Each one-token word's nearest neighbour among the others, which stands in for a thesaurus in any language."""
    ids = tokenizer([f" {word}" for word in vocabulary], add_special_tokens=False)["input_ids"] if vocabulary else []
    single = {word: row[0] for word, row in zip(vocabulary, ids, strict=True) if len(row) == 1 and word.isalpha()}
    if len(single) < 2:
        return {}
    vectors = embeddings.detach()[list(single.values())].float().cpu()
    vectors = F.normalize(vectors - vectors.mean(0), dim=-1)
    words, nearest = list(single), (vectors @ vectors.T).fill_diagonal_(-2).argmax(1).tolist()
    return {word: words[other] for word, other in zip(words, nearest, strict=True)}
