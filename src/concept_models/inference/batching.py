"""Putting texts of similar length together, and padding them."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

TOKENS_PER_BATCH = 2048


def batches_by_length(lengths: Sequence[int], tokens_per_batch: int = TOKENS_PER_BATCH) -> list[list[int]]:
    """Indices in batches of similar length, longest first, so that little is padding."""
    batches: list[list[int]] = []
    for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        if not batches or (len(batches[-1]) + 1) * lengths[batches[-1][0]] > tokens_per_batch:
            batches.append([])
        batches[-1].append(index)
    return batches


def pad_inputs(
    rows: Mapping[str, Sequence[Sequence[int] | np.ndarray]], pad_token_id: int | None
) -> dict[str, torch.Tensor]:
    """Pad `input_ids` and any `token_type_ids` on the right, and add their `attention_mask`."""
    padding = {"input_ids": pad_token_id or 0, "token_type_ids": 0}
    inputs = {
        name: pad_sequence([torch.as_tensor(row, dtype=torch.long) for row in rows[name]], True, value)
        for name, value in padding.items()
        if name in rows
    }
    lengths = torch.tensor([len(row) for row in rows["input_ids"]])
    return {**inputs, "attention_mask": (torch.arange(inputs["input_ids"].shape[1]) < lengths[:, None]).long()}
