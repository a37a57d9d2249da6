"""Each command's arguments. A flag has the name of its workflow's keyword, and the workflow has its default."""

import argparse
from argparse import ArgumentParser
from collections.abc import Callable, Sequence
from importlib.metadata import version
from typing import Any, NamedTuple

DATA = "a file (CSV, TSV, JSON, JSON Lines, Parquet, xlsx), a folder of train/validation/test files, or a Hub id"
UNLABELLED_DATA = f"{DATA}; it needs no labels"
MODEL = "a trained concept model: a folder or a Hub id"
PRIVACY = "a new repository is private unless this is false"
EXPLAINERS = "none, attention[-last|:LAYER[.HEAD]], gradient-norm, gradient-input, integrated-gradients, concepts"
DATE_FORMATS = "day-first, month-first, year-first, spreadsheet or none"
TRAINING, TEACHING = "ConceptTrainingArguments", "ScaffoldArguments"
# The library has these too, but importing it takes seconds. A test keeps them the same.
JUDGES = "local, local:ENCODER, phrases, hf:NAME, openai:NAME or none"
CONTEXTS = ("clause", "sentence", "text")
PERIODS = ("day", "week", "month", "quarter", "year")
PROBLEM_TYPES = ("single_label_classification", "multi_label_classification", "regression")


def _value(metavar: str, help: str, **settings: Any) -> dict[str, Any]:
    return {"metavar": metavar, "help": help, **settings}


def _values(metavar: str, help: str, **settings: Any) -> dict[str, Any]:
    return _value(metavar, f"{help}; may be repeated", action="append", **settings)


def _switch(help: str) -> dict[str, Any]:
    return {"action": "store_true", "help": help}


def _true_or_false(word: str) -> bool:
    if word.lower() not in ("true", "false"):
        raise argparse.ArgumentTypeError(f"give true or false, not {word!r}")
    return word.lower() == "true"


# The flags that several commands share. A help text that `train --help` shows must fit on one line.
SHARED = {
    "--output": _value("DIR", "the folder to save in", required=True),
    "--overwrite": _switch("replace what that output holds"),
    "--json": _switch("print JSON"),
    "--use-cpu": _switch("even if there is a GPU"),
    # Data
    "--text-column": _value("NAME", "the column of texts"),
    "--text-pair-column": _value("NAME", "the column of second texts, for pairs"),
    "--label-column": _value("NAME", "the column of labels"),
    "--sheet": _value("NAME", "the sheet of a workbook that has several"),
    "--encoding": _value("NAME", "of a file that is not UTF-8, UTF-16 or Windows-1252"),
    "--skip-rows": _value("N", "rows of headings under the header", type=int),
    "--split": _value("NAME", "of a folder or Hub data set; by default test, else validation"),
    # A new model
    "--model": _value("NAME", "the pretrained encoder, or the topics from discover"),
    "--codebook": _value("FILE", "your own topics: their names and definitions"),
    "--examples": _value("FILE", "sorted clauses, with the columns text and topic"),
    "--num-topics": _value("N", "by default about 20", type=int),
    "--topic-column": _value("NAME", "your own categories, for some of the rows"),
    "--seed-concept": _values("NAME", "a topic to look for, or NAME=PHRASE;...", dest="seed_concepts"),
    "--context": _value("UNIT", "read each clause, sentence or text alone (clause; text for pairs)", choices=CONTEXTS),
    "--max-length": _value("N", "tokens read at once (256); no text is cut", type=int),
    "--ignore": _values("REGEX", "what matches has no effect"),
    "--keep": _values("KIND", "read handles, links, markup, capitals or all"),
    "--seed": _value("N", "for every random choice (42)", type=int),
    # Training
    "--sides": _value("auto|on|off", "off lets the topics alone decide"),
    "--num-concepts": _value("N", "in all; by default one for each side of a topic", type=int),
    "--recipe": _value("NAME", "default, or paper for ECO-Concept as published"),
    "--trainable-layers": _value("N|all", "the encoder's top layers to train (1)"),
    "--num-train-epochs": _value("N", "passes over the data (3)", type=float),
    # The judge
    "--judge": _value("JUDGE", f"{JUDGES} (local)"),
    "--base-url": _value("URL", "of an OpenAI-compatible server"),
    "--task-description": _value("TEXT", "what the model predicts, in a sentence, for the judge"),
    "--highlight-model": _value("NAME", "a cheaper model of the same server, to judge the clauses"),
    "--max-requests": _value("N", "stop rather than send more requests than this", type=int),
    "--max-total-tokens": _value("N", "stop rather than spend more tokens than this", type=int),
    "--max-concurrency": _value("N", "the most requests under way at once (8)", type=int),
    "--timeout": _value("SECONDS", "to wait for one answer (120)", type=float),
    "--judge-cache": _value("DIR", "keep a server's answers here; by default in the output folder, if any"),
    # The Hub
    "--push-to-hub": _switch("also upload the result; a new repository is private"),
    "--hub-model-id": _value("NAME", "the repository; by default, named after DIR"),
    "--hub-private-repo": _value("true|false", PRIVACY, type=_true_or_false, nargs="?", const=True),
    # Questions about a table
    "--every": _value("|".join(PERIODS), "the period to group dates by (month)", choices=PERIODS),
    "--dates": _values("[COLUMN=]FORMAT", f"{DATE_FORMATS}; with a column, its codes are dates too"),
    "--where": _values("COLUMN=VALUE", "only those rows; also != < <= > >="),
    "--label": _value("LABEL", "only the texts for which the model predicts this"),
    "--no-cache": {"dest": "cache", "action": "store_false", "help": "keep nothing for later questions"},
}
FOLDER = ("--output", "--overwrite")
TEXTS = ("--text-column", "--text-pair-column", "--sheet", "--encoding", "--skip-rows")
LABELLED_TEXTS = (*TEXTS, "--label-column")
TOPICS = ("--codebook", "--examples", "--num-topics", "--topic-column", "--seed-concept")
READING = ("--context", "--max-length", "--ignore", "--keep")
USUAL_JUDGE = ("--judge", "--base-url")
RARE_JUDGE = (
    *("--task-description", "--highlight-model", "--judge-cache"),
    *("--max-requests", "--max-total-tokens", "--max-concurrency", "--timeout"),
)
JUDGE = (*USUAL_JUDGE, *RARE_JUDGE)
QUESTION = ("--every", "--dates", "--where", "--label", "--no-cache", "--json")
# HfArgumentParser cannot read a number-or-word or a dictionary, and takes a list from one flag only. These flags
# therefore replace those that it makes of the training arguments, and take over their other spellings.
REPLACING = {
    "--output": ("--output-dir", "--output_dir"),
    "--trainable-layers": ("--trainable_layers",),
    "--seed-concept": ("--seed-concepts", "--seed_concepts"),
    "--ignore": (),
    "--keep": (),
}


