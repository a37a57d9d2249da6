"""The device that models are put on, where no `TrainingArguments` choose it."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch

_uses_cpu = ContextVar("uses_cpu", default=False)


def usual_device() -> torch.device:
    accelerator = None if _uses_cpu.get() else torch.accelerator.current_accelerator(check_available=True)
    return accelerator or torch.device("cpu")


@contextmanager
def using_cpu(wanted: bool) -> Iterator[None]:
    earlier = _uses_cpu.set(wanted)
    try:
        yield
    finally:
        _uses_cpu.reset(earlier)
