"""A concept model's forward pass without loops or branches, so that one exported graph serves every input size."""

import torch
from torch import nn
from torch.nn import functional as F

from ..models.modeling_concept import ConceptPreTrainedModel
from ..models.slot_attention import normalize

OUTPUT_NAMES = ["logits", "concept_activations", "concept_attention"]


class ConceptGraph(nn.Module):
    """Gives what the model does. Every text gets as many windows as the longest needs; a spare one repeats its last."""

    routes: torch.Tensor  # (concepts, concepts): where merges and disabling send each concept's attention
    queries: torch.Tensor  # (hidden, concepts)
    audible: torch.Tensor  # (vocabulary,) zero for a token that holds no concept

    def __init__(self, model: ConceptPreTrainedModel) -> None:
        super().__init__()
        self.model, config = model, model.config
        self.register_buffer("routes", model._route(torch.eye(config.num_concepts)))
        with torch.no_grad():  # folded here, since the quantizer would take the projections for the encoder's
            scores = model.slots.scores(torch.eye(config.encoder.hidden_size))
            self.register_buffer("queries", scores - model.slots.prototype_bias)
        audible = torch.ones(model.get_input_embeddings().num_embeddings)
        self.register_buffer(
            "audible", audible.index_fill(0, torch.tensor(config.silent_token_ids, dtype=torch.long), 0)
        )

    def forward(
        self, input_ids: torch.Tensor, attention_mask: torch.Tensor, token_type_ids: torch.Tensor | None = None
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        model, config = self.model, self.model.config
        batch, tokens = input_ids.shape
        window, inner = config.window_length, config.window_length - 2
        stride = inner - inner // 4  # the windows are those of `plan_windows`
        width, count = (
            torch.sym_min(tokens, window),
            1 + (torch.sym_max(tokens, window) - window + stride - 1) // stride,
        )
        lengths = attention_mask.sum(1, keepdim=True)  # (batch, 1)
        last = (lengths - 1 - inner).clamp(min=1)
        steps = 1 + stride * torch.arange(count)
        starts = torch.minimum(steps, last)  # (batch, count)
        borders = (starts + inner + torch.minimum(steps + stride, last)) // 2

        slots, ends = torch.arange(width), lengths[..., None]
        index = (starts[..., None] - 1 + slots) * (slots > 0)  # (batch, count, width), counted in real tokens
        index = torch.where((slots == window - 1) & (ends > window), ends - 1, index)
        order = ((1 - attention_mask) * tokens + torch.arange(tokens)).argsort(1)  # the real tokens first
        columns = order.gather(1, index.flatten(1))
        inputs = model._encoder_inputs(input_ids, attention_mask, token_type_ids)
        windows = {name: values.gather(1, columns).reshape(-1, width) for name, values in inputs.items()}
        states = normalize(model.base_model(**windows)[0])
        scores = states @ self.queries + model.slots.prototype_bias
        found = model.slots.attention(states, scores, config.sparse_softmax, config.gated)
        found = (found @ self.routes).reshape(batch, -1, config.num_concepts)  # (batch, count * width, concepts)

        ranks = (attention_mask.cumsum(1) - 1).clamp(min=0)  # (batch, tokens)
        owners = (borders[:, None] <= ranks[..., None]).sum(-1).clamp(max=count - 1)
        places = owners * width + ranks - starts.gather(1, owners) + 1
        weights = attention_mask * F.embedding(input_ids, self.audible[:, None])[..., 0]
        if config.reference_length is not None:
            weights = weights * (config.reference_length / lengths.clamp(min=config.reference_length))
        attention = (found.gather(1, places[..., None].expand(-1, -1, config.num_concepts)) * weights[..., None]).mT
        activations = attention.sum(-1)
        return model.classifier(activations), activations, attention
