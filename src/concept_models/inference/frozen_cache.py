"""Files with the frozen layers' output for every distinct window of some texts."""

import logging
import shutil
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch

from ..models.encoder_layers import run_layers, run_lower_layers
from ..models.modeling_concept import ConceptPreTrainedModel
from ..models.placement import Inputs, send
from ..models.windows import plan_passes
from ..progress import progress_bar
from ..storage.fingerprints import encoder_settings, fingerprint
from .batching import batches_by_length, pad_inputs
from .tokenized import TokenizedTexts

logger = logging.getLogger(__name__)

CACHE_FOLDER = "_frozen_layers"  # in the output folder, unless the user names another
CACHE_FORMAT_VERSION = 3
# Once the cache is far larger than memory, reading it back is no faster than an accelerator computing it.
MAX_CACHE_BYTES = 32 * 2**30
MAX_DEVICE_BYTES = 2 * 2**30  # a smaller file is held on the accelerator
TOKENS_PER_PLAN = 16_384
BYTES_PER_TOKEN = 8  # of a key


def _keys(window: Inputs) -> list[bytes]:
    """Each window's tokens, as the bytes of an array (tokens, 2) of their ids and types."""
    types = window.get("token_type_ids", torch.zeros_like(window["input_ids"]))
    tokens = torch.stack([window["input_ids"], types], dim=-1).int().numpy()
    return [
        row[:length].tobytes() for row, length in zip(tokens, window["attention_mask"].sum(1).tolist(), strict=True)
    ]


def _windows(model: ConceptPreTrainedModel, texts: TokenizedTexts, rows: list[int]) -> Inputs:
    inputs = model.encoder_inputs(**texts.inputs(rows))
    return model.plan(inputs).cut(inputs)


@torch.no_grad()
def can_be_skipped(model: ConceptPreTrainedModel, depth: int, texts: TokenizedTexts) -> bool:
    """Whether feeding the upper layers directly changes nothing. A few encoders do work between their layers."""
    encoder, window = model.eval().base_model, _windows(model, texts, texts.lengths.argsort()[:2].tolist())
    expected, lower = run_layers(encoder, window, depth)
    try:
        return torch.allclose(run_layers(encoder, window, depth, lower, depth)[0], expected, rtol=1e-2, atol=1e-2)
    except (RuntimeError, IndexError, UnboundLocalError):
        return False


