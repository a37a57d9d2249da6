"""`concept-models edit`"""

import argparse
import logging

import numpy as np

from ..data.loading import load_evaluation_data, load_training_data
from ..errors import InputError
from ..explaining.editing import edit_concepts
from ..metrics.evaluation import survey
from ..metrics.task import task_metrics
from ..reporting.summary import summarize_concepts
from ..reporting.terminal import print_concepts, print_metrics
from ..training.labelling import task_of
from ..training.refitting import refit_classifier
from .models import load_trained, reads_pairs
from .options import DATA_HELP, MODEL_HELP, add_data_options, data_options
from .output_folder import check_output, remove_other_kinds

logger = logging.getLogger(__name__)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(epilog="Each edit may be repeated. A concept's name may stand for its ID.")
    parser.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    parser.add_argument("--output", required=True, metavar="DIR", help="the edited model's folder")
    parser.add_argument("--overwrite", action="store_true", help="replace a model that is in that folder")
    parser.add_argument("--rename", action="append", default=[], metavar="ID=NAME")
    parser.add_argument("--disable", action="append", default=[], metavar="ID")
    parser.add_argument("--merge", action="append", default=[], metavar="ID,ID", help="the first takes over the others")
    parser.add_argument("--data", metavar="DATA", help=f"to show the change in accuracy: {DATA_HELP}")
    parser.add_argument("--refit", action="store_true", help="refit the classifier on the training split of --data")
    add_data_options(parser)
    return parser


def run(options: argparse.Namespace) -> None:
    if not (options.rename or options.disable or options.merge or options.refit):
        raise InputError("Nothing to do. Give --rename, --disable, --merge or --refit.")
    if options.refit and not options.data:
        raise InputError("--refit needs --data DATA.")
    if malformed := [item for item in options.rename if "=" not in item]:
        raise InputError(f"--rename takes ID=NAME, not {malformed[0]!r}.")
    check_output(options.output, options.overwrite, options.model)
    model, tokenizer = load_trained(options.model)
    task = task_of(model)
    # "3,7" lists ids, but a name may hold a comma of its own.
    disable = [
        part
        for item in options.disable
        for part in (item.split(",") if item[:1].isdecimal() and item[-1:].isdecimal() else [item])
    ]
    rename = dict(item.split("=", 1) for item in options.rename)
    edited = edit_concepts(model, rename=rename, disable=disable, merge=[item.split(",") for item in options.merge])

    changes = {}
    if options.data:
        if options.refit:
            splits, _ = load_training_data(options.data, data_options(options), task=task)
            refit_classifier(edited, tokenizer, splits["train"])
            rows = splits.get("test", splits["validation"]).to_dict()
        else:
            rows = load_evaluation_data(options.data, task, data_options(options), pairs=reads_pairs(model)).to_dict()
        before, after = (
            task_metrics(
                survey(each, tokenizer, rows["text"], rows.get("text_pair")).logits,
                np.array(rows["label"]),
                task.problem_type,
            )
            for each in (model, edited)
        )
        changes = {
            name: f"{before[name]:.3f} -> {after[name]:.3f} ({after[name] - before[name]:+.3f})" for name in after
        }
        if edited.config.training_summary:
            edited.config.training_summary["metrics"] = {f"edited_{name}": value for name, value in after.items()}
    edited.save_pretrained(options.output)
    remove_other_kinds(options.output, "model")
    print_concepts(summarize_concepts(edited), task.label_names)
    if changes:
        print()
        print_metrics(changes)
    logger.info(f"Saved the edited model in {options.output}.")
