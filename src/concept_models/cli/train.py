"""`concept-models train`"""

import argparse
import logging
import sys
from contextlib import redirect_stdout

from transformers import set_seed

from ..data.labels import PROBLEM_TYPES
from ..data.loading import load_training_data
from ..errors import JudgeError
from ..models.configuration_concept import CONTEXTS
from ..training.arguments import ConceptTrainingArguments
from ..training.checkpoints import last_complete_checkpoint
from ..training.labelling import label_settings
from ..training.processes import on_first_process
from .models import load_trained, load_untrained
from .options import data_options, make_judge
from .training_run import finish_run, make_trainer, open_output, start_run, training_arguments, training_parser

logger = logging.getLogger(__name__)

DEFAULT_MODEL = "sentence-transformers/all-distilroberta-v1"  # a sentence encoder, whose untuned layers know topics


def build_parser() -> argparse.ArgumentParser:
    parser = training_parser()
    parser.add_argument("--model", default=DEFAULT_MODEL, help="the pretrained encoder: a folder or a Hub id")
    parser.add_argument("--problem-type", choices=PROBLEM_TYPES, help="by default, found from the labels")
    parser.add_argument("--num-concepts", type=int, help="by default 20, or as the data needs")
    parser.add_argument(
        "--context", choices=CONTEXTS,
        help="how much of a text the encoder sees when it reads a word; by default its clause, or its sentence where "
        "clauses cost accuracy",
    )  # fmt: skip
    parser.add_argument("--max-length", type=int, help="tokens read at once (256); longer texts are read in windows")
    return parser


def run(options: argparse.Namespace) -> None:
    args = training_arguments(options)
    splits, task = load_training_data(options.data, data_options(options), options.problem_type, args.seed)
    folder = open_output(options, splits, options.model)
    set_seed(args.seed)
    if folder.is_trained:
        logger.info(f"{folder.path} is trained already; going on from there.")
        loaded = load_trained(options.output_dir)
    else:
        settings = {
            "num_concepts": options.num_concepts,
            "window_length": options.max_length,
            "context": options.context,
        }
        loaded = load_untrained(options.model, **settings, **label_settings(task))
    try:
        judge = make_judge(options)
    except JudgeError as error:
        raise JudgeError(f"{error}\nWith --judge none, the concepts are named from their key phrases.") from error
    trainer = make_trainer(loaded, args, splits)
    start_run(trainer, folder)
    if not folder.is_trained:
        checkpoint = args.resume_from_checkpoint or (last_complete_checkpoint(folder.path) if folder.resumes else None)
        if checkpoint:
            logger.info(f"Resuming from {checkpoint}.")
        with redirect_stdout(sys.stderr):  # Trainer prints its logs
            trainer.train(checkpoint)
        trainer.save_model(_internal_call=True)
        on_first_process(trainer.accelerator, folder.mark_trained)
    finish_run(trainer, judge, options, splits, folder)
    saving = ("save_strategy", "save_steps", "save_total_limit")
    if args.should_save and all(getattr(args, name) == getattr(ConceptTrainingArguments, name) for name in saving):
        folder.remove_checkpoints()  # nobody asked for them; they were for resuming
