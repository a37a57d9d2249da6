"""Giving a decoder's tokenizer what an encoder's has: a start token, an end token and padding.

A decoder piles its attention on the first token, so a clause's first word must not be that token.
"""

from tokenizers import Tokenizer
from tokenizers.processors import TemplateProcessing
from transformers import PreTrainedTokenizerBase, TokenizersBackend

HOW_LOADED = ("is_local", "local_files_only")  # saved with a tokenizer, so a copy must save the same


def is_framed(tokenizer: PreTrainedTokenizerBase) -> bool:
    first, *_, last = tokenizer("a b", return_special_tokens_mask=True)["special_tokens_mask"]
    return bool(first and last) and tokenizer.pad_token is not None


def with_backend(tokenizer: PreTrainedTokenizerBase, backend: Tokenizer, **tokens: str) -> PreTrainedTokenizerBase:
    """A tokenizer of the general class. One such as `BertTokenizer` rebuilds its steps whenever it is loaded."""
    return TokenizersBackend(
        tokenizer_object=backend,
        model_input_names=tokenizer.model_input_names,
        model_max_length=tokenizer.model_max_length,
        **{name: tokenizer.init_kwargs[name] for name in HOW_LOADED if name in tokenizer.init_kwargs},
        **tokenizer.special_tokens_map | tokens,
    )


def framed(tokenizer: PreTrainedTokenizerBase) -> PreTrainedTokenizerBase:
    """A copy that puts every text between two special tokens and can pad, or `tokenizer` if it does that already."""
    if is_framed(tokenizer):
        return tokenizer
    start, end = tokenizer.bos_token or tokenizer.eos_token, tokenizer.eos_token or tokenizer.bos_token
    if start is None:
        raise ValueError("This tokenizer has neither a start nor an end token. Set its eos_token.")
    backend = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
    backend.post_processor = TemplateProcessing(
        single=[start, "$A", end],
        pair=[start, "$A", end, "$B:1", f"{end}:1"],
        special_tokens=[(token, backend.token_to_id(token)) for token in dict.fromkeys((start, end))],
    )
    return with_backend(tokenizer, backend, pad_token=tokenizer.pad_token or end)
