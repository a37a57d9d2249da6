"""Cutting texts that are longer than the encoder's window into overlapping windows."""

from dataclasses import dataclass

import torch


@dataclass
class Windows:
    """Where each window's tokens lie in a (batch, tokens) input. Windows are in the order of their texts."""

    rows: torch.Tensor  # (windows,) the text that a window belongs to
    positions: torch.Tensor  # (windows, width) the column of each token
    real: torch.Tensor  # (windows, width) false on padding
    owned: torch.Tensor  # (windows, width) true in the one window that speaks for the token

    def take(self, values: torch.Tensor) -> torch.Tensor:
        """(batch, tokens) -> (windows, width)"""
        return values[self.rows[:, None], self.positions]

    def put(self, target: torch.Tensor, values: torch.Tensor) -> None:
        """Write the owned tokens of `values` (windows, width, ...) into `target` (batch, tokens, ...)."""
        rows = self.rows[:, None].expand_as(self.positions)
        target[rows[self.owned], self.positions[self.owned]] = values[self.owned].to(target.dtype)

    def split(self, size: int) -> list["Windows"]:
        parts = (field.split(size) for field in (self.rows, self.positions, self.real, self.owned))
        return [Windows(*fields) for fields in zip(*parts, strict=True)]


def window_starts(length: int, window_length: int) -> list[int]:
    """Index of the first inner token of each window over a text of `length` tokens, its two outer ones included."""
    if length <= window_length:
        return [1]
    inner = window_length - 2
    last = length - 1 - inner
    return [*range(1, last, inner - inner // 4), last]


def plan_windows(attention_mask: torch.Tensor, window_length: int) -> Windows:
    """Plan windows that overlap by a quarter. Each repeats the text's first and last token ([CLS] and [SEP]).

    Windows are padded on the right, wherever the padding was in `attention_mask` (batch, tokens).
    """
    mask = attention_mask.bool().cpu()
    width = max(1, min(window_length, int(mask.sum(1).max())))
    slots = torch.arange(width)
    rows, positions, real, owned = [], [], [], []
    for row, row_mask in enumerate(mask):
        length = int(row_mask.sum())
        columns = torch.argsort(~row_mask, stable=True)  # the real tokens first
        starts = torch.tensor(window_starts(length, window_length))
        index = starts[:, None] - 1 + slots  # (windows, width), counted in real tokens
        if length > window_length:
            index[:, 0], index[:, -1] = 0, length - 1
        # Neighbours share their overlap down the middle, so every token is read with context on both sides.
        borders = (starts[:-1] + window_length - 2 + starts[1:]) // 2
        first, end = torch.cat([torch.tensor([0]), borders]), torch.cat([borders, torch.tensor([length])])
        rows.append(torch.full_like(starts, row))
        positions.append(columns[index])
        real.append(index < length)
        owned.append((index >= first[:, None]) & (index < end[:, None]))
    return Windows(*(torch.cat(field).to(attention_mask.device) for field in (rows, positions, real, owned)))
