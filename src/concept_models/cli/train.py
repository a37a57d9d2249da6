"""`concept-models train`"""

import argparse

from transformers import set_seed

from ..data.labelling import label_settings
from ..data.loading import load_training_data
from .models import load_untrained
from .options import data_options
from .parsing import model_settings, training_arguments
from .training_run import TrainingRun


def run(options: argparse.Namespace) -> None:
    args = training_arguments(options)
    splits, task = load_training_data(options.data, data_options(options), options.problem_type, args.seed)
    set_seed(args.seed)
    loaded = load_untrained(options.model, **model_settings(options), **label_settings(task))
    training = TrainingRun(options, args, loaded, splits)
    training.train()
    if training.finish() is not None:
        training.print_results()
