"""The concepts of models in format 2. Each has a side and a prototype of its own, and a clause always has a topic."""

import torch
from torch import nn
from torch.nn import functional as F

from .clauses import TokenRoles, part_totals
from .configuration_concept import ConceptHeadConfig
from .slot_attention import sparsemax, strongest_means

TOPIC_WIDTH = 48


class TopicAttention(nn.Module):
    """A word's attention on a concept is a product of three shares.

    The word's gate says how much it counts. Its clause's side says which labels the clause speaks for. Its clause's
    topic says what the clause is about. The labels train the first two; the topic comes from frozen layers.
    """

    projection: torch.Tensor  # (topic width, hidden)
    centre: torch.Tensor  # (hidden,)
    sharpness: torch.Tensor  # () multiplies the cosines before sparsemax

    def __init__(self, config: ConceptHeadConfig) -> None:
        super().__init__()
        assert config.concept_sides
        hidden_size, concept_sides = config.encoder.hidden_size, config.concept_sides
        concepts, sides = len(concept_sides), max(concept_sides) + 1
        self.concept_sides = list(concept_sides)
        self.word_gate = nn.Linear(hidden_size, 1)
        self.side_scores = nn.Linear(hidden_size, sides)
        self.prototypes = nn.Parameter(torch.empty(concepts, TOPIC_WIDTH))
        # What each concept adds to the word's gate. It is zero until a judge's highlights train it.
        self.prototype_gates = nn.Linear(hidden_size, concepts)
        self.register_buffer("projection", torch.empty(TOPIC_WIDTH, hidden_size))
        self.register_buffer("centre", torch.empty(hidden_size))
        self.register_buffer("sharpness", torch.empty(()))
        self._rivals = [[c for c in range(concepts) if concept_sides[c] == side] for side in sorted(set(concept_sides))]
        self._state_widths = [hidden_size, TOPIC_WIDTH, sides]

    def read(self, tuned: torch.Tensor, frozen: torch.Tensor, roles: TokenRoles) -> torch.Tensor:
        """Each token's tuned state, its clause's topic and its clause's side shares, joined on the last axis.

        tuned and frozen are normalised states (batch, tokens, hidden).
        """
        votes, clause_starts = roles.votes, roles.phrases.clause_starts
        projected = F.linear(frozen - self.centre, self.projection).float()
        topics = F.normalize(part_totals(projected * votes[..., None], clause_starts), dim=-1)
        # One side for the whole clause, or "great" would keep its own in "less than great".
        voices = self.word_gate(tuned).float().sigmoid() * votes[..., None]
        side_totals = part_totals(voices * self.side_scores(tuned).float(), clause_starts)
        sides = (side_totals / (part_totals(voices, clause_starts) + 1e-6)).softmax(-1)
        return torch.cat([tuned, topics.to(tuned.dtype), sides.to(tuned.dtype)], dim=-1)

    def parts(self, states: torch.Tensor) -> tuple[torch.Tensor, ...]:
        """The three things that `read` joined."""
        return states.split(self._state_widths, dim=-1)

    def scores(self, states: torch.Tensor) -> torch.Tensor:
        """What `read` gave (..., width) -> how near each concept's topic is (..., concepts)."""
        _, topics, _ = self.parts(states)
        return self.sharpness.float() * F.linear(topics, F.normalize(self.prototypes, dim=-1)).float()

    def attention(self, states: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        """Each token's attention (..., concepts). It sums to at most 1."""
        tuned, _, sides = self.parts(states)
        gates = (self.word_gate(tuned) + self.prototype_gates(tuned)).float().sigmoid()
        return gates * sides[..., self.concept_sides].float() * self._topic_shares(scores)

    def _topic_shares(self, scores: torch.Tensor) -> torch.Tensor:
        """The concepts of one side compete with one another. (..., concepts) -> (..., concepts)"""
        order, shares = [], []
        for size in sorted(set(map(len, self._rivals))):  # sides of one size go together, since there may be hundreds
            concepts = [concept for rivals in self._rivals if len(rivals) == size for concept in rivals]
            order += concepts
            shares.append(sparsemax(scores[..., concepts].unflatten(-1, (-1, size))).flatten(-2))
        return torch.cat(shares, dim=-1)[..., sorted(range(len(order)), key=order.__getitem__)]

    def concept_vectors(self) -> torch.Tensor:
        """(concepts, topic width)"""
        return F.normalize(self.prototypes, dim=-1)

    def top_features(self, states: torch.Tensor, attention: torch.Tensor, k: int) -> torch.Tensor:
        """Eq. 2 for the `k` texts that activate each concept most, strongest first: (concepts, k, topic width).

        A feature lies halfway between the prototype and the text's topic. The regularisers therefore have no weights
        to work on but the prototypes, which prediction uses.
        """
        _, topics, _ = self.parts(states)
        pooled = strongest_means(topics, attention, k).detach()
        return F.normalize(pooled + self.concept_vectors()[:, None], dim=-1)
