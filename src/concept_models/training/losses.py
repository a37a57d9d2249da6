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
    distances = torch.cdist(centres, centres, compute_mode="donot_use_mm_for_euclid_dist")
    nearest = distances.masked_fill(~are_rivals, torch.inf).amin(1)
    return -nearest[are_rivals.any(1)].sum() / len(centres)


def importance(activations: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    """Eq. 8: activations (batch, concepts) and the classifier's weight (labels, concepts) -> (concepts,)"""
    return activations.mean(0) * weight.abs().sum(0)


def comprehensibility_loss(
    attention: torch.Tensor, highlights: torch.Tensor, judged: torch.Tensor, importances: torch.Tensor
) -> torch.Tensor:
    """Eq. 9: the importance-weighted squared error between each concept's attention and the judge's highlights.

    attention, highlights and judged are (batch, concepts, tokens); `judged` marks the real tokens that the judge read
    for that concept. The error is averaged over those tokens, then over the concept's exemplars in the batch.
    """
    tokens = judged.sum(-1)  # (batch, concepts)
    errors = ((attention - highlights).square() * judged).sum(-1) / tokens.clamp_min(1)
    return (importances.detach() * errors.sum(0) / (tokens > 0).sum(0).clamp_min(1)).mean()