def _add(parser: ArgumentParser, *flags: str) -> None:
    """Add shared flags, but for those that the parser has already, as it has a dataclass's fields."""
    for flag in flags:
        if flag not in parser._option_string_actions:
            parser.add_argument(flag, **SHARED[flag])


def _add_arguments(parser: ArgumentParser, **helps: str) -> None:
    for name, help in helps.items():
        parser.add_argument(name, metavar=name.upper(), help=help)


def _add_training(parser: ArgumentParser, *own_flags: str, **first_argument: str) -> None:
    _add_arguments(parser, **first_argument, data=DATA)
    parser.usage = " ".join(["%(prog)s", *map(str.upper, first_argument), "DATA --output DIR [options]"])
    _add(parser, *FOLDER, *own_flags, *LABELLED_TEXTS, *JUDGE)
    _add(parser, "--recipe", "--trainable-layers", "--num-train-epochs", "--seed", "--push-to-hub")


def _add_teaching(parser: ArgumentParser, usage: str) -> None:
    parser.usage = f"%(prog)s TEACHER DATA {usage} [options]"
    _add_arguments(parser, teacher="a trained classifier or regressor: a folder or a Hub id", data=UNLABELLED_DATA)
    parser.add_argument(
        "--student",
        help="tiny, or a model to fine-tune whole; by default a small pretrained one with the teacher's inputs",
    )
    _add(parser, *LABELLED_TEXTS)


def _add_question(parser: ArgumentParser) -> None:
    parser.add_argument("--output", metavar="FILE", help="also write a .csv file, or an .html page with plots")
    _add(parser, "--overwrite", *QUESTION, *LABELLED_TEXTS, "--split")


def _reword(parser: ArgumentParser, *fields: str, help: str) -> None:
    """Change the help of the flags that these fields of a dataclass have made."""
    for action in parser._actions:
        if action.dest in fields:
            action.help = help


def _demo(parser: ArgumentParser) -> None:
    parser.add_argument("--output", metavar="DIR", help="the model's folder (default: demo-model)")
    parser.add_argument("--judge", help="none (the default), or hf:NAME for a chat model that reads")
    _add(parser, "--overwrite", "--model")


def _discover(parser: ArgumentParser) -> None:
    _add_arguments(parser, data=UNLABELLED_DATA)
    _add(parser, *FOLDER, "--model", *TOPICS, *READING, *TEXTS, *JUDGE, "--seed")
    _add(parser, "--push-to-hub", "--hub-model-id", "--hub-private-repo")


