"""Running an encoder's layers over some windows, perhaps from the states that its frozen layers gave earlier.

A `window` is some `Inputs` on the CPU, padded on the right. States are packed: (tokens, hidden), without padding.
"""

import copy
from typing import Any

import torch
from torch import nn
from torch.nn import functional as F

from .placement import Inputs, send

PACKABLE = ("BertModel", "RobertaModel", "XLMRobertaModel")  # whose layers are built alike
# On a CPU, torch keeps a kernel for each size that an activation meets. All sizes would cost a run a gigabyte.
TOKENS_ROUNDED_TO = 32


def find_stack(encoder: Any) -> str | None:
    """The name of the submodule that lists the layers."""
    lists = {name: part for name, part in encoder.named_modules() if isinstance(part, nn.ModuleList)}
    return next((name for name, part in lists.items() if len(part) == encoder.config.num_hidden_layers), None)


def embedding_modules(encoder: Any) -> nn.ModuleList:
    """What runs before the first layer. The last of them gives that layer its input."""
    if hasattr(encoder, "embeddings"):  # encoders
        return nn.ModuleList([encoder.embeddings])
    # GPT-2 adds its positions in the model's own code, and then applies dropout. Llama has only the words.
    added = [getattr(encoder, name) for name in ("wpe", "drop") if hasattr(encoder, name)]
    return nn.ModuleList([encoder.get_input_embeddings(), *added])


def can_pack(encoder: Any) -> bool:
    is_checkpointed = torch.is_grad_enabled() and encoder.is_activation_checkpointing
    return type(encoder).__name__ in PACKABLE and not (encoder.config.is_decoder or is_checkpointed)


def run_padded(encoder: Any, window: Inputs, layers_above: int) -> tuple[torch.Tensor, torch.Tensor]:
    """The states (windows, width, hidden) after all the layers, and before the last `layers_above` of them."""
    output = encoder(**_encoder_arguments(encoder, window), output_hidden_states=layers_above > 0, return_dict=True)
    lower = output.hidden_states[-1 - layers_above] if layers_above else output.last_hidden_state
    return output.last_hidden_state, lower


def run_layers(
    encoder: Any, window: Inputs, depth: int, known: torch.Tensor | None = None, known_depth: int = 0,
    wanted: torch.Tensor | None = None,
) -> tuple[torch.Tensor, torch.Tensor]:  # fmt: skip
    """The packed states after all the layers, and after the first `depth` of them.

    Args:
        known: The packed states after the first `known_depth` layers, which are then skipped. It is at most `depth`.
        wanted: (tokens,) true where the top layer's state will be used. Elsewhere it may be zero.
    """
    layers_above = encoder.config.num_hidden_layers - depth
    if known is not None and known_depth == encoder.config.num_hidden_layers:
        return known, known
    packing = _Packing(window["attention_mask"], encoder.device)
    if can_pack(encoder):
        layers = encoder.encoder.layer
        if known is None:
            lower = run_lower_layers(encoder, window, depth)
        else:
            lower = packing.run(layers[known_depth:depth], known)
        return packing.run(layers[depth:], lower, wanted), lower
    if known is not None:
        encoder = _upper_part(encoder, known_depth, packing.pad(known))
    top, lower = run_padded(encoder, window, layers_above)
    return packing.pack(top), packing.pack(lower)


def run_lower_layers(encoder: Any, window: Inputs, depth: int) -> torch.Tensor:
    """The packed states after the first `depth` layers."""
    if not can_pack(encoder):
        return run_layers(encoder, window, depth)[1]
    packing, arguments = _Packing(window["attention_mask"], encoder.device), _encoder_arguments(encoder, window)
    del arguments["attention_mask"]
    return packing.run(encoder.encoder.layer[:depth], packing.pack(encoder.embeddings(**arguments)))


def _encoder_arguments(encoder: Any, window: Inputs) -> Inputs:
    left_out = "input_ids" if "inputs_embeds" in window else None
    return {name: send(values, encoder.device) for name, values in window.items() if name != left_out}


