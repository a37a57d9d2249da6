"""Topics that the user gives: by a few example phrases, or as categories of some rows."""

import torch
from torch.nn import functional as F

from ..fitting import minimize
from .clause_states import Clauses
from .space import clause_weights
from .topics import Topic

NEIGHBOURS = 20  # a described topic moves halfway to this many of the nearest clauses
REACH = 0.62  # of those neighbours' nearness is enough to hold it
LEAST_NEARNESS = 0.35  # so that a topic which the texts do not have stays empty

NAME_ROWS = 2  # a category's name counts as this many of its rows
SURE_SHARE = 0.6  # of the clauses that a category should have are taken for its own, though unlabelled
LOGIT_SCALE = 12.0
PENALTY = 0.1
FOLDS = 5
LEAST_THRESHOLD = 0.1  # a foreign clause lies near zero, and must not pass for a category that most texts have
SLACK = 1.1  # a clause may hold the topic and still count for too little to be present


def described_topic(phrases: torch.Tensor, points: torch.Tensor) -> Topic:
    """From the topics of its example phrases, and those of the data's clauses: each (any, topic width)."""
    description = F.normalize(F.normalize(phrases, dim=-1).mean(0), dim=0)
    distinct = points.round(decimals=3).unique(dim=0)
    count = min(NEIGHBOURS, len(distinct) // NEIGHBOURS + 1)
    neighbours = distinct[(distinct @ description).topk(count).indices]
    prototype = F.normalize(description + F.normalize(neighbours.mean(0), dim=0), dim=0)
    threshold = max(LEAST_NEARNESS, REACH * float((neighbours @ prototype).mean()))
    return Topic(prototype[None], threshold, is_given=True)


def category_topics(
    names: list[str], name_points: torch.Tensor, held: dict[int, torch.Tensor], clauses: Clauses, points: torch.Tensor
) -> list[Topic]:
    """A topic for each category. A row says which categories a text has, but not which of its clauses has them.

    Args:
        name_points: (categories, topic width) where the names themselves lie.
        held: By the place of a labelled text among `clauses.texts`: 1 for each of its categories (categories,).
        points: (clauses, topic width)
    """
    targets, is_labelled = (
        torch.zeros(clauses.text_count, len(names)),
        torch.zeros(clauses.text_count, dtype=torch.bool),
    )
    targets[list(held)], is_labelled[list(held)] = torch.stack(list(held.values())), True
    is_labelled &= clauses.text_words > 0

    # A fit is too sure of its own rows, so the thresholds come from rows that it has not seen.
    folds = is_labelled.cumsum(0) % FOLDS
    unseen = torch.zeros(len(points), len(names))
    for fold in range(FOLDS):
        prototypes = _fit(name_points, targets, is_labelled & (folds != fold), clauses, points)
        in_fold = (folds == fold)[clauses.texts]
        unseen[in_fold] = points[in_fold] @ prototypes.T
    own, texts = _of_texts(is_labelled, clauses)
    thresholds = _match_shares(unseen[own], texts, targets[is_labelled])
    prototypes = _fit(name_points, targets, is_labelled, clauses, points)
    return [Topic(prototypes[at, None], float(thresholds[at]), name, True) for at, name in enumerate(names)]


def _of_texts(chosen: torch.Tensor, clauses: Clauses) -> tuple[torch.Tensor, torch.Tensor]:
    """Which clauses lie in the `chosen` texts (texts,), and for those, their text's place among the chosen."""
    own = chosen[clauses.texts]
    return own, (chosen.cumsum(0) - 1)[clauses.texts[own]]


def _best_in_text(scores: torch.Tensor, texts: torch.Tensor, count: int) -> torch.Tensor:
    """(clauses, categories) -> (count, categories)"""
    places = texts[:, None].expand_as(scores)
    return scores.new_zeros(count, scores.shape[1]).scatter_reduce(0, places, scores, "amax", include_self=False)


def _fit(
    name_points: torch.Tensor, targets: torch.Tensor, chosen: torch.Tensor, clauses: Clauses, points: torch.Tensor
) -> torch.Tensor:
    """Prototypes (categories, topic width), from the `chosen` texts' targets and from all the clauses."""
    weights = clause_weights(clauses)
    middle = weights @ points
    named = NAME_ROWS * F.normalize(F.normalize(name_points, dim=-1) - middle, dim=-1)
    if not chosen.any():
        return F.normalize(named, dim=-1)
    own, texts = _of_texts(chosen, clauses)
    seen, targets = points[own], targets[chosen]

    # Start from all the clauses of a category's texts, and then keep the one of each text that fits best.
    members = targets[texts]
    for _ in range(3):
        prototypes = F.normalize(members.T @ (seen - middle) + named, dim=-1)
        scores = seen @ prototypes.T
        members = targets[texts] * (scores >= _best_in_text(scores, texts, len(targets))[texts])

    # Few rows leave that noisy, so it moves halfway to the nearest of all the clauses.
    scores = points @ prototypes.T
    shares = SURE_SHARE * targets.sum(0) / len(seen)
    margins = scores - torch.stack([column.quantile(1 - share) for column, share in zip(scores.T, shares, strict=True)])
    sure = (margins > 0) & (margins >= margins.amax(1, keepdim=True))
    prototypes = F.normalize(prototypes + F.normalize((sure * weights[:, None]).T @ (points - middle), dim=-1), dim=-1)

    # The more rows there are, the further a logistic regression may move from there.
    change = torch.zeros_like(prototypes, requires_grad=True)
    bias = torch.full([len(prototypes)], -LOGIT_SCALE / 3, requires_grad=True)

    def loss() -> torch.Tensor:
        logits = _best_in_text(seen @ (LOGIT_SCALE * prototypes + change).T, texts, len(targets)) + bias
        return F.binary_cross_entropy_with_logits(logits, targets, reduction="sum") + PENALTY * change.square().sum()

    minimize([change, bias], loss)
    return F.normalize(LOGIT_SCALE * prototypes + change.detach(), dim=-1)


def _match_shares(scores: torch.Tensor, texts: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """Thresholds (categories,) at which each category wins a clause in as many texts as people gave it."""
    thresholds = torch.full([targets.shape[1]], torch.inf)
    if not len(targets):
        return thresholds.fill_(LEAST_NEARNESS)
    shares = (SLACK * targets.mean(0)).clamp(max=1)
    for _ in range(4):  # each threshold depends on those of its rivals
        for category, share in enumerate(shares):
            thresholds[category] = torch.inf
            rivals = (scores - thresholds).amax(1, keepdim=True).clamp_min(0)
            best = _best_in_text(scores[:, category, None] - rivals, texts, len(targets))
            thresholds[category] = best.quantile(1 - share).clamp_min(LEAST_THRESHOLD)
    return thresholds
