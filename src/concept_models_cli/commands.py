"""Each command's arguments. It is run by the function of its name in `concept_models.cli`."""

import argparse
from collections.abc import Callable
from typing import Any, NamedTuple

from .options import (
    DATA_HELP,
    MODEL_HELP,
    PRIVACY_HELP,
    PROBLEM_TYPES,
    add_data_options,
    add_judge_options,
    add_table_options,
    reword,
    true_or_false,
)
from .training import COMMON, add_model_options, add_training_options

TRAINING, TEACHING = "ConceptTrainingArguments", "ScaffoldArguments"
DEMO_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"  # a quarter of the default encoder's work
EXPLAINERS = "none, attention[-last|:LAYER[.HEAD]], gradient-norm, gradient-input, integrated-gradients, concepts"
ONLY_FOR_SCAFFOLD = ("output_dir", "explainer_learning_rate", "normalizer", "hub_private_repo")


class Command(NamedTuple):
    summary: str
    add_arguments: Callable[[argparse.ArgumentParser], None]
    fields: str | None = None  # the name of a dataclass, whose fields are flags too


def _add_teaching_options(parser: argparse.ArgumentParser, usage: str) -> None:
    parser.usage = f"%(prog)s TEACHER DATA {usage} [options]"
    parser.add_argument("--help-all", action="help", help="also show the sizes, seeds and rates of the students")
    parser.add_argument("teacher", metavar="TEACHER", help="a trained classifier or regressor: a folder or a Hub id")
    parser.add_argument("data", metavar="DATA", help=f"{DATA_HELP}; it needs no labels")
    parser.add_argument(
        "--student",
        help="tiny, or a model to fine-tune whole; by default a small pretrained one with the teacher's inputs",
    )
    add_data_options(parser)


def _demo(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--output", default="demo-model", metavar="DIR", help="the model's folder (default: demo-model)"
    )
    parser.add_argument("--model", default=DEMO_ENCODER, help="the pretrained encoder: a folder or a Hub id")
    parser.add_argument("--judge", default="none", help="none (the default), or hf:NAME for a chat model that reads")
    parser.add_argument("--overwrite", action="store_true", help="replace a model that is in that folder")


def _train(parser: argparse.ArgumentParser) -> None:
    add_training_options(parser)
    add_model_options(parser)
    parser.add_argument("--problem-type", choices=PROBLEM_TYPES, help="by default, found from the labels")


def _discover(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help=f"{DATA_HELP}; it needs no labels")
    parser.add_argument("--output", dest="output_dir", required=True, metavar="DIR", help="the model's folder")
    parser.add_argument("--overwrite", action="store_true", help="replace a model that is in that folder")
    add_model_options(parser, num_concepts=False)
    for name in ("text_column", "text_pair_column", "topic_column", "codebook", "examples"):
        flag, metavar = COMMON[name][0].split()
        parser.add_argument(flag, metavar=metavar, help=COMMON[name][1])
    parser.add_argument("--ignore", action="append", metavar="REGEX", help=COMMON["ignore"][1])
    parser.add_argument("--keep", action="append", metavar="KIND", help=COMMON["keep"][1])
    parser.add_argument("--seed", type=int, default=42, metavar="N", help=COMMON["seed"][1])
    parser.add_argument("--push-to-hub", action="store_true", help=COMMON["push_to_hub"][1])
    parser.add_argument("--hub-model-id", help="the repository; by default, named after DIR")
    parser.add_argument("--hub-private-repo", type=true_or_false, nargs="?", const=True, help=PRIVACY_HELP)
    parser.add_argument(
        "--seed-concept", dest="seed_concepts", action="append", metavar="NAME[=PHRASE;...]",
        help="a topic to look for; may be repeated",
    )  # fmt: skip
    parser.add_argument("--trainable-layers", default=1, metavar="N", help=argparse.SUPPRESS)
    add_data_options(parser, columns=False)
    add_judge_options(parser, "local")


def _enhance(parser: argparse.ArgumentParser) -> None:
    add_training_options(parser, ("model", MODEL_HELP))


def _explain(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=f"{MODEL_HELP}; or the output of export or scaffold")
    parser.add_argument("texts", metavar="TEXT", nargs="*", help="the texts to explain, or the paths of images")
    parser.add_argument(
        "--text-pair", action="append", metavar="TEXT", help="each TEXT's second text, for a model of pairs"
    )
    parser.add_argument("--input", metavar="DATA", help=DATA_HELP)
    parser.add_argument("--json", action="store_true", help="print one line of JSON per text, in input order")
    parser.add_argument("--output", metavar="FILE", help="write to a .jsonl, .parquet or .csv file; a rerun resumes")
    parser.add_argument("--overwrite", action="store_true", help="replace that file if it exists")
    parser.add_argument(
        "--without", action="append", default=[], metavar="ID", help="predict without this concept; may be repeated"
    )
    parser.add_argument(
        "--set", dest="set_concepts", action="append", default=[], metavar="NAME=VALUE",
        help="predict as if the concept had this activation; may be repeated",
    )  # fmt: skip
    parser.add_argument("--label", help="explain this label, in place of the predicted one")
    add_data_options(parser, split=True)


