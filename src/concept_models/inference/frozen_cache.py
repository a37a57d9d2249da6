"""A file with the frozen layers' output for every distinct window of some examples."""

import logging
import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from ..models.encoding import Inputs
from ..progress import progress_bar
from ..storage.fingerprints import fingerprint
from ..training.freezing import FrozenLayers
from .reading import batches_by_length, pad_inputs
from .tokenized import TokenizedTexts

logger = logging.getLogger(__name__)

CACHE_FOLDER = "_frozen_layers"  # in the output folder, unless the user names another
CACHE_FORMAT_VERSION = 2
# Once the cache is far larger than memory, reading it back is no faster than an accelerator computing it.
MAX_CACHE_BYTES = 32 * 2**30
TOKENS_PER_PLAN = 16_384


def _keys(window: Inputs) -> Iterator[bytes]:
    """Each window's tokens, as the bytes of an array (tokens, 2) of their ids and types."""
    types = window.get("token_type_ids", torch.zeros_like(window["input_ids"]))
    tokens = torch.stack([window["input_ids"], types], dim=-1).int().cpu().numpy()
    real = window["attention_mask"].bool().cpu().numpy()
    return (row[kept].tobytes() for row, kept in zip(tokens, real, strict=True))


def _tokens(key: bytes) -> np.ndarray:
    return np.frombuffer(key, np.int32).reshape(-1, 2)


class FrozenCache:
    """A window is found by its tokens, so a collator that changes them gets no stale states.

    A file is reused only for the same windows, weights and precision.
    """

    def __init__(self, layers: FrozenLayers, identity: str, examples: TokenizedTexts, folder: Path) -> None:
        self._layers, self._padding = layers, examples.tokenizer.pad_token_id
        self._hidden_size = layers.model.config.encoder.hidden_size
        self._places: dict[bytes, range] = {}  # the rows of the file that each window's tokens have
        self._rows = 0
        for batch in batches_by_length(examples.lengths.tolist(), TOKENS_PER_PLAN):
            inputs = layers.model.encoder_inputs(**examples.inputs(batch, torch.device("cpu")))
            for key in _keys(layers.model.window_inputs(inputs, layers.model.plan(inputs))):
                if key not in self._places:
                    self._places[key] = range(self._rows, self._rows + len(_tokens(key)))
                    self._rows = self._places[key].stop
        lengths = [len(rows) for rows in self._places.values()]
        self.path = folder / f"{fingerprint(CACHE_FORMAT_VERSION, identity, lengths, *self._places)[:24]}.float32"
        self._marker = self.path.with_suffix(".done")

    def _map(self) -> np.ndarray:
        # A short-lived map keeps the process's memory flat, however large the file.
        return np.memmap(self.path, np.float32, "r", shape=(self._rows, self._hidden_size))

    def create(self) -> bool:
        """Make the file if need be, and say whether there was room. One process of a machine calls this first."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        size = self._rows * self._hidden_size * np.float32().nbytes
        if not self.path.exists() or self.path.stat().st_size != size:  # a file that was cut short is made again
            if size > min(MAX_CACHE_BYTES, shutil.disk_usage(self.path.parent).free // 2):
                logger.warning(f"The frozen layers' cache would take {size / 2**30:.1f} GB, so every epoch runs them.")
                return False
            self._marker.write_bytes(b"")
        with self._marker.open("ab"), self.path.open("ab") as file:
            file.truncate(size)
        return True

    def fill(self, show_progress: bool, process: int, processes: int) -> None:
        """Compute this process's share of what is missing. A marker file has a byte for each finished batch."""
        keys, lengths = list(self._places), [len(rows) for rows in self._places.values()]
        finished, batches = self._marker.read_bytes(), batches_by_length(lengths)
        own = range(process, len(batches), processes)
        missing = [number for number in own if finished[number : number + 1] != b"."]
        total = sum(lengths[index] for number in missing for index in batches[number])
        hidden = not (show_progress and total)
        bar = progress_bar("Frozen layers", total=total, unit="token", unit_scale=True, disable=hidden)
        with bar, self._marker.open("r+b", buffering=0) as marker:
            for number in missing:
                bar.update(self._write([keys[index] for index in batches[number]]))
                marker.seek(number)
                marker.write(b".")

    def _write(self, keys: list[bytes]) -> int:
        """Compute and store some windows, and return their number of tokens."""
        model, tokens = self._layers.model.eval(), [_tokens(key).astype(np.int64) for key in keys]
        columns = {"input_ids": [row[:, 0] for row in tokens], "token_type_ids": [row[:, 1] for row in tokens]}
        window = {name: values.to(model.device) for name, values in pad_inputs(columns, self._padding).items()}
        states = self._layers.compute(model.encoder_inputs(**window))[window["attention_mask"].bool()]
        # Not through a map, where a full disk would end the process with no message.
        with self.path.open("r+b") as file:
            for key, rows in zip(keys, states.float().cpu().split([len(row) for row in tokens]), strict=True):
                file.seek(self._places[key].start * rows[0].nbytes)
                file.write(rows.numpy().tobytes())
        return len(states)

    def states(self, window: Inputs) -> torch.Tensor | None:
        """What `FrozenLayers.compute` would give, or `None` unless every window is in the file."""
        keys = list(_keys(window))
        if not (all(key in self._places for key in keys) and self.path.exists()):
            return None
        real = window["attention_mask"].bool().cpu()
        states = torch.zeros(*real.shape, self._hidden_size)
        states[real] = torch.from_numpy(self._map()[[row for key in keys for row in self._places[key]]])
        return states.to(window["attention_mask"].device)


def remove_cache_file(path: Path) -> None:
    path.unlink(missing_ok=True)
    path.with_suffix(".done").unlink(missing_ok=True)
    if path.parent.is_dir() and not any(path.parent.iterdir()):
        shutil.rmtree(path.parent)
