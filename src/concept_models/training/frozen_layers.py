"""Freezing the encoder's lower layers, and computing them once into a memory-mapped cache."""

import hashlib
import logging
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from tqdm.auto import tqdm

from ..errors import InputError
from ..explaining.reading import batches_by_length
from ..models.modeling_concept import ConceptPreTrainedModel
from ..models.windows import window_starts
from .examples import Examples

logger = logging.getLogger(__name__)

CACHE_FORMAT_VERSION = 1
# Once the cache is far larger than memory, reading it back is no faster than an accelerator computing it.
MAX_CACHE_BYTES = 32 * 2**30


class FrozenLayers:
    """The embeddings and all but the top `trainable_layers` layers of a model's encoder."""

    def __init__(self, model: ConceptPreTrainedModel, trainable_layers: int) -> None:
        self.model = model
        encoder, depth = model.base_model, model.config.encoder.num_hidden_layers
        lists = ((name, part) for name, part in encoder.named_modules() if isinstance(part, nn.ModuleList))
        stacks = [(name, stack) for name, stack in lists if len(stack) == depth]
        if not stacks or not hasattr(encoder, "embeddings"):
            raise InputError(
                f"{type(encoder).__name__} has no separate layers to freeze. Set trainable_layers to 'all'."
            )
        name, self._stack = stacks[0]
        owner, _, self._stack_name = name.rpartition(".")
        self._stack_owner = encoder.get_submodule(owner)
        self.depth = max(0, depth - trainable_layers)
        self._modules = nn.ModuleList([encoder.embeddings, *self._stack[: self.depth]])

    def freeze(self) -> None:
        self.model.base_model.requires_grad_(False)
        self._stack[self.depth :].requires_grad_(True)

    def drop_dropout(self) -> None:
        """`model.train()` turns dropout on in frozen layers too, which a cache could not reproduce."""
        self._modules.eval()

    def fingerprint(self) -> bytes:
        digest = hashlib.sha256(f"{CACHE_FORMAT_VERSION} {self.depth} {self.model.config.window_length}".encode())
        if torch.is_autocast_enabled(device := self.model.device.type):
            digest.update(str(torch.get_autocast_dtype(device)).encode())
        for parameter in self._modules.parameters():
            digest.update(parameter.detach().cpu().contiguous().view(torch.uint8).numpy().data)
        return digest.digest()

    @contextmanager
    def _only(self, layers: slice, module: nn.Module, on_output: Any) -> Iterator[None]:
        """Run only `layers`, and pass each output of `module` and its attention mask through `on_output`."""
        masks = []
        hooks = [
            self.model.base_model.register_forward_pre_hook(
                lambda _, args, kwargs: masks.append(kwargs["attention_mask"].bool()), with_kwargs=True
            ),
            module.register_forward_hook(lambda _, args, output: on_output(output, masks.pop())),
        ]
        setattr(self._stack_owner, self._stack_name, self._stack[layers])
        try:
            yield
        finally:
            setattr(self._stack_owner, self._stack_name, self._stack)
            for hook in hooks:
                hook.remove()

    def compute(self, inputs: dict[str, torch.Tensor]) -> torch.Tensor:
        """The frozen layers' output for the real tokens of every window, in order: (window tokens, hidden)."""
        found = []

        def record(output: Any, mask: torch.Tensor) -> None:
            found.append((output[0] if isinstance(output, tuple) else output)[mask])

        with self._only(slice(self.depth), self._stack[self.depth - 1], record), torch.no_grad():
            self.model._encode(self.model._encoder_inputs(**inputs), lambda tokens: tokens[..., :0])
        return torch.cat(found)

    @contextmanager
    def replaced_by(self, states: torch.Tensor) -> Iterator[None]:
        """Skip the frozen layers, and feed the layers above with `states`, as `compute` gave them."""
        used = 0

        def substitute(embedded: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
            nonlocal used
            start, used = used, used + int(mask.sum())
            padded = embedded.new_zeros(*mask.shape, states.shape[-1])
            padded[mask] = states[start:used].to(padded)
            return padded

        with self._only(slice(self.depth, None), self.model.base_model.embeddings, substitute):
            yield

    def can_be_skipped(self, inputs: dict[str, torch.Tensor]) -> bool:
        """Whether feeding the upper layers directly changes nothing. A few encoders do work between their layers."""
        self.model.eval()
        with torch.no_grad():
            expected = self.model._token_states(inputs)
            try:
                with self.replaced_by(self.compute(inputs)):
                    actual = self.model._token_states(inputs)
            except (RuntimeError, IndexError, UnboundLocalError):
                return False
        real = inputs["attention_mask"].bool()
        return torch.allclose(actual[real], expected[real], rtol=1e-2, atol=1e-2)


class FrozenCache:
    """The frozen layers' output for some examples. A file is reused only for the same tokens, weights and precision."""

    def __init__(self, layers: FrozenLayers, fingerprint: bytes, examples: Examples, folder: Path) -> None:
        self._layers, self._examples = layers, examples
        window, self._width = layers.model.config.window_length, layers.model.config.encoder.hidden_size
        self._counts = [len(window_starts(n, window)) * min(n, window) for n in examples.lengths.tolist()]
        self._starts = np.concatenate([[0], np.cumsum(self._counts)]) * self._width * 4  # in bytes
        digest = hashlib.sha256(fingerprint + examples.lengths.tobytes())
        for values in examples.tokens.values():
            digest.update(values.data)
        self.path = folder / f"{digest.hexdigest()[:24]}.float32"
        self._marker = self.path.with_suffix(".done")

    def _fits(self) -> bool:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        size = int(self._starts[-1])
        if self.path.exists() or size <= min(MAX_CACHE_BYTES, shutil.disk_usage(self.path.parent).free // 2):
            return True
        logger.warning(f"A cache of the frozen layers would take {size / 2**30:.1f} GB, so every epoch computes them.")
        return False

    def _map(self, index: int, mode: Any) -> np.ndarray:
        # One short-lived map per example keeps the process's memory flat, however large the file.
        shape = (self._counts[index], self._width)
        return np.memmap(self.path, np.float32, mode, offset=int(self._starts[index]), shape=shape)

    def create(self) -> bool:
        """Make the file if need be, and say whether there was room. One process of a machine calls this first."""
        if not self._fits():
            return False
        if not self.path.exists():
            self._marker.write_bytes(b"")
        with self._marker.open("ab"), self.path.open("ab") as file:
            file.truncate(int(self._starts[-1]))
        return True

    def fill(self, show_progress: bool, process: int, processes: int) -> None:
        """Compute this process's share of what is missing. A marker file has a byte for each finished batch."""
        finished, batches = self._marker.read_bytes(), batches_by_length(self._counts)
        numbers = [
            number for number in range(process, len(batches), processes) if finished[number : number + 1] != b"."
        ]
        total = sum(self._counts[index] for number in numbers for index in batches[number])
        model = self._layers.model.eval()
        with (
            self._marker.open("r+b", buffering=0) as marker,
            tqdm(
                total=total, desc="Frozen layers", unit="token", unit_scale=True, disable=not (show_progress and total)
            ) as bar,
        ):
            for number in numbers:
                batch = batches[number]
                states = self._layers.compute(self._examples.inputs(batch, model.device)).float().cpu()
                for index, part in zip(batch, states.split([self._counts[index] for index in batch]), strict=True):
                    self._map(index, "r+")[:] = part.numpy()
                marker.seek(number)
                marker.write(b".")
                bar.update(len(states))

    def states(self, indices: Sequence[int]) -> torch.Tensor:
        """(window tokens, hidden), as `FrozenLayers.compute` would give them."""
        return torch.from_numpy(np.concatenate([self._map(index, "r") for index in indices]))
