"""`concept-models enhance`"""

import argparse
from dataclasses import replace

from ..errors import InputError
from ..scaffolding.mimicking import label_with
from .models import load_trained
from .more_data import is_stand_in, load_more_data
from .parsing import training_arguments
from .training_run import TrainingRun


def run(options: argparse.Namespace) -> None:
    if options.judge == "none":
        raise InputError("enhance needs a judge: local, phrases, hf:NAME or openai:NAME.")
    args = training_arguments(options)
    loaded = load_trained(options.model)
    splits = load_more_data(options, loaded[0], args.seed, needs_labels=not is_stand_in(loaded[0]))
    if lacks_labels := splits["train"].labels is None:
        splits, _ = label_with(*loaded, splits, args.seed)  # so that it goes on predicting as it does
        splits = {name: replace(rows, probabilities=None, imitates=False) for name, rows in splits.items()}
    training = TrainingRun(options, args, loaded, splits, lacks_labels)
    if training.finish() is not None:
        training.print_results()
