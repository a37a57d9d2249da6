"""Small convex fits that give parts of the model their first weights, and the scales and scores of any task."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import torch
from scipy.optimize import minimize_scalar
from torch import nn
from torch.nn import functional as F

from ..data.labels import MULTI_LABEL, REGRESSION, SINGLE_LABEL
from ..inference.tokenized import TokenizedTexts
from ..models.modeling_concept import ConceptPreTrainedModel, task_loss

MULTI_LABEL_SCALE = 3  # a label rests on one or two concepts, whose weights must alone outweigh its bias
TYPICAL_TOKENS = 40
MOST_COOLING = 4  # and warming, of the probabilities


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

    The penalty applies to features scaled to a mean length of 1, so one value serves short and long texts.
    """
    scale = features.norm(dim=1).mean().clamp_min(1e-6)
    means = features.mean(0)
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


def task_scale(labels: torch.Tensor, problem_type: str) -> float:
    """What brings a task's loss to the size of a cross-entropy, whatever the labels' unit or rarity."""
    if problem_type == REGRESSION:
        return 1 / float(labels.double().var(0, correction=0).mean() or 1)
    if problem_type == MULTI_LABEL:
        return 1 / float(F.binary_cross_entropy(labels.mean(0).expand_as(labels), labels).clamp_min(1e-3))
    return 1.0


def label_unit(model: ConceptPreTrainedModel, examples: TokenizedTexts) -> float:
    """The spread of a regression's values. Other tasks have no unit."""
    assert examples.labels is not None
    if model.problem_type != REGRESSION:
        return 1.0
    return float(examples.labels.double().var(0, correction=0).mean().sqrt()) or 1.0


def weight_scale(model: ConceptPreTrainedModel, examples: TokenizedTexts) -> float:
    """How large the classifier's weights must be. Activations grow with the texts, and a regression has a unit."""
    unit = label_unit(model, examples) / 3 if model.problem_type == REGRESSION else 1
    if model.problem_type == MULTI_LABEL:
        unit = MULTI_LABEL_SCALE
    if model.config.topics_decide:  # its activations hardly grow
        return unit
    return unit * min(1, TYPICAL_TOKENS / examples.lengths.mean().item())


def label_matrix(labels: torch.Tensor, num_labels: int, problem_type: str) -> torch.Tensor:
    """The labels as numbers: (texts, labels)."""
    numbers = F.one_hot(labels, num_labels) if problem_type == SINGLE_LABEL else labels
    return numbers.float().view(len(labels), -1)


def targets_of(labels: Any, count: int, model: ConceptPreTrainedModel) -> torch.Tensor:
    """`label_matrix`, or for `count` texts without labels, one that tells nothing."""
    if labels is None:
        return torch.zeros(count, 1)
    return label_matrix(torch.as_tensor(labels), model.config.num_labels, model.problem_type)


def fit_temperature(logits: torch.Tensor, labels: torch.Tensor, problem_type: str) -> float:
    """What to divide held-out logits (texts, labels) by, so that their probabilities come true.

    The labels are doubted by one text's worth, as in Platt's scaling. Or a few texts, all right, would mean certainty.
    """
    doubt = 1 / (len(labels) + 1)
    evenly = 1 / logits.shape[1] if problem_type == SINGLE_LABEL else 0.5
    targets = (1 - doubt) * label_matrix(labels, logits.shape[1], problem_type) + doubt * evenly

    def loss(log_temperature: float) -> float:
        return float(task_loss(logits.double() / math.exp(log_temperature), targets.double(), problem_type))

    limit = math.log(MOST_COOLING)
    return math.exp(minimize_scalar(loss, bounds=(-limit, limit), options={"xatol": 1e-8}).x)
