"""Step 2 without a language model: the encoder chooses each group's heading, from a bank and the data's own words."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch.nn import functional as F

from ...data.codebook import Entry, Example
from ...models.configuration_concept import OTHER, VERDICT_TOPIC
from .proposing import centre_of, cluster, typical_clauses
from .prototypes import ExampleClauses, embed_definitions, examples_of
from .sample import Sample
from .stock import heading_bank, stock_text
from .vocabulary import Vocabulary, stem

GROUPS_PER_TOPIC, SPARE_GROUPS = 1.3, 4  # some will be joined, and some are no topic
# A heading's fit to a group is their cosine, plus this times how well its words mark the group's clauses.
OVERLAP_WEIGHT = 0.5
SYNONYM_SHARE = 0.8  # of that, for one of its everyday words in place of the heading itself
NOUN_HANDICAP, WORD_HANDICAP = 0.05, 0.25  # the bank's headings read better, and a word that is no noun reads worst
LEAST_FIT = 0.45  # a group that no heading fits this well has no one subject
TAKEN_BONUS = 0.17  # added to the cosine of a topic that exists already, in place of the overlap
CANDIDATES = 12  # by overlap, for each group. Only those are embedded.
DEFINING_WORDS = 6
EXAMPLES = 24


class Headings:
    """Scores the headings for any group of a sample's clauses."""

    def __init__(self, sample: Sample, vocabulary: Vocabulary) -> None:
        self._sample, self._vocabulary, self._bank = sample, vocabulary, heading_bank()
        # "Waiter" is left to the heading that lists it, or the two would be twins.
        listed = {stem(term) for heading, terms in self._bank.items() for term in (heading, *terms)}
        listed |= set(map(stem, stock_text().vague_nouns))
        own_words = [word for word in vocabulary.words if stem(word) not in listed]
        self.names = [*self._bank, *own_words]
        handicaps = [NOUN_HANDICAP if word in vocabulary.nouns else WORD_HANDICAP for word in own_words]
        self._handicaps = np.array([0.0] * len(self._bank) + handicaps)

        terms = [(at, term) for at, name in enumerate(self.names) for term in (name, *self._bank.get(name, ()))]
        self._owners = np.array([at for at, _ in terms])
        self._shares = np.array([1.0 if term == self.names[at] else SYNONYM_SHARE for at, term in terms])
        self._occurrences = vocabulary.occurrences([term for _, term in terms])
        self._vectors: dict[int, torch.Tensor] = {}

    def fits(self, groups: Sequence[torch.Tensor]) -> np.ndarray:
        """(groups, headings). It is -1 for a heading whose words a group hardly has, however near its meaning."""
        overlaps = np.zeros((len(groups), len(self.names)))
        for row, members in zip(overlaps, groups, strict=True):
            np.maximum.at(row, self._owners, self._shares * self._vocabulary.overlaps(self._occurrences, members))
        ranked = np.argsort(-overlaps, axis=1, kind="stable")[:, :CANDIDATES]
        candidates = [own[row[own] > 0].tolist() for own, row in zip(ranked, overlaps, strict=True)]
        self._embed(sorted(set().union(*candidates) - self._vectors.keys()))

        fits = np.full_like(overlaps, -1)
        for at, (members, own) in enumerate(zip(groups, candidates, strict=True)):
            centre = centre_of(self._sample.pool, members)
            cosines = np.array([float(self._vectors[heading] @ centre) for heading in own])
            fits[at, own] = cosines + OVERLAP_WEIGHT * overlaps[at, own] - self._handicaps[own]
        return fits

    def are_taken(self, taken: Sequence[str]) -> np.ndarray:
        """(headings,)"""
        return np.isin([stem(name) for name in self.names], [stem(name.casefold()) for name in taken])

    def name(self, groups: Sequence[torch.Tensor], taken: Sequence[str]) -> list[Entry]:
        """An entry for each group, with a heading of its own. Its key words define it."""
        fits, entries = np.where(self.are_taken(taken), -1, self.fits(groups)), []
        for at, heading in zip(*linear_sum_assignment(fits, maximize=True), strict=True):
            name = self.names[heading] if fits[at, heading] > -1 else f"topic {len(taken) + at}"
            words = self._vocabulary.key_words(groups[at], DEFINING_WORDS)
            entries.append(Entry(name, ", ".join(words), typical_clauses(self._sample.pool, groups[at], EXAMPLES)))
        return entries

    def _embed(self, headings: list[int]) -> None:
        names = [self.names[at] for at in headings]
        described = [" ".join([name, *self._bank.get(name, ())]) for name in names]
        vectors = F.normalize(self._sample.embed(names) + self._sample.embed(described), dim=-1)
        self._vectors |= zip(headings, vectors, strict=True)


