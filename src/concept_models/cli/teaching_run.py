"""What `simulate` and `scaffold` share."""

import argparse
import dataclasses
from collections.abc import Mapping
from typing import Any

from transformers import AutoConfig, HfArgumentParser

from ..data.encoded import EncodedDataset
from ..data.loading import load_unlabelled
from ..models.modeling_concept import ConceptPreTrainedModel
from ..scaffolding.arguments import ScaffoldArguments
from ..scaffolding.inputs import PIXELS
from .models import loading_model, reads_pairs
from .options import DATA_HELP, add_data_options, data_options


def teaching_parser(usage: str) -> argparse.ArgumentParser:
    parser = HfArgumentParser(
        ScaffoldArguments,
        usage=f"%(prog)s TEACHER DATA {usage} [options]",
        conflict_handler="resolve",
        allow_abbrev=False,
    )
    parser.add_argument("teacher", metavar="TEACHER", help="a trained classifier or regressor: a folder or a Hub id")
    parser.add_argument("data", metavar="DATA", help=f"{DATA_HELP}; it needs no labels")
    parser.add_argument("--student", help="a pretrained model with the teacher's tokenizer; by default a small new one")
    add_data_options(parser)
    return parser


def scaffold_arguments(options: argparse.Namespace) -> ScaffoldArguments:
    return ScaffoldArguments(
        **{field.name: getattr(options, field.name) for field in dataclasses.fields(ScaffoldArguments)}
    )


def check_student(options: argparse.Namespace) -> None:
    if options.student:
        with loading_model(options.student):
            AutoConfig.from_pretrained(options.student, trust_remote_code=False)


def load_inputs(
    options: argparse.Namespace, teacher: Any, also: Mapping[str, str] | None = None
) -> dict[str, EncodedDataset]:
    pairs = reads_pairs(teacher) if isinstance(teacher, ConceptPreTrainedModel) else None
    return load_unlabelled(options.data, data_options(options), teacher.main_input_name == PIXELS, pairs, also)
