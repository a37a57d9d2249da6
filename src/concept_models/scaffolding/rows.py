"""Dividing unlabelled rows between training, validation and test, in the same way for every run."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from ..data.tables import listing
from ..errors import InputError
from ..storage.fingerprints import fingerprint

logger = logging.getLogger(__name__)

FEWEST_ROWS = {"train": 20, "validation": 10, "test": 10}
HELD_OUT_SHARE = 0.2  # for each split that the data lacks

Rows = dict[str, list[Any]]  # by column: "text" and maybe "text_pair", or "image"


def select(rows: Rows, indices: Sequence[int]) -> Rows:
    return {name: [column[index] for index in indices] for name, column in rows.items()}


def _digest(rows: Rows, index: int) -> bytes | None:
    """What a row is known by, whatever its case and spacing; `None` for an empty one."""
    if "image" in rows:
        image = rows["image"][index]
        content = image.get("bytes") or image.get("path") if isinstance(image, dict) else image
        raw = content if isinstance(content, bytes) else str(content).encode()
        return bytes.fromhex(fingerprint(raw)) if content else None
    texts = [
        " ".join(str(rows[name][index] or "").casefold().split()) for name in ("text", "text_pair") if name in rows
    ]
    return bytes.fromhex(fingerprint("\n".join(texts).encode())) if all(texts) else None


def divide(splits: Mapping[str, Rows], sizes: Mapping[str, int]) -> dict[str, Rows]:
    """At most `sizes` rows of each part. No row is in two parts, and a row's part depends on nothing but the data.

    The data's own splits are kept. A missing one is taken from "train", by each row's digest.
    """
    if "train" not in splits:
        raise InputError(f"The data has no train split, only {listing(list(splits))}.")
    missing = [name for name in ("test", "validation") if name not in splits]
    places: dict[bytes, tuple[str, str, int]] = {}  # by digest: the row's part, split and index
    for split in (name for name in ("test", "validation", "train") if name in splits):
        count = len(next(iter(splits[split].values())))
        digests = {index: digest for index in range(count) if (digest := _digest(splits[split], index))}
        if len(digests) < count:
            logger.warning(f"Skipped {count - len(digests):,} empty rows.")
        for index, digest in digests.items():
            lot = int(digest[-1] / 256 / HELD_OUT_SHARE)
            places.setdefault(
                digest, (missing[lot] if split == "train" and lot < len(missing) else split, split, index)
            )
    parts = {}
    for part, size in sizes.items():
        chosen = [place for _, place in sorted(places.items()) if place[0] == part][:size]
        if len(chosen) < FEWEST_ROWS[part]:
            raise InputError(
                f"There are too few examples: {len(chosen)} for the {part} part, which needs at least "
                f"{FEWEST_ROWS[part]} different ones. Give 100 rows or more, and let {part}_examples allow them."
            )
        parts[part] = select(splits[chosen[0][1]], [index for *_, index in chosen])
    return parts
