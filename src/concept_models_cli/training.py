"""The options of the commands that train: the usual ones on one screen, and the rest under `--help-all`."""

import argparse
from typing import Any

from .options import CONTEXTS, DATA_HELP, PRIVACY_HELP, add_data_options, add_judge_options, reword

# What `--help` shows, with a help text that fits on one line.
COMMON = {
    "output_dir": ("--output DIR", "the model's folder"),
    "overwrite": ("--overwrite", "replace a model that is in that folder"),
    "model": ("--model NAME", "the pretrained encoder, or the topics from discover"),
    "text_column": ("--text-column NAME", "the column of texts"),
    "text_pair_column": ("--text-pair-column NAME", "the column of second texts, for pairs"),
    "label_column": ("--label-column NAME", "the column of labels"),
    "sheet": ("--sheet NAME", "the sheet of a workbook that has several"),
    "encoding": ("--encoding NAME", "of a file that is not UTF-8, UTF-16 or Windows-1252"),
    "problem_type": ("--problem-type TYPE", "by default, found from the labels"),
    "codebook": ("--codebook FILE", "your own topics: their names and definitions"),
    "examples": ("--examples FILE", "sorted clauses, with the columns text and topic"),
    "num_topics": ("--num-topics N", "by default about 20"),
    "topic_column": ("--topic-column NAME", "your own categories, for some of the rows"),
    "sides": ("--sides auto|on|off", "off lets the topics alone decide"),
    "num_concepts": ("--num-concepts N", "in all; by default one for each side of a topic"),
    "context": ("--context UNIT", "read each clause, sentence or text alone"),
    "ignore": ("--ignore REGEX", "what matches has no effect; may be repeated"),
    "keep": ("--keep KIND", "read handles, links, markup, capitals or all"),
    "seed_concepts": ("--seed-concept NAME", "a topic to look for; may be repeated"),
    "judge": ("--judge JUDGE", "local, phrases, hf:NAME, openai:NAME or none"),
    "base_url": ("--base-url URL", "of an OpenAI-compatible server"),
    "recipe": ("--recipe NAME", "default, or paper for ECO-Concept as published"),
    "trainable_layers": ("--trainable-layers N|all", "the encoder's top layers to train (1)"),
    "max_length": ("--max-length N", "tokens read at once (256); no text is cut"),
    "num_train_epochs": ("--num-train-epochs N", "passes over the data (3)"),
    "seed": ("--seed N", "for every random choice (42)"),
    "use_cpu": ("--use-cpu", "even if there is a GPU"),
    "push_to_hub": ("--push-to-hub", "also upload the model; a new repository is private"),
    "json": ("--json", "print one JSON object"),
}
# Those that are fields of the training arguments, which a parser has only once the library is imported.
FIELDS = {
    *("text_column", "text_pair_column", "label_column", "topic_column", "recipe", "num_train_epochs", "seed"),
    *("use_cpu", "push_to_hub", "codebook", "examples", "sides"),
}


class _ShortHelp(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        arguments = [action for action in parser._actions if not action.option_strings]
        known = {action.dest for action in parser._actions if action.option_strings} | FIELDS
        options = [shown for dest, shown in COMMON.items() if dest in known]
        options.append(("--help-all", "every option, with those of TrainingArguments"))
        given = [f"{action.metavar} is {action.help}." for action in arguments]
        lines = [f"  {name:26}{summary}" for name, summary in options]
        print(parser.format_usage(), parser.description, *given, "", *lines, sep="\n")
        parser.exit()


def add_training_options(parser: argparse.ArgumentParser, first: tuple[str, str] | None = None) -> None:
    """DATA, after the positional argument `first`, and the options that the training arguments' fields lack."""
    parser.usage = f"%(prog)s {first[0].upper() + ' ' if first else ''}DATA --output DIR [options]"
    parser.add_argument(
        "-h", "--help", action=_ShortHelp, nargs=0, default=argparse.SUPPRESS, help="show the usual options"
    )
    parser.add_argument("--help-all", action="help", help="show this message")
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
        help="a topic to look for, by its description or with example phrases; may be repeated",
    )  # fmt: skip
    parser.add_argument("--ignore", action="append", metavar="REGEX", help=COMMON["ignore"][1])
    parser.add_argument("--keep", action="append", metavar="KIND", help=COMMON["keep"][1])
    reword(parser, "hub_private_repo", PRIVACY_HELP)
    parser.set_defaults(disable_tqdm=False, bf16=None)  # `None` is bf16 wherever a GPU has it
    add_data_options(parser, columns=False)
    add_judge_options(parser, "local")


def add_model_options(parser: argparse.ArgumentParser, num_concepts: bool = True) -> None:
    parser.add_argument(
        "--model", help="the pretrained encoder, a folder or a Hub id; by default one for the texts' script"
    )
    parser.add_argument("--num-topics", type=int, help=COMMON["num_topics"][1])
    if num_concepts:
        parser.add_argument("--num-concepts", type=int, help=COMMON["num_concepts"][1])
    parser.add_argument(
        "--context", choices=CONTEXTS,
        help="how much of a text the encoder sees when it reads a word; by default its clause",
    )  # fmt: skip
    parser.add_argument("--max-length", type=int, help="tokens read at once (256); longer texts are read in windows")