class _Packing:
    """Where some tokens lie in their windows. Only attention needs that; the rest of a layer takes them in one row."""

    def __init__(self, is_token: torch.Tensor, device: torch.device) -> None:
        self._is_token, self._device = is_token.bool(), device  # (windows, width)
        flags = self._is_token.flatten()
        self._places = send(flags.nonzero()[:, 0], device)
        self._sources = send((flags.cumsum(0) - 1).clamp(min=0), device)

    def pack(self, values: torch.Tensor) -> torch.Tensor:
        """(windows, width, any) -> (tokens, any)"""
        return values.flatten(0, 1).index_select(0, self._places)

    def pad(self, values: torch.Tensor) -> torch.Tensor:
        """The reverse. The padding repeats some token, which is quicker than zeros and is masked all the same."""
        return values.index_select(0, self._sources).unflatten(0, self._is_token.shape)

    def run(self, layers: nn.ModuleList, states: torch.Tensor, wanted: torch.Tensor | None = None) -> torch.Tensor:
        """Apply layers of BERT's kind to packed states."""
        if not (len(layers) and len(states)):
            return states
        for layer in layers if wanted is None else layers[:-1]:
            states = self._run_layer(layer, states, states, self)
        if wanted is None:
            return states
        # Every token is still attended to, but five sixths of a layer's work is only for the tokens that ask.
        wanted = wanted.clone().index_fill_(0, torch.tensor(0), True)  # so that there is always one
        counts = self._is_token.masked_scatter(self._is_token, wanted).sum(1)
        asking = _Packing(torch.arange(int(counts.max())) < counts[:, None], self._device)
        rows = send(wanted.nonzero()[:, 0], self._device)
        answers = self._run_layer(layers[-1], states, states.index_select(0, rows), asking)
        return answers.new_zeros(states.shape).index_copy(0, rows, answers)

    def _run_layer(self, layer: Any, states: torch.Tensor, askers: torch.Tensor, asking: "_Packing") -> torch.Tensor:
        """The layer's output for `askers`, which are some of `states` and lie in their windows as `asking` says."""
        own = layer.attention.self

        def by_head(values: torch.Tensor) -> torch.Tensor:
            return values.unflatten(-1, (own.num_attention_heads, -1)).transpose(1, 2)

        mixed = F.scaled_dot_product_attention(
            by_head(asking.pad(own.query(askers))),
            by_head(self.pad(own.key(states))),
            by_head(self.pad(own.value(states))),
            attn_mask=send(self._is_token, self._device)[:, None, None],
            dropout_p=own.dropout.p if own.training else 0.0,
        )
        attended = layer.attention.output(asking.pack(mixed.transpose(1, 2).flatten(2)), askers)
        rounded = F.pad(attended, (0, 0, 0, -len(attended) % TOKENS_ROUNDED_TO))
        return layer.output(layer.intermediate(rounded)[: len(attended)], attended)


class _Given(nn.Module):
    """Stands in for the embeddings."""

    def __init__(self, states: torch.Tensor) -> None:
        super().__init__()
        self.states = states

    def forward(self, *_: Any, **__: Any) -> torch.Tensor:
        return self.states


def _upper_part(encoder: Any, depth: int, lower: torch.Tensor) -> Any:
    """A view of the encoder that starts from the states `lower` (windows, width, hidden), above `depth` layers."""
    stack, last_embedding = find_stack(encoder), embedding_modules(encoder)[-1]
    assert stack is not None
    embedding = next(name for name, part in encoder.named_modules() if part is last_embedding)
    # Reentrant checkpointing gives a layer's weights no gradient unless its input needs one.
    lower = lower.requires_grad_(encoder.is_activation_checkpointing and torch.is_grad_enabled())
    return _with_part(_with_part(encoder, stack, encoder.get_submodule(stack)[depth:]), embedding, _Given(lower))


def _with_part(module: nn.Module, name: str, part: nn.Module) -> nn.Module:
    """A shallow copy of `module`, with `part` at the dotted `name`. It shares every weight."""
    child, _, rest = name.partition(".")
    view = copy.copy(module)
    view._modules = module._modules | {child: _with_part(module.get_submodule(child), rest, part) if rest else part}
    return view
