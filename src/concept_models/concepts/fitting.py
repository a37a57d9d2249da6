"""Small convex fits that give parts of the model their first weights."""

from collections.abc import Callable, Iterable

import torch
from torch import nn

from ..data.labels import REGRESSION, SINGLE_LABEL
from ..models.modeling_concept import task_loss


def minimize(parameters: Iterable[torch.Tensor], objective: Callable[[], torch.Tensor], steps: int = 60) -> None:
    parameters = list(parameters)
    optimizer = torch.optim.LBFGS(parameters, max_iter=steps, line_search_fn="strong_wolfe")

    def evaluate() -> torch.Tensor:
        optimizer.zero_grad()
        loss = objective()
        loss.backward(inputs=parameters)
        return loss

    with torch.enable_grad():
        optimizer.step(evaluate)
    optimizer.zero_grad()


def fit_linear(
    features: torch.Tensor, labels: torch.Tensor, num_labels: int, problem_type: str, penalty: float
) -> nn.Linear:
    """A linear model from features (texts, width) to the labels, with an L2 `penalty` that fades as texts add up.

    The penalty applies to features scaled to a mean length of 1, so one value serves short and long texts. The
    features may be sparse.
    """
    scale = (features * features).sum(1).to_dense().sqrt().mean().clamp_min(1e-6)
    means = features.sum(0).to_dense() / len(features)
    scaled = features / scale
    weight, bias = (
        torch.zeros(shape, requires_grad=True) for shape in ((num_labels, features.shape[1]), (num_labels,))
    )
    # The other tasks' losses are means over the labels, so their penalty is one too.
    strength = penalty / len(features) / (1 if problem_type == SINGLE_LABEL else num_labels)
    centre, spread, targets = torch.zeros(()), 1.0, labels
    if problem_type == REGRESSION:
        centre, spread = labels.mean(0), float(labels.double().var(0, correction=0).mean().sqrt()) or 1.0
        targets = (labels - centre) / spread
    minimize(
        [weight, bias],
        lambda: (
            task_loss(scaled @ weight.T + (bias - weight @ means / scale), targets, problem_type)
            + strength * weight.square().sum()
        ),
    )
    linear = nn.Linear(features.shape[1], num_labels).requires_grad_(False)
    linear.weight.copy_(weight.detach() * spread / scale)
    linear.bias.copy_(centre + bias.detach() * spread - linear.weight @ means)
    return linear
