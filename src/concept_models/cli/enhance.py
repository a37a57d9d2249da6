"""`concept-models enhance`"""

import argparse

from ..data.loading import load_training_data
from ..errors import InputError
from ..training.labelling import task_of
from .models import load_trained
from .options import data_options
from .parsing import training_arguments
from .training_run import TrainingRun


def run(options: argparse.Namespace) -> None:
    if options.judge == "none":
        raise InputError("enhance needs a judge: local, phrases, hf:NAME or openai:NAME.")
    args = training_arguments(options)
    loaded = load_trained(options.model)
    splits, _ = load_training_data(options.data, data_options(options), seed=args.seed, task=task_of(loaded[0]))
    training = TrainingRun(options, args, loaded, splits)
    if training.finish() is not None:
        training.print_results()