def _train(parser: ArgumentParser) -> None:
    _add_training(parser, "--model", *TOPICS, "--sides", "--num-concepts", *READING)
    parser.add_argument("--problem-type", **_value("TYPE", "by default, found from the labels", choices=PROBLEM_TYPES))


def _enhance(parser: ArgumentParser) -> None:
    _add_training(parser, "--examples", "--ignore", model=MODEL)


def _mimic(parser: ArgumentParser) -> None:
    classifier = "a trained transformers text classifier: a folder or a Hub id"
    _add_training(parser, "--model", *TOPICS, "--sides", "--num-concepts", *READING, "--json", classifier=classifier)


def _explain(parser: ArgumentParser) -> None:
    _add_arguments(parser, model=f"{MODEL}; or the output of export or scaffold")
    parser.add_argument("texts", metavar="TEXT", nargs="*", help="the texts to explain, or the paths of images")
    parser.add_argument("--text-pair", **_values("TEXT", "each TEXT's second text, for a model of pairs"))
    parser.add_argument("--input", metavar="DATA", help=DATA)
    parser.add_argument("--json", **_switch("print one line of JSON per text, in input order"))
    parser.add_argument("--output", metavar="FILE", help="write to a .jsonl, .parquet or .csv file; a rerun resumes")
    parser.add_argument("--without", **_values("ID", "predict without this concept"))
    parser.add_argument("--set", dest="set_concepts", **_values("NAME=VALUE", "give a concept this activation"))
    parser.add_argument("--label", help="explain this label, in place of the predicted one")
    _add(parser, "--overwrite", *LABELLED_TEXTS, "--split")


def _evaluate(parser: ArgumentParser) -> None:
    _add_arguments(parser, model=MODEL, data=DATA)
    parser.add_argument("--judge", help=f"{JUDGES} (none)")
    _add(parser, "--json", *LABELLED_TEXTS, "--split", *JUDGE)


def _report(parser: ArgumentParser) -> None:
    _add_arguments(parser, model=f"{MODEL}; or a learned explainer", data=f"{DATA}; labels are optional")
    parser.add_argument("--output", required=True, metavar="FILE.html", help="the page to write")
    _add(parser, *LABELLED_TEXTS, "--split")


def _edit(parser: ArgumentParser) -> None:
    parser.epilog = "A name may stand for an ID, and topic:ID means a whole topic."
    _add_arguments(parser, model=MODEL)
    _add(parser, *FOLDER)
    parser.add_argument("--rename", **_values("ID=NAME", "give a concept or a topic a new name"))
    parser.add_argument("--disable", **_values("ID", "give it no more attention"))
    parser.add_argument("--merge", **_values("ID,ID", "the first takes over the others"))
    parser.add_argument("--split", **_values("ID", "cut a topic in two; needs --data"))
    parser.add_argument("--add", **_values("NAME[=PHRASE;...]", "look for a new topic; needs --data"))
    parser.add_argument("--examples", metavar="FILE", help="sorted clauses that correct the topics; needs --data")
    parser.add_argument("--data", metavar="DATA", help=f"to measure the change and score new names: {DATA}")
    parser.add_argument("--refit", **_switch("refit the classifier on the training split of --data"))
    _add(parser, *LABELLED_TEXTS, *JUDGE)


def _themes(parser: ArgumentParser) -> None:
    _add_arguments(parser, model=MODEL, data=UNLABELLED_DATA)
    parser.add_argument("--by", action="append", metavar="COLUMN", help="count for each value; may be given twice")
    _add_question(parser)


def _compare(parser: ArgumentParser) -> None:
    parser.usage = (
        "%(prog)s MODEL BEFORE AFTER [options]\n"
        "       %(prog)s MODEL DATA --by COLUMN --before VALUE --after VALUE [options]"
    )
    _add_arguments(parser, model=MODEL)
    parser.add_argument("data", metavar="BEFORE", help=f"the earlier texts, or all of them: {DATA}")
    parser.add_argument("later_data", metavar="AFTER", nargs="?", help="the later texts")
    parser.add_argument("--by", metavar="COLUMN", help="the column that tells two groups of one file apart")
    parser.add_argument("--before", metavar="VALUE", help="such as Leeds, 2026-03-04, 2026-W10, 2026-03 or 2026-Q1")
    parser.add_argument("--after", metavar="VALUE")
    _add_question(parser)


def _export(parser: ArgumentParser) -> None:
    _add_arguments(parser, model=MODEL)
    _add(parser, *FOLDER)
    parser.add_argument("--int8", **_switch("faster and smaller; close predictions may change"))


