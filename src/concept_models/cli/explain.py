"""`concept-models explain`"""

import argparse
import json
import logging
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from accelerate import PartialState

from ..data.loading import stream_inputs
from ..deploying.bulk import Chunk, explain_to_file
from ..deploying.runtime import OnnxConceptModel
from ..deploying.writers import WRITERS
from ..digests import digest, model_digest
from ..errors import InputError
from ..explaining.explanation import Explainer
from ..explaining.reading import read_texts
from ..reporting.terminal import print_explanation
from .models import load_explainer, load_for_prediction, reads_pairs
from .options import DATA_HELP, MODEL_HELP, add_data_options, data_options

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Source:
    """Where explanations come from: a concept model, an exported one, or a learned explainer."""

    explain: Callable[[Chunk], Iterable[Mapping[str, Any]]]
    identity: Callable[[], str]
    concepts: Mapping[int, str]
    pairs: bool
    images: bool = False


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser()
    parser.add_argument("model", metavar="MODEL", help=f"{MODEL_HELP}; or the output of export or scaffold")
    parser.add_argument("texts", metavar="TEXT", nargs="*", help="the texts to explain, or the paths of images")
    parser.add_argument(
        "--text-pair", action="append", metavar="TEXT", help="each TEXT's second text, for a model of pairs"
    )
    parser.add_argument("--input", metavar="DATA", help=DATA_HELP)
    parser.add_argument("--json", action="store_true", help="print one line of JSON per text, in input order")
    parser.add_argument("--output", metavar="FILE", help=f"write to a {', '.join(WRITERS)} file; a rerun resumes")
    parser.add_argument("--overwrite", action="store_true", help="replace that file if it exists")
    parser.add_argument(
        "--without", action="append", default=[], metavar="ID", help="predict without this concept; may be repeated"
    )
    add_data_options(parser, split=True)
    return parser


def _load(options: argparse.Namespace) -> _Source:
    if learned := load_explainer(options.model):
        if options.without:
            raise InputError("--without is for a concept model, not for a learned explainer.")
        return _Source(
            lambda chunk: learned(*chunk.values()),
            lambda: digest(learned._teacher.digest, learned._teacher.max_length, learned._weights),
            {}, learned._reads_pairs, learned._teacher.reads_images,
        )  # fmt: skip
    model, tokenizer = load_for_prediction(options.model)
    explainer, config = Explainer(model, options.without), model.config
    graph = Path(model.path).stat().st_size if isinstance(model, OnnxConceptModel) else None
    return _Source(
        lambda chunk: map(explainer, read_texts(model, tokenizer, chunk["text"], chunk.get("text_pair"))),
        lambda: digest(model_digest(model), graph, config.to_json_string(), options.without),
        {concept: config.concept_names[concept] for concept in config.live_concepts},
        reads_pairs(model),
    )


def _check_target(target: Path, options: argparse.Namespace) -> None:
    if target.suffix.lower() not in WRITERS or target.is_dir():
        raise InputError(f"--output must name a {', '.join(WRITERS)} file, not {target}.")
    if target.exists() and options.input and Path(options.input).exists() and target.samefile(options.input):
        raise InputError(f"{target} is the file being read, which stays as it is. Choose another --output.")
    if target.exists() and not options.overwrite:
        raise InputError(f"{target} exists already. Choose another --output, or pass --overwrite.")


def run(options: argparse.Namespace) -> None:
    if bool(options.texts) == bool(options.input):
        raise InputError("Give either some TEXT or --input DATA.")
    processes = PartialState(cpu=not torch.accelerator.is_available())  # under torchrun, this also picks the device
    if options.output:
        _check_target(Path(options.output), options)
    elif processes.num_processes > 1:
        raise InputError("With several processes, give --output FILE.")
    source = _load(options)
    chunks: Iterable[Chunk]
    if options.input:
        chunks = stream_inputs(options.input, data_options(options), options.split, source.pairs, source.images)
    elif (options.text_pair or source.pairs) and len(options.text_pair or ()) != len(options.texts):
        raise InputError("For pairs, give one --text-pair for each TEXT.")
    else:
        chunks = [{"text": options.texts} | ({"text_pair": options.text_pair} if options.text_pair else {})]
    if options.output:
        explain_to_file(chunks, source.explain, source.identity(), Path(options.output), source.concepts, processes)
        logger.info(f"Wrote {options.output}.")
        return
    for explanation in (each for chunk in chunks for each in source.explain(chunk)):
        if options.json:
            print(json.dumps(explanation))
        else:
            print_explanation(explanation)
