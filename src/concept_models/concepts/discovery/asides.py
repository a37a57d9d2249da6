"""Finding the text that is about nothing: handles, links, ids, markup, greetings, signatures and template lines.

The patterns are found by their shape and place, not by their words, so they hold in any language. Each reads the same
in Python's `regex` and in the tokenizer's Oniguruma.
"""

import logging
import shlex
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import regex
from scipy.stats import f as f_distribution

from ...errors import InputError
from ...inference.ignoring import without_ignored

logger = logging.getLogger(__name__)

_ALONE = r"(?<![A-Za-z0-9_])"  # not \b, since Chinese puts no space before a handle
_ID_PART = r"[A-Za-z0-9-]"
# "#4821", "4821375" and "INC-00482", but not "2024", "$12000", "100mg" or "covid-19".
_ID = (
    rf"#[0-9]{{3,}}{_ID_PART}*|(?<![A-Za-z0-9_.,$£€¥-])"
    rf"(?:[0-9]{{5,}}(?![.,]?[A-Za-z0-9])|(?=(?:[A-Za-z-]{{0,40}}[0-9]){{3}})(?![0-9-]+[A-Za-z-]*(?!{_ID_PART}))"
    rf"[A-Za-z0-9]{_ID_PART}{{3,62}}[A-Za-z0-9])"
)
# An id that stands apart takes its caption with it: "Ticket #4821" at the end, or "[ref: 4821375]" anywhere.
_CAPTION = r"\p{L}{2,15}(?:[.:]? (?i:id|no|nr))?(?:[.:] ?| )"
_CAPTIONED_ID = rf"(?<=\s)(?=\p{{Lu}}){_CAPTION}(?:{_ID})\.?\s*\Z|[(\[]{_CAPTION}(?:{_ID})[)\]]"
SHAPES = {
    "links": r"(?:https?://|www\.)[!-~]*[A-Za-z0-9/=]",
    "handles": (
        r"(?<![A-Za-z0-9_.+-])[A-Za-z0-9_.+-]{1,64}@[A-Za-z0-9-]{1,63}(?:\.[A-Za-z0-9-]{1,63}){1,4}"
        rf"|{_ALONE}@(?:[\p{{Latin}}0-9_]{{2,30}}|\w{{2,20}}(?![^\s:,]))"
    ),
    "markup": r"</?[A-Za-z][A-Za-z0-9]{0,15}(?:\s[^<>=]{0,40}=[^<>]{0,500})?\s?/?>|&(?:[a-z]{2,6}|#[0-9]{2,6});",
    "ids": f"{_CAPTIONED_ID}|{_ID}",
}
TEMPLATES = "templates"
KINDS = (*SHAPES, TEMPLATES)

SAMPLE_TEXTS = 5000
END_CHARACTERS = 1000  # at either end of a text, where templates are looked for
LEAST_TEXTS = 10
LEAST_SHARE = 0.02  # of the texts have a template
OPENING_SHARE = 0.3  # the same for a first sentence, which is more often what the writer came to say
MOSTLY = 0.8
MOST_TEMPLATES = 20  # with more, the texts are made of stock sentences, and those are their content
CHANCE = 0.001
# The share of a label's variance that such text explains, from which it may be a shortcut.
SHAPE_SHORTCUT = 0.15
TEMPLATE_SHORTCUT = 0.04

_SENTENCE = regex.compile(r"[^\s.!?。！？](?:[^\n.!?。！？]|[.!?](?=\w))*+[.!?。！？]*")
_GREETING = r"(?: [^\s,:，!]{1,30}){0,4} ?[,:，!\n]"  # after its first word
_SIGNED = r"(?:,\s*|\s*\n\s*)(?:[^\s\p{Ll}]\S{0,40}(?:\s+|\Z)){1,8}\Z"  # after "Kind regards": names and numbers
_SENTENCE_START = r"(?<![^\s.!?。！？])"
_OPENING = regex.compile(rf"\A\s*(\p{{L}}{{2,20}}){_GREETING}")
_CLOSING = regex.compile(rf"(?:\n|[.!?。！？] )(\p{{L}}{{2,20}}(?: \p{{L}}{{2,20}}){{0,2}}){_SIGNED}")


@dataclass(frozen=True)
class Aside:
    kind: str
    pattern: str
    share: float  # of the texts have it
    example: str
    explained: float  # the share of a label's variance that it explains; 0 if that could be chance

    @property
    def is_shortcut(self) -> bool:
        return self.explained >= (TEMPLATE_SHORTCUT if self.kind == TEMPLATES else SHAPE_SHORTCUT)

    @property
    def is_evidence(self) -> bool:
        """A stock sentence that goes with a label at all, such as "Highly recommended.", may be what people mean."""
        return self.is_shortcut or (self.kind == TEMPLATES and self.explained > 0)


def kinds_to_keep(given: str | Collection[str]) -> list[str]:
    listed = ",".join([given] if isinstance(given, str) else given)
    kinds = [kind.strip().lower() for kind in listed.split(",") if kind.strip()]
    if unknown := [kind for kind in kinds if kind not in (*KINDS, "all")]:
        raise InputError(f"keep takes {', '.join(KINDS)} or all, not {unknown[0]!r}.")
    return list(KINDS) if "all" in kinds else kinds


