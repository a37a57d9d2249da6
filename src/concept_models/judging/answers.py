"""Reading a chat model's answers. Each `read_` function gives `None` for an answer that cannot be used."""

import json
import unicodedata
from collections.abc import Sequence
from typing import Any

import regex

from ..inference.words import is_punctuation, word_spans
from .protocol import MAX_NAME_WORDS, Naming, Span

_MAX_NAME_CHARACTERS = 120  # bounds names in scripts that have no spaces
_MAX_REMARK_WORDS = 6
_PLACEHOLDERS = {"none", "null", "n/a"}
# Persian and emoji need the two joiners, which Unicode files with the control characters.
_UNPRINTABLE = regex.compile(r"[\p{C}--[\u200c\u200d]]", regex.V1)


def find_object(reply: str) -> dict[str, Any]:
    """The JSON object in `reply`, past any reasoning, prose or code fence. Empty when there is none."""
    reply = reply.rpartition("</think>")[2]
    try:
        return json.JSONDecoder().raw_decode(reply, reply.index("{"))[0]
    except (ValueError, RecursionError):
        return {}


def read_naming(answer: Any) -> Naming | None:
    if not isinstance(answer, dict):
        return None
    # Only this explicit verdict means "meaningless": a missing or blank name may as well be a refusal.
    if answer.get("meaningful") is False:
        return Naming(None)
    if not isinstance(answer.get("name"), str):
        return None
    words = _UNPRINTABLE.sub(" ", answer["name"]).split()
    name = " ".join(words[:MAX_NAME_WORDS]).rstrip(",;:")
    if is_punctuation(name) or name.casefold() in _PLACEHOLDERS or len(name) > _MAX_NAME_CHARACTERS:
        return None
    return Naming(name)


def read_names(answer: Any) -> list[str] | None:
    """The name and its alternatives. Empty for a concept that has no meaning."""
    if (first := read_naming(answer)) is None:
        return None
    others = answer["others"][:2] if isinstance(answer.get("others"), list) else []
    namings = [first, *(read_naming({"name": other}) for other in others)]
    return [naming.name for naming in namings if naming and naming.name] if first.name else []


def read_heading(answer: Any) -> Naming | None:
    """The name with its remarks. A small model often writes a sentence there, which would make no sense if cut."""
    naming = read_naming(answer)
    if naming is None or not isinstance(answer.get("remarks"), list):
        return naming
    short = (remark if len(str(remark).split()) <= _MAX_REMARK_WORDS else None for remark in answer["remarks"])
    remarks = (read_naming({"name": remark}) for remark in short)
    return Naming(naming.name, tuple(remark.name if remark else None for remark in remarks))


def read_highlights(answer: Any, text: str) -> list[Span] | None:
    """Every occurrence in `text` of the answer's words and phrases, as whole words. Invented words are ignored."""
    if not isinstance(answer, list) or not all(isinstance(phrase, str) for phrase in answer):
        return None
    spans, words = word_spans(text), _folded_words(text)
    chosen: set[int] = set()
    for phrase in answer:
        # A phrase is sought whole first, so that its "the" does not light up every other "the".
        chosen |= _find(phrase, words) or {index for part in phrase.split() for index in _find(part, words)}
    return [Span(*spans[index], 1.0) for index in sorted(chosen) if not is_punctuation(words[index])]


def read_verdict(answer: Any) -> bool | None:
    return {"true": True, "false": False}.get(str(answer).casefold())


def read_choice(answer: Any, options: Sequence[str]) -> int | None:
    """The index of the option that the answer repeats. A number may stand for its digits, and case may differ."""
    if not isinstance(answer, str | int | float):
        return None
    if str(answer) in options:
        return options.index(str(answer))
    folded = str(answer).strip().casefold()
    return next((index for index, option in enumerate(options) if option.casefold() == folded), None)


def _folded_words(text: str) -> list[str]:
    words = (text[start:end] for start, end in word_spans(text))
    return [unicodedata.normalize("NFKC", word).casefold().replace("’", "'") for word in words]


def _find(phrase: str, words: list[str]) -> set[int]:
    """The indices of the words that lie in an occurrence of `phrase`."""
    sought = _folded_words(phrase)
    while sought and is_punctuation(sought[-1]):
        sought.pop()
    starts = [start for start in range(len(words)) if words[start : start + len(sought)] == sought]
    return {start + offset for start in starts for offset in range(len(sought))}