def _simulate(parser: ArgumentParser) -> None:
    _add_teaching(parser, "--explainer NAME")
    only_for_scaffold = ("output_dir", "explainer_learning_rate", "normalizer", "hub_private_repo")
    _reword(parser, *only_for_scaffold, help=argparse.SUPPRESS)
    parser.add_argument("--explainer", **_value("NAME", f"{EXPLAINERS}, or the output of scaffold", required=True))
    parser.add_argument("--marks-column", help="also measure plausibility, against the words that this column marks")
    parser.add_argument("--pair-marks-column", help="the same for the second text of each pair")
    _add(parser, "--json")


def _scaffold(parser: ArgumentParser) -> None:
    _add_teaching(parser, "--output DIR")
    _reword(parser, "output_dir", help=argparse.SUPPRESS)
    _add(parser, *FOLDER, "--push-to-hub", "--hub-model-id")


class Command(NamedTuple):
    summary: str
    add_arguments: Callable[[ArgumentParser], None]
    fields: str | None = None  # the name of a dataclass of the library, whose fields are flags too


COMMANDS = {
    "demo": Command("train on the bundled sample, and show its concepts", _demo),
    "discover": Command("find, name and count the topics of texts with no labels", _discover),
    "train": Command("train a concept classifier on labelled texts", _train, TRAINING),
    "enhance": Command("let a judge mend a trained model's codebook, and train it to match", _enhance, TRAINING),
    "explain": Command("predict, and show the concepts and words behind each prediction", _explain),
    "evaluate": Command("measure a model's predictions and concepts", _evaluate),
    "report": Command("write a self-contained HTML page about a model", _report),
    "edit": Command("rename, disable, merge, split or add concepts", _edit),
    "themes": Command("count the texts that hold each topic, by group or over time", _themes),
    "compare": Command("show which topics account for a change between two sets of texts", _compare),
    "mimic": Command("train a concept model as a stand-in for a classifier that you have", _mimic, TRAINING),
    "export": Command("write a model as ONNX", _export),
    "simulate": Command("measure an explainer by how well it teaches a student", _simulate, TEACHING),
    "scaffold": Command("learn the explainer that teaches best", _scaffold, TEACHING),
}


def choose_command(arguments: Sequence[str] | None) -> tuple[str, list[str]]:
    """The command's name, and the words after it."""
    parser = ArgumentParser(
        prog="concept-models",
        description="Text classifiers that discover their own concepts and predict from them alone.",
        epilog="commands:\n" + "".join(f"  {name:10}{command.summary}\n" for name, command in COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=version("concept-models"))
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND")
    parser.add_argument("words", nargs=argparse.REMAINDER, metavar="...", help="see concept-models COMMAND --help")
    chosen = parser.parse_args(arguments)
    return chosen.command, chosen.words


def build_parser(name: str, of_fields: ArgumentParser | None = None) -> ArgumentParser:
    """Add the command's arguments to the parser of its dataclass's fields, or else to an empty one."""
    command, parser = COMMANDS[name], of_fields or ArgumentParser()
    parser.prog = f"concept-models {name}"
    parser.description = f"{command.summary[0].upper()}{command.summary[1:]}."
    if of_fields and command.fields == TRAINING:
        for flag, spellings in REPLACING.items():
            parser.add_argument(flag, *spellings, **SHARED[flag])
        _reword(parser, "hub_private_repo", help=PRIVACY)
    command.add_arguments(parser)
    _add(parser, "--use-cpu")
    if command.fields:
        parser.add_argument("--help-all", action="help", help=f"every option, with those of {command.fields}")
    return parser


def given_options(parser: ArgumentParser, words: list[str]) -> dict[str, Any]:
    """Only what the words say. argparse gives no default to a name that the namespace has already."""
    unsaid = argparse.Namespace(**{action.dest: None for action in parser._actions})
    parsed = parser.parse_intermixed_args(words, unsaid)
    return {name: value for name, value in vars(parsed).items() if value is not None}


def answer_at_once(name: str, words: list[str]) -> None:
    """If the words ask for help, or have a mistake that can be told without the library, print that and exit."""
    parser = build_parser(name)
    if {"-h", "--help"} & set(words):
        if COMMANDS[name].fields == TRAINING:
            print(_one_screen_of_help(parser))
        else:
            parser.print_help()
        parser.exit()
    if COMMANDS[name].fields is None:
        parser.parse_intermixed_args(words)


def _one_screen_of_help(parser: ArgumentParser) -> str:
    arguments, flags = [], []
    for action in parser._actions:
        if not action.option_strings:
            arguments.append(f"{action.metavar} is {action.help}.")
        elif (flag := action.option_strings[0]) not in ("-h", "--skip-rows", *RARE_JUDGE):
            usage = f"{flag} {action.metavar or ''}"
            flags.append(f"  {usage:26}{action.help}")
    return "\n".join([parser.format_usage(), str(parser.description), *arguments, "", *flags])
