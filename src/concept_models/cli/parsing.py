"""The options of the commands that train: the usual ones on one screen, and the rest under `--help-all`."""

import argparse
import dataclasses
from typing import Any

from transformers import HfArgumentParser

from ..errors import InputError
from ..models.configuration_concept import CONTEXTS
from ..training.arguments import ConceptTrainingArguments
from ..training.new_model import DEFAULT_ENCODER
from .options import DATA_HELP, add_data_options, add_judge_options, described_concepts

# What `--help` shows, with a help text that fits on one line.
COMMON = {
    "output_dir": ("--output DIR", "the model's folder"),
    "overwrite": ("--overwrite", "replace a model that is in that folder"),
    "model": ("--model NAME", "the pretrained encoder: a folder or a Hub id"),
    "text_column": ("--text-column NAME", "the column of texts"),
    "text_pair_column": ("--text-pair-column NAME", "the column of second texts, for pairs"),
    "label_column": ("--label-column NAME", "the column of labels"),
    "sheet": ("--sheet NAME", "the sheet of a workbook that has several"),
    "encoding": ("--encoding NAME", "of a file that is not UTF-8, UTF-16 or Windows-1252"),
    "problem_type": ("--problem-type TYPE", "by default, found from the labels"),
    "num_concepts": ("--num-concepts N", "by default 20, or as the data needs"),
    "context": ("--context UNIT", "read each clause, sentence or text alone"),
    "ignore": ("--ignore REGEX", "what matches has no effect; may be repeated"),
    "seed_concepts": ("--seed-concept NAME", "a concept to look for; may be repeated"),
    "judge": ("--judge JUDGE", "who names concepts: local, openai:NAME or none"),
    "base_url": ("--base-url URL", "of an OpenAI-compatible server"),
    "recipe": ("--recipe NAME", "default, or paper for ECO-Concept as published"),
    "trainable_layers": ("--trainable-layers N|all", "the encoder's top layers to train (1)"),
    "max_length": ("--max-length N", "tokens read at once (256); no text is cut"),
    "num_train_epochs": ("--num-train-epochs N", "passes over the data (3)"),
    "seed": ("--seed N", "for every random choice (42)"),
    "push_to_hub": ("--push-to-hub", "also upload the model"),
    "json": ("--json", "print one JSON object"),
}


class _TrainingParser(HfArgumentParser):
    def format_help(self) -> str:
        arguments = [(action.metavar, action.help) for action in self._actions if not action.option_strings]
        known = {action.dest for action in self._actions if action.option_strings}
        options = [shown for dest, shown in COMMON.items() if dest in known]
        options.append(("--help-all", "every option, with those of TrainingArguments"))
        lines = [f"  {name:26}{summary}" for name, summary in options]
        given = [f"{name} is {summary}." for name, summary in arguments]
        return "\n".join([self.format_usage(), self.description, *given, "", *lines, ""])


class _HelpAll(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        print(argparse.ArgumentParser.format_help(parser))
        parser.exit()


def training_parser(first: tuple[str, str] | None = None) -> argparse.ArgumentParser:
    """A parser for DATA, after the positional argument `first`, and for every field of the training arguments."""
    parser = _TrainingParser(
        ConceptTrainingArguments,
        usage=f"%(prog)s {first[0].upper() + ' ' if first else ''}DATA --output DIR [options]",
        conflict_handler="resolve",
        allow_abbrev=False,
    )
    parser.add_argument("--help-all", action=_HelpAll, nargs=0, default=argparse.SUPPRESS, help="show this message")
    if first:
        parser.add_argument(first[0], metavar=first[0].upper(), help=first[1])
    parser.add_argument("data", metavar="DATA", help=DATA_HELP)
    parser.add_argument(
        "--output", "--output-dir", "--output_dir", dest="output_dir", required=True, metavar="DIR",
        help=COMMON["output_dir"][1],
    )  # fmt: skip
    parser.add_argument("--overwrite", action="store_true", help=COMMON["overwrite"][1])
    # HfArgumentParser can read neither a number-or-word nor a dictionary, and takes a list from one flag only.
    parser.add_argument(
        "--trainable-layers", "--trainable_layers", default=1, metavar="N|all", help="top layers to train"
    )
    parser.add_argument(
        "--seed-concepts", "--seed_concepts", "--seed-concept", action="append", metavar="NAME[=PHRASE;...]",
        help="a concept to look for, by its description or with example phrases; may be repeated",
    )  # fmt: skip
    parser.add_argument("--ignore", action="append", metavar="REGEX", help=COMMON["ignore"][1])
    parser.set_defaults(disable_tqdm=False)
    add_data_options(parser, columns=False)
    add_judge_options(parser, "local")
    return parser


def add_model_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", default=DEFAULT_ENCODER, help=COMMON["model"][1])
    parser.add_argument("--num-concepts", type=int, help=COMMON["num_concepts"][1])
    parser.add_argument(
        "--context", choices=CONTEXTS,
        help="how much of a text the encoder sees when it reads a word; by default its clause, or its sentence where "
        "clauses cost accuracy",
    )  # fmt: skip
    parser.add_argument("--max-length", type=int, help="tokens read at once (256); longer texts are read in windows")


def model_settings(options: argparse.Namespace) -> dict[str, Any]:
    return {"num_concepts": options.num_concepts, "window_length": options.max_length, "context": options.context}


def training_arguments(options: argparse.Namespace) -> ConceptTrainingArguments:
    fields = {
        field.name: getattr(options, field.name) for field in dataclasses.fields(ConceptTrainingArguments) if field.init
    }
    fields["seed_concepts"] = described_concepts(options.seed_concepts) or None
    try:
        return ConceptTrainingArguments(**fields)
    except ValueError as error:
        raise InputError(str(error)) from error
