"""Texts or images as tensors, with the positions that an explanation may point at."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from transformers.utils import is_vision_available

from ..errors import InputError

PIXELS = "pixel_values"


@dataclass(frozen=True)
class MaskedInputs:
    """A model's inputs for some rows. Texts are padded on the right."""

    tensors: dict[str, torch.Tensor]  # each (rows, positions, ...), but for the pixels
    mask: torch.Tensor  # (rows, positions): the patches, or the tokens less padding and special ones

    def __len__(self) -> int:
        return len(self.mask)

    @property
    def lengths(self) -> list[int]:
        real = self.tensors.get("attention_mask")
        return [self.mask.shape[1]] * len(self) if real is None else real.sum(1).tolist()

    def take(self, rows: Sequence[int], device: torch.device | str = "cpu") -> "MaskedInputs":
        """Some rows, with no more padding than they need."""
        rows, real = list(rows), self.tensors.get("attention_mask")
        width = self.mask.shape[1] if real is None else int(real[rows].sum(1).max())
        tensors = {name: part[rows] if name == PIXELS else part[rows, :width] for name, part in self.tensors.items()}
        return MaskedInputs(
            {name: part.to(device) for name, part in tensors.items()}, self.mask[rows, :width].to(device)
        )


def require_images() -> None:
    if not is_vision_available():
        raise InputError('Images need an extra. In a clone of concept-models: pip install ".[images]"')


def open_image(image: Any) -> Any:
    """An RGB picture from a path, bytes, a picture, or an image cell of `datasets`."""
    require_images()
    from PIL import Image, ImageOps

    source = image.get("bytes") or image.get("path") if isinstance(image, dict) else image
    try:
        if not isinstance(source, Image.Image):
            source = Image.open(io.BytesIO(source) if isinstance(source, bytes) else str(source))
        return ImageOps.exif_transpose(source).convert("RGB")
    except (OSError, Image.DecompressionBombError) as error:
        raise InputError(f"Cannot read an image: {error}") from error
