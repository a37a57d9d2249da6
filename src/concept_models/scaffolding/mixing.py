"""Mixing the scores of attention heads, or of concepts, into one explanation."""

from collections.abc import Mapping

import torch
from torch import nn
from torch.nn import functional as F

from ..models.slot_attention import normmax, sparsemax


def entmax(scores: torch.Tensor) -> torch.Tensor:
    """Entmax with alpha 1.5 (Peters et al., 2019). It is the square of what normmax thresholds."""
    return F.normalize(normmax(scores / 2).square(), p=1, dim=-1)


# Each is scaled so that, from equal weights, a step in phi moves the weights equally far. One rate then serves all.
NORMALIZERS = {
    "sparsemax": sparsemax,
    "entmax": lambda phi: entmax(phi * len(phi) ** 0.5),
    "softmax": lambda phi: (phi * len(phi)).softmax(-1),
}


def mix(weights: Mapping[str, torch.Tensor], signals: Mapping[str, torch.Tensor]) -> torch.Tensor:
    """Each signal's weights (channels,) and scores (batch, channels, positions) -> (batch, positions)."""
    return torch.stack([part @ signals[name].to(part) for name, part in weights.items()]).sum(0)


def log_explanation(scores: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    """The masked softmax that ends every explainer, as finite logarithms. Both are (batch, positions)."""
    return scores.masked_fill(~mask, -1e4).log_softmax(-1)


def explanation_loss(teacher: torch.Tensor, student: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    """KL(teacher's explanation || student's), from their scores (batch, positions)."""
    return F.kl_div(
        log_explanation(student, mask), log_explanation(teacher, mask), reduction="batchmean", log_target=True
    )


class Mixer(nn.Module):
    """Learnable weights for the channels of some signals, equal at first."""

    def __init__(self, channels: Mapping[str, int], normalizer: str = "sparsemax") -> None:
        super().__init__()
        self.phi = nn.ParameterDict({name: nn.Parameter(torch.zeros(count)) for name, count in channels.items()})
        self._normalize = NORMALIZERS[normalizer]

    def weights(self) -> dict[str, torch.Tensor]:
        return {name: self._normalize(phi) for name, phi in self.phi.items()}

    def forward(self, signals: Mapping[str, torch.Tensor]) -> torch.Tensor:
        return mix(self.weights(), signals)
