"""Step 1: groups of clauses that the encoder finds alike, for a judge to make a codebook from."""

import logging
from collections import Counter, defaultdict

import numpy as np
import torch
from sklearn.cluster import KMeans
from torch.nn import functional as F

from ...data.codebook import Entry
from ...judging.protocol import Group
from .sample import Pool, Sample

logger = logging.getLogger(__name__)

SHOWN_CLAUSES = 8
SHOWN_WORDS = 6
LEAST_COPIES = 10
LEAST_COPY_SHARE = 0.02  # of the texts
LEAST_LETTER_CLAUSES = 3
LETTER_DEFINITION = "Near copies of one text."
SIGNATURES = 300  # or whatever else the copies add. As examples, they swell no other topic.
LETTER_PART = 0.7  # of a copy's words are the letter's; the rest is a signature, or a line of the sender's own


def cluster(points: torch.Tensor, weights: torch.Tensor, count: int, seed: int) -> list[torch.Tensor]:
    """k-means. The indices of each cluster's points (points, width), which may be too few for `count` clusters."""
    count = min(count, len(points.round(decimals=4).unique(dim=0)))
    means = KMeans(count, n_init=1, max_iter=40, random_state=seed % 2**32)
    labels = torch.from_numpy(means.fit_predict(points.numpy(), sample_weight=weights.numpy()))
    return [(labels == label).nonzero()[:, 0] for label in labels.unique()]


def groups_of(sample: Sample, count: int) -> list[torch.Tensor]:
    """About so many groups of the pool's clauses.

    Copies count once, so a sentence that stands out by how many texts have it would be lost. It is a group by itself.
    """
    pool = sample.pool
    least = max(LEAST_COPIES * int(pool.uses.median()), LEAST_COPY_SHARE * sample.clauses.text_count)
    is_refrain = pool.uses >= least
    rest = (~is_refrain).nonzero()[:, 0]
    groups = cluster(pool.features[rest], pool.weights[rest], count, sample.seed)
    return [*(rest[members] for members in groups), *is_refrain.nonzero()]


def centre_of(pool: Pool, members: torch.Tensor) -> torch.Tensor:
    """(hidden,)"""
    return F.normalize(pool.weights[members] @ pool.features[members], dim=0)


def typical_members(pool: Pool, members: torch.Tensor, count: int) -> torch.Tensor:
    """From the half that is nearest to the group's centre. The very nearest would all say the same."""
    is_original = torch.isin(members, torch.tensor(pool.originals))
    distinct = members[is_original] if is_original.sum() >= count else members
    nearness = pool.features[distinct] @ centre_of(pool, members)
    nearer = distinct[nearness.topk(max(min(count, len(distinct)), len(distinct) // 2)).indices]
    return nearer.sort().values[:count]


def describe_group(sample: Sample, members: torch.Tensor, label: str | None = None) -> Group:
    pool = sample.pool
    share = float(pool.weights[members].sum() / pool.weights.sum())
    clauses = tuple(pool.texts[at] for at in typical_members(pool, members, SHOWN_CLAUSES).tolist())
    return Group(share, tuple(sample.vocabulary.key_words(members, SHOWN_WORDS)), clauses, label)


def form_letters(sample: Sample) -> list[Entry]:
    """A topic for each text that many people sent. Copies count once, so clustering alone would scatter its clauses."""
    clauses = sample.clauses
    least = max(LEAST_COPIES, LEAST_COPY_SHARE * clauses.text_count)
    uses = Counter(clauses.keys.tolist())
    is_common = torch.tensor([uses[key] >= least for key in clauses.keys.tolist()])
    common = clauses[is_common]
    is_mostly_common = (common.text_words >= LETTER_PART * clauses.text_words).tolist()
    in_text: dict[int, dict[int, int]] = defaultdict(dict)  # by text and key: the index among the common clauses
    for at, (text, key) in enumerate(zip(common.texts.tolist(), common.keys.tolist(), strict=True)):
        if is_mostly_common[text]:
            in_text[text][key] = at
    copies = defaultdict(list)
    for own in in_text.values():
        copies[frozenset(own)].append(list(own.values()))

    letters: list[Entry] = []
    for keys, found in sorted(copies.items(), key=lambda item: -len(item[1])):
        # Stock sentences also meet by chance, but then each is far commoner than their meeting.
        is_whole = len(found) >= max(least, LETTER_PART * np.median([uses[key] for key in keys]))
        if is_whole and len(keys) >= LEAST_LETTER_CLAUSES:
            name = f"form letter {len(letters) + 1}" if letters else "form letter"
            in_copies = torch.isin(clauses.texts, common.texts[[own[0] for own in found]])
            added = clauses[(in_copies & ~is_common).nonzero()[:SIGNATURES, 0]]
            written = [*sample.written(common[torch.tensor(found[0])]), *sample.written(added)]
            logger.warning(f"{len(found):,} texts are near copies of {written[0][:80]!r}. Their topic is {name!r}.")
            letters.append(Entry(name, LETTER_DEFINITION, tuple(written)))
    return letters