def choose_topics(
    sample: Sample, vocabulary: Vocabulary, codebook: Sequence[Entry], examples: Sequence[Example], count: int,
    is_exact: bool,
) -> list[Entry]:  # fmt: skip
    """The topics that bring the `codebook` up to `count` at most or, with `is_exact`, as near to that as can be."""
    pool, stock, headings = sample.pool, stock_text(), Headings(sample, vocabulary)
    groups = cluster(pool.features, pool.weights, round(GROUPS_PER_TOPIC * count) + SPARE_GROUPS, sample.seed)
    fits, centres = headings.fits(groups), torch.stack([centre_of(pool, members) for members in groups])

    # A group gives no new topic if it is one that exists, or bare verdicts, or stock text, or nothing in particular.
    existing, taken = [*codebook, stock.verdict_entry], [*(entry.name for entry in codebook), VERDICT_TOPIC, OTHER]
    examples = [*examples, *examples_of(existing[-1:]), *(Example(text, OTHER) for text in stock.stock)]
    definitions = F.pad(embed_definitions(sample, existing), (0, 0, 0, 1))
    seeds = F.normalize(definitions + ExampleClauses(sample, examples, taken).means(), dim=-1)
    nearness, nearest = (part.numpy() for part in (centres @ seeds.T).max(1))
    margins = fits.max(1) - np.maximum(nearness + TAKEN_BONUS, LEAST_FIT)
    margins[headings.are_taken(taken)[fits.argmax(1)]] = -np.inf

    room = count - len(codebook)
    has_verdicts = ((nearest == len(codebook)) & (nearness + TAKEN_BONUS > fits.max(1).clip(min=LEAST_FIT))).any()
    lacks_topic = all(entry.name.casefold() != VERDICT_TOPIC for entry in codebook)
    entries = [stock.verdict_entry] if has_verdicts and lacks_topic and room > 1 else []
    count = room - len(entries)
    least = count if is_exact else 0 if codebook else 1
    groups = [
        groups[at] for rank, at in enumerate(np.argsort(-margins, kind="stable")) if margins[at] > 0 or rank < least
    ]

    while len(groups) > max(1, least) and (pair := _pair_to_join(sample, groups, headings.fits(groups), count)):
        joined = torch.cat([groups[at] for at in pair]).sort().values
        groups = [joined, *(members for at, members in enumerate(groups) if at not in pair)]
    groups.sort(key=lambda members: -float(pool.weights[members].sum()))

    return entries + headings.name(groups, taken)


def _pair_to_join(sample: Sample, groups: list[torch.Tensor], fits: np.ndarray, most: int) -> tuple[int, int] | None:
    """Two groups that take one heading or, while there are too many, the two nearest."""
    centres = torch.stack([centre_of(sample.pool, members) for members in groups])
    best = torch.from_numpy(fits.argmax(1))
    are_twins = (best[:, None] == best).fill_diagonal_(False) & torch.from_numpy(fits.max(1) > -1)
    if not are_twins.any() and len(groups) <= most:
        return None
    likeness = (centres @ centres.T + 2 * are_twins).fill_diagonal_(-torch.inf)
    return divmod(int(likeness.argmax()), len(groups))
