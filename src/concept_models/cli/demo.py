"""`concept-models demo`"""

import argparse
from importlib.resources import as_file, files
from pathlib import Path

from concept_models_cli.parsing import build_parser

from ..inference.explanation import Explainer
from ..inference.reading import read_texts
from ..reporting.terminal import print_explanation
from ..storage.writing import whole_file
from . import train
from .models import load_trained
from .parsing import exact_parser

EPOCHS = 6  # the sample is small
MARKER_NAME = "_demo"
TEXTS = (
    "Lovely pasta, but we waited an hour.",
    "The soup was cold and bland, and our waiter was rude about it.",
    "Friendly staff, generous portions and a quiet terrace.",
)


def run(options: argparse.Namespace) -> None:
    # The demo replaces its own model without asking, but not one that was saved there since.
    marker, config = Path(options.output, MARKER_NAME), Path(options.output, "config.json")
    own = marker.is_file() and config.is_file() and marker.read_bytes() == config.read_bytes()
    with as_file(files("concept_models.data") / "sample_reviews.csv") as sample:
        arguments = [str(sample), f"--num-train-epochs={EPOCHS}"]
        arguments += [f"--{name}={getattr(options, name)}" for name in ("output", "model", "judge")]
        arguments += ["--overwrite"] if own or options.overwrite else []
        arguments += ["--use-cpu"] if "use_cpu" in options else []
        train.run(build_parser("train", exact_parser).parse_args(arguments))
    with whole_file(marker) as draft:
        draft.write_bytes(config.read_bytes())
    model, tokenizer = load_trained(options.output)
    print()
    for explanation in map(Explainer(model), read_texts(model, tokenizer, TEXTS)):
        print_explanation(explanation)
