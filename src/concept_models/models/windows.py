"""Cutting texts into the windows that the encoder reads: clauses, sentences, or overlapping parts of a long text."""

from dataclasses import dataclass

import torch

from .clauses import count_before, even_cuts, part_totals, unit_starts
from .configuration_concept import ConceptHeadConfig
from .token_kinds import TokenKinds

MOST_PADDING = 96  # tokens in one pass of the encoder; a new pass costs about as much as reading them


@dataclass
class Windows:
    """Where each window's tokens lie in a (batch, tokens) input."""

    rows: torch.Tensor  # (windows,) the text that a window belongs to
    positions: torch.Tensor  # (windows, width) the column of each token
    real: torch.Tensor  # (windows, width) false on padding
    owned: torch.Tensor  # (windows, width) true in the one window that speaks for the token

    def take(self, values: torch.Tensor) -> torch.Tensor:
        """(batch, tokens, ...) -> (windows, width, ...)"""
        return values[self.rows[:, None], self.positions]

    def put(self, target: torch.Tensor, values: torch.Tensor) -> None:
        """Write the owned tokens of `values` (windows, width, ...) into `target` (batch, tokens, ...)."""
        rows = self.rows[:, None].expand_as(self.positions)
        target[rows[self.owned], self.positions[self.owned]] = values[self.owned].to(target.dtype)

    def in_passes(self, most_tokens: int) -> list["Windows"]:
        """Groups of windows of similar length, each with little padding and at most `most_tokens` tokens."""
        lengths, order = self.real.sum(1).clamp(min=1).sort(descending=True, stable=True)
        sizes, widths, padding = [0], lengths[:1].tolist(), 0
        for length in lengths.tolist():
            padding += widths[-1] - length
            if sizes[-1] and (padding > MOST_PADDING or (sizes[-1] + 1) * widths[-1] > most_tokens):
                sizes, widths, padding = [*sizes, 0], [*widths, length], 0
            sizes[-1] += 1
        return [
            Windows(self.rows[some], self.positions[some, :width], self.real[some, :width], self.owned[some, :width])
            for some, width in zip(order.split(sizes), widths, strict=True)
        ]


def window_starts(length: int, window_length: int) -> list[int]:
    """Index of the first inner token of each window over a text of `length` tokens, its two outer ones included."""
    if length <= window_length:
        return [1]
    inner = window_length - 2
    last = length - 1 - inner
    return [*range(1, last, inner - inner // 4), last]


def plan_windows(attention_mask: torch.Tensor, window_length: int) -> Windows:
    """Plan windows that overlap by a quarter. Each repeats the text's first and last token ([CLS] and [SEP]).

    Windows are in the order of their texts, and padded on the right, wherever the padding was.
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


def real_first(attention_mask: torch.Tensor) -> torch.Tensor:
    """The columns (batch, tokens) that move each text's padding to its right."""
    tokens = attention_mask.shape[1]
    return ((1 - attention_mask.long()) * tokens + torch.arange(tokens, device=attention_mask.device)).argsort(1)


def plan_unit_windows(kinds: TokenKinds, attention_mask: torch.Tensor, config: ConceptHeadConfig) -> Windows:
    """Plan a window for each clause or sentence, between its text's first and last token ([CLS] and [SEP]).

    There is no loop and no branch on the data, so the same code is exported to ONNX.
    """
    assert config.context and config.window_length
    columns = real_first(attention_mask)
    kinds = TokenKinds(*(kind.gather(1, columns) for kind in kinds))
    lengths = attention_mask.long().sum(1, keepdim=True)  # (batch, 1)
    ranks = torch.arange(columns.shape[1], device=columns.device)
    inner = (ranks < lengths) & ~kinds.separator
    starts = unit_starts(kinds, config.context, config)
    starts = starts | even_cuts(inner, starts, config.window_length - 2)
    # A text with no word still gets a window, which owns nothing.
    is_empty = inner.long().sum(1, keepdim=True) == 0
    opens = (inner & (count_before(inner, starts) == 0)) | (is_empty & (ranks == 0))
    rows, firsts = opens.nonzero().unbind(1)  # (windows,) each

    last = (lengths - 1).clamp(min=0)
    sizes = (part_totals(inner.long(), starts))[rows, firsts][:, None]  # (windows, 1), as are the next two
    leading = kinds.separator[:, :1].long()[rows]
    trailing = kinds.separator.gather(1, last).long()[rows]
    width = (leading + sizes + trailing).max().clamp(min=1)
    places = torch.arange(width.item(), device=columns.device) - leading  # (windows, width), counted in the unit
    owned = (places >= 0) & (places < sizes)
    index = torch.where(owned, firsts[:, None] + places, last[rows] * (places >= 0))
    return Windows(rows, columns[rows[:, None], index], places < sizes + trailing, owned)
