"""Leaving out what matches a regular expression.

It is done inside the tokenizer, so it holds wherever the tokenizer's files go, and offsets stay true.
"""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from tokenizers import Regex, Tokenizer, normalizers
from transformers import PreTrainedTokenizerBase

from ..errors import InputError
from ..models.framing import framed, with_backend

GAP = "\ufdd0"  # a code point that Unicode keeps for a program's own use


def _removals(pattern: str) -> list[normalizers.Replace]:
    """A match takes one space with it, since to many tokenizers two spaces are not the same as one."""
    try:
        Regex(pattern)
        forms = (rf"\A(?:(?:{pattern})\s?)+", rf" ?(?:{pattern})(?!\w)|(?:{pattern})")
        return [normalizers.Replace(Regex(form), "") for form in forms]
    except Exception as error:  # tokenizers has no class of its own for this
        raise InputError(f"The pattern to ignore {pattern!r} is not a regular expression: {error}") from error


@contextmanager
def naming_slow_patterns(normalizer: Any, texts: Sequence[str]) -> Iterator[None]:
    """The tokenizer panics when a pattern has too many ways to match. Say which pattern that was."""
    try:
        yield
    except BaseException as error:  # a panic is no `Exception`, and its class cannot be imported
        if "retry-limit-in-match" not in str(error):
            raise
        pattern = next(filter(partial(_panics, texts), _user_patterns(json.loads(normalizer.__getstate__()))), "")
        raise InputError(
            f"The pattern to ignore {pattern!r} has too many ways to match one of the texts. "
            "Write it without a repeat inside a repeat, such as (\\w+\\s?)+."
        ) from None


def _user_patterns(step: dict[str, Any]) -> Iterator[str]:
    if found := re.fullmatch(r"(?s)\\A\(\?:\(\?:(.*)\)\\s\?\)\+", step.get("pattern", {}).get("Regex", "")):
        yield found[1]  # from the first form in `_removals`
    for inner in step.get("normalizers", ()):
        yield from _user_patterns(inner)


def _panics(texts: Sequence[str], pattern: str) -> bool:
    steps = normalizers.Sequence(_removals(pattern))
    try:
        for text in texts:
            steps.normalize_str(text)
    except BaseException as error:
        if "retry-limit-in-match" in str(error):
            return True
        raise
    return False


def _gaps(pattern: str) -> list[normalizers.Replace]:
    """As `_removals`, but the pattern is applied once, and two words that it stood between stay apart."""
    steps = [(pattern, GAP), (rf"\A[ {GAP}]*{GAP}\s*| ?{GAP}++(?![^\s\p{{P}}])", ""), (f" ?{GAP}+", " ")]
    return [normalizers.Replace(Regex(form), content) for form, content in steps]


def _has_step(tokenizer: PreTrainedTokenizerBase, ending: str) -> bool:
    """Whether one of the tokenizer's normalisers has a pattern that ends so."""
    normalizer = tokenizer.backend_tokenizer.normalizer
    return normalizer is not None and json.dumps(ending, ensure_ascii=False)[1:].encode() in normalizer.__getstate__()


def _with_first_steps(tokenizer: PreTrainedTokenizerBase, steps: list[normalizers.Replace]) -> PreTrainedTokenizerBase:
    if not steps:
        return tokenizer
    backend = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
    backend.normalizer = normalizers.Sequence([*steps, *([] if backend.normalizer is None else [backend.normalizer])])
    return with_backend(tokenizer, backend)


def ignoring(tokenizer: PreTrainedTokenizerBase, patterns: Sequence[str]) -> PreTrainedTokenizerBase:
    """A copy of `tokenizer` that gives no token for what the `patterns` match, or itself if it does that already."""
    missing = [pattern for pattern in patterns if not _has_step(tokenizer, f"|(?:{pattern})")]
    return _with_first_steps(tokenizer, [step for pattern in missing for step in _removals(pattern)])


def without_ignored(texts: Sequence[str], patterns: Sequence[str]) -> list[str]:
    """What `ignoring` leaves of the texts."""
    steps = normalizers.Sequence([step for pattern in patterns for step in _removals(pattern)])
    with naming_slow_patterns(steps, texts):
        return [steps.normalize_str(text) for text in texts]


def setting_aside(tokenizer: PreTrainedTokenizerBase, patterns: Sequence[str]) -> PreTrainedTokenizerBase:
    """The same for the patterns that training found by itself."""
    missing = [pattern for pattern in patterns if not _has_step(tokenizer, pattern)]
    return _with_first_steps(tokenizer, [step for pattern in missing for step in _gaps(pattern)])


def as_trained(tokenizer: PreTrainedTokenizerBase, config: Any) -> PreTrainedTokenizerBase:
    """`tokenizer` as the model with this `config` needs it, since a user may pass the encoder's plain one."""
    if config.frames_texts:
        tokenizer = framed(tokenizer)
    # The later steps come first, so the user's own patterns see the text as it was given.
    return ignoring(setting_aside(tokenizer, config.aside_patterns or []), config.ignored_patterns or [])
