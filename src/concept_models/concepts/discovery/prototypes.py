"""Step 4, before the first training step: from words and sorted clauses to a prototype for each topic."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch.nn import functional as F

from ...data.codebook import Entry, Example
from ...errors import InputError
from ...models.configuration_concept import OTHER
from ..fitting import minimize
from .sample import Pool, Sample

SPREADING_STEPS = 3
LEAST_NEARNESS = 0.2  # a clause that is this near to no definition is about none
GUESSED_CLAUSES = 200  # all the guesses together weigh as much as this many sorted clauses
MOST_GUESS_WEIGHT = 0.5  # of one sorted clause, where the clauses are few
PENALTY = 0.05
CONFIDENCE = 2.0  # times the logits of the fit. Its penalty makes it unsure, and training would copy that.

Part = tuple[torch.Tensor, torch.Tensor, torch.Tensor | float]


class Pulls(NamedTuple):
    """How hard two of the paper's losses act on a definition, where the definition itself holds with 1."""

    consistency: float  # towards the clauses that it names
    distinctiveness: float  # away from its nearest rival


@dataclass(frozen=True)
class Prototypes:
    """The head's weights of these names."""

    weight: torch.Tensor  # (topics, hidden)
    bias: torch.Tensor  # (topics,)

    @classmethod
    def blank(cls, topics: int, hidden: int) -> "Prototypes":
        return cls(torch.zeros(topics, hidden), torch.zeros(topics))

    def logits(self, features: torch.Tensor) -> torch.Tensor:
        """(clauses, hidden) -> (clauses, topics)"""
        return F.linear(features, self.weight, self.bias)


@dataclass(frozen=True)
class Sorted:
    """Clauses whose topics are known."""

    features: torch.Tensor  # (clauses, hidden)
    keys: torch.Tensor  # (clauses,)
    topics: torch.Tensor  # (clauses,)

    @classmethod
    def of_groups(cls, pool: Pool, groups: Mapping[int, torch.Tensor]) -> "Sorted":
        """From the indices of each topic's clauses in the pool."""
        pairs = [(clause, topic) for topic, members in groups.items() for clause in members.tolist()]
        clauses, topics = torch.tensor(pairs, dtype=torch.long).reshape(-1, 2).unbind(1)
        return cls(pool.features[clauses], pool.keys[clauses], topics)


class ExampleClauses:
    """An example says which topic a text has, but not which of its clauses has it."""

    def __init__(self, sample: Sample, examples: Sequence[Example], names: Sequence[str]) -> None:
        places = {text: at for at, text in enumerate(dict.fromkeys(example.text for example in examples))}
        ids = {name: topic for topic, name in enumerate(names)}
        self._clauses = sample.read(list(places))
        self._features, self._other = sample.features(self._clauses), ids[OTHER]
        self._pairs = [(places[example.text], ids[example.topic]) for example in examples]
        self._topic_count = len(names)

    def means(self) -> torch.Tensor:
        """(topics, hidden): the direction of each topic's examples, or zero if it has none."""
        texts, topics = torch.tensor(self._pairs, dtype=torch.long).reshape(-1, 2).unbind(1)
        directions = self._clauses.text_directions(self._features)[texts]
        totals = directions.new_zeros(self._topic_count, directions.shape[1]).index_add_(0, topics, directions)
        return F.normalize(totals, dim=-1)

    def sort(self, directions: torch.Tensor) -> Sorted:
        """A topic takes the clause that is nearest to its direction (topics, hidden). "Other" takes them all."""
        bounds = torch.searchsorted(self._clauses.texts, torch.arange(self._clauses.text_count + 1)).tolist()
        nearness, chosen = self._features @ directions.T, []
        for text, topic in self._pairs:
            own = range(bounds[text], bounds[text + 1])
            if own and topic != self._other:
                own = own[int(nearness[own.start : own.stop, topic].argmax()) :][:1]
            chosen += [(clause, topic) for clause in own]
        clauses, topics = torch.tensor(chosen, dtype=torch.long).reshape(-1, 2).unbind(1)
        return Sorted(self._features[clauses], self._clauses.keys[clauses], topics)


def examples_of(codebook: Sequence[Entry]) -> list[Example]:
    return [Example(text, entry.name) for entry in codebook for text in entry.examples]


def embed_definitions(sample: Sample, codebook: Sequence[Entry]) -> torch.Tensor:
    """(topics, hidden)"""
    names = sample.embed([entry.name for entry in codebook])
    defined = sample.embed([f"{entry.name}: {entry.definition}".rstrip(": ") for entry in codebook])
    for entry, vector in zip(codebook, defined, strict=True):
        if not (vector.any() or entry.examples):
            raise InputError(f"The topic {entry.name!r} is described by no word. Give it a definition or examples.")
    return F.normalize(names + defined, dim=-1)


def nearest_topics(features: torch.Tensor, directions: torch.Tensor, other: int) -> torch.Tensor:
    """(clauses,) for features (clauses, hidden) and directions (topics, hidden)."""
    nearness, topics = (features @ directions.T).max(1)
    return torch.where(nearness >= LEAST_NEARNESS, topics, other)


def spread(sample: Sample, seeds: torch.Tensor, other: int, pulls: Pulls) -> torch.Tensor:
    """Draw each of the seeds (topics, hidden) to the clauses that it names, and return where they end up.

    A definition is not worded as people write. With the clauses' topics held still, each step is the exact minimum of
    the three losses in cosines: to the definition, to the topic's clauses, and against the nearest other topic.
    """
    pool, directions = sample.pool, seeds
    for _ in range(SPREADING_STEPS):
        topics = nearest_topics(pool.features, directions, other)
        totals = torch.zeros_like(seeds).index_add_(0, topics, pool.features * pool.weights[:, None])
        totals[other] = 0  # what fits nothing has nothing in common
        rivals = directions[(directions @ directions.T).fill_diagonal_(-torch.inf).argmax(1)]
        drawn = seeds + pulls.consistency * F.normalize(totals, dim=-1) - pulls.distinctiveness * rivals
        directions = F.normalize(drawn, dim=-1)
    return directions


def guess_weights(sample: Sample, total: float = GUESSED_CLAUSES) -> torch.Tensor:
    """(pool clauses,)"""
    weights = sample.pool.weights
    return (total * weights / weights.sum()).clamp(max=MOST_GUESS_WEIGHT)


def fit_prototypes(parts: Sequence[Part], start: Prototypes) -> Prototypes:
    """A logistic regression, which a penalty keeps near `start`.

    Each part has features (clauses, hidden), their topics (clauses,) or their shares of each (clauses, topics), and
    their weights.
    """
    features = torch.cat([features for features, _, _ in parts])
    topics = torch.cat([own if own.dim() == 2 else F.one_hot(own, len(start.bias)).float() for _, own, _ in parts])
    weights = torch.cat([torch.ones(len(features)) * weight for features, _, weight in parts])
    first_logits = start.logits(features) / CONFIDENCE
    change, shift = (torch.zeros_like(part, requires_grad=True) for part in (start.weight, start.bias))

    def loss() -> torch.Tensor:
        errors = F.cross_entropy(first_logits + F.linear(features, change, shift), topics, reduction="none")
        return (weights @ errors + PENALTY * (change.square().sum() + shift.square().sum())) / weights.sum()

    minimize([change, shift], loss)
    return Prototypes(start.weight + CONFIDENCE * change.detach(), start.bias + CONFIDENCE * shift.detach())
