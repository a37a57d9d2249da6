"""Running a model that is stored in bfloat16 on any processor, in the memory that its file takes."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import torch
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

WEIGHTS_AT_ONCE = 2**21  # few enough to stay in the processor's cache once they are widened
TRIAL_TOKENS, TRIAL_WIDTH = 256, 1024
TRIALS = 10  # the best counts, since other programs may be busy for a moment


class Widening(TorchFunctionMode):
    """Does the products in float32, a few weights at a time.

    A processor without bfloat16 instructions is seven times as fast so, and a whole model in float32 would need twice
    the memory.
    """

    def __torch_function__(self, function: Callable, types: Any, args: tuple = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if function is F.linear:
            return _wide_linear(*args, **kwargs)
        if function is F.scaled_dot_product_attention:
            wide_options = {name: _widen(value) for name, value in kwargs.items()}
            return function(*map(_widen, args), **wide_options).to(args[0].dtype)
        return function(*args, **kwargs)


def _widen(value: Any) -> Any:
    return value.float() if isinstance(value, torch.Tensor) and value.is_floating_point() else value


def _wide_linear(inputs: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
    wide_inputs, rows_at_once = inputs.float(), max(1, WEIGHTS_AT_ONCE // weight.shape[1])
    parts = [F.linear(wide_inputs, rows.float()).to(inputs.dtype) for rows in weight.split(rows_at_once)]
    outputs = torch.cat(parts, dim=-1)
    return outputs if bias is None else outputs + bias


@cache
def _products_per_second(device: torch.device, widens: bool) -> float:
    inputs = torch.ones(TRIAL_TOKENS, TRIAL_WIDTH, dtype=torch.bfloat16, device=device)
    weight = inputs.new_ones(TRIAL_WIDTH, TRIAL_WIDTH)
    seconds = []
    with Widening() if widens else nullcontext():
        for _ in range(TRIALS):
            start = time.perf_counter()
            F.linear(inputs, weight)[0, 0].item()  # waits for the device
            seconds.append(time.perf_counter() - start)
    return TRIAL_TOKENS * weight.numel() / min(seconds)


def products_per_second(device: torch.device) -> float:
    """How many weights the device applies to a token in a second, in the `faster_way`."""
    return max(_products_per_second(device, widens) for widens in (False, True))


def faster_way(device: torch.device) -> AbstractContextManager:
    """The context to run a bfloat16 model in, by trying both on this device."""
    widens = device.type == "cpu" and _products_per_second(device, True) > _products_per_second(device, False)
    return Widening() if widens else nullcontext()
