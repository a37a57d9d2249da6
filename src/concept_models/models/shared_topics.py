"""The default recipe's concepts. Each is one topic on one side, and all sides share the topics."""

from typing import NamedTuple

import torch
from torch import nn
from torch.nn import functional as F

from .clauses import Phrases, TokenRoles, part_totals
from .configuration_concept import ConceptHeadConfig
from .placement import send
from .slot_attention import sparsemax, strongest_means

TOPIC_WIDTH = 64
MOST_WORDING_WEIGHTS = 2**21
PAIR_MULTIPLIERS = (40_503, 1_000_003)  # of the hash that gives a pair of tokens its row; part of the format
# Shares are nearly always 0 or 1, and so have no slope. Gradients take those of scores this much smaller.
SOFTENING = 0.05


class TokenStates(NamedTuple):
    """All that the head knows of each token. Every field is (..., width)."""

    tuned: torch.Tensor  # its state in the top layer
    topics: torch.Tensor  # what its phrase is about; shorter, the less that is like the training texts
    sides: torch.Tensor  # its phrase's share of each side
    wording: torch.Tensor  # the attention on each side that it gets for its phrase's words and word pairs


def wording_rows(input_ids: torch.Tensor, clause_starts: torch.Tensor, rows: int) -> torch.Tensor:
    """The rows of the wording table (batch, tokens, 2) for each token, and for its pair with the one before it."""
    before = F.pad(input_ids + 1, (1, 0))[:, :-1] * ~clause_starts
    pairs = input_ids * PAIR_MULTIPLIERS[0] + (before + 1) * PAIR_MULTIPLIERS[1]
    return torch.stack([input_ids, pairs], dim=-1) % rows


def embed_topics(
    means: torch.Tensor, familiarity: torch.Tensor, projection: torch.Tensor, offset: torch.Tensor
) -> torch.Tensor:
    """A phrase's mean frozen state (..., hidden) and mean familiarity (..., 1) -> (..., topic width).

    The length is taken over all directions, so a phrase that lies outside the main ones is near no prototype.
    """
    directions = F.normalize(F.linear(means.to(projection.dtype), projection, offset).float(), dim=-1)
    return directions[..., :TOPIC_WIDTH] * familiarity


def phrase_means(values: torch.Tensor, weights: torch.Tensor, phrases: Phrases) -> torch.Tensor:
    """For each token, the mean of `values` (batch, tokens, any) over its phrase, by `weights` (batch, tokens)."""
    return phrases.totals(values.float() * weights[..., None]) / (phrases.totals(weights)[..., None] + 1e-6)


