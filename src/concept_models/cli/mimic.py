"""`concept-models mimic`"""

import argparse
import json
from pathlib import Path

from transformers import set_seed

from ..data.labelling import label_settings
from ..data.loading import load_unlabelled
from ..errors import InputError
from ..reporting.terminal import print_agreement
from ..scaffolding.mimicking import label_with, measure_agreement
from .models import load_teacher, load_untrained
from .options import data_options
from .parsing import model_settings, training_arguments
from .training_run import TrainingRun


def run(options: argparse.Namespace) -> None:
    args = training_arguments(options)
    if Path(options.classifier).resolve() == Path(options.output_dir).resolve():
        raise InputError(
            f"{options.output_dir} is the model being read, which stays as it is. Choose another --output."
        )
    texts = load_unlabelled(options.data, data_options(options))
    splits, task = label_with(*load_teacher(options.classifier), texts, args.seed)
    set_seed(args.seed)
    loaded = load_untrained(options.model, **model_settings(options), **label_settings(task))
    training = TrainingRun(options, args, loaded, splits)
    training.train()
    training.trainer.model.config.training_summary["is_stand_in"] = True
    if (found := training.finish()) is None:
        return
    agreement = measure_agreement(found.logits, training.held_out, task)
    if options.json:
        print(json.dumps(agreement))
    else:
        training.print_results()
        print_agreement(agreement)
