"""Refusing texts in a script that the encoder cannot read. Their topics would be nonsense."""

from collections.abc import Sequence

import regex
from transformers import PreTrainedTokenizerBase

from ..errors import InputError

MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
SAMPLE_TEXTS, SAMPLE_CHARACTERS = 1000, 1000
# An English vocabulary has single letters of many scripts: BERT's has about 1,700 such tokens among 30,000.
LEAST_TOKENS, LEAST_SHARE = 2500, 0.1

_LATIN = regex.compile(r"\p{Latin}")
_NOT_LATIN = regex.compile(r"[\p{L}--\p{Latin}]", regex.V1)


def require_script(tokenizer: PreTrainedTokenizerBase, texts: Sequence[str]) -> None:
    sample = [text[:SAMPLE_CHARACTERS] for text in texts[:SAMPLE_TEXTS] if isinstance(text, str)]
    foreign = [text for text in sample if len(_NOT_LATIN.findall(text)) > len(_LATIN.findall(text))]
    if len(foreign) <= len(sample) / 2:
        return
    pieces = tokenizer.decode([[token] for token in range(len(tokenizer))])
    if sum(bool(_NOT_LATIN.search(piece)) for piece in pieces) < min(LEAST_TOKENS, LEAST_SHARE * len(pieces)):
        raise InputError(
            f"The encoder knows only the Latin script, and most texts are in another, such as {foreign[0][:30]!r}. "
            f"Choose one that reads it, for instance with --model {MULTILINGUAL_ENCODER}"
        )