class SharedTopics(nn.Module):
    """A word's attention on a concept is its attention on the concept's side, if its phrase is of the concept's topic.

    The labels train the word's gate and its phrase's side. The topic comes from frozen layers: it is that of the
    prototype whose threshold the phrase passes by most. A phrase that passes none goes to the side's "other".
    """

    projection: torch.Tensor  # (hidden, hidden), the main directions first
    offset: torch.Tensor  # (hidden,)
    familiarity: torch.Tensor  # (vocabulary,) from near 0, for a token that the training texts lack, to 1
    thresholds: torch.Tensor  # (prototypes,)
    sharpness: torch.Tensor  # (prototypes,) multiplies the distance past the threshold before sparsemax
    is_given: torch.Tensor  # (prototypes,) 1 where the user described it, so that no loss may move it
    wording: torch.Tensor  # (rows, sides) zero, unless the words help on the validation data
    relevance: torch.Tensor  # over a phrase's mean tuned state, its topic and a 1. At -1, it counts for nothing.

    def __init__(self, config: ConceptHeadConfig) -> None:
        super().__init__()
        assert config.concept_sides and config.side_names and config.num_prototypes and config.concept_prototypes
        hidden_size, vocabulary = config.encoder.hidden_size, config.encoder.vocab_size
        sides, prototypes = len(config.side_names), config.num_prototypes
        self._sides = torch.tensor(config.concept_sides, device="cpu")  # also while a model loads on "meta"
        self.word_gate = nn.Linear(hidden_size, 1)
        self.side_scores = nn.Linear(hidden_size, sides)
        self.prototypes = nn.Parameter(torch.empty(prototypes, min(TOPIC_WIDTH, hidden_size)))
        # What each concept adds to the word's gate. Training leaves it at zero, but some saved models use it.
        self.prototype_gates = nn.Linear(hidden_size, len(config.concept_sides))
        self.register_buffer("projection", torch.empty(hidden_size, hidden_size))
        self.register_buffer("offset", torch.empty(hidden_size))
        self.register_buffer("familiarity", torch.empty(vocabulary))
        for name in ("thresholds", "sharpness", "is_given"):
            self.register_buffer(name, torch.empty(prototypes))
        self.register_buffer("wording", torch.empty(min(4 * vocabulary, MOST_WORDING_WEIGHTS // sides), sides))
        self.register_buffer("relevance", torch.empty(hidden_size + self.prototypes.shape[1] + 1))
        self._state_widths = [hidden_size, self.prototypes.shape[1], sides, sides]
        self._side_floor = config.side_floor
        self._routes = _routes(config.concept_prototypes, config.concept_sides, prototypes)

    def read(self, tuned: torch.Tensor, frozen: torch.Tensor, roles: TokenRoles) -> torch.Tensor:
        """The fields of `TokenStates`, joined on the last axis, from normalised states (batch, tokens, hidden)."""
        input_ids, votes, phrases = roles
        # A word counts by its familiarity, so that a name or a code does not decide what a phrase is about.
        familiarity = self.familiarity[input_ids.clamp(max=len(self.familiarity) - 1)].float()
        means = phrase_means(frozen, votes * familiarity, phrases)
        mean_familiarity = phrase_means(familiarity[..., None], votes, phrases)
        topics = embed_topics(means, mean_familiarity, self.projection, self.offset)
        # One side for the whole phrase, or "great" would keep its own in "less than great".
        voices = self.word_gate(tuned)[..., 0].float().sigmoid() * votes
        sides = phrase_means(self.side_scores(tuned), voices, phrases).softmax(-1)
        if not self.training:  # a side can be learned only from its traces, but they would clutter an explanation
            sides = F.normalize((sides - self._side_floor * sides.amax(-1, keepdim=True)).relu(), p=1, dim=-1)
        wording = self._wording_attention(input_ids, votes, phrases)
        counted = (1 + self._relevance(tuned.detach(), topics.detach(), roles)).clamp(0, 1)
        return torch.cat([part.to(tuned.dtype) for part in (tuned, topics, sides * counted, wording * counted)], dim=-1)

    def _relevance(self, tuned: torch.Tensor, topics: torch.Tensor, roles: TokenRoles) -> torch.Tensor:
        """(batch, tokens, 1)"""
        for_tuned, for_topics, bias = self.relevance.float().split([tuned.shape[-1], topics.shape[-1], 1])
        of_words = (tuned.float() * for_tuned).sum(-1, keepdim=True)
        return phrase_means(of_words, roles.votes, roles.phrases) + (topics * for_topics).sum(-1, keepdim=True) + bias

    def _wording_attention(self, input_ids: torch.Tensor, votes: torch.Tensor, phrases: Phrases) -> torch.Tensor:
        """(batch, tokens, sides): a phrase's net evidence for a side, shared among the words that speak for it."""
        rows = wording_rows(input_ids, phrases.clause_starts, len(self.wording))
        evidence = self.wording[rows].float().sum(2) * phrases.in_text[..., None]
        claims = (evidence.relu() + 1e-3) * (votes > 0)[..., None]
        shares = claims / (part_totals(claims * votes[..., None], phrases.starts) + 1e-6)
        net = part_totals(evidence, phrases.starts).relu()
        # Words speak a little for many sides, but only those above half of the strongest are worth showing.
        return shares * (2 * net - net.amax(-1, keepdim=True)).relu()

    def parts(self, states: torch.Tensor) -> TokenStates:
        """What `read` joined."""
        return TokenStates(*states.split(self._state_widths, dim=-1))

    def _directions(self) -> torch.Tensor:
        directions = F.normalize(self.prototypes.float(), dim=-1)
        return torch.where(self.is_given[:, None] > 0, directions.detach(), directions)

    def scores(self, states: torch.Tensor) -> torch.Tensor:
        """What `read` gave (..., width) -> how far each token's phrase is past each threshold (..., prototypes)."""
        with torch.autocast(states.device.type, enabled=False):  # the sharpness would magnify any rounding
            nearness = F.linear(self.parts(states).topics.float(), self._directions())
        return self.sharpness.float() * (nearness - self.thresholds.float())

    def attention(self, states: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        """Each token's attention (..., concepts)."""
        tuned, _, sides, wording = self.parts(states)
        gates = (self.word_gate(tuned) + self.prototype_gates(tuned)).float().sigmoid()
        own = send(self._sides, states.device)
        on_side = gates * sides.index_select(-1, own).float() + wording.index_select(-1, own).float()
        return on_side * self._topic_shares(scores)

    def _topic_shares(self, scores: torch.Tensor) -> torch.Tensor:
        """(..., prototypes) -> (..., concepts). The shares of one side's concepts add up to at most 1."""
        with_none = F.pad(scores, (0, 1))
        shares = sparsemax(with_none)
        if shares.requires_grad:
            smooth = sparsemax(SOFTENING * with_none)
            shares = shares.detach() + (smooth - smooth.detach())
        with torch.autocast(scores.device.type, enabled=False):
            return shares @ send(self._routes, shares.device)

    def concept_vectors(self) -> torch.Tensor:
        """(concepts, topic width): the mean direction of each concept's prototypes, and zero for "other"."""
        routes = send(self._routes, self.prototypes.device)
        own = routes[:-1] * (1 - routes[-1])
        return F.normalize(own.T @ self._directions(), dim=-1)

    def top_features(self, states: torch.Tensor, attention: torch.Tensor, k: int) -> torch.Tensor:
        """Eq. 2 for the `k` texts that activate each concept most, strongest first: (concepts, k, topic width).

        A feature lies halfway between the prototype and the text's topic. The regularisers therefore have no weights
        to work on but the prototypes, which prediction uses.
        """
        pooled = strongest_means(self.parts(states).topics, attention, k).detach()
        return F.normalize(pooled + self.concept_vectors()[:, None], dim=-1)


def _routes(concept_prototypes: list[list[int] | None], concept_sides: list[int], prototypes: int) -> torch.Tensor:
    """(prototypes + 1, concepts): 1 where a concept takes a prototype's share. The last row is for no prototype.

    A concept with `None` is its side's "other", and takes what the side's other concepts leave.
    """
    routes = torch.zeros(prototypes + 1, len(concept_sides), dtype=torch.float32, device="cpu")
    for concept, own in enumerate(concept_prototypes):
        routes[:, concept].index_fill_(0, torch.tensor(own or [], dtype=torch.long, device="cpu"), 1)
    sides = torch.tensor(concept_sides, device="cpu")
    for concept, own in enumerate(concept_prototypes):
        if own is None:
            routes[:, concept] = 1 - routes[:, sides == sides[concept]].sum(1)
    return routes
