"""What has become commoner, by more than chance, in the clauses that no concept covers."""

import heapq
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, compress
from typing import Any, NamedTuple

import numpy as np

from ..concepts.discovery.fillers import NEGATIONS
from ..concepts.discovery.vocabulary import DETERMINERS, ENGLISH_DETERMINERS
from ..concepts.phrases import debris_mask, is_debris
from ..inference.words import decoded, is_punctuation, lower_words, word_spans
from .findings import Finder
from .statistics import NOTABLE, Counts, clarity
from .tally import KEPT_EXAMPLES, Chunk, Example

LEAST_TEXTS = 3  # on both sides together; a rarer phrase is not worth a test
PHRASE_WORDS = 3
PROPOSING_TEXTS = 4000  # whose clauses give the phrases to test
SHOWN_PHRASES = 10
SHOWN_CLUSTERS = 6
GROUPED_PHRASES = 200
LEAST_NOUN_SHARE = 0.15  # of a single word's uses follow "the" or "my", if it is to name a cluster

_Run = tuple[str, ...]  # of words


class _Text(NamedTuple):
    whole: str
    uncovered: str  # its clauses that hold no concept


class _Phrase(NamedTuple):
    words: _Run
    written: str
    can_name: bool  # whether it is fit to name a cluster


_Holders = dict[_Phrase, np.ndarray]  # the places of the texts that have each phrase


def _holders(phrases: Sequence[_Phrase], texts: Iterable[str]) -> _Holders:
    from sklearn.feature_extraction.text import CountVectorizer  # slow to import, and `themes` needs none

    if not phrases:
        return {}
    vocabulary = [" ".join(phrase.words) for phrase in phrases]
    counter = CountVectorizer(
        tokenizer=lower_words, token_pattern=None, ngram_range=(1, PHRASE_WORDS), vocabulary=vocabulary
    )
    counts = counter.transform(texts).tocsc()  # (texts, phrases)
    return dict(zip(phrases, np.split(counts.indices, counts.indptr[1:-1]), strict=True))


def _risen(before: _Holders, after: _Holders, sizes: Sequence[int]) -> list[_Phrase]:
    """The greatest rise first."""
    earlier, later = (np.array(list(map(len, side.values())), dtype=int) for side in (before, after))
    excess = later - earlier * sizes[1] / sizes[0]
    found = clarity(Counts.without_copies(earlier, sizes[0]), Counts.without_copies(later, sizes[1]))
    has_risen = np.isin(found, NOTABLE) & (excess > 0)
    # A longer phrase wins where it is nearly as common as its words.
    merits = {phrase: more * 1.2 ** len(phrase.words) for phrase, more in zip(after, excess, strict=True)}
    return sorted(compress(after, has_risen), key=lambda phrase: -merits[phrase])


