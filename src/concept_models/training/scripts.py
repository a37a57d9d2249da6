"""Choosing an encoder that reads the texts' script, and refusing one that cannot. Its topics would be nonsense."""

import logging
import os
from collections.abc import Sequence

import regex
from transformers import PreTrainedTokenizerBase

from ..errors import InputError

logger = logging.getLogger(__name__)

DEFAULT_ENCODER = "sentence-transformers/all-distilroberta-v1"  # a sentence encoder, whose untuned layers know topics
MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
SAMPLE_TEXTS, SAMPLE_CHARACTERS = 1000, 1000
# An English vocabulary has single letters of many scripts: BERT's has about 1,700 such tokens among 30,000.
LEAST_TOKENS, LEAST_SHARE = 2500, 0.1

_LATIN = regex.compile(r"\p{Latin}")
_NOT_LATIN = regex.compile(r"[\p{L}--\p{Latin}]", regex.V1)


def choose_encoder(given: str | os.PathLike | None, texts: Sequence[str]) -> str:
    if given is not None:
        return str(given)
    if _in_another_script(texts) is None:
        return DEFAULT_ENCODER
    logger.info(f"Most texts are not in the Latin script, so the encoder is {MULTILINGUAL_ENCODER}.")
    return MULTILINGUAL_ENCODER


def require_script(tokenizer: PreTrainedTokenizerBase, texts: Sequence[str]) -> None:
    if (example := _in_another_script(texts)) is None:
        return
    pieces = tokenizer.decode([[token] for token in range(len(tokenizer))])
    if sum(bool(_NOT_LATIN.search(piece)) for piece in pieces) < min(LEAST_TOKENS, LEAST_SHARE * len(pieces)):
        raise InputError(
            f"The encoder knows only the Latin script, and most texts are in another, such as {example[:30]!r}. "
            f"Choose one that reads it, for instance with --model {MULTILINGUAL_ENCODER}"
        )


def _in_another_script(texts: Sequence[str]) -> str | None:
    """One of the texts, if most are not in the Latin script."""
    spaced = texts[:: max(1, len(texts) // SAMPLE_TEXTS)]
    sample = [text[:SAMPLE_CHARACTERS] for text in spaced if isinstance(text, str)]
    foreign = [text for text in sample if len(_NOT_LATIN.findall(text)) > len(_LATIN.findall(text))]
    return foreign[0] if len(foreign) > len(sample) / 2 else None
