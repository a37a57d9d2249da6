"""The concept losses. Each is a scalar that training makes smaller."""

import torch


def _mean_distance(points: torch.Tensor) -> torch.Tensor:
    """Mean Euclidean distance between different points: (..., points, hidden) -> (...)."""
    count = points.shape[-2]
    # cdist's exact mode, unlike the square root of a matrix product, has a finite gradient where two points meet.
    distances = torch.cdist(points.float(), points.float(), compute_mode="donot_use_mm_for_euclid_dist")
    return distances.sum((-2, -1)) / max(1, count * (count - 1))


def consistency_loss(features: torch.Tensor) -> torch.Tensor:
    """Eq. 3: how far a concept's features lie apart among its top k texts. features: (concepts, k, hidden)

    This and Eq. 4 use plain distances, as the authors' code does, where the paper squares them.
    """
    return _mean_distance(features).mean()


def distinctiveness_loss(features: torch.Tensor) -> torch.Tensor:
    """Eq. 4: minus the distance between different concepts' mean features. features: (concepts, k, hidden)"""
    return -_mean_distance(features.mean(1))


def rival_distinctiveness_loss(features: torch.Tensor, sides: torch.Tensor) -> torch.Tensor:
    """Eq. 4 between each concept and its nearest rival on the same side. features: (concepts, k, width)

    The mean over all pairs hardly notices two concepts that are the same, and those are the ones to part.
    """
    centres = features.mean(1).float()
    are_rivals = (sides[:, None] == sides).fill_diagonal_(False)
    # Only the nearest need a gradient, and there may be a million pairs.
    nearest = torch.cdist(centres.detach(), centres.detach()).masked_fill(~are_rivals, torch.inf).argmin(1)
    distances = (centres - centres[nearest]).norm(dim=1)
    return -(distances * are_rivals.any(1)).sum() / len(centres)


def comprehensibility_loss(attention: torch.Tensor, wanted: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    """Eq. 9: the squared error between a concept's attention and the judge's target, weighted by importance.

    All are (tokens,), and each token is judged for one concept.
    """
    return (weights.detach() * (attention - wanted).square()).mean()
