"""A concept model's forward pass without loops or branches, so that one exported graph serves every input size."""

import torch
from torch import nn

from ..models.encoder_layers import run_padded
from ..models.modeling_concept import ConceptPreTrainedModel
from ..models.placement import Inputs
from ..models.token_kinds import audible_table, kinds_table
from ..models.windows import real_first


class ConceptGraph(nn.Module):
    """Gives what the model does, with all the windows in one pass of the encoder."""

    routes: torch.Tensor  # (concepts, concepts): where merges and disabling send each concept's attention

    def __init__(self, model: ConceptPreTrainedModel) -> None:
        super().__init__()
        self.model, config = model, model.config
        self.register_buffer("routes", model.route(torch.eye(config.num_concepts)))
        # If these tables were first made while tracing, placeholders would be cached.
        audible_table(tuple(config.silent_token_ids))
        if config.token_kinds is not None:
            kinds_table(config.token_kinds)
        self._scores = model.head.scores_for_export()

    def forward(
        self, input_ids: torch.Tensor, attention_mask: torch.Tensor, token_type_ids: torch.Tensor | None = None
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        model = self.model
        inputs = model.encoder_inputs(input_ids, attention_mask, token_type_ids)
        attention = self._in_overlapping_windows(inputs) if model.config.reads_whole_text else self._in_units(inputs)
        attention = (attention * model.token_weights(inputs)[..., None]).mT
        activations = attention.sum(-1)
        return model.classifier(activations), activations, attention

    def _attend(self, windows: Inputs) -> torch.Tensor:
        """(windows, width) -> (windows, width, concepts)"""
        model, config = self.model, self.model.config
        layers_above = 0 if config.topic_layer is None else config.encoder.num_hidden_layers - config.topic_layer
        top, lower = run_padded(model.base_model, windows, layers_above)
        states = model.head.read(top, lower, model.head.roles(model, windows))
        return model.head.attention(states, self._scores(states)) @ self.routes

    def _in_units(self, inputs: Inputs) -> torch.Tensor:
        """(batch, tokens, concepts), with each clause or sentence read alone."""
        batch, tokens = inputs["input_ids"].shape
        windows = self.model.plan(inputs)
        # The encoder branches on sizes of 0 and 1, which the exporter cannot rule out for a size that the data sets.
        count, width = windows.positions.shape
        if torch.compiler.is_exporting():
            torch._check(count > 1)
            torch._check(width > 1)
        found = (self._attend(windows.cut(inputs)) * windows.owned[..., None]).flatten(0, 1)
        places = (windows.rows[:, None] * tokens + windows.positions).flatten()
        joined = found.new_zeros(batch * tokens, found.shape[-1])
        return joined.scatter_add(0, places[:, None].expand_as(found), found).unflatten(0, (batch, tokens))

    def _in_overlapping_windows(self, inputs: Inputs) -> torch.Tensor:
        """(batch, tokens, concepts). Every text gets as many windows as the longest needs; a spare repeats its last."""
        config, attention_mask = self.model.config, inputs["attention_mask"]
        batch, tokens = attention_mask.shape
        window, inner = config.window_length, config.window_length - 2
        stride = inner - inner // 4  # the windows are those of `plan_windows`
        width = torch.sym_min(tokens, window)
        count = 1 + (torch.sym_max(tokens, window) - window + stride - 1) // stride
        lengths = attention_mask.sum(1, keepdim=True)  # (batch, 1)
        last = (lengths - 1 - inner).clamp(min=1)
        steps = 1 + stride * torch.arange(count)
        starts = torch.minimum(steps, last)  # (batch, count)
        borders = (starts + inner + torch.minimum(steps + stride, last)) // 2

        slots, ends = torch.arange(width), lengths[..., None]
        index = (starts[..., None] - 1 + slots) * (slots > 0)  # (batch, count, width), counted in real tokens
        index = torch.where((slots == window - 1) & (ends > window), ends - 1, index)
        columns = real_first(attention_mask).gather(1, index.flatten(1))
        windows = {name: values.gather(1, columns).reshape(-1, width) for name, values in inputs.items()}
        found = self._attend(windows).reshape(batch, -1, config.num_concepts)  # (batch, count * width, concepts)

        ranks = (attention_mask.cumsum(1) - 1).clamp(min=0)  # (batch, tokens)
        owners = (borders[:, None] <= ranks[..., None]).sum(-1).clamp(max=count - 1)
        places = owners * width + ranks - starts.gather(1, owners) + 1
        return found.gather(1, places[..., None].expand(-1, -1, config.num_concepts))
