"""The chat model that writes names unless the user chooses another, and whether this machine can bear it."""

import shutil
from pathlib import Path

import psutil
from huggingface_hub import constants, try_to_load_from_cache

from ..devices import usual_device
from .half_precision import products_per_second

DEFAULT_WRITER = "HuggingFaceTB/SmolLM3-3B"
WEIGHTS = 3.08e9
FILE_BYTES = 2 * WEIGHTS
LEAST_MEMORY = 7.5e9  # what a machine that is sold as having 8 GB reports
USUAL_TOKENS = 4000  # for twenty topics
MOST_MINUTES = 20


def obstacle() -> str | None:
    """Why the default writer should not run here, as the end of a sentence."""
    if (memory := psutil.virtual_memory().total) < LEAST_MEMORY:
        return f"it needs 8 GB of memory, and this machine has {memory / 1e9:.0f}"
    if (minutes := WEIGHTS * USUAL_TOKENS / products_per_second(usual_device()) / 60) > MOST_MINUTES:
        return f"it would take about {minutes:.0f} minutes on this processor"
    is_cached = isinstance(try_to_load_from_cache(DEFAULT_WRITER, "model-00001-of-00002.safetensors"), str)
    cache = Path(constants.HF_HUB_CACHE).absolute()
    free = shutil.disk_usage(next(folder for folder in (cache, *cache.parents) if folder.exists())).free
    if not is_cached and free < 1.5 * FILE_BYTES:
        return f"its download of {FILE_BYTES / 1e9:.1f} GB would fill the disk"
    return None
