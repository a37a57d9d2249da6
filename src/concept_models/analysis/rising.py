"""What has become commoner, by more than chance, in the clauses that no concept covers."""

import heapq
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, compress
from typing import Any, NamedTuple

import numpy as np

from ..concepts.discovery.fillers import NEGATIONS
from ..concepts.discovery.vocabulary import DETERMINERS, ENGLISH_DETERMINERS
from ..concepts.phrases import debris_mask, is_debris
from ..inference.words import is_punctuation, lower_words, word_spans
from .findings import Finder
from .statistics import discoveries
from .tally import KEPT_EXAMPLES, Chunk, Example, as_passages, example_in

LEAST_TEXTS = 3  # on both sides together; a rarer phrase is not worth a test
PHRASE_WORDS = 3
PROPOSING_TEXTS = 4000  # whose clauses give the phrases to test
SHOWN_PHRASES = 10
SHOWN_CLUSTERS = 6
GROUPED_PHRASES = 200
LEAST_NOUN_SHARE = 0.15  # of a single word's uses follow "the" or "my", if it is to name a cluster

Run = tuple[str, ...]  # of words


def _runs(words: Sequence[str], openings: Collection[Run]) -> Iterator[Run]:
    """The runs of these words that a phrase opens with, or is."""
    for start, word in enumerate(words):
        run: Run = (word,)
        while run in openings:
            yield run
            if start + len(run) == len(words):
                break
            run = (*run, words[start + len(run)])


def _openings(phrases: Iterable[Run]) -> set[Run]:
    return {phrase[:end] for phrase in phrases for end in range(1, len(phrase) + 1)}


def rising_runs(
    candidates: Collection[Run], before: Collection[str], after: Collection[str], sizes: Sequence[int]
) -> list[Run]:
    """By Fisher's exact test with the false discovery rate held, the greatest rise first.

    `before` and `after` are parts of different texts, of which there are `sizes`. The `candidates` must come from both
    sides alike, since choosing them from one would favour it.
    """
    from scipy.stats import hypergeom  # half a second to import, which `themes` need not wait for

    openings = _openings(candidates)
    counts = [
        Counter(run for text in side for run in set(_runs(lower_words(text), openings))) for side in (before, after)
    ]
    earlier, later = (np.array([side[run] for run in candidates], dtype=int) for side in counts)
    excess = later - earlier * sizes[1] / sizes[0]
    chances = np.ones(len(later))
    chances[excess > 0] = hypergeom.sf(later[excess > 0] - 1, sum(sizes), (earlier + later)[excess > 0], sizes[1])
    # A longer phrase wins where it is nearly as common as its words.
    merits = {
        run: more * 1.2 ** len(run)
        for run, more, rose in zip(candidates, excess, discoveries(chances), strict=True)
        if rose
    }
    return sorted(merits, key=lambda run: -merits[run])


class _Text(NamedTuple):
    whole: str
    uncovered: str  # its clauses that hold no concept
    key: int  # its hash


