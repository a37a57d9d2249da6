"""Finding what clauses are about, apart from the side that they take."""

from dataclasses import dataclass

import torch
from torch.nn import functional as F

from ...models.configuration_concept import VERDICT_TOPIC
from .clause_states import Clauses
from .clustering import cluster
from .settings import SETTINGS
from .space import clause_weights

CLAUSES_PER_TOPIC = 70  # different ones; with fewer, there are fewer topics
LEAST_TOPICS = 3
MOST_CHOSEN_TOPICS = 100
# Clauses that judge without saying what. An encoder of many languages finds their like in any of them.
PRAISE = ("great", "excellent", "I loved it", "thank you", "highly recommended", "very good", "will be back")
BLAME = ("terrible", "very disappointing", "the worst", "never again", "this is ridiculous")
VERDICTS = (*PRAISE, "okay", "not bad", *BLAME)


@dataclass(frozen=True)
class Topic:
    prototypes: torch.Tensor  # (prototypes, topic width), of unit length
    threshold: float  # that a clause's nearness to a prototype must pass
    name: str | None = None  # that it keeps; without one, its clauses name it
    is_given: bool = False  # by the user. It then comes before the discovered topics, and training leaves it alone.


def choose_num_topics(clauses: Clauses, sides: int) -> int:
    """Twenty, or fewer for little data, or one for every two sides where there are very many."""
    wanted = min(max(SETTINGS.usual_topics, sides // 2), MOST_CHOSEN_TOPICS)
    distinct = int((1 / clauses.copies).sum())
    return max(LEAST_TOPICS, min(wanted, distinct // CLAUSES_PER_TOPIC))


def nearest_topics(points: torch.Tensor, topics: list[Topic]) -> torch.Tensor:
    """The topic (clauses,) that each of points (clauses, topic width) holds, as the head decides it; -1 for none."""
    margins = [SETTINGS.sharpness_of(t.is_given) * ((points @ t.prototypes.T).amax(1) - t.threshold) for t in topics]
    return torch.stack([torch.zeros(len(points)), *margins], dim=1).argmax(1) - 1


def discover_topics(
    clauses: Clauses, points: torch.Tensor, given: list[Topic], count: int, is_exact: bool, verdicts: Clauses,
    seed: int,
) -> list[Topic]:  # fmt: skip
    """Cluster the clauses that no `given` topic holds, and join the clusters that a person would not tell apart.

    That gives `count` topics if `is_exact`, and otherwise about as many. The largest come first.
    """
    if not count:
        return []
    weights = clause_weights(clauses) * (nearest_topics(points, given) < 0)
    spare = round(SETTINGS.spare_clusters * count)
    prototypes = cluster(F.normalize(points, dim=-1), weights, count + spare, seed)
    nearness, members = (points @ prototypes.T).max(1)
    sizes = torch.bincount(members, weights, len(prototypes))
    every_nearness = torch.stack([nearness, *((points @ topic.prototypes.T).amax(1) for topic in given)]).amax(0)
    threshold = min(float(every_nearness.quantile(SETTINGS.far_share)), SETTINGS.near_enough)

    typical = ((weights > 0) & (nearness >= threshold)).float()
    likeness_to_verdicts = torch.bincount(members, typical * _likeness_to(verdicts, clauses), len(prototypes))
    is_verdict = likeness_to_verdicts > SETTINGS.verdict_likeness * torch.bincount(members, typical, len(prototypes))
    likeness = torch.where(is_verdict[:, None] | is_verdict, 0, prototypes @ prototypes.T)
    likeness[is_verdict[:, None] & is_verdict] = 1
    groups = _join(likeness, count, -1) if is_exact else _join(likeness, 1, SETTINGS.twin_likeness)
    groups.sort(key=lambda group: -float(sizes[group].sum()))
    verdict = next((group for group in groups if is_verdict[group].all()), None)
    if VERDICT_TOPIC in (str(topic.name).casefold() for topic in given):
        verdict = None
    return [Topic(prototypes[group], threshold, VERDICT_TOPIC if group is verdict else None) for group in groups]


def _likeness_to(some: Clauses, clauses: Clauses) -> torch.Tensor:
    """(clauses,) the cosine to the nearest of `some`. One data set is all somewhat alike, so from its middle."""
    if not len(some.words):
        return torch.zeros(len(clauses.words))
    own, others = (F.normalize(each.embeddings, dim=-1) for each in (clauses, some))
    middle = own.mean(0)
    return (F.normalize(own - middle, dim=-1) @ F.normalize(others - middle, dim=-1).T).amax(1)


def guess_tones(clauses: Clauses, praise: Clauses, blame: Clauses) -> torch.Tensor:
    """(clauses,) 1 where a clause is nearer to praise than to blame. It stands in for the sides that labels give."""
    return (_likeness_to(praise, clauses) > _likeness_to(blame, clauses)).long()


def _join(likeness: torch.Tensor, count: int, least: float) -> list[list[int]]:
    """Join the likest groups until `count` are left, or none are `least` alike. Their unlikest members decide."""
    groups = {index: [index] for index in range(len(likeness))}
    likeness = likeness.clone().fill_diagonal_(-torch.inf)
    while len(groups) > count and likeness.max() >= least:
        kept, joined = divmod(int(likeness.argmax()), len(likeness))
        groups[kept] += groups.pop(joined)
        likeness[kept] = likeness[:, kept] = torch.minimum(likeness[kept], likeness[joined])
        likeness[joined] = likeness[:, joined] = -torch.inf
    return list(groups.values())