def find_asides(
    texts: Sequence[str], targets: np.ndarray, keep: Collection[str], ignored: Sequence[str]
) -> list[Aside]:
    """Every shape, since new texts may have one that these lack, and their templates. targets: (texts, labels)"""
    first_rows = list({text: row for row, text in enumerate(texts)}.values())
    rows = np.random.default_rng(0).permutation(first_rows)[:SAMPLE_TEXTS]
    sample, targets = without_ignored([_ends(texts[row]) for row in rows], ignored), targets[rows]
    asides = []
    for kind, pattern in SHAPES.items():
        if kind not in keep:
            asides.append(_measure(kind, pattern, sample, targets))
            sample = [regex.sub(pattern, "", text).strip() for text in sample]
    templates = (
        [] if TEMPLATES in keep else [*_greetings(sample), *_signatures(sample), *_stock_sentences(sample, texts)]
    )
    if len(templates) <= MOST_TEMPLATES:
        for pattern in templates:
            rest = [regex.sub(pattern, "", text).strip() for text in sample]
            aside = _measure(TEMPLATES, pattern, sample, targets)
            emptied = sum(bool(before) and not after for before, after in zip(sample, rest, strict=True))
            if aside.share >= LEAST_SHARE and emptied <= (1 - MOSTLY) * aside.share * len(sample):
                asides.append(aside)
                sample = sample if aside.is_evidence else rest
    return asides


def _ends(text: str) -> str:
    return text if len(text) <= 2 * END_CHARACTERS else f"{text[:END_CHARACTERS]} {text[-END_CHARACTERS:]}"


def _common(counts: Counter[str], texts: int, share: float = LEAST_SHARE) -> list[str]:
    return [key for key, count in counts.most_common() if count >= max(LEAST_TEXTS, share * texts)]


def _literal(words: str) -> str:
    """A pattern for these words in any case, with any numbers and spacing."""
    escaped = regex.sub(r"[\\^$.|?*+()\[\]{}]", r"\\\g<0>", words)
    return "(?i:" + regex.sub(r"\s+", r"\\s+", regex.sub(r"[0-9]+", "[0-9]+", escaped)) + ")"


def _greetings(texts: list[str]) -> Iterator[str]:
    """A word such as "Dear" opens many texts, is followed by a name and a break, and is hardly used otherwise."""
    openings = Counter(found[1].lower() for text in texts if (found := _OPENING.match(text)))
    uses = Counter(word for text in texts for word in regex.findall(r"\p{L}+", text.lower()))
    for word in _common(openings, len(texts)):
        if openings[word] >= MOSTLY * uses[word]:
            yield rf"\A\s*{_literal(word)}{_GREETING}"


def _signatures(texts: list[str]) -> Iterator[str]:
    """Words such as "Kind regards", after which a text has only names and numbers."""
    closings = Counter(found[1].lower() for text in texts if (found := _CLOSING.search(text)))
    return (_SENTENCE_START + _literal(words) + _SIGNED for words in _common(closings, len(texts)))


def _wording(sentence: str) -> str:
    return regex.sub(r"[0-9]+", "0", sentence.lower().strip())


def _stock_sentences(texts: list[str], with_copies: Sequence[str]) -> Iterator[str]:
    """Sentences that many texts have word for word, and nearly always in the same place.

    One that some people send alone, as "Where is my order?", is a message.
    """
    alone = Counter(_wording(text) for text in with_copies[:SAMPLE_TEXTS] if len(text) <= END_CHARACTERS)
    places: dict[str, Counter[str]] = defaultdict(Counter)
    for text in texts:
        sentences = list(map(_wording, _SENTENCE.findall(text)))
        lines = set(map(_wording, text.splitlines()))
        places["anywhere"].update(set(sentences))
        if len(sentences) > 1:
            places["first"].update(sentences[:1])
            places["apart"].update({sentences[-1], *(lines & set(sentences))})
    opening = _common(places["first"], len(texts), OPENING_SHARE)
    for sentence in sorted({*opening, *_common(places["apart"], len(texts))}, key=lambda each: (-len(each), each)):
        in_place = max(places["first"][sentence], places["apart"][sentence]) >= MOSTLY * places["anywhere"][sentence]
        is_message = alone[sentence] > (1 - MOSTLY) * places["anywhere"][sentence]
        if in_place and not is_message and regex.search(r"\p{L}", sentence):
            # Only as a whole sentence, or "thanks" would be cut out of "no thanks to you".
            yield rf"(?:\A|(?<=[\n.!?。！？]))\s{{0,9}}{_literal(sentence)}" + _sentence_end(sentence)


def _sentence_end(sentence: str) -> str:
    return r"(?![.!?])" if sentence[-1] in ".!?。！？" else r"(?=[ \r]{0,9}(?:\n|\Z))"


def _measure(kind: str, pattern: str, texts: list[str], targets: np.ndarray) -> Aside:
    compiled = regex.compile(pattern)
    matches = [found[0].strip() if (found := compiled.search(text)) else "" for text in texts]
    counts = Counter(filter(None, matches))
    # Which handle a text has may tell its label, as may having one at all.
    common = set(_common(counts, 0))
    _, groups = np.unique([match if match in common else str(bool(match)) for match in matches], return_inverse=True)
    example = counts.most_common(1)[0][0] if counts else ""
    return Aside(kind, pattern, counts.total() / len(texts), " ".join(example.split()), _explained(groups, targets))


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


def announce(asides: Sequence[Aside]) -> None:
    def described(aside: Aside) -> str:
        share = f"{aside.share:.0%}" if aside.share >= 0.01 else "under 1%"
        return f"{aside.kind} such as {aside.example[:60]!r} (in {share} of the texts)"

    if unread := [aside for aside in asides if aside.share and not aside.is_evidence]:
        kinds = ",".join(dict.fromkeys(aside.kind for aside in unread))
        logger.warning(f"Set aside: {'; '.join(map(described, unread))}. To have them read, add --keep {kinds}.")
    for aside in asides:
        if aside.is_shortcut:
            logger.warning(
                f"The label can be told from {described(aside)}, which may be a shortcut. The model reads them, but "
                f"makes no topic of them. To leave them out, add --ignore {shlex.quote(aside.pattern)}"
            )
