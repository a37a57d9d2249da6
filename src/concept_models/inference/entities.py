"""The common HTML entities, which a model reads as their characters."""

import html
import re
from html.entities import codepoint2name

import numpy as np

from .words import word_spans

# Each costs the tokenizer a pass over the text. The ampersand is last, so that nothing is decoded twice.
CHARACTERS = "'\"<>\u00a0‘’“”–—…€£éèàäöüßñç&"


def _spellings(character: str) -> str:
    code = ord(character)
    name = codepoint2name.get(code, "apos")  # the one that HTML 4 lacks
    return f"&(?:{name}|#0{{0,3}}{code}|#[xX]0{{0,3}}(?:{code:x}|{code:X}));"


# By pattern. Many tokenizers know no space but the plain one.
REPLACEMENTS = {_spellings(character): character.replace("\u00a0", " ") for character in CHARACTERS}
ENTITY = re.compile("|".join(REPLACEMENTS))


def decoded(text: str) -> str:
    return ENTITY.sub(lambda entity: html.unescape(entity[0]), text)


def decoded_word_spans(text: str) -> list[tuple[int, int]]:
    """The `(start, end)` in `text` of each word that it has once it is decoded."""
    starts_character = np.ones(len(text) + 1, dtype=bool)
    for entity in ENTITY.finditer(text):
        starts_character[entity.start() + 1 : entity.end()] = False
    places = np.flatnonzero(starts_character).tolist()
    return [(places[start], places[end]) for start, end in word_spans(decoded(text))]
