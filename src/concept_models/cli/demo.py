"""`concept-models demo`"""

import logging
from importlib.resources import as_file, files
from pathlib import Path
from typing import Any

from ..storage.writing import whole_file
from . import commands

logger = logging.getLogger(__name__)

EPOCHS = 6  # the sample is small
MARKER_NAME = "_demo"
TEXTS = (
    "Lovely pasta, but we waited an hour.",
    "The soup was cold and bland, and our waiter was rude about it.",
    "Friendly staff, generous portions and a quiet terrace.",
)


def demo(output: str, overwrite: bool, **options: Any) -> None:
    # The demo replaces its own model without asking, but not one that was saved there since.
    marker, config = Path(output, MARKER_NAME), Path(output, "config.json")
    is_own = marker.is_file() and config.is_file() and marker.read_bytes() == config.read_bytes()
    logger.info("The demo comes with a codebook of its topics. Without --codebook, train finds topics by itself.")
    bundled = files("concept_models.data")
    with as_file(bundled / "sample_reviews.csv") as data, as_file(bundled / "sample_codebook.yaml") as codebook:
        options |= {"data": data, "codebook": codebook, "num_train_epochs": EPOCHS}
        commands.train(output, overwrite=overwrite or is_own, **options)
    with whole_file(marker) as draft:
        draft.write_bytes(config.read_bytes())
    print()
    commands.explain(json=False, model=output, texts=TEXTS, use_cpu=options.get("use_cpu", False))
