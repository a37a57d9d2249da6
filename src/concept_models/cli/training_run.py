"""What `train`, `enhance` and `demo` share: their training options, and how a run ends."""

import argparse
import dataclasses
import hashlib
import json
import logging
import sys
from contextlib import redirect_stdout
from typing import Any

from datasets import DatasetDict
from transformers import HfArgumentParser

from ..errors import InputError, JudgeError
from ..reporting.summary import summarize_concepts
from ..reporting.terminal import print_concepts, print_metrics
from ..training.arguments import ConceptTrainingArguments
from ..training.labelling import task_of
from ..training.processes import on_first_process
from ..training.sharing import REPORT_NAME
from ..training.trainer import ConceptTrainer
from .models import Loaded
from .options import DATA_HELP, add_data_options, add_judge_options
from .output_folder import OutputFolder
from .report import write_model_report

logger = logging.getLogger(__name__)

# These do not change the result, so a run may resume with other values for them.
NOT_IDENTITY = ("output", "overwrite", "judge", "base_url", "task_description", "highlight_model", "max_requests",
                "max_total_tokens", "hub_", "push_to_hub", "resume_", "logging_", "disable_tqdm")  # fmt: skip


def training_parser(first: tuple[str, str] | None = None) -> argparse.ArgumentParser:
    """A parser for DATA, after the positional argument `first`, and for every field of the training arguments."""
    parser = HfArgumentParser(
        ConceptTrainingArguments,
        usage=f"%(prog)s {first[0].upper() + ' ' if first else ''}DATA --output DIR [options]",
        conflict_handler="resolve",
        allow_abbrev=False,
    )
    if first:
        parser.add_argument(first[0], metavar=first[0].upper(), help=first[1])
    parser.add_argument("data", metavar="DATA", help=DATA_HELP)
    parser.add_argument(
        "--output",
        "--output-dir",
        "--output_dir",
        dest="output_dir",
        required=True,
        metavar="DIR",
        help="the model's folder",
    )
    parser.add_argument("--overwrite", action="store_true", help="replace a model that is in that folder")
    # HfArgumentParser can read neither a number-or-word nor a dictionary.
    parser.add_argument(
        "--trainable-layers", "--trainable_layers", default=1, metavar="N|all", help="top layers to train"
    )
    parser.add_argument(
        "--seed-concepts", "--seed_concepts", "--seed-concept", action="append", metavar="NAME[=PHRASE;...]",
        help="a concept to look for, by its description or with example phrases; may be repeated",
    )  # fmt: skip
    parser.set_defaults(disable_tqdm=False)
    add_data_options(parser, columns=False)
    add_judge_options(parser, "local")
    return parser


def training_arguments(options: argparse.Namespace) -> ConceptTrainingArguments:
    fields = {
        field.name: getattr(options, field.name) for field in dataclasses.fields(ConceptTrainingArguments) if field.init
    }
    described = (seed.partition("=") for seed in options.seed_concepts or ())
    seeds = {
        name.strip(): [phrase for phrase in phrases.split(";") if phrase.strip()] for name, _, phrases in described
    }
    # The loader has renamed the columns already.
    fields |= {"seed_concepts": seeds or None, "text_column": None, "text_pair_column": None, "label_column": None}
    try:
        return ConceptTrainingArguments(**fields)
    except ValueError as error:
        raise InputError(str(error)) from error


def open_output(options: argparse.Namespace, splits: DatasetDict, source: str | None = None) -> OutputFolder:
    settings = {key: value for key, value in vars(options).items() if not key.startswith(NOT_IDENTITY)}
    if settings.get("context") is None:
        settings.pop("context", None)  # so that a run from a release without this option resumes
    digest = hashlib.sha256()
    for batch in splits["train"].iter(1000):
        digest.update(json.dumps(batch).encode())
    return OutputFolder(options.output_dir, [settings, digest.hexdigest()], options.overwrite, source)


def make_trainer(loaded: Loaded, args: ConceptTrainingArguments, splits: DatasetDict) -> ConceptTrainer:
    model, tokenizer = loaded
    return ConceptTrainer(
        model, args, train_dataset=splits["train"], eval_dataset=splits["validation"], processing_class=tokenizer
    )


def start_run(trainer: ConceptTrainer, folder: OutputFolder) -> None:
    trainer.accelerator.wait_for_everyone()  # every process has seen the folder as it was
    on_first_process(trainer.accelerator, folder.start)


def finish_run(
    trainer: ConceptTrainer, judge: Any, options: argparse.Namespace, splits: DatasetDict, folder: OutputFolder
) -> None:
    """Enhance a trained and saved model, measure it, write its report, and print its concepts."""
    model, held_out = trainer.model, "test" if "test" in splits else "validation"
    if judge is not None:
        try:
            with redirect_stdout(sys.stderr):
                trainer.enhance(judge, options.task_description)
        except JudgeError as error:
            raise JudgeError(
                f"{error}\nThe model in {folder.path} is trained and usable, with names from its key phrases. "
                "Run the command again to go on from here."
            ) from error
    if not trainer.is_world_process_zero():
        return
    metrics = write_model_report(
        (model, trainer.processing_class), splits[held_out], folder.path / REPORT_NAME, folder.path.absolute().name
    )
    summary = model.config.training_summary
    summary["metrics"] |= {f"{held_out}_{name}": value for name, value in metrics.items() if value is not None}
    trainer.save_model()
    folder.finish()
    print_concepts(summarize_concepts(model), task_of(model).label_names)
    print()
    print_metrics(summary["metrics"])
    logger.info(f"Saved the model in {folder.path}. Open {folder.path / REPORT_NAME} to see its concepts at work.")
