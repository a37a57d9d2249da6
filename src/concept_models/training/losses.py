"""The paper's three concept losses, in the two forms that the two heads need. Training makes each smaller."""

from typing import NamedTuple

import torch
from torch.nn import functional as F


class ConceptLosses(NamedTuple):
    consistency: torch.Tensor
    distinctiveness: torch.Tensor
    comprehensibility: torch.Tensor


# The default recipe, whose topics are those of a codebook.


def topic_consistency_loss(nearness: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """Eq. 3: how far each phrase lies from its topic's prototype, as half the squared distance.

    nearness and targets: (..., topics) -> (...)
    """
    return (targets * (1 - nearness)).sum(-1)


def topic_distinctiveness_loss(directions: torch.Tensor) -> torch.Tensor:
    """Eq. 4: minus the distance from each prototype (topics, hidden) to the nearest other one.

    The mean over all pairs would hardly notice two topics that are the same, and those are the ones to part.
    """
    nearest = (directions @ directions.T).detach().fill_diagonal_(-torch.inf).argmax(1)
    return -(directions - directions[nearest]).norm(dim=1).mean()


def topic_comprehensibility_loss(scores: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """Eq. 9: how far each phrase's topic is from the one that the codebook gives it.

    A share of a topic is nearly always 0 or 1, where the paper's squared error has no slope, so this is the
    cross-entropy. scores and targets: (..., topics) -> (...)
    """
    return -(targets * F.log_softmax(scores, dim=-1)).sum(-1)


# The paper's recipe, whose concepts are slots.


def _mean_distance(points: torch.Tensor) -> torch.Tensor:
    """Mean Euclidean distance between different points: (..., points, hidden) -> (...)."""
    count, points = points.shape[-2], points.float()
    # Not `cdist`, which has no backward pass on Apple's GPU before torch 2.13.
    totals = [(points[..., at + 1 :, :] - points[..., at, None, :]).norm(dim=-1).sum(-1) for at in range(count)]
    return 2 * torch.stack(totals).sum(0) / max(1, count * (count - 1))


def consistency_loss(features: torch.Tensor) -> torch.Tensor:
    """Eq. 3: how far a concept's features lie apart among its top k texts. features: (concepts, k, hidden)

    This and Eq. 4 use plain distances, as the authors' code does, where the paper squares them.
    """
    return _mean_distance(features).mean()


def distinctiveness_loss(features: torch.Tensor) -> torch.Tensor:
    """Eq. 4: minus the distance between different concepts' mean features. features: (concepts, k, hidden)"""
    return -_mean_distance(features.mean(1))


def slot_losses(features: torch.Tensor) -> ConceptLosses:
    """Slots meet the comprehensibility loss only in `enhance`, once a judge has highlighted words."""
    return ConceptLosses(consistency_loss(features), distinctiveness_loss(features), features.new_zeros(()))


def comprehensibility_loss(attention: torch.Tensor, wanted: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    """Eq. 9: the squared error between a concept's attention and the judge's target, weighted by importance.

    All are (tokens,), and each token is judged for one concept.
    """
    return (weights.detach() * (attention - wanted).square()).mean()
