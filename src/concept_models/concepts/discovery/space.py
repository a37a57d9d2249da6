"""The space in which clauses about the same thing lie close together, whatever they say of it."""

from dataclasses import dataclass

import torch
from torch.nn import functional as F

from ...models.shared_topics import TOPIC_WIDTH, embed_topics
from .clause_states import Clauses
from .settings import SETTINGS

FULL_CLAUSE_WORDS = 8  # a shorter clause says less about what the topics are


@dataclass(frozen=True)
class TopicSpace:
    projection: torch.Tensor  # (hidden, hidden), the main directions first
    offset: torch.Tensor  # (hidden,)

    def embed(self, clauses: Clauses) -> torch.Tensor:
        """(clauses, topic width), as the model's head computes it."""
        return embed_topics(clauses.frozen_means, clauses.familiarity[:, None], self.projection, self.offset)


def clause_weights(clauses: Clauses) -> torch.Tensor:
    """(clauses,), adding up to 1. A stock phrase is not a topic, however often it is repeated."""
    return F.normalize(clauses.words.clamp(max=FULL_CLAUSE_WORDS) / clauses.copies, p=1, dim=0)


def find_space(clauses: Clauses, clause_sides: torch.Tensor) -> TopicSpace:
    """Take the clauses' main directions, less the one that best tells their sides (clauses,) apart.

    The clauses are not centred. What they have in common is the business that they are about, and a foreign text
    lacks it.
    """
    weights = clause_weights(clauses)
    # A sentence encoder knows topics best in its top layer, but training will change that layer most.
    imitation, offset = imitate(clauses.frozen_means, _spread_out(clauses.embeddings))
    units = F.normalize(clauses.frozen_means @ imitation + offset, dim=-1)

    masses = F.one_hot(clause_sides.unique(return_inverse=True)[1]) * weights[:, None]  # (clauses, sides in use)
    without_tone = torch.eye(units.shape[1])
    if masses.shape[1] > 1:
        side_means = masses.T @ units / masses.sum(0)[:, None]
        tone = torch.linalg.svd(side_means - side_means.mean(0), full_matrices=False).Vh[:1]
        without_tone -= tone.T @ tone

    units = units @ without_tone
    variances, directions = torch.linalg.eigh((units * weights[:, None]).T @ units)
    variances, directions = variances.flip(0), directions.flip(1)
    least = variances[:TOPIC_WIDTH].min().clamp_min(1e-3 * variances[0])
    whitened = without_tone @ directions * variances.clamp_min(least) ** -SETTINGS.whitening
    return TopicSpace((imitation @ whitened).T, offset @ whitened)


def _spread_out(embeddings: torch.Tensor) -> torch.Tensor:
    """Shorten the mean of embeddings (clauses, hidden) if it is most of each, as it is outside sentence encoders.

    Any two clauses would otherwise be so alike that all their topics are joined into one.
    """
    mean, most = embeddings.mean(0), SETTINGS.common_share
    variance = (embeddings - mean).square().sum(1).mean()
    longest = (variance * most / (1 - most)).sqrt()
    if not 0 < longest < mean.norm():
        return embeddings
    return embeddings - mean * (1 - longest / mean.norm())


def imitate(inputs: torch.Tensor, targets: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Ridge regression between two states (clauses, hidden): a linear map (hidden, hidden) and its offset."""
    centred = inputs - inputs.mean(0)
    ridge = SETTINGS.ridge_penalty * len(inputs) * torch.eye(inputs.shape[1])
    imitation = torch.linalg.solve(centred.T @ centred + ridge, centred.T @ (targets - targets.mean(0)))
    return imitation, targets.mean(0) - inputs.mean(0) @ imitation
