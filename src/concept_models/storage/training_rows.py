"""Which texts a model was trained on, so that it is not scored on them.

Only hashes are kept. They would still confirm a guess, so they lie in a file of their own that is never uploaded.
"""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from .fingerprints import fingerprint

TRAINING_ROWS_NAME = "_training_rows.safetensors"
SUMMARY_KEY = "training_rows"  # a digest of the whole file, which ties it to its model


def row_hashes(texts: Sequence[str], pairs: Sequence[str] | None) -> np.ndarray:
    """(rows,), whatever their case and spacing."""
    rows = zip(texts, pairs or [""] * len(texts), strict=True)
    plain = ("\0".join(" ".join(text.casefold().split()) for text in row) for row in rows)
    digests = (hashlib.blake2b(row.encode(errors="replace"), digest_size=8).digest() for row in plain)
    return np.frombuffer(b"".join(digests), dtype="<i8")


def _digest(hashes: np.ndarray) -> str:
    return fingerprint(hashes.tobytes())[:16]


def known_rows(model: Any) -> np.ndarray | None:
    """`None` if that is unknown, as for a model from the Hub."""
    if not model.config.is_trained:
        return np.empty(0, dtype="<i8")
    hashes = getattr(model, "_training_rows", None)
    if hashes is None:
        try:
            hashes = load_file(Path(model.name_or_path, TRAINING_ROWS_NAME))["hashes"]
        except (OSError, SafetensorError, KeyError):
            return None
    if _digest(hashes) != model.config.summary.get(SUMMARY_KEY):
        return None
    model._training_rows = hashes
    return hashes


def record_rows(
    model: Any, earlier: np.ndarray | None, texts: Sequence[str] | None, pairs: Sequence[str] | None
) -> None:
    """After training on these rows. `earlier` is what `known_rows` gave before; tokenized rows have no `texts`."""
    summary = model.config.summary
    if earlier is None or texts is None:
        summary.pop(SUMMARY_KEY, None)
        return
    model._training_rows = np.union1d(earlier, row_hashes(texts, pairs))
    summary[SUMMARY_KEY] = _digest(model._training_rows)


def write_rows(model: Any, folder: Path) -> None:
    if (hashes := known_rows(model)) is not None and len(hashes):
        (folder / TRAINING_ROWS_NAME).write_bytes(save({"hashes": hashes}))


def were_trained_on(model: Any, texts: Sequence[str] | None, pairs: Sequence[str] | None) -> np.ndarray | None:
    """(rows,)"""
    known = known_rows(model)
    return None if known is None or texts is None else np.isin(row_hashes(texts, pairs), known)
