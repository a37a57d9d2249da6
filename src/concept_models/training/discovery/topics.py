"""Finding what clauses are about, apart from the side that they take."""

from dataclasses import dataclass

import torch
from torch.nn import functional as F

from ...models.topic_attention import TOPIC_WIDTH
from ..recipe import TopicRecipe
from .clauses import Clauses
from .clustering import cluster
from .sides import Sides


@dataclass(frozen=True)
class Topics:
    """The weights of `TopicAttention` that say what each concept is about."""

    centre: torch.Tensor  # (hidden,)
    projection: torch.Tensor  # (topic width, hidden)
    prototypes: torch.Tensor  # (concepts, topic width)
    concept_sides: list[int]


def find_topics(
    clauses: Clauses, sides: Sides, count: int, named: list[Clauses], recipe: TopicRecipe, seed: int
) -> Topics:
    """Cluster the clauses into `count` concepts. The first ones stay near the example phrases in `named`."""
    masses = sides.of(clauses)  # (clauses, sides)
    if sides.on_one_scale:
        # Loud praise would otherwise take every topic, and leave none for price or noise.
        masses = (masses > 0).float()
    masses = masses / clauses.copies[:, None]  # a stock phrase is not a topic, however often it is repeated
    centre, projection = _topic_space(clauses, masses, 1 if sides.on_one_scale else len(sides) - 1, recipe)

    def embed(some: Clauses) -> torch.Tensor:
        return F.normalize((some.frozen_means - centre) @ projection.T, dim=-1)

    points = embed(clauses)
    pins = torch.cat([points[:0], *(embed(phrases).mean(0, keepdim=True) for phrases in named)])
    concept_sides = [int(sides.of(phrases).sum(0).argmax()) for phrases in named]
    sizes = torch.bincount(torch.tensor(concept_sides, dtype=torch.long), minlength=len(sides))
    while len(concept_sides) < count:
        concept_sides.append(int(sizes.argmin()))
        sizes[concept_sides[-1]] += 1

    prototypes = torch.zeros(count, TOPIC_WIDTH)
    if sides.on_one_scale:
        size = max(len(named), *map(concept_sides.count, range(len(sides))))
        shared = cluster(points, masses.sum(1), size, seed, pins)
        nearest = (points @ shared.T).argmax(1)
    for side in sorted(set(concept_sides)):
        concepts = [concept for concept in range(count) if concept_sides[concept] == side]
        pinned = [concept for concept in concepts if concept < len(named)]
        if sides.on_one_scale:
            by_use = torch.bincount(nearest, masses[:, side], len(shared)).argsort(descending=True, stable=True)
            chosen = [*pinned, *(topic for topic in by_use.tolist() if topic not in pinned)]
            prototypes[concepts] = shared[chosen[: len(concepts)]]
        else:
            prototypes[concepts] = cluster(points, masses[:, side], len(concepts), seed, pins[pinned])
    return Topics(centre, projection, prototypes, concept_sides)


def _topic_space(
    clauses: Clauses, masses: torch.Tensor, side_directions: int, recipe: TopicRecipe
) -> tuple[torch.Tensor, torch.Tensor]:
    """The centre and projection that keep the main directions of the clauses, less those that tell the sides apart."""
    weights = masses.sum(1) / masses.sum()
    means, centre = clauses.frozen_means, weights @ clauses.frozen_means
    to_embedding = _imitate_top_layer(clauses, recipe.ridge_penalty)
    units = F.normalize((means - centre) @ to_embedding, dim=-1)
    side_means = masses.T @ units / masses.sum(0).clamp_min(1e-9)[:, None]
    telling = torch.linalg.svd(side_means - side_means.mean(0), full_matrices=False).Vh[:side_directions]
    telling = telling[: means.shape[1] // 2]  # with very many sides, something must be left to be about
    without_sides = torch.eye(means.shape[1]) - telling.T @ telling

    units = units @ without_sides
    variances, directions = torch.linalg.eigh((units * weights[:, None]).T @ units)
    variances, directions = variances[-TOPIC_WIDTH:], directions[:, -TOPIC_WIDTH:]
    gains = torch.where(variances > 1e-6, variances**-recipe.whitening, 0)
    projection = (to_embedding @ without_sides @ directions * gains).T
    return centre, F.pad(projection, (0, 0, 0, TOPIC_WIDTH - len(projection)))  # for an encoder narrower than that


def _imitate_top_layer(clauses: Clauses, penalty: float) -> torch.Tensor:
    """A linear map (hidden, hidden) from a clause's frozen mean to its untuned embedding.

    A sentence encoder knows topics best in its top layer, but training will change that layer.
    """
    inputs, targets = (values - values.mean(0) for values in (clauses.frozen_means, clauses.embeddings))
    ridge = penalty * len(inputs) * torch.eye(inputs.shape[1])
    return torch.linalg.solve(inputs.T @ inputs + ridge, inputs.T @ targets)
