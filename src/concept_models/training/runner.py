"""Running a model over examples, from the cache of its frozen layers where there is one."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import torch
from accelerate import Accelerator
from accelerate.utils import gather_object
from tqdm.auto import tqdm

from ..digests import digest
from ..explaining.reading import Reading, batches_by_length
from ..models.modeling_concept import ConceptPreTrainedModel
from .examples import Examples
from .frozen_layers import FrozenCache, FrozenLayers

SAMPLE_TOKENS = 400_000  # whose states are held in memory at once


class Runner:
    """Holds a model together with the caches of its frozen layers.

    With an `accelerator`, its processes share the encoder's work, so all must call `prepare` and `token_states` alike.
    """

    def __init__(
        self,
        model: ConceptPreTrainedModel,
        trainable_layers: int | str,
        show_progress: bool,
        accelerator: Accelerator | None = None,
    ) -> None:
        self.model, self._show_progress = model, show_progress
        self._accelerator = accelerator if accelerator is not None and accelerator.num_processes > 1 else None
        self.autocast = accelerator.autocast if accelerator else nullcontext  # Trainer applies it to `forward` alone
        self.layers = None if trainable_layers == "all" else FrozenLayers(model, int(trainable_layers))
        self._caches: dict[Examples, FrozenCache] = {}
        self._samples: dict[Examples, tuple[str, dict[int, torch.Tensor]]] = {}
        self.can_skip = False

    def prepare(self, datasets: Sequence[Examples], cache_folder: Path | None) -> None:
        """Freeze the lower layers, and cache them in `cache_folder` if they can be skipped and there is room."""
        self._samples.clear()  # training is about to outdate them
        if self.layers is None:
            return
        self.layers.freeze()
        shortest = datasets[0].lengths.argsort()[:2].tolist()
        self.can_skip = self.layers.depth > 0 and self.layers.can_be_skipped(
            datasets[0].inputs(shortest, self.model.device)
        )
        if not self.can_skip or cache_folder is None:
            return
        with self.autocast():
            fingerprint = self.layers.fingerprint()
        for examples in datasets:
            cache = FrozenCache(self.layers, fingerprint, examples, cache_folder)
            with self._accelerator.local_main_process_first() if self._accelerator else nullcontext():
                if cache.create():
                    self._caches[examples] = cache
            if examples in self._caches:
                with self.autocast():
                    cache.fill(self._show_progress, *self._place_on_machine())
        if self._accelerator:
            self._accelerator.wait_for_everyone()

    def _place_on_machine(self) -> tuple[int, int]:
        """This process's index among those that share its disk, and their number."""
        if self._accelerator is None or "LOCAL_WORLD_SIZE" not in os.environ:
            return 0, 1
        return self._accelerator.local_process_index, int(os.environ["LOCAL_WORLD_SIZE"])

    def cache_files(self) -> list[Path]:
        return [cache.path for cache in self._caches.values()]

    def cached_states(self, examples: Examples, indices: Sequence[int]) -> torch.Tensor | None:
        cache = self._caches.get(examples)
        return cache.states(indices).to(self.model.device) if cache and cache.path.exists() else None

    def skipping(self, states: torch.Tensor | None) -> AbstractContextManager:
        """A context in which the model's next pass starts from the frozen layers' `states`, if there are any."""
        return nullcontext() if states is None or self.layers is None else self.layers.replaced_by(states)

    def token_states(self, examples: Examples, indices: Sequence[int], task: str) -> Iterator[tuple[int, torch.Tensor]]:
        """Each example's index and what the concept head reads, (tokens, hidden) on the CPU; longest example first."""
        self.model.eval()
        lengths = examples.lengths[list(indices)]
        bar = tqdm(
            total=int(lengths.sum()),
            desc=task,
            unit="token",
            unit_scale=True,
            leave=False,
            disable=not self._show_progress,
        )
        with bar:
            batches = [[indices[at] for at in positions] for positions in batches_by_length(lengths.tolist())]
            for batch, states in zip(batches, self._encode(examples, batches), strict=True):
                yield from ((index, states[row, : examples.lengths[index]]) for row, index in enumerate(batch))
                bar.update(int(examples.lengths[batch].sum()))

    def sample_states(self, examples: Examples, seed: int, task: str) -> dict[int, torch.Tensor]:
        """`token_states` of a bounded sample, in half precision. Naming and enhancement share them."""
        identity = digest(seed, self.model.base_model.state_dict())
        if examples not in self._samples or self._samples[examples][0] != identity:
            self._samples.pop(examples, None)
            states = self.token_states(examples, examples.sample(SAMPLE_TOKENS, seed), task)
            self._samples[examples] = identity, {index: tokens.half() for index, tokens in states}
        return self._samples[examples][1]

    def _encode(self, examples: Examples, batches: list[list[int]]) -> Iterator[torch.Tensor]:
        """Each batch's states (batch, tokens, hidden). Processes take batches in turn, and every one gets them all."""
        shared = self._accelerator
        process, processes = (shared.process_index, shared.num_processes) if shared else (0, 1)
        for start in range(process, len(batches) + -len(batches) % processes, processes):
            found = []
            for batch in batches[start : start + 1]:
                with torch.no_grad(), self.autocast(), self.skipping(self.cached_states(examples, batch)):
                    found.append(self.model._token_states(examples.inputs(batch, self.model.device)).float().cpu())
            yield from gather_object(found) if shared else found

    @torch.no_grad()
    def classify(self, examples: Examples, index: int, states: torch.Tensor) -> dict[str, torch.Tensor]:
        """The head's outputs, as a batch of one, for an example's token states (tokens, hidden)."""
        input_ids = torch.from_numpy(examples.tokens["input_ids"][examples.place(index)]).to(self.model.device)[None]
        attention = self.model._attend(states.to(self.model.device, self.model.dtype)[None])
        return self.model._classify(attention, input_ids, torch.ones_like(input_ids))

    def read(self, examples: Examples, states: Iterable[tuple[int, torch.Tensor]]) -> dict[int, Reading]:
        """Readings by example index, in that order, from what `token_states` gives."""
        outputs = {index: self.classify(examples, index, tokens) for index, tokens in states}
        order = sorted(outputs)
        return {
            index: Reading.from_tokens(words, outputs[index]["concept_attention"][0], outputs.pop(index)["logits"][0])
            for index, words in zip(order, examples.words(order), strict=True)
        }

    def logits(self, examples: Examples, states: Iterable[tuple[int, torch.Tensor]]) -> torch.Tensor:
        """(examples, labels), in the order of their indices."""
        logits = {index: self.classify(examples, index, tokens)["logits"][0].cpu() for index, tokens in states}
        return torch.stack([logits[index] for index in sorted(logits)])
