"""Explaining texts with a saved model of any kind, and exporting one."""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from accelerate import PartialState

from ..data.encoded import EncodedDataset, plain_rows
from ..data.loading import DataOptions, stream_inputs
from ..deploying.bulk import explain_to_file, parts_folder
from ..deploying.writers import WRITERS
from ..devices import usual_device
from ..errors import InputError
from ..inference.explanation import Explainer, Explanation
from ..inference.reader import read_texts
from ..models.configuration_concept import ConceptHeadConfig
from ..storage.fingerprints import fingerprint, model_fingerprint, prediction_fingerprint
from ..storage.folders import CONFIG_NAME, GRAPH_NAME
from ..storage.writing import clear_drafts
from .loading import load_explainer, load_for_prediction, load_trained
from .options import Name, check_output_file, sort_options, workflow

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class LoadedModel:
    """What `load` returns. Call it with a list of texts and, for a model of pairs, a list of their second texts."""

    _explain: Callable[..., Iterable[Mapping[str, Any]]]
    _identity: Callable[[], str]
    _config: ConceptHeadConfig | None  # a learned explainer has no concepts
    pairs: bool
    images: bool = False

    def __call__(self, texts: Sequence[Any], text_pair: Sequence[str] | None = None) -> list[Mapping[str, Any]]:
        if isinstance(texts, str):
            raise InputError("Give a list of texts, not one string.")
        if (text_pair or self.pairs) and len(text_pair or ()) != len(texts):
            raise InputError("For pairs, give one --text-pair for each TEXT.")
        return list(self._explain(texts, text_pair or None))


@workflow
def load(
    model: Name, *, without: Collection[int | str] = (), set_concepts: Mapping[int | str, float] | None = None,
    label: str | None = None, use_cpu: bool = False,
) -> LoadedModel:  # fmt: skip
    """Load a trained model, an exported one or a learned explainer, to explain with it many times."""
    if learned := load_explainer(str(model)):
        if without or set_concepts or label is not None:
            raise InputError("--without, --set and --label are for a concept model, not for a learned explainer.")
        from ..scaffolding.learned import expected_inputs, explainer_fingerprint  # here, so that others start quickly

        return LoadedModel(learned, partial(explainer_fingerprint, learned), None, **expected_inputs(learned))
    loaded, tokenizer = load_for_prediction(str(model))
    explainer, question = Explainer(loaded, without, set_concepts, label), repr([without, set_concepts, label])
    return LoadedModel(
        lambda texts, pairs: map(explainer, read_texts(loaded, tokenizer, texts, pairs)),
        lambda: fingerprint(prediction_fingerprint(loaded, tokenizer), loaded.config.to_json_string(), question),
        loaded.config,
        loaded.config.reads_pairs,
    )


@workflow
def explain(
    model: Name, texts: Sequence[str] = (), *, input: Any = None, text_pair: Sequence[str] | None = None,
    output: Name | None = None, without: Collection[int | str] = (),
    set_concepts: Mapping[int | str, float] | None = None, label: str | None = None, split: str | None = None,
    overwrite: bool = False, **options: Any,
) -> Iterator[Mapping[str, Any]]:  # fmt: skip
    """Explain some `texts`, or every row of the data `input`, in order and as they are asked for.

    With `output`, a .jsonl, .parquet or .csv file, they are written there instead, and an interrupted call goes on.
    """
    [columns] = sort_options(options, DataOptions)
    if isinstance(texts, str) or bool(len(texts)) == (input is not None):
        raise InputError("Give either a list of TEXT or --input DATA.")
    processes = PartialState(cpu=usual_device().type == "cpu")  # under torchrun, this also picks the device
    if output:
        clear_drafts(Path(output).parent)
        check_output_file(Path(output), WRITERS, [input], overwrite or parts_folder(Path(output)).exists())
    elif processes.num_processes > 1:
        raise InputError("With several processes, give --output FILE.")
    loaded = load(model, without=without, set_concepts=set_concepts, label=label, use_cpu=options.get("use_cpu", False))
    chunks: Iterable[EncodedDataset] = (
        [plain_rows(texts, text_pair)]
        if input is None
        else (stream_inputs(input, columns, split, loaded.pairs, loaded.images))
    )

    def explain_rows(rows: EncodedDataset) -> list[Mapping[str, Any]]:
        explanations = loaded(*rows.inputs.values())
        if input is None:
            return explanations
        places = zip(explanations, rows.other_cells(), rows.numbers, strict=True)
        return [Explanation(explanation, row=cells, row_number=number) for explanation, cells, number in places]

    if not output:
        return chain.from_iterable(map(explain_rows, chunks))
    explain_to_file(chunks, explain_rows, loaded._identity(), Path(output), loaded._config, processes)
    logger.info(f"Wrote {output}.")
    return iter(())


@workflow
def export(model: Name, output: Name, *, int8: bool = False, overwrite: bool = False, use_cpu: bool = False) -> None:
    """Write a model as ONNX in the folder `output`, which `load` and `explain` take."""
    from ..deploying.export import export_onnx  # here, so that explaining starts quickly
    from .output_folder import OutputFolder

    trained, tokenizer = load_trained(str(model))
    inputs = fingerprint(model_fingerprint(trained), trained.config.concept_names)
    folder = OutputFolder(output, overwrite, ["export", int8], inputs, model, (CONFIG_NAME, GRAPH_NAME))
    with folder.replacing() as draft:
        export_onnx(trained, tokenizer, draft, int8)
    folder.finish()
    logger.info(f"Exported to {output}. Give that folder to concept-models explain.")
