"""Tokenizing whole texts, and finding the word that each token belongs to."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from tokenizers.decoders import DecodeStream
from transformers import BatchEncoding, PreTrainedTokenizerBase

from ..data.encoded import MAX_TEXT_CHARACTERS
from ..errors import InputError
from .entities import decoded, decoded_word_spans
from .ignoring import Omissions, naming_slow_patterns, omissions_of
from .words import word_spans


@dataclass(frozen=True)
class Words:
    """The words of a text, or of a pair of texts, as its tokens see them."""

    texts: tuple[str, ...]  # the text, and its pair if it has one
    spans: np.ndarray  # (words, 3): which of `texts`, start, end
    of_token: np.ndarray  # (tokens,) the index of each token's word; -1 for [CLS] and the like
    token_ids: np.ndarray  # (tokens,)
    omissions: Omissions

    def __len__(self) -> int:
        return len(self.spans)

    @cached_property
    def texts_as_read(self) -> tuple[str, ...]:
        """`texts` with spaces for what is ignored or set aside, so that offsets hold. A judge may see only these."""
        return tuple(map(self.omissions.blank, self.texts))

    def as_read(self, side: int, start: int, end: int) -> str:
        return self.texts_as_read[side][start:end]

    def strings(self) -> list[str]:
        """Each word as the model reads it, which is empty for one that is left out."""
        words = [self.as_read(*span).strip() for span in self.spans.tolist()]
        return [decoded(word) if "&" in word else word for word in words]

    def sum_tokens(self, values: np.ndarray) -> np.ndarray:
        """Sum `values` (tokens, ...) over each word's tokens: (words, ...)."""
        sums = np.zeros((len(self), *values.shape[1:]), dtype=np.float32)
        inside = self.of_token >= 0
        if inside.any():
            words, firsts = np.unique(self.of_token[inside], return_index=True)
            sums[words] = np.add.reduceat(values[inside].astype(np.float32), firsts)
        return sums


def tokenize(
    tokenizer: PreTrainedTokenizerBase, texts: Sequence[str], pairs: Sequence[str] | None = None
) -> BatchEncoding:
    """Tokenize without padding, and without cutting anything: the model reads long texts in windows."""
    check_texts(tokenizer, texts, pairs)
    pairs = None if pairs is None else list(pairs)
    with naming_slow_patterns(tokenizer.backend_tokenizer.normalizer, [*texts, *(pairs or ())]):
        return tokenizer(list(texts), pairs, truncation=False, padding=False, verbose=False)


def check_texts(tokenizer: PreTrainedTokenizerBase, texts: Sequence[str], pairs: Sequence[str] | None) -> None:
    if not tokenizer.is_fast:
        raise InputError(f"{type(tokenizer).__name__} gives no character offsets. Use the model's fast tokenizer.")
    for text in (*texts, *(pairs or ())):
        _check_text(text)


def _check_text(text: Any) -> None:
    if not isinstance(text, str):
        raise InputError(f"A text must be a string, not {type(text).__name__}: {text!r:.60}")
    if len(text) > MAX_TEXT_CHARACTERS:
        raise InputError(f"A text has {len(text):,} characters; the limit is {MAX_TEXT_CHARACTERS:,}.")
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise InputError(f"A text is not valid Unicode at character {error.start}: {text!r:.60}") from None


def words_of_texts(
    tokenizer: PreTrainedTokenizerBase, texts: Sequence[str], pairs: Sequence[str] | None = None
) -> tuple[BatchEncoding, list[Words]]:
    """Tokenize the texts, and align each one's tokens with its words."""
    batch = tokenize(tokenizer, texts, pairs)
    rows = zip(texts) if pairs is None else zip(texts, pairs, strict=True)
    words, omissions = [], omissions_of(tokenizer)
    for row, encoding in zip(rows, batch.encodings, strict=True):
        sides = [-1 if side is None else side for side in encoding.sequence_ids]
        offsets = np.array(encoding.offsets).reshape(-1, 2)
        words.append(_align(row, encoding.ids, offsets, np.array(sides), omissions))
    return batch, words


def words_of_ids(tokenizer: PreTrainedTokenizerBase, input_ids: Sequence[int]) -> Words:
    """The words of a text that came already tokenized, decoded from its tokens."""
    stream, special = DecodeStream(skip_special_tokens=True), set(tokenizer.all_special_ids)
    pieces = [stream.step(tokenizer.backend_tokenizer, token) or "" for token in input_ids]
    lengths = np.array([len(piece) for piece in pieces], dtype=int)
    offsets = np.stack([lengths.cumsum() - lengths, lengths.cumsum()], axis=1)
    sides = np.array([-1 if token in special else 0 for token in input_ids])
    return _align(("".join(pieces),), input_ids, offsets, sides, Omissions([]))


def _align(
    texts: tuple[str, ...], token_ids: Sequence[int], offsets: np.ndarray, sides: np.ndarray, omissions: Omissions
) -> Words:
    """offsets (tokens, 2) into the text that sides (tokens,) names."""
    of_token = np.full(len(sides), -1)
    spans = np.zeros((0, 3), dtype=int)
    for side, text in enumerate(texts):
        tokens = np.flatnonzero(sides == side)
        if not len(tokens):
            continue
        find_spans = decoded_word_spans if omissions.decodes_entities and "&" in text else word_spans
        starts, ends = np.array(find_spans(text) or [(0, len(text))]).T
        # A token of white space alone goes to the next word, so that no attention is lost.
        first = np.searchsorted(ends, offsets[tokens, 0], side="right").clip(max=len(ends) - 1)
        last = np.maximum(first, np.searchsorted(starts, offsets[tokens, 1]) - 1)
        # A token that covers several words, as is common in Chinese, makes them one.
        bridges = np.cumsum(np.bincount(first, minlength=len(ends)) - np.bincount(last, minlength=len(ends)))
        closes = bridges == 0
        opens = np.concatenate([[True], closes[:-1]])
        of_token[tokens] = len(spans) + opens.cumsum()[first] - 1
        spans = np.concatenate([spans, np.stack([np.full(opens.sum(), side), starts[opens], ends[closes]], axis=1)])
    return Words(texts, spans, of_token, np.array(token_ids, dtype=np.int32), omissions)
