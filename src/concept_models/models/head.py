"""The interface between the encoder and the classifier, which the default recipe and the paper's each implement."""

from collections.abc import Callable

import torch
from torch import nn
from transformers import initialization as init

from .clauses import TokenRoles
from .encoding import EncodingMixin
from .placement import Inputs


class Head(nn.Module):
    """Turns the encoder's states into each token's attention on the concepts: `read`, `scores`, then `attention`."""

    SAVED_AS: str  # its name in the model, and so the start of its weights' names
    prototypes: nn.Parameter

    def initialise(self) -> None:
        """Give its own weights their first values."""
        raise NotImplementedError

    def roles(self, model: EncodingMixin, inputs: Inputs) -> TokenRoles:
        """What `read` needs to know of the tokens."""
        raise NotImplementedError

    @staticmethod
    def votes(model: EncodingMixin, inputs: Inputs) -> tuple[torch.Tensor, torch.Tensor]:
        """How much each token counts (batch, tokens), and how long that makes each text (batch, 1)."""
        raise NotImplementedError

    def read(self, top: torch.Tensor, lower: torch.Tensor, roles: TokenRoles) -> torch.Tensor:
        """The encoder's states (batch, tokens, hidden) -> the head's own (batch, tokens, width)."""
        raise NotImplementedError

    def scores(self, states: torch.Tensor) -> torch.Tensor:
        """(..., width) -> (..., prototypes)"""
        raise NotImplementedError

    def scores_for_export(self) -> Callable[[torch.Tensor], torch.Tensor]:
        """`scores`, for weights that will not change."""
        return self.scores

    def attention(self, states: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        """Eq. 1: each token's attention (..., concepts)."""
        raise NotImplementedError

    def for_losses(self, states: torch.Tensor, attention: torch.Tensor, top_k: int) -> dict[str, torch.Tensor]:
        """The fields of the model's output that the concept losses need. attention: (batch, concepts, tokens)"""
        raise NotImplementedError


class TopicHead(Head):
    """A head whose concepts are topics on sides. It reads phrases, and each word has one vote."""

    SAVED_AS = "topics"

    def initialise(self) -> None:
        for values in (*self.parameters(recurse=False), *self.buffers()):
            init.zeros_(values)  # discovery fills them in

    def roles(self, model: EncodingMixin, inputs: Inputs) -> TokenRoles:
        return model.roles(inputs)

    @staticmethod
    def votes(model: EncodingMixin, inputs: Inputs) -> tuple[torch.Tensor, torch.Tensor]:
        votes = model.votes(inputs)
        return votes, votes.sum(1, keepdim=True)

    def for_losses(self, states: torch.Tensor, attention: torch.Tensor, top_k: int) -> dict[str, torch.Tensor]:
        return {"topic_states": states}
