"""`concept-models scaffold`"""

import argparse
import logging

from ..reporting.terminal import print_weights
from ..scaffolding.trainer import ScaffoldTrainer
from .models import load_teacher
from .output_folder import check_output, remove_other_kinds
from .teaching_run import check_student, load_inputs, scaffold_arguments, teaching_parser

logger = logging.getLogger(__name__)


def build_parser() -> argparse.ArgumentParser:
    parser = teaching_parser("--output DIR")
    parser.add_argument(
        "--output", "--output-dir", "--output_dir", dest="output_dir", required=True, metavar="DIR",
        help="the explainer's folder",
    )  # fmt: skip
    parser.add_argument("--overwrite", action="store_true", help="replace a model that is in that folder")
    parser.add_argument("--push-to-hub", action="store_true", help="also upload the explainer, with its teacher")
    parser.add_argument("--hub-model-id", help="the repository; by default, named after DIR")
    return parser


def run(options: argparse.Namespace) -> None:
    args = scaffold_arguments(options)
    check_output(options.output_dir, options.overwrite, options.teacher)
    check_student(options)
    teacher, processor = load_teacher(options.teacher)
    trainer = ScaffoldTrainer(teacher, args, load_inputs(options, teacher), None, processor, options.student)
    explainer = trainer.train()
    trainer.save_model()
    remove_other_kinds(options.output_dir, "explainer")
    print_weights(explainer.heads)
    if explainer.concepts:
        print()
        print_weights(explainer.concepts)
    logger.info(f"Saved the explainer in {options.output_dir}. Give that folder to explain, report or simulate.")
    if options.push_to_hub:
        trainer.push_to_hub(options.hub_model_id)
