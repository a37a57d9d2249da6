"""Setting aside links, handles, e-mail addresses and tags, and pointing out other text that the user may want ignored.

Only what is certain by its shape is set aside, and no pattern that is saved comes from the data. Each reads the same in
Python's `regex` and in the tokenizer's Oniguruma, and takes linear time: every repeat is bounded or possessive.
"""

import logging
import shlex
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import regex
from scipy.stats import f as f_distribution

from ..errors import InputError
from ..inference.ignoring import without_ignored

logger = logging.getLogger(__name__)

# By name, since people also write "<sigh>".
_TAG_NAME = (
    "a|abbr|b|big|blockquote|body|br|center|code|del|div|em|font|h[1-6]|head|hr|html|i|img|ins|li|meta|o:p|ol|p|pre|s"
    "|small|span|strike|strong|sub|sup|table|tbody|td|th|thead|tr|u|ul"
)
_ATTRIBUTE = r"""\s++[A-Za-z:-]++=(?:"[^"<>]*+"|'[^'<>]*+'|[^\s"'<>]++)"""  # "a<b and c>d" has none
_TAG = rf"</?(?i:{_TAG_NAME})(?:{_ATTRIBUTE})*+\s*+/?>"

_LINK_START = r"(?i:https?)://|(?<![A-Za-z0-9])(?i:www)\.(?=[A-Za-z0-9-]{1,63}\.[A-Za-z]{2})"
_IN_LINK = r"[A-Za-z0-9/=_%#&+~@-]"
_LINK = rf"(?:{_LINK_START})(?:[.,:;?!]?{_IN_LINK}++)++"  # it ends before a full stop, or a row of them

_IN_MAILBOX = r"[A-Za-z0-9_+-]"
_MAILBOX = rf"(?<!{_IN_MAILBOX}){_IN_MAILBOX}++(?:\.{_IN_MAILBOX}++){{0,4}}"
_DOMAIN = r"(?:[A-Za-z0-9-]++\.){1,4}(?:[a-z]{2,24}|[A-Z]{2,24})(?![A-Za-z0-9])"  # not "home.It"
_STARTS_WORD = r"(?<![^\W\p{Han}\p{Hiragana}\p{Katakana}])"  # Chinese and Japanese put no space before a handle
_IN_HANDLE = r"[\p{Latin}0-9_]"
_HANDLE = rf"{_STARTS_WORD}@(?![0-9])(?:{_IN_HANDLE}{{2,30}}(?!{_IN_HANDLE})|\w{{2,20}}(?![^\s:,]))"  # not "@5pm"

MARKUP = "markup"
# In the order in which they are applied: a tag may hold a link, and a link an "@".
SHAPES = {MARKUP: _TAG, "links": _LINK, "handles": f"{_MAILBOX}@{_DOMAIN}|{_HANDLE}"}
CAPITALS = "capitals"
KINDS = ("links", "handles", MARKUP, CAPITALS, "ids", "templates")  # that `keep` takes; the last two are always read
SENTENCES = "sentences"
# Only quoted lines go with "wrote:", since an answer may stand under them or between them.
QUOTED_REPLY = r"(?m)^(?:>[> ].*|>\r?$|On .{1,200} wrote:(?=\s{1,4}>)|-{2,9} ?Original Message ?-{2}[\s\S]*)"

SAMPLE_TEXTS = 5000
END_CHARACTERS = 1000  # at either end of a text, where shapes and repeated sentences are looked for
LEAST_TEXTS = 10
LEAST_SHARE = 0.02  # of the texts have a repeated sentence, or a quoted reply, before it is pointed out
MOST_ALONE = 0.2  # of a repeated sentence's uses are a whole text; with more it is a message, as "Where is my order?"
MOST_SENTENCES = 20  # with more, the texts are made of stock sentences, and those are their content
CHANCE = 0.001
# The share of a label's variance that such text explains, from which it may be a shortcut.
SHAPE_SHORTCUT = 0.15
SENTENCE_SHORTCUT = 0.04

_SENTENCE = regex.compile(r"[^\s.!?。！？](?:[^\n.!?。！？]|[.!?](?=\w))*+[.!?。！？]*")


@dataclass(frozen=True)
class Found:
    """What a pattern matches in the training texts."""

    kind: str
    pattern: str
    share: float  # of the texts have it
    example: str
    explained: float  # the share of a label's variance that it explains; 0 if that could be chance

    def __str__(self) -> str:
        share = f"{self.share:.0%}" if self.share >= 0.01 else "under 1%"
        return f"{self.kind} such as {self.example[:60]!r} (in {share} of the texts)"


@dataclass(frozen=True)
class Asides:
    unread: Sequence[Found] = ()
    shortcuts: Sequence[Found] = ()  # these are read, since what tells the label may be real evidence
    quoted_replies: Found | None = None

    def announce(self) -> None:
        if present := [found for found in self.unread if found.share]:
            kinds = ",".join(found.kind for found in present)
            logger.warning(f"Set aside: {'; '.join(map(str, present))}. To have them read, add --keep {kinds}.")
        for found in self.shortcuts:
            logger.warning(f"The label can be told from {found}, which may be a shortcut. {_remedy(found)}")
        if quoted := self.quoted_replies:
            logger.warning(f"There are {quoted}, so that earlier messages count again. {_remedy(quoted)}")


def _remedy(found: Found) -> str:
    return f"The model reads them. To leave them out, add --ignore {shlex.quote(found.pattern)}"


