"""`concept-models simulate`"""

import argparse
import json
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..reporting.terminal import print_metrics
from ..scaffolding.explainers import NAMES, is_name
from ..scaffolding.plausibility import plausibility
from ..scaffolding.simulability import simulate
from .models import load_explainer, load_teacher
from .teaching_run import check_student, load_inputs, scaffold_arguments, teaching_parser

ONLY_FOR_SCAFFOLD = ("output_dir", "explainer_learning_rate", "normalizer", "hub_private_repo")


def build_parser() -> argparse.ArgumentParser:
    parser = teaching_parser("--explainer NAME")
    for action in parser._actions:
        if action.dest in ONLY_FOR_SCAFFOLD:
            action.help = argparse.SUPPRESS
    parser.add_argument(
        "--explainer", required=True, metavar="NAME", help=f"{', '.join(NAMES)}, or a folder or Hub id from scaffold"
    )
    parser.add_argument("--marks-column", help="also measure plausibility, against the words that this column marks")
    parser.add_argument("--pair-marks-column", help="the same for the second text of each pair")
    parser.add_argument("--json", action="store_true", help="print one line of JSON")
    return parser


def run(options: argparse.Namespace) -> None:
    args, explainer = scaffold_arguments(options), options.explainer
    if not is_name(explainer):
        explainer = load_explainer(explainer) if "/" in explainer or Path(explainer).exists() else None
        if explainer is None:
            raise InputError(
                f"--explainer must be {', '.join(NAMES)}, or the output of scaffold; not {options.explainer!r}."
            )
    check_student(options)
    teacher, processor = load_teacher(options.teacher)
    marks = {name: column for name in ("marks", "pair_marks") if (column := getattr(options, f"{name}_column"))}
    splits = load_inputs(options, teacher, marks)
    result: dict[str, Any] = {}
    if marks:
        held_out = next(splits[name] for name in ("test", "validation", "train") if name in splits)
        result = plausibility(teacher, held_out, explainer, processor, args)
    result = {
        "explainer": options.explainer,
        **simulate(teacher, splits, explainer, processor, options.student, args),
        **result,
    }
    if options.json:
        print(json.dumps(result))
        return
    lists = {name: ", ".join(f"{value:.3f}" for value in result[name]) for name in ("quartiles", "students")}
    print_metrics(result | lists | {"examples": ", ".join(f"{n:,} {part}" for part, n in result["examples"].items())})
