"""The concept losses. Each is a scalar that training makes smaller."""

import torch

# Scores are this much flatter than the logits of the topic classifier, so that sparsemax can split a token.
SCORE_TEMPERATURE = 0.5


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


def anchor_loss(scores: torch.Tensor, affinity: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    """Minus the log-probability that a token goes to a concept on the topic of its clause.

    scores and affinity are (batch, tokens, concepts); affinity is 0 for the concept seeded from the token's clause and
    falls with the distance between topics. So "tasty food" may become "bland food" cheaply, but not "slow service". The
    softmax is dense, which gives an unused concept the gradient that the sparse one denies it. weights: (batch, tokens)
    """
    likelihood = ((scores.float() / SCORE_TEMPERATURE).log_softmax(-1) + affinity).logsumexp(-1)
    return -(likelihood * weights).sum() / weights.sum().clamp_min(1e-6)


def balance_loss(importances: torch.Tensor) -> torch.Tensor:
    """How far the concepts' importances (concepts,) are from equal: the KL divergence of their shares from uniform."""
    shares = (importances + 1e-6) / (importances + 1e-6).sum()
    return (shares * (shares * len(shares)).log()).sum()