def _evaluate(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    parser.add_argument("data", metavar="DATA", help=DATA_HELP)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    add_data_options(parser, split=True)
    add_judge_options(parser, "none")


def _report(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=f"{MODEL_HELP}; or a learned explainer")
    parser.add_argument("data", metavar="DATA", help=f"{DATA_HELP}; labels are optional")
    parser.add_argument("--output", required=True, metavar="FILE.html", help="the page to write")
    add_data_options(parser, split=True)


def _edit(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Each edit may be repeated. A name may stand for an ID, and topic:ID means a whole topic."
    parser.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    parser.add_argument("--output", required=True, metavar="DIR", help="the edited model's folder")
    parser.add_argument("--overwrite", action="store_true", help="replace a model that is in that folder")
    repeated: dict[str, Any] = {"action": "append", "default": []}
    parser.add_argument("--rename", metavar="ID=NAME", **repeated)
    parser.add_argument("--disable", metavar="ID", **repeated)
    parser.add_argument("--merge", metavar="ID,ID", help="the first takes over the others", **repeated)
    parser.add_argument("--split", metavar="ID", help="cut a topic in two; needs --data", **repeated)
    parser.add_argument("--add", metavar="NAME[=PHRASE;...]", help="look for a new topic; needs --data", **repeated)
    parser.add_argument("--examples", metavar="FILE", help="sorted clauses that correct the topics; needs --data")
    parser.add_argument("--data", metavar="DATA", help=f"to measure the change and score new names: {DATA_HELP}")
    parser.add_argument("--refit", action="store_true", help="refit the classifier on the training split of --data")
    add_data_options(parser)
    add_judge_options(parser, "local")


def _themes(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    parser.add_argument("data", metavar="DATA", help=f"{DATA_HELP}; it needs no labels")
    parser.add_argument(
        "--by", action="append", metavar="COLUMN", help="count for each of its values; may be given twice"
    )
    add_table_options(parser)


def _compare(parser: argparse.ArgumentParser) -> None:
    parser.usage = (
        "%(prog)s MODEL BEFORE AFTER [options]\n"
        "       %(prog)s MODEL DATA --by COLUMN --before VALUE --after VALUE [options]"
    )
    parser.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    parser.add_argument("data", metavar="BEFORE", help=f"the earlier texts, or all of them: {DATA_HELP}")
    parser.add_argument("later_data", metavar="AFTER", nargs="?", help="the later texts")
    parser.add_argument("--by", metavar="COLUMN", help="the column that tells two groups of one file apart")
    parser.add_argument(
        "--before", metavar="VALUE", help="such as Leeds, 2026-03-04, 2026-W10, 2026-03, 2026-Q1 or 2026"
    )
    parser.add_argument("--after", metavar="VALUE")
    add_table_options(parser)


def _mimic(parser: argparse.ArgumentParser) -> None:
    add_training_options(parser, ("classifier", "a trained transformers text classifier: a folder or a Hub id"))
    add_model_options(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def _export(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    parser.add_argument("--output", required=True, metavar="DIR", help="the folder for model.onnx and its tokenizer")
    parser.add_argument("--int8", action="store_true", help="faster and smaller; close predictions may change")
    parser.add_argument("--overwrite", action="store_true", help="replace a model that is in that folder")


def _simulate(parser: argparse.ArgumentParser) -> None:
    _add_teaching_options(parser, "--explainer NAME")
    for field in ONLY_FOR_SCAFFOLD:
        reword(parser, field, argparse.SUPPRESS)
    parser.add_argument(
        "--explainer", required=True, metavar="NAME", help=f"{EXPLAINERS}, or a folder or Hub id from scaffold"
    )
    parser.add_argument("--marks-column", help="also measure plausibility, against the words that this column marks")
    parser.add_argument("--pair-marks-column", help="the same for the second text of each pair")
    parser.add_argument("--json", action="store_true", help="print one line of JSON")


def _scaffold(parser: argparse.ArgumentParser) -> None:
    _add_teaching_options(parser, "--output DIR")
    reword(parser, "output_dir", argparse.SUPPRESS)
    parser.add_argument("--output", dest="output_dir", required=True, metavar="DIR", help="the explainer's folder")
    parser.add_argument("--overwrite", action="store_true", help="replace a model that is in that folder")
    parser.add_argument("--push-to-hub", action="store_true", help="also upload the explainer, with its teacher")
    parser.add_argument("--hub-model-id", help="the repository; by default, named after DIR")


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
