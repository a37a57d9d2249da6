"""The encoder's lower layers: keeping them as they are, and computing them only once."""

import logging
import os
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

from accelerate import Accelerator
from torch import nn

from ..errors import InputError
from ..inference.frozen_cache import CacheFile, FrozenCache, can_be_skipped
from ..inference.reader import ModelReader
from ..inference.tokenized import TokenizedTexts
from ..models.encoder_layers import embedding_modules, find_stack
from .realigning import Weights, trained_weights

logger = logging.getLogger(__name__)


class FrozenLayers:
    """The embeddings and the layers that are not trained: those that the user asked for, and the topics' own."""

    def __init__(
        self, reader: ModelReader, trainable_layers: int | str, accelerator: Accelerator | None = None
    ) -> None:
        self._reader, self._model, self._accelerator = reader, reader.model, accelerator
        encoder = self._model.base_model
        self._trains_all = trainable_layers == "all"
        self._asked = 0 if self._trains_all else max(0, encoder.config.num_hidden_layers - int(trainable_layers))
        self._stack_name = find_stack(encoder)
        if self._stack_name is None and not self._trains_all:
            raise InputError(
                f"{type(encoder).__name__} has no separate layers to freeze. Set trainable_layers to 'all'."
            )
        self.cache_files: set[Path] = set()
        self.untuned: Weights | None = None  # only while a run trains the topics' layers, to realign them afterwards

    @property
    def depth(self) -> int:
        if self.untuned is not None:
            return self._asked
        return max(self._asked, self._model.config.topic_layer or 0)

    @property
    def exist(self) -> bool:
        return self.depth > 0 or not self._trains_all

    def _layers(self) -> nn.ModuleList:
        return self._model.base_model.get_submodule(self._stack_name)

    def modules(self, depth: int | None = None) -> nn.ModuleList:
        return nn.ModuleList([*embedding_modules(self._model.base_model), *self._layers()[: depth or self.depth]])

    def freeze(self) -> None:
        model = self._model.requires_grad_(True)
        if self.depth > self._asked:
            logger.warning(
                f"The concepts' topics come from the encoder's first {self.depth} layers, which stay frozen."
            )
        if self.exist:
            model.base_model.requires_grad_(False)
            self._layers()[self.depth :].requires_grad_(True)
        elif model.has_topics:
            embedding_modules(model.base_model).requires_grad_(False)

    def release_topic_layers(self) -> None:
        """Let every layer that the user asked for train, and keep the weights that they start from."""
        if self.depth > self._asked:
            self.untuned = {}  # so that `freeze` goes by what was asked
            self.freeze()
            self.untuned = trained_weights(self._model)

    def cache(self, datasets: Sequence[TokenizedTexts], folder: Path) -> None:
        """Give the reader their states for these texts, if the layers can be skipped and there is room."""
        model, reader, processes = self._model, self._reader, self._accelerator
        depth = min(model.config.topic_layer, self.depth) if model.has_topics else self.depth
        reader.frozen_states = None
        if not (depth and can_be_skipped(model, depth, datasets[0])):
            return
        with reader.autocast():
            reader.frozen_states = cache = FrozenCache(model, depth, self.modules(depth).parameters())
            for texts in datasets:
                file = CacheFile(cache, texts, folder)
                with processes.local_main_process_first() if processes else nullcontext():
                    has_room = file.create()
                if has_room:
                    self.cache_files.add(file.path)
                    file.fill(reader.show_progress, *self._place_on_machine())
                    cache.files.append(file)
        if processes:
            processes.wait_for_everyone()

    def _place_on_machine(self) -> tuple[int, int]:
        """This process's index among those that share its disk, and their number."""
        if self._accelerator is None or "LOCAL_WORLD_SIZE" not in os.environ:
            return 0, 1
        return self._accelerator.local_process_index, int(os.environ["LOCAL_WORLD_SIZE"])
