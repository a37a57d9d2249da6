"""Slot attention over concept prototypes (Eq. 1 and 2 of ECO-Concept)."""

import math
from collections.abc import Callable

import torch
from torch import nn
from torch.nn import functional as F
from transformers import initialization as init

from .clauses import Phrases, TokenRoles
from .configuration_concept import ConceptHeadConfig
from .encoding import EncodingMixin
from .head import Head
from .placement import Inputs


def sparsemax(scores: torch.Tensor) -> torch.Tensor:
    """The Euclidean projection of the last axis onto the simplex (Martins and Astudillo, 2016)."""
    scores = scores - scores.amax(-1, keepdim=True).detach()
    with torch.no_grad():
        ranked = scores.sort(-1, descending=True).values
        sizes = torch.arange(1, scores.shape[-1] + 1, device=scores.device)
        support = scores > ((ranked.cumsum(-1) - 1) / sizes).amax(-1, keepdim=True)
    threshold = ((scores * support).sum(-1, keepdim=True) - 1) / support.sum(-1, keepdim=True)
    return (scores - threshold) * support


def normmax(scores: torch.Tensor) -> torch.Tensor:
    """Normmax with alpha 2 over the last axis (Blondel et al., 2020), in closed form.

    The result is proportional to `relu(scores - threshold)`, at the threshold that gives that vector unit length.
    """
    scores = scores - scores.amax(-1, keepdim=True).detach()
    with torch.no_grad():
        ranked = scores.sort(-1, descending=True).values.clamp_min(-2)  # nothing below -1 can be in the support
        sizes = torch.arange(1, scores.shape[-1] + 1, device=scores.device)
        squared_lengths = ranked.square().cumsum(-1) - 2 * ranked * ranked.cumsum(-1) + sizes * ranked.square()
        support = scores >= ranked.gather(-1, (squared_lengths < 1).sum(-1, keepdim=True) - 1)
    size = support.sum(-1, keepdim=True)
    mean = (scores * support).sum(-1, keepdim=True) / size
    spread = ((scores - mean) * support).square().sum(-1, keepdim=True)
    excess = (scores - mean + ((1 - spread).clamp_min(1e-12) / size).sqrt()).clamp_min(0) * support
    return excess / excess.sum(-1, keepdim=True)


def normalize(states: torch.Tensor) -> torch.Tensor:
    """Layer norm with no weights of its own; the projection that follows can learn any."""
    return F.layer_norm(states, states.shape[-1:])


def strongest_means(values: torch.Tensor, attention: torch.Tensor, k: int) -> torch.Tensor:
    """The attention-weighted mean of `values` in each of the `k` texts that activate a concept most.

    values (batch, tokens, width), attention (batch, concepts, tokens) -> (concepts, k, width)
    """
    activations = attention.sum(-1, keepdim=True)
    means = (attention / (activations + 1e-6)).to(values.dtype) @ values  # (batch, concepts, width)
    top = activations.topk(min(k, len(values)), dim=0).indices
    return means.take_along_dim(top, dim=0).transpose(0, 1)


class SlotAttention(Head):
    """Concept prototypes that compete for each token: the head of the paper's recipe, and of models in format 1."""

    SAVED_AS = "slots"

    def __init__(self, config: ConceptHeadConfig) -> None:
        super().__init__()
        self._config, hidden_size, num_concepts = config, config.encoder.hidden_size, config.num_concepts
        self.prototypes = nn.Parameter(torch.empty(num_concepts, hidden_size))
        self.prototype_bias = nn.Parameter(torch.empty(num_concepts))
        # The second half of each prototype: how much of the concept a token holds, once the concept has won it.
        self.prototype_gates = nn.Linear(hidden_size, num_concepts)
        self.query = nn.Linear(hidden_size, hidden_size, bias=False)
        self.key = nn.Linear(hidden_size, hidden_size, bias=False)
        # Only the regularisers use these two.
        self.value = nn.Linear(hidden_size, hidden_size, bias=False)
        self.update = nn.GRUCell(hidden_size, hidden_size)

    def initialise(self) -> None:
        init.normal_(self.prototypes, std=0.1)
        init.zeros_(self.prototype_bias)
        for projection in (self.query, self.key, self.value):
            init.eye_(projection.weight)

    def roles(self, model: EncodingMixin, inputs: Inputs) -> TokenRoles:
        """Each token is a phrase by itself."""
        real = inputs["attention_mask"].bool()
        return TokenRoles(inputs["input_ids"], real.float(), Phrases(real, real, real, sharing=0.0))

    @staticmethod
    def votes(model: EncodingMixin, inputs: Inputs) -> tuple[torch.Tensor, torch.Tensor]:
        return model.audible(inputs).float(), inputs["attention_mask"].sum(1, keepdim=True)

    def read(self, top: torch.Tensor, lower: torch.Tensor, roles: TokenRoles) -> torch.Tensor:
        """Slots take each token alone, as the top layer gives it."""
        return normalize(top)

    def scores(self, tokens: torch.Tensor) -> torch.Tensor:
        """Normalised tokens (..., hidden) -> the argument of Eq. 1's sparse softmax (..., concepts)."""
        # With the key projection folded into the few queries, no tokens x hidden x hidden product remains.
        queries = self.query(normalize(self.prototypes)) @ self.key.weight  # (concepts, hidden)
        return F.linear(tokens, queries / math.sqrt(tokens.shape[-1]), self.prototype_bias)

    @torch.no_grad()
    def scores_for_export(self) -> Callable[[torch.Tensor], torch.Tensor]:
        """The projections are folded in, since the quantizer would take them for the encoder's."""
        queries = self.scores(torch.eye(self.key.in_features)) - self.prototype_bias  # (hidden, concepts)
        return lambda tokens: tokens @ queries + self.prototype_bias

    def attention(self, tokens: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        """Each token's attention (..., concepts). It sums to 1, or with gates to at most 1."""
        scores = scores.float()  # the thresholds are too coarse in half precision
        attention = sparsemax(scores) if self._config.sparse_softmax == "sparsemax" else normmax(scores)
        return attention * self.prototype_gates(tokens).float().sigmoid() if self._config.gated else attention

    def for_losses(self, states: torch.Tensor, attention: torch.Tensor, top_k: int) -> dict[str, torch.Tensor]:
        return {"concept_features": self.top_features(states, attention, top_k)}

    def top_features(self, tokens: torch.Tensor, attention: torch.Tensor, k: int) -> torch.Tensor:
        """Eq. 2 for the `k` texts that activate each concept most, strongest first.

        tokens (batch, tokens, hidden), attention (batch, concepts, tokens) -> (concepts, k, hidden)
        """
        values = self.value(strongest_means(tokens, attention, k))  # projected after pooling: far cheaper
        # One GRU step from the prototype bounds the features; without it the distinctiveness loss grows without end.
        state = normalize(self.prototypes)[:, None].expand_as(values).to(values.dtype)
        return self.update(values.flatten(0, 1), state.flatten(0, 1)).view_as(values)