class Uncovered:
    """Gathers those clauses on both sides of a comparison."""

    def __init__(self, finder: Finder) -> None:
        silent = (finder.tokenizer.decode([token]).strip().lower() for token in finder.model.config.silent_token_ids)
        self._empty_words = {*silent, *NEGATIONS, *ENGLISH_DETERMINERS}
        self._words = np.zeros((2, 2))  # by side: all, and the uncovered
        self._texts: list[list[_Text]] = [[], []]
        self._every_text: list[list[str]] = [[], []]

    def add(self, chunk: Chunk, is_new: np.ndarray) -> None:
        rows, findings, groups = chunk.rows, chunk.findings, chunk.groups
        of_clause, clauses = findings.places[:, 0], defaultdict(list)
        for clause in np.flatnonzero(~findings.is_covered & is_new[of_clause]).tolist():
            clauses[int(of_clause[clause])].append(decoded(findings.text(rows, clause)))
        wholes = ["\n".join(texts) for texts in zip(*rows.inputs.values(), strict=True)]
        for side in (0, 1):
            is_here = groups[of_clause] == side
            self._words[side] += findings.words[is_here].sum(), findings.words[is_here & ~findings.is_covered].sum()
            self._every_text[side] += map(decoded, compress(wholes, groups == side))
        for row, found in clauses.items():
            self._texts[groups[row]].append(_Text(wholes[row], " . ".join(found)))

    def summary(self, sizes: Sequence[int]) -> dict[str, Any]:
        """`sizes` are the numbers of different texts on each side."""
        candidates = self._candidates()
        before, after = (_holders(candidates, (text.uncovered for text in side)) for side in self._texts)
        risen = _risen(before, after, sizes)[:GROUPED_PHRASES]
        shown: list[_Phrase] = []
        for phrase in risen:
            if all(_share_no_word(phrase, other) for other in shown):
                shown.append(phrase)
        shares = (self._words[:, 1] / self._words[:, 0].clip(min=1)).tolist()
        return {
            "before": shares[0],
            "after": shares[1],
            "phrases": [self._counted_everywhere(phrase) for phrase in shown[:SHOWN_PHRASES]],
            "clusters": [self._described(each, before, after) for each in _clusters(risen, after)[:SHOWN_CLUSTERS]],
        }

    def _candidates(self) -> list[_Phrase]:
        """The phrases to test. They come from both sides alike, since choosing them from one would favour it."""
        sample = heapq.nsmallest(PROPOSING_TEXTS, chain(*self._texts), key=lambda text: zlib.crc32(text.whole.encode()))
        texts, as_noun, written = Counter[_Run](), Counter[_Run](), dict[_Run, str]()
        for text in sample:
            is_noun = {}
            for run, wording, follows_determiner in self._runs(text.uncovered):
                is_noun[run] = follows_determiner
                written.setdefault(run, wording)
            texts.update(is_noun.keys())
            as_noun.update(run for run in is_noun if is_noun[run])
        common = [run for run in texts if texts[run] >= LEAST_TEXTS and not is_debris(written[run])]
        has_articles = any(as_noun[run] for run in common)

        def can_name(run: _Run) -> bool:
            return len(run) > 1 or not has_articles or as_noun[run] >= LEAST_NOUN_SHARE * texts[run]

        return [_Phrase(run, written[run], can_name(run)) for run in common]

    def _runs(self, text: str) -> Iterator[tuple[_Run, str, bool]]:
        """Each run that starts and ends with a content word, as it is written, and whether it follows a determiner."""
        lower = text.lower()
        spans, debris = word_spans(lower), debris_mask(lower)
        words = [lower[start:end] for start, end in spans]
        is_word = [not (is_punctuation(word) or debris[start]) for word, (start, _) in zip(words, spans, strict=True)]
        can_end = [fits and word not in self._empty_words for word, fits in zip(words, is_word, strict=True)]
        for first in compress(range(len(words)), can_end):
            follows_determiner = first > 0 and words[first - 1] in DETERMINERS
            for last in range(first, min(first + PHRASE_WORDS, len(words))):
                if can_end[last] and all(is_word[first:last]):
                    yield tuple(words[first : last + 1]), lower[spans[first][0] : spans[last][1]], follows_determiner

    def _counted_everywhere(self, phrase: _Phrase) -> dict[str, Any]:
        """As a search of the files would count: in any clause, and with copies."""
        longest = max(phrase.words, key=len)
        likely = ((text for text in side if longest in text.lower()) for side in self._every_text)
        before, after = (len(_holders([phrase], texts)[phrase]) for texts in likely)
        return {"phrase": phrase.written, "before": before, "after": after}

    def _described(self, cluster: list[_Phrase], before: _Holders, after: _Holders) -> dict[str, Any]:
        first = cluster[0]
        second = [phrase for phrase in cluster if _share_no_word(phrase, first)][:1]
        earlier, later = (set().union(*(side[phrase] for phrase in cluster)) for side in (before, after))
        texts = [self._texts[1][at].whole for at in after[first]]
        texts.sort(key=lambda text: (len(text) < 30, len(text), text))  # short, but more than a few words
        return {
            "name": ", ".join(phrase.written for phrase in [first, *second]),
            "texts": {"before": len(earlier), "after": len(later)},
            "examples": [_passage_around(text, first.written) for text in texts[:KEPT_EXAMPLES]],
        }


def _clusters(risen: list[_Phrase], holders: _Holders) -> list[list[_Phrase]]:
    """A phrase that could be a name joins the first cluster that has half of its texts, or else starts one."""
    clusters: dict[_Phrase, list[_Phrase]] = {}  # by their first phrase
    for phrase in (phrase for phrase in risen if phrase.can_name):
        homes = (first for first in clusters if np.isin(holders[phrase], holders[first]).mean() >= 0.5)
        clusters.setdefault(next(homes, phrase), []).append(phrase)
    return list(clusters.values())


def _share_no_word(one: _Phrase, other: _Phrase) -> bool:
    return set(one.words).isdisjoint(other.words)


def _passage_around(text: str, phrase: str) -> dict[str, Any]:
    found = re.search(re.escape(phrase), text, re.IGNORECASE)
    start, end = found.span() if found else (0, 0)
    return Example.from_span(text, start, end).as_passage()