def kinds_to_keep(given: str | Collection[str]) -> list[str]:
    listed = ",".join([given] if isinstance(given, str) else given)
    kinds = [kind.strip().lower() for kind in listed.split(",") if kind.strip()]
    if unknown := [kind for kind in kinds if kind not in (*KINDS, "all")]:
        raise InputError(f"keep takes {', '.join(KINDS)} or all, not {unknown[0]!r}.")
    return list(KINDS) if "all" in kinds else kinds


def find_asides(texts: Sequence[str], targets: np.ndarray, keep: Collection[str], ignored: Sequence[str]) -> Asides:
    """A shape is set aside even if these texts lack it, since new ones may not. targets: (texts, labels)"""
    distinct_rows = list({text: row for row, text in enumerate(texts)}.values())
    rows = np.random.default_rng(0).permutation(distinct_rows)[:SAMPLE_TEXTS]
    sample, targets = without_ignored([texts[row] for row in rows], ignored), targets[rows]
    ends = [_ends(text) for text in sample]
    shapes = _measure_shapes(ends, targets, keep)
    sentences = [_measure(SENTENCES, pattern, ends, targets) for pattern in _repeated_sentences(ends, texts)]
    quoted = _measure("quoted replies", QUOTED_REPLY, sample, targets)
    return Asides(
        unread=[found for found in shapes if found.explained < SHAPE_SHORTCUT],
        shortcuts=[
            *(found for found in shapes if found.explained >= SHAPE_SHORTCUT),
            *(found for found in sentences if found.explained >= SENTENCE_SHORTCUT),
        ],
        quoted_replies=quoted if quoted.share >= LEAST_SHARE else None,
    )


def _measure_shapes(texts: list[str], targets: np.ndarray, keep: Collection[str]) -> list[Found]:
    shapes = []
    for kind, pattern in SHAPES.items():
        if kind not in keep:
            shapes.append(_measure(kind, pattern, texts, targets))
            texts = [regex.sub(pattern, " ", text) for text in texts]
    return shapes


def _ends(text: str) -> str:
    return text if len(text) <= 2 * END_CHARACTERS else f"{text[:END_CHARACTERS]} {text[-END_CHARACTERS:]}"


def _literal(words: str) -> str:
    """A pattern for these words in any case, with any numbers and spacing."""
    escaped = regex.sub(r"[\\^$.|?*+()\[\]{}]", r"\\\g<0>", words)
    return "(?i:" + regex.sub(r"\s+", r"\\s+", regex.sub(r"[0-9]+", "[0-9]+", escaped)) + ")"


def _wording(sentence: str) -> str:
    return regex.sub(r"[0-9]+", "0", sentence.lower().strip())


def _repeated_sentences(texts: list[str], with_copies: Sequence[str]) -> list[str]:
    """A pattern for each sentence that many texts have word for word, beside what else they say."""
    alone = Counter(_wording(text) for text in with_copies[:SAMPLE_TEXTS] if len(text) <= END_CHARACTERS)
    uses = Counter(sentence for text in texts for sentence in set(map(_wording, _SENTENCE.findall(text))))
    least = max(LEAST_TEXTS, LEAST_SHARE * len(texts))
    common = sorted(sentence for sentence, count in uses.items() if count >= least and regex.search(r"\p{L}", sentence))
    if len(common) > MOST_SENTENCES:
        return []
    return [_whole_sentence(sentence) for sentence in common if alone[sentence] <= MOST_ALONE * uses[sentence]]


def _whole_sentence(sentence: str) -> str:
    """A pattern that does not cut "thanks" out of "no thanks to you"."""
    end = r"(?![.!?])" if sentence[-1] in ".!?。！？" else r"(?=[ \r]{0,9}(?:\n|\Z))"
    return rf"(?:\A|(?<=[\n.!?。！？]))\s{{0,9}}{_literal(sentence)}{end}"


def _measure(kind: str, pattern: str, texts: list[str], targets: np.ndarray) -> Found:
    compiled = regex.compile(pattern)
    matches = [found[0].strip() if (found := compiled.search(text)) else "" for text in texts]
    counts = Counter(filter(None, matches))
    # Which handle a text has may tell its label, as may having one at all.
    common = {match for match, count in counts.items() if count >= LEAST_TEXTS}
    _, groups = np.unique([match if match in common else str(bool(match)) for match in matches], return_inverse=True)
    example = counts.most_common(1)[0][0] if counts else ""
    return Found(kind, pattern, counts.total() / len(texts), " ".join(example.split()), _explained(groups, targets))


def _explained(groups: np.ndarray, targets: np.ndarray) -> float:
    """The largest share of one label's variance that lies between the groups (texts,), by an analysis of variance."""
    sizes, centred = np.bincount(groups), targets - targets.mean(0)
    between_freedom, within_freedom = len(sizes) - 1, len(groups) - len(sizes)
    is_measurable = np.count_nonzero(targets, axis=0) >= LEAST_TEXTS  # a rare label's few texts agree by chance
    if not (between_freedom and within_freedom and is_measurable.any()):
        return 0.0
    sums = np.zeros((len(sizes), targets.shape[1]))
    np.add.at(sums, groups, centred)
    shares = (sums**2 / sizes[:, None]).sum(0) / np.square(centred).sum(0).clip(min=1e-30)
    share = min(float(shares[is_measurable].max()), 1 - 1e-9)
    ratio = share / between_freedom * within_freedom / (1 - share)
    is_chance = f_distribution.sf(ratio, between_freedom, within_freedom) * is_measurable.sum() > CHANCE
    return 0.0 if is_chance else 1 - (1 - share) * (len(groups) - 1) / within_freedom
