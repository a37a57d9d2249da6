"""The encoder's lower layers: freezing them, running them alone, and skipping them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn

from ..errors import InputError
from ..models.encoder_layers import embedding_modules, find_stack
from ..models.encoding import Inputs
from ..models.modeling_concept import ConceptPreTrainedModel
from ..storage.fingerprints import encoder_settings, fingerprint

# From a window to the lower layers' output (windows, width, hidden), or to `None` if that is not known.
StateSource = Callable[[Inputs], torch.Tensor | None]


class FrozenLayers:
    """The embeddings and the first `depth` layers of a model's encoder."""

    def __init__(self, model: ConceptPreTrainedModel, depth: int) -> None:
        self.model, self.depth = model, depth
        encoder = model.base_model
        if (name := find_stack(encoder)) is None:
            raise InputError(
                f"{type(encoder).__name__} has no separate layers to freeze. Set trainable_layers to 'all'."
            )
        self._stack = encoder.get_submodule(name)
        self._embeddings = embedding_modules(encoder)
        owner, _, self._stack_name = name.rpartition(".")
        self._stack_owner = encoder.get_submodule(owner)
        self._modules = nn.ModuleList([*self._embeddings, *self._stack[:depth]])

    def freeze(self) -> None:
        self.model.base_model.requires_grad_(False)
        self._stack[self.depth :].requires_grad_(True)

    def drop_dropout(self) -> None:
        """`model.train()` turns dropout on in frozen layers too, which a cache could not reproduce."""
        self._modules.eval()

    def fingerprint(self) -> str:
        device = self.model.device.type
        precision = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else None
        return fingerprint(precision, encoder_settings(self.model.config), *self._modules.parameters())

    def _use(self, layers: nn.Module) -> None:
        setattr(self._stack_owner, self._stack_name, layers)

    @torch.no_grad()
    def compute(self, window: Inputs) -> torch.Tensor:
        """These layers' output: (windows, width, hidden)."""
        outputs = []
        with self._stack[self.depth - 1].register_forward_hook(lambda _, args, output: outputs.append(output)):
            self._use(self._stack[: self.depth])
            try:
                self.model.run_encoder(window)
            finally:
                self._use(self._stack)
        return outputs[0][0] if isinstance(outputs[0], tuple) else outputs[0]

    @contextmanager
    def skipped(self, source: StateSource) -> Iterator[None]:
        """A context in which the encoder starts above these layers, for every window that `source` knows."""
        encoder, states = self.model.base_model, None

        def look_up(_: nn.Module, args: Any, window: Inputs) -> None:
            nonlocal states
            states = source(window)
            self._use(self._stack if states is None else self._stack[self.depth :])

        def substitute(_: nn.Module, args: Any, embedded: torch.Tensor) -> torch.Tensor:
            found = embedded if states is None else states.to(embedded)
            # Reentrant checkpointing gives a layer's weights no gradient unless its input needs one.
            return found.requires_grad_() if encoder.is_activation_checkpointing and torch.is_grad_enabled() else found

        with (
            encoder.register_forward_pre_hook(look_up, with_kwargs=True),
            self._embeddings[-1].register_forward_hook(substitute),
        ):
            try:
                yield
            finally:
                self._use(self._stack)

    @torch.no_grad()
    def can_be_skipped(self, window: Inputs) -> bool:
        """Whether feeding the upper layers directly changes nothing. A few encoders do work between their layers."""
        self.model.eval()
        expected = self.model.run_encoder_with_layer(window, self.depth)
        try:
            states = self.compute(window)
            with self.skipped(lambda _: states):
                actual = self.model.run_encoder_with_layer(window, self.depth)
        except (RuntimeError, IndexError, UnboundLocalError):
            return False
        real = window["attention_mask"].bool()
        pairs = zip(actual, expected, strict=True)
        return all(torch.allclose(one[real], other[real], rtol=1e-2, atol=1e-2) for one, other in pairs)