class CacheFile:
    """A window is found by its tokens, so a collator that changes them gets no stale states.

    A file is reused only for the same windows, weights and precision.
    """

    def __init__(self, cache: "FrozenCache", texts: TokenizedTexts, folder: Path) -> None:
        self._model, self._depth, self._dtype = cache.model, cache.depth, cache.dtype
        self._padding = texts.tokenizer.pad_token_id
        self._row_bytes = self._model.config.encoder.hidden_size * self._dtype.itemsize
        batches = batches_by_length(texts.lengths.tolist(), TOKENS_PER_PLAN)
        distinct = {key for batch in batches for key in _keys(_windows(self._model, texts, batch))}
        # Longest first, so that each pass of the encoder fills one stretch of the file.
        keys = sorted(distinct, key=lambda key: (-len(key), key))
        self._lengths = np.array([len(key) // BYTES_PER_TOKEN for key in keys])
        self._first_rows = dict(zip(keys, (self._lengths.cumsum() - self._lengths).tolist(), strict=True))
        self._size = int(self._lengths.sum()) * self._row_bytes
        name = fingerprint(CACHE_FORMAT_VERSION, cache.identity, self._model.pass_size, self._lengths.tobytes(), *keys)
        self.path = folder / f"{name[:24]}.{str(self._dtype).removeprefix('torch.')}"
        self._marker = self.path.with_suffix(".done")
        self._on_device: torch.Tensor | None = None

    def create(self) -> bool:
        """Make the file if need be, and say whether there was room. One process of a machine calls this first."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        if not self.path.exists() or self.path.stat().st_size != self._size:  # a file that was cut short is made again
            if self._size > min(MAX_CACHE_BYTES, shutil.disk_usage(self.path.parent).free // 2):
                gigabytes = self._size / 2**30
                logger.warning(f"The frozen layers' cache would take {gigabytes:.1f} GB, so every epoch runs them.")
                return False
            self._marker.write_bytes(b"")
        with self._marker.open("ab"), self.path.open("ab") as file:
            file.truncate(self._size)
        return True

    def fill(self, show_progress: bool, process: int, processes: int) -> None:
        """Compute this process's share of what is missing. A marker file has a byte for each finished pass."""
        keys, finished = list(self._first_rows), self._marker.read_bytes()
        passes = [rows.tolist() for rows, _ in plan_passes(torch.from_numpy(self._lengths), self._model.pass_size)]
        missing = [at for at in range(process, len(passes), processes) if finished[at : at + 1] != b"."]
        total = sum(int(self._lengths[passes[at]].sum()) for at in missing)
        hidden = not (show_progress and total)
        bar = progress_bar("Frozen layers", total=total, unit="token", unit_scale=True, disable=hidden)
        with bar, self._marker.open("r+b", buffering=0) as marker:
            for at in missing:
                bar.update(self._write([keys[row] for row in passes[at]]))
                marker.seek(at)
                marker.write(b".")

    @torch.no_grad()
    def _write(self, keys: list[bytes]) -> int:
        """Compute and store some neighbouring windows, and return their number of tokens."""
        tokens = [np.frombuffer(key, np.int32).reshape(-1, 2).astype(np.int64) for key in keys]
        columns = {"input_ids": [row[:, 0] for row in tokens], "token_type_ids": [row[:, 1] for row in tokens]}
        window = self._model.encoder_inputs(**pad_inputs(columns, self._padding))
        states = run_lower_layers(self._model.base_model, window, self._depth).to(self._dtype).cpu()
        # Not through a map, where a full disk would end the process with no message.
        with self.path.open("r+b") as file:
            file.seek(self._first_rows[keys[0]] * self._row_bytes)
            file.write(states.view(torch.uint8).numpy().data)
        return len(states)

    def _read(self, rows: np.ndarray) -> torch.Tensor:
        # A short-lived map keeps the process's memory flat, however large the file.
        mapped = np.memmap(self.path, np.uint8, "r").reshape(-1, self._row_bytes)
        return torch.from_numpy(mapped[rows]).view(self._dtype).to(self._model.device)

    def states(self, keys: list[bytes]) -> torch.Tensor | None:
        """(tokens, hidden), or `None` unless every window is in the file."""
        if not (all(key in self._first_rows for key in keys) and self.path.exists()):
            return None
        rows = np.concatenate([self._first_rows[key] + np.arange(len(key) // BYTES_PER_TOKEN) for key in keys])
        device = self._model.device
        if device.type == "cpu" or self._size > MAX_DEVICE_BYTES:
            return self._read(rows)
        if self._on_device is None:
            self._on_device = self._read(np.arange(self._lengths.sum()))
        return self._on_device.index_select(0, send(torch.from_numpy(rows), device))


class FrozenCache:
    """The `FrozenStates` of a model's first `depth` layers, in the precision of the autocast that it is made in."""

    def __init__(self, model: ConceptPreTrainedModel, depth: int, frozen_weights: Iterable[torch.Tensor]) -> None:
        self.model, self.depth = model, depth
        device = model.device.type
        self.dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else model.dtype
        self.identity = fingerprint(self.dtype, encoder_settings(model.config), *frozen_weights)
        self.files: list[CacheFile] = []

    def of(self, window: Inputs) -> torch.Tensor | None:
        keys = _keys(window)
        found = (states.to(self.model.dtype) for file in self.files if (states := file.states(keys)) is not None)
        return next(found, None)


def remove_cache_file(path: Path) -> None:
    path.unlink(missing_ok=True)
    path.with_suffix(".done").unlink(missing_ok=True)
    if path.parent.is_dir() and not any(path.parent.iterdir()):
        shutil.rmtree(path.parent)
