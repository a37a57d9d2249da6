"""The loss of one training step, as named terms."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from ..concepts.fitting import task_scale
from ..inference.reader import ModelReader
from ..models.placement import Inputs, on_cpu, send
from .arguments import ConceptTrainingArguments
from .freezing import FrozenLayers
from .processes import GlobalBatch
from .recipes import DEFAULT, Terms, recipe_of


class Objective:
    """Eq. 7, plus the cost of attention where words have gates."""

    def __init__(
        self, reader: ModelReader, frozen: FrozenLayers, labels: torch.Tensor, args: ConceptTrainingArguments,
        label_loss: Callable[[Any, torch.Tensor], torch.Tensor], batch: GlobalBatch,
    ) -> None:  # fmt: skip
        self._reader, self._frozen, self._args, self._label_loss, self._batch = reader, frozen, args, label_loss, batch
        self._task_scale = task_scale(labels, reader.model.problem_type)

    def __call__(self, wrapped: nn.Module, inputs: Inputs, labels: torch.Tensor) -> tuple[Terms, Any]:
        """`wrapped` is the reader's model as Trainer wraps it."""
        model, args, inputs = self._reader.model, self._args, on_cpu(inputs)
        if self._frozen.exist:
            self._drop_dropout()
        output = wrapped(
            **inputs, features_top_k=args.top_k, frozen_states=self._reader.frozen_states, return_dict=True
        )

        whole = self._batch.join_output(output, args.top_k)
        terms = {"task_loss": (self._task_scale, self._label_loss(whole, self._batch.join(labels)))}
        terms |= recipe_of(model).regularisers(model, whole.concept_features, args)
        if model.config.gated:
            words = self._batch.join(send(model.token_weights(inputs).sum(1), model.device)).sum()
            terms["gate_loss"] = (DEFAULT.gate_cost, whole.concept_activations.sum() / words.clamp_min(1))
        return terms, output

    def _drop_dropout(self) -> None:
        """`model.train()` turns it on in frozen layers too, which a cache could not reproduce."""
        model = self._reader.model
        if model.config.gated and not self._args.activation_checkpointing:  # which needs training mode
            model.base_model.eval()  # a few layers do as well without dropout, and a seventh faster
        else:
            self._frozen.modules().eval()
        if self._args.neftune_noise_alpha:
            model.get_input_embeddings().train()  # or its hook adds no noise