class Uncovered:
    """Gathers those clauses on both sides of a comparison."""

    def __init__(self, finder: Finder) -> None:
        silent = (finder.tokenizer.decode([token]).strip().lower() for token in finder.model.config.silent_token_ids)
        self._empty_words = {*silent, *NEGATIONS, *ENGLISH_DETERMINERS}
        self._words = np.zeros((2, 2))  # by side: all, and the uncovered
        self._texts: list[list[_Text]] = [[], []]
        self._every_text: list[list[str]] = [[], []]

    def add(self, chunk: Chunk, is_new: np.ndarray) -> None:
        rows, findings, groups, _ = chunk
        of_clause, clauses = findings.places[:, 0], defaultdict(list)
        for clause in np.flatnonzero(~findings.is_covered & is_new[of_clause]).tolist():
            clauses[int(of_clause[clause])].append(findings.text(rows, clause))
        wholes = ["\n".join(texts) for texts in zip(*rows.inputs.values(), strict=True)]
        for side in (0, 1):
            is_here = groups[of_clause] == side
            self._words[side] += findings.words[is_here].sum(), findings.words[is_here & ~findings.is_covered].sum()
            self._every_text[side] += compress(wholes, groups == side)
        for row, found in clauses.items():
            self._texts[groups[row]].append(_Text(wholes[row], " . ".join(found), zlib.crc32(wholes[row].encode())))

    def _phrases(self, text: str) -> Iterator[tuple[Run, str, bool]]:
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

    def _candidates(self) -> tuple[dict[Run, str], set[Run]]:
        """Each phrase as it is written; and those that are fit to be names."""
        texts, as_noun, written = Counter[Run](), Counter[Run](), dict[Run, str]()
        for text in heapq.nsmallest(PROPOSING_TEXTS, chain(*self._texts), key=lambda text: text.key):
            is_noun = {}
            for run, wording, follows_determiner in self._phrases(text.uncovered):
                is_noun[run] = follows_determiner
                written.setdefault(run, wording)
            texts.update(is_noun.keys())
            as_noun.update(run for run in is_noun if is_noun[run])
        common = [run for run in texts if texts[run] >= LEAST_TEXTS and not is_debris(written[run])]
        has_articles = any(as_noun[run] for run in common)

        def can_name(run: Run) -> bool:
            return len(run) > 1 or not has_articles or as_noun[run] >= LEAST_NOUN_SHARE * texts[run]

        return {run: written[run] for run in common}, set(filter(can_name, common))

    def summary(self, sizes: Sequence[int]) -> dict[str, Any]:
        """`sizes` are the numbers of different texts on each side."""
        written, names = self._candidates()
        before, after = ([text.uncovered for text in side] for side in self._texts)
        risen = rising_runs(written, before, after, sizes)[:GROUPED_PHRASES]
        shown: list[Run] = []
        for run in risen:
            if len(shown) < SHOWN_PHRASES and not any(set(run) & set(other) for other in shown):
                shown.append(run)
        shares = (self._words[:, 1] / self._words[:, 0].clip(min=1)).tolist()
        return {
            "before": shares[0],
            "after": shares[1],
            "phrases": [{"phrase": written[run], **self._count_everywhere(run)} for run in shown],
            "clusters": self._clusters(risen, written, names),
        }

    def _count_everywhere(self, run: Run) -> dict[str, int]:
        """As a search of the files would: in any clause, and with copies."""
        longest, openings = max(run, key=len), _openings([run])
        likely = ((text for text in side if longest in text.lower()) for side in self._every_text)
        before, after = (sum(run in _runs(lower_words(text), openings) for text in side) for side in likely)
        return {"before": before, "after": after}

    def _clusters(self, risen: list[Run], written: dict[Run, str], names: set[Run]) -> list[dict[str, Any]]:
        """A phrase joins the first cluster that has half of its later texts, or else starts one if it can name it."""
        holders: list[dict[Run, set[int]]] = [defaultdict(set), defaultdict(set)]  # by side
        openings = _openings(risen)
        for side, texts in zip(holders, self._texts if risen else [[], []], strict=True):
            for at, text in enumerate(texts):
                for run in _runs(lower_words(text.uncovered), openings):
                    side[run].add(at)
        clusters: list[list[Run]] = []
        for run in (run for run in risen if run in names):
            own = holders[1][run]
            home = next((cluster for cluster in clusters if 2 * len(own & holders[1][cluster[0]]) >= len(own)), None)
            if home is None:
                clusters.append(home := [])
            home.append(run)

        def described(cluster: list[Run]) -> dict[str, Any]:
            before, after = (set().union(*(side[run] for run in cluster)) for side in holders)
            second = [run for run in cluster if not set(run) & set(cluster[0])][:1]
            later = sorted(
                (self._texts[1][at].whole for at in holders[1][cluster[0]]),
                key=lambda text: (len(text) < 30, len(text), text),
            )
            return {
                "name": ", ".join(written[run] for run in [cluster[0], *second]),
                "texts": {"before": len(before), "after": len(after)},
                "examples": as_passages([_around(text, written[cluster[0]]) for text in later[:KEPT_EXAMPLES]]),
            }

        return list(map(described, clusters[:SHOWN_CLUSTERS]))


def _around(text: str, phrase: str) -> Example:
    found = re.search(re.escape(phrase), text, re.IGNORECASE)
    return example_in(text, *(found.span() if found else (0, 0)))
