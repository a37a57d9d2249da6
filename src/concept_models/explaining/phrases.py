"""The whole phrases that could name each concept. Markup, ids, numbers and pieces of words are never among them."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

import numpy as np
import regex

from .clauses import Clause, ClauseTable
from .reading import Reading
from .words import is_punctuation, word_spans

MAX_WORD_CHARACTERS = 30
PHRASE_WORDS = 4
TYPICAL_CLAUSE_WORDS = 7
TOP_PHRASES = 40  # of several words
TOP_WORDS = 150  # many, since the word that sums a concept up is seldom among its commonest
TYPICAL_CLAUSES = 5
LEAST_SUPPORT = 0.01  # of a concept's clauses hold a phrase that may name it
# A whole phrase is sometimes followed by punctuation or a function word. A fragment such as "not very" is not.
LEAST_CLOSED = 0.25

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_CHUNK = regex.compile(rf"[^\s{_UNSPACED}，。、；！？]+")
_WHOLE_WORD = regex.compile(r"\p{L}[\p{L}\p{M}\u200c\u200d]*(?:['’-][\p{L}\p{M}]+)*")
_TAG = regex.compile(r"</?\p{L}[^<>]{0,300}>|&lt;.{1,300}?&gt;|\b(?:quot|amp|nbsp|lt|gt);|\bn['’]t\b")
_ORDINARY_MARKS = ".,;:!?\"'()“”‘’«»„¿¡…।؟،"
# Two letters are an abbreviation ("et al", "ap") more often than a word, and one ideograph is half a word.
_SUBSTANCE = regex.compile(rf"[\p{{L}}\p{{M}}]{{3}}|[{_UNSPACED}\p{{Hangul}}]{{2}}")


def debris_mask(text: str) -> np.ndarray:
    """(characters,) true in markup, and in whatever between two spaces is not a word of letters."""
    marked = np.zeros(len(text), dtype=bool)
    for chunk in _CHUNK.finditer(text):
        word = chunk[0].strip(_ORDINARY_MARKS)
        marked[slice(*chunk.span())] = len(word) > MAX_WORD_CHARACTERS or not _WHOLE_WORD.fullmatch(word)
    for tag in _TAG.finditer(text):
        marked[slice(*tag.span())] = True
    return marked


def is_debris(name: str) -> bool:
    """For a name that a judge wrote, which may have a number among its words but must be more than that."""
    words = "".join(character for character, junk in zip(name, debris_mask(name), strict=True) if not junk)
    return _TAG.search(name) is not None or _SUBSTANCE.search(words) is None


def clause_phrases(reading: Reading, clause: Clause, debris: list[np.ndarray]) -> Iterator[tuple[str, bool]]:
    """A clause's phrases that start and end with a word that the model attends to, and whether no such word follows."""
    spans = reading.words.spans[clause.words].tolist()
    side = spans[0][0]
    text, attended = reading.words.texts[side], reading.attention[clause.words].sum(1) > 0
    real = [at for at, (_, start, end) in enumerate(spans) if not is_punctuation(text[start:end])]
    for first, at in enumerate(real):
        start = spans[at][1]
        for length, last in enumerate(real[first : first + TYPICAL_CLAUSE_WORDS], 1):
            end = spans[last][2]
            phrase = " ".join(text[start:end].lower().split())
            if debris[side][start:end].any() or regex.search(r"[^\P{P}'’-]", phrase):
                break
            is_hyphenated = "-" in text[max(0, start - 1) : start] + text[end : end + 1]
            is_phrase = length <= PHRASE_WORDS and attended[at] and attended[last] and not is_hyphenated
            if (is_phrase or length == len(real)) and _SUBSTANCE.search(phrase):
                is_last = last + 1 not in real
                yield phrase, is_last or not (attended[last + 1] or text[spans[last + 1][1]].isdigit())


def find_phrases(table: ClauseTable, readings: Mapping[int, Reading]) -> dict[int, list[str]]:
    """By concept: phrases, whole short clauses and single words that are common in its clauses and rare in others.

    Names are saved with the model, so a phrase that would single out one training text is left out.
    """
    masses: dict[int, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    totals: dict[str, float] = defaultdict(float)
    first_rows: dict[str, int] = {}
    in_several_texts: set[str] = set()
    uses: Counter[str] = Counter()
    closed_uses: Counter[str] = Counter()
    sizes = Counter(table.holders.tolist())
    debris = {row: list(map(debris_mask, reading.words.texts)) for row, reading in readings.items()}
    for clause, holder, activations in zip(table.clauses, table.holders.tolist(), table.activations, strict=True):
        for phrase, is_closed in dict(clause_phrases(readings[clause.row], clause, debris[clause.row])).items():
            masses[holder][phrase] += float(activations[holder])
            totals[phrase] += float(activations[holder])
            uses[phrase] += 1
            closed_uses[phrase] += is_closed
            if first_rows.setdefault(phrase, clause.row) != clause.row or clause.is_repeated:
                in_several_texts.add(phrase)

    def best(concept: int, lengths: range, count: int) -> list[str]:
        own = masses[concept]
        usable = (
            phrase
            for phrase in own
            if uses[phrase] >= LEAST_SUPPORT * sizes[concept]
            and phrase in in_several_texts
            and closed_uses[phrase] >= LEAST_CLOSED * uses[phrase]
            and len(word_spans(phrase)) in lengths
        )
        return heapq.nlargest(count, usable, key=lambda phrase: own[phrase] ** 2 / totals[phrase])

    return {
        concept: [
            *best(concept, range(2, PHRASE_WORDS + 1), TOP_PHRASES),
            *best(concept, range(PHRASE_WORDS + 1, TYPICAL_CLAUSE_WORDS + 1), TYPICAL_CLAUSES),
            *best(concept, range(1, 2), TOP_WORDS),
        ]
        for concept in masses
    }
