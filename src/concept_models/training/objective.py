"""The loss of one training step, as named terms."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.nn import functional as F

from ..data.labels import MULTI_LABEL, REGRESSION
from ..inference.reader import Runner
from ..models.modeling_concept import ConceptPreTrainedModel
from .arguments import ConceptTrainingArguments
from .losses import consistency_loss, distinctiveness_loss, rival_distinctiveness_loss
from .processes import GlobalBatch
from .recipes import DEFAULT

Terms = dict[str, tuple[float, torch.Tensor]]  # by name: the weight and the loss


def task_scale(labels: torch.Tensor, problem_type: str) -> float:
    """What brings a task's loss to the size of a cross-entropy, whatever the labels' unit or rarity."""
    if problem_type == REGRESSION:
        return 1 / float(labels.double().var(0, correction=0).mean() or 1)
    if problem_type == MULTI_LABEL:
        return 1 / float(F.binary_cross_entropy(labels.mean(0).expand_as(labels), labels).clamp_min(1e-3))
    return 1.0


def regularisers(model: ConceptPreTrainedModel, features: torch.Tensor, args: ConceptTrainingArguments) -> Terms:
    """features: (concepts, k, width)"""
    live = sorted(set(model.config.live_concepts) - set(model.config.other_concepts)) or model.config.live_concepts
    if model.has_topics:
        sides = torch.tensor(model.config.concept_sides, device=features.device)[live]
        apart = (args.distinctiveness_weight * DEFAULT.rival_weight, rival_distinctiveness_loss(features[live], sides))
    else:
        apart = (args.distinctiveness_weight, distinctiveness_loss(features[live]))
    return {
        "consistency_loss": (args.consistency_weight, consistency_loss(features[live])),
        "distinctiveness_loss": apart,
    }


class Objective:
    """Eq. 7, plus the cost of attention where words have gates."""

    def __init__(
        self, runner: Runner, labels: torch.Tensor, args: ConceptTrainingArguments,
        label_loss: Callable[[Any, torch.Tensor], torch.Tensor], batch: GlobalBatch,
    ) -> None:  # fmt: skip
        self._runner, self._args, self._label_loss, self._batch = runner, args, label_loss, batch
        self._task_scale = task_scale(labels, runner.model.problem_type)

    def __call__(self, wrapped: nn.Module, inputs: dict[str, torch.Tensor]) -> tuple[Terms, Any]:
        """`wrapped` is the runner's model as Trainer wraps it."""
        model, args = self._runner.model, self._args
        labels = self._batch.join(inputs.pop("labels"))
        if self._runner.layers is not None:
            self._runner.layers.drop_dropout()
            if args.recipe == DEFAULT.name and not args.activation_checkpointing:  # which needs training mode
                model.base_model.eval()  # a few layers do as well without dropout, and a seventh faster
            if args.neftune_noise_alpha:
                model.get_input_embeddings().train()  # or its hook adds no noise
        with self._runner.caching():
            output = wrapped(**inputs, features_top_k=args.top_k, return_dict=True)

        whole = self._batch.join_output(output, args.top_k)
        terms = {"task_loss": (self._task_scale, self._label_loss(whole, labels))}
        terms |= regularisers(model, whole.concept_features, args)
        if model.config.gated:
            words = self._batch.join(model.token_weights(inputs).sum(1)).sum()
            terms["gate_loss"] = (DEFAULT.gate_cost, whole.concept_activations.sum() / words.clamp_min(1))
        return terms, output
