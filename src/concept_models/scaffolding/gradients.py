"""Gradient explainers, taken at a model's word or patch embeddings."""

from typing import Any

import torch

from ..models.modeling_concept import ConceptPreTrainedModel
from .inputs import MaskedInputs

GRADIENT_NORM, GRADIENT_INPUT, INTEGRATED_GRADIENTS = "gradient-norm", "gradient-input", "integrated-gradients"
GRADIENTS = (GRADIENT_NORM, GRADIENT_INPUT, INTEGRATED_GRADIENTS)
INTEGRATION_STEPS = 10


def embed(model: Any, inputs: MaskedInputs) -> torch.Tensor:
    """The word or patch embeddings, before any position is added: (batch, positions, width)."""
    return model.get_input_embeddings()(inputs.tensors[model.main_input_name])


def gradient_scores(model: Any, inputs: MaskedInputs, direction: torch.Tensor, kind: str) -> torch.Tensor:
    """What each position adds to the logits' component along `direction` (batch, labels): (batch, positions)."""

    def explained(embeddings: torch.Tensor) -> torch.Tensor:
        if isinstance(model, ConceptPreTrainedModel):  # it cuts the texts into windows before it embeds them
            return (model(**inputs.tensors, inputs_embeds=embeddings, return_dict=True).logits * direction).sum(-1)
        # A hook serves where `inputs_embeds` does not: vision transformers do not take it.
        with model.get_input_embeddings().register_forward_hook(lambda *_: embeddings):
            return (model(**inputs.tensors, return_dict=True).logits * direction).sum(-1)

    embeddings = embed(model, inputs).detach().requires_grad_()
    with torch.enable_grad():
        if kind == INTEGRATED_GRADIENTS:
            from captum.attr import IntegratedGradients  # it takes seconds to import

            baseline = embeddings.detach() * ~inputs.mask[..., None]  # the special tokens stay
            attributions = IntegratedGradients(explained).attribute(
                embeddings, baseline, n_steps=INTEGRATION_STEPS, internal_batch_size=len(inputs)
            )
            return attributions.detach().sum(-1).float()
        [gradient] = torch.autograd.grad(explained(embeddings).sum(), embeddings)
    return (gradient.norm(dim=-1) if kind == GRADIENT_NORM else (gradient * embeddings.detach()).sum(-1)).float()
