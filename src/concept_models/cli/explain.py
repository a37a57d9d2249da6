"""`concept-models explain`"""

import argparse
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from accelerate import PartialState

from ..data.encoded import EncodedDataset
from ..data.loading import stream_inputs
from ..data.tables import Table
from ..deploying.bulk import explain_to_file, parts_folder
from ..deploying.writers import WRITERS, as_json
from ..devices import usual_device
from ..errors import InputError
from ..inference.explanation import Explainer
from ..inference.exported import OnnxConceptModel
from ..inference.reading import read_texts
from ..reporting.terminal import print_explanation
from ..storage.fingerprints import fingerprint, model_fingerprint
from ..storage.writing import clear_drafts
from .models import load_explainer, load_for_prediction, reads_pairs
from .options import check_output_file, data_options

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Source:
    """Where explanations come from: a concept model, an exported one, or a learned explainer."""

    explain: Callable[[dict[str, list[Any]]], Iterable[Mapping[str, Any]]]
    identity: Callable[[], str]
    concepts: Mapping[int, str]
    pairs: bool
    images: bool = False


def _load(options: argparse.Namespace) -> _Source:
    if learned := load_explainer(options.model):
        if options.without:
            raise InputError("--without is for a concept model, not for a learned explainer.")
        from ..scaffolding.learned import (  # only here, so that others start quickly
            expected_inputs,
            explainer_fingerprint,
        )

        return _Source(
            lambda chunk: learned(*chunk.values()),
            lambda: explainer_fingerprint(learned),
            {},
            **expected_inputs(learned),
        )
    model, tokenizer = load_for_prediction(options.model)
    explainer, config = Explainer(model, options.without), model.config
    graph = Path(model.path) if isinstance(model, OnnxConceptModel) else None
    return _Source(
        lambda chunk: map(explainer, read_texts(model, tokenizer, chunk["text"], chunk.get("text_pair"))),
        lambda: fingerprint(
            model_fingerprint(model),
            graph,
            config.to_json_string(),
            tokenizer.backend_tokenizer.to_str(),
            options.without,
        ),
        {concept: config.concept_names[concept] for concept in config.live_concepts},
        reads_pairs(model),
    )


def _check_target(target: Path, options: argparse.Namespace) -> None:
    clear_drafts(target.parent)
    may_replace = options.overwrite or parts_folder(target).exists()
    check_output_file(target, WRITERS, filter(None, [options.input]), may_replace)


def run(options: argparse.Namespace) -> None:
    if bool(options.texts) == bool(options.input):
        raise InputError("Give either some TEXT or --input DATA.")
    processes = PartialState(cpu=usual_device().type == "cpu")  # under torchrun, this also picks the device
    if options.output:
        _check_target(Path(options.output), options)
    elif processes.num_processes > 1:
        raise InputError("With several processes, give --output FILE.")
    source = _load(options)
    chunks: Iterable[EncodedDataset]
    if options.input:
        chunks = stream_inputs(options.input, data_options(options), options.split, source.pairs, source.images)
    elif (options.text_pair or source.pairs) and len(options.text_pair or ()) != len(options.texts):
        raise InputError("For pairs, give one --text-pair for each TEXT.")
    else:
        given = {"text": options.texts} | ({"text_pair": options.text_pair} if options.text_pair else {})
        table = Table("The command line", given, range(1, len(options.texts) + 1))
        chunks = [EncodedDataset(given, None, table, range(len(options.texts)), list(given))]

    def explain(chunk: EncodedDataset) -> Iterator[Mapping[str, Any]]:
        for explanation, cells, number in zip(
            source.explain(chunk.inputs), chunk.other_cells(), chunk.numbers, strict=True
        ):
            yield {**explanation, "row": cells, "row_number": number} if options.input else explanation

    if options.output:
        explain_to_file(chunks, explain, source.identity(), Path(options.output), source.concepts, processes)
        logger.info(f"Wrote {options.output}.")
        return
    for explanation in (each for chunk in chunks for each in explain(chunk)):
        if options.json:
            print(as_json(explanation))
        else:
            print_explanation(explanation)
