"""Running a model over examples, from the cache of its frozen layers where there is one."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import torch
from accelerate import Accelerator
from accelerate.utils import gather_object
from torch.nn.utils.rnn import pad_sequence

from ..models.encoder_layers import embedding_modules
from ..models.encoding import Inputs
from ..models.modeling_concept import ConceptPreTrainedModel
from ..progress import progress_bar
from ..storage.fingerprints import fingerprint
from ..training.freezing import FrozenLayers
from .frozen_cache import FrozenCache
from .reading import TOKENS_PER_BATCH, Reading, batches_by_length, reading_size
from .tokenized import TokenizedTexts

logger = logging.getLogger(__name__)

SAMPLE_TOKENS = 400_000  # whose states are held in memory at once
SAMPLE_WEIGHTS = 100_000_000

WindowReader = Callable[[Inputs], torch.Tensor]  # gives (windows, width, any)


def in_groups(states: Iterable[tuple[int, torch.Tensor]]) -> Iterator[dict[int, torch.Tensor]]:
    """What `token_states` gives, in groups that are small once padded. One at a time would be mostly overhead."""
    group: dict[int, torch.Tensor] = {}
    longest = 0
    for index, tokens in states:
        longest = max(longest, len(tokens))
        if group and (len(group) + 1) * longest > TOKENS_PER_BATCH:
            yield group
            group, longest = {}, len(tokens)
        group[index] = tokens
    if group:
        yield group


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
        layers = model.config.encoder.num_hidden_layers
        self._asked_depth = None if trainable_layers == "all" else max(0, layers - int(trainable_layers))
        self.layers = None if self._asked_depth is None else FrozenLayers(model, self._asked_depth)
        self._skippable: FrozenLayers | None = None
        self._caches: list[FrozenCache] = []
        self.cache_files: set[Path] = set()
        self._samples: dict[TokenizedTexts, tuple[str, dict[int, torch.Tensor]]] = {}

    @property
    def frozen_depth(self) -> int:
        """How many layers are never trained: those that the user asked for, and those that the topics come from."""
        return max(self._asked_depth or 0, self.model.config.topic_layer or 0)

    @property
    def _sample_tokens(self) -> int:
        """Each token of a sample has an attention for every concept, so very many concepts mean fewer."""
        return min(SAMPLE_TOKENS, SAMPLE_WEIGHTS // self.model.config.num_concepts)

    def freeze(self) -> None:
        model, depth = self.model, self.frozen_depth
        model.requires_grad_(True)
        if depth > (self._asked_depth or 0):
            logger.warning(f"The concepts' topics come from the encoder's first {depth} layers, which stay frozen.")
            self.layers = FrozenLayers(model, depth)
        if self.layers is not None:
            self.layers.freeze()
        elif model.has_topics:
            embedding_modules(model.base_model).requires_grad_(False)

    def prepare(self, datasets: Sequence[TokenizedTexts], cache_folder: Path | None) -> None:
        """Freeze the lower layers, and cache them in `cache_folder` if they can be skipped and there is room."""
        self._samples.clear()  # training is about to outdate them
        self._caches, self._skippable = [], None
        self.freeze()
        model = self.model
        depth = model.config.topic_layer if model.has_topics else self.frozen_depth
        if self.layers is None or not depth:
            return
        layers = FrozenLayers(model, depth)
        shortest = model.encoder_inputs(**datasets[0].inputs(datasets[0].lengths.argsort()[:2].tolist(), model.device))
        if layers.can_be_skipped(model.window_inputs(shortest, model.plan(shortest))):
            self._skippable = layers
        if self._skippable is None or cache_folder is None:
            return
        with self.autocast():
            identity = layers.fingerprint()
        for examples in datasets:
            cache = FrozenCache(layers, identity, examples, cache_folder)
            with self._accelerator.local_main_process_first() if self._accelerator else nullcontext():
                has_room = cache.create()
            if has_room:
                self._caches.append(cache)
                self.cache_files.add(cache.path)
                with self.autocast():
                    cache.fill(self._show_progress, *self._place_on_machine())
        if self._accelerator:
            self._accelerator.wait_for_everyone()

    def _place_on_machine(self) -> tuple[int, int]:
        """This process's index among those that share its disk, and their number."""
        if self._accelerator is None or "LOCAL_WORLD_SIZE" not in os.environ:
            return 0, 1
        return self._accelerator.local_process_index, int(os.environ["LOCAL_WORLD_SIZE"])

    def _cached_states(self, window: Inputs) -> torch.Tensor | None:
        return next((states for cache in self._caches if (states := cache.states(window)) is not None), None)

    def caching(self) -> AbstractContextManager:
        """A context in which the model skips its frozen layers for every window that is in a cache."""
        return self._skippable.skipped(self._cached_states) if self._skippable and self._caches else nullcontext()

    def top_and_frozen_states(self, window: Inputs) -> torch.Tensor:
        """The states of the top layer, and beside them those that topics are read from."""
        with self.caching():
            return torch.cat(self.model.run_encoder_with_layer(window, self.frozen_depth), dim=-1)

    def _head_states(self, window: Inputs) -> torch.Tensor:
        with self.caching():
            return self.model.read_window(window)

    def token_states(
        self, examples: TokenizedTexts, indices: Sequence[int], task: str | None, read: WindowReader | None = None
    ) -> Iterator[tuple[int, torch.Tensor]]:
        """Each example's index and its states (tokens, width) on the CPU, longest example first.

        The states are what the concept head reads, unless `read` gives others.
        """
        self.model.eval()
        lengths = examples.lengths[list(indices)]
        hidden = not (self._show_progress and task)
        bar = progress_bar(task or "", total=int(lengths.sum()), unit="token", unit_scale=True, disable=hidden)
        with bar:
            groups = batches_by_length(lengths.tolist(), reading_size(self.model))
            batches = [[indices[at] for at in positions] for positions in groups]
            for batch, states in zip(batches, self._encode(examples, batches, read or self._head_states), strict=True):
                yield from ((index, states[row, : examples.lengths[index]]) for row, index in enumerate(batch))
                bar.update(int(examples.lengths[batch].sum()))

    def sample_states(self, examples: TokenizedTexts, seed: int, task: str) -> dict[int, torch.Tensor]:
        """`token_states` of a bounded sample, in half precision. Naming and enhancement share them."""
        identity = fingerprint(
            seed, self.model.base_model.state_dict()
        )  # enhancement moves nothing else that they rest on
        if examples not in self._samples or self._samples[examples][0] != identity:
            self._samples.pop(examples, None)
            states = self.token_states(examples, examples.sample(self._sample_tokens, seed), task)
            self._samples[examples] = identity, {index: tokens.half() for index, tokens in states}
        return self._samples[examples][1]

    def _encode(self, examples: TokenizedTexts, batches: list[list[int]], read: WindowReader) -> Iterator[torch.Tensor]:
        """Each batch's states (batch, tokens, hidden). Processes take batches in turn, and every one gets them all."""
        shared = self._accelerator
        process, processes = (shared.process_index, shared.num_processes) if shared else (0, 1)
        for start in range(process, len(batches) + -len(batches) % processes, processes):
            found = []
            for batch in batches[start : start + 1]:
                inputs = self.model.encoder_inputs(**examples.inputs(batch, self.model.device))
                with torch.no_grad(), self.autocast():
                    found.append(self.model.in_windows(inputs, read).float().cpu())
            yield from gather_object(found) if shared else found

    @torch.no_grad()
    def _classify(
        self, examples: TokenizedTexts, states: Iterable[tuple[int, torch.Tensor]]
    ) -> Iterator[tuple[int, torch.Tensor, torch.Tensor]]:
        """Each example's index, attention (concepts, tokens) and logits (labels,), from its token states."""
        model = self.model
        for group in in_groups(states):
            tokens = pad_sequence(list(group.values()), batch_first=True).to(model.device, model.dtype)
            weights = model.token_weights(examples.inputs(list(group), model.device))
            output = model.classify(model.attend(tokens), weights)
            for index, attention, logits in zip(group, output["concept_attention"], output["logits"], strict=True):
                yield index, attention[:, : len(group[index])], logits

    def read(self, examples: TokenizedTexts, states: Iterable[tuple[int, torch.Tensor]]) -> dict[int, Reading]:
        """Readings by example index, in that order, from what `token_states` gives."""
        outputs = {index: (attention, logits) for index, attention, logits in self._classify(examples, states)}
        order = sorted(outputs)
        return {
            index: Reading.from_tokens(words, *outputs.pop(index))
            for index, words in zip(order, examples.words(order), strict=True)
        }

    def logits(self, examples: TokenizedTexts, states: Iterable[tuple[int, torch.Tensor]]) -> torch.Tensor:
        """(examples, labels), in the order of their indices."""
        found = {index: logits.cpu() for index, _, logits in self._classify(examples, states)}
        return torch.stack([found[index] for index in sorted(found)])

    def activations(self, examples: TokenizedTexts, states: Iterable[tuple[int, torch.Tensor]]) -> torch.Tensor:
        """(examples, concepts), in the order of their indices."""
        found = {index: attention.sum(-1).cpu() for index, attention, _ in self._classify(examples, states)}
        return torch.stack([found[index] for index in sorted(found)])
