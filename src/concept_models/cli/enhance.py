"""`concept-models enhance`"""

import argparse

from ..data.loading import load_training_data
from ..errors import InputError
from ..training.labelling import task_of
from .models import load_trained
from .options import MODEL_HELP, data_options, make_judge
from .training_run import finish_run, make_trainer, open_output, start_run, training_arguments, training_parser


def build_parser() -> argparse.ArgumentParser:
    return training_parser(("model", MODEL_HELP))


def run(options: argparse.Namespace) -> None:
    args = training_arguments(options)
    model, tokenizer = load_trained(options.model)
    splits, _ = load_training_data(options.data, data_options(options), seed=args.seed, task=task_of(model))
    folder = open_output(options, splits, options.model)
    judge = make_judge(options)
    if judge is None:
        raise InputError("enhance needs a judge: local, local:ENCODER or openai:NAME.")
    trainer = make_trainer((model, tokenizer), args, splits)
    start_run(trainer, folder)
    trainer.save_model(_internal_call=True)  # so that a judge that fails still leaves a usable model
    finish_run(trainer, judge, options, splits, folder)
