"""Measuring and learning explainers, by how well they teach a student."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from transformers import AutoConfig

from ..data.encoded import EncodedDataset
from ..data.loading import DataOptions, load_unlabelled
from ..errors import InputError
from ..models.modeling_concept import ConceptPreTrainedModel
from ..scaffolding import simulability
from ..scaffolding.arguments import ScaffoldArguments
from ..scaffolding.explainers import NAMES, is_name
from ..scaffolding.inputs import PIXELS
from ..scaffolding.learned import LearnedExplainer, write_explainer
from ..scaffolding.plausibility import plausibility
from ..scaffolding.students import TINY
from ..scaffolding.trainer import ScaffoldTrainer
from ..storage.fingerprints import fingerprint, model_fingerprint
from ..storage.folders import CONFIG_NAME, EXPLAINER_NAME, MODEL_CODE
from .loading import load_explainer, load_teacher, loading_model
from .options import Name, sort_options, workflow
from .output_folder import OutputFolder

logger = logging.getLogger(__name__)


def _prepare(
    teacher: Name, data: Any, student: str | None, columns: DataOptions, also: Mapping[str, str] | None = None
) -> tuple[Any, Any, dict[str, EncodedDataset]]:
    """The teacher, its tokenizer or image processor, and the data's splits."""
    if student and student != TINY:
        with loading_model(student):
            AutoConfig.from_pretrained(student, trust_remote_code=False)
    model, processor = load_teacher(str(teacher))
    pairs = model.config.reads_pairs if isinstance(model, ConceptPreTrainedModel) else None
    return model, processor, load_unlabelled(data, columns, model.main_input_name == PIXELS, pairs, also)


@workflow
def simulate(
    teacher: Name, data: Any, explainer: str, *, student: str | None = None, marks_column: str | None = None,
    pair_marks_column: str | None = None, **options: Any,
) -> dict[str, Any]:  # fmt: skip
    """What `simulate --json` gives. `options` include every field of `ScaffoldArguments`."""
    columns, args = sort_options(options, DataOptions, ScaffoldArguments)
    chosen: Any = explainer
    if not is_name(explainer):
        chosen = load_explainer(explainer) if "/" in explainer or Path(explainer).exists() else None
    if chosen is None:
        raise InputError(f"--explainer must be {', '.join(NAMES)}, or the output of scaffold; not {explainer!r}.")
    marks = {
        name: column for name, column in {"marks": marks_column, "pair_marks": pair_marks_column}.items() if column
    }
    model, processor, splits = _prepare(teacher, data, student, columns, marks)
    held_out = next(splits[name] for name in ("test", "validation", "train") if name in splits)
    plausible = plausibility(model, held_out, chosen, processor, args) if marks else {}
    return {
        "explainer": explainer,
        **simulability.simulate(model, splits, chosen, processor, student, args),
        **plausible,
    }


@workflow
def scaffold(
    teacher: Name, data: Any, output: Name, *, student: str | None = None, overwrite: bool = False,
    push_to_hub: bool = False, hub_model_id: str | None = None, **options: Any,
) -> LearnedExplainer:  # fmt: skip
    """Learn the explainer that teaches best, and save it. `options` include every field of `ScaffoldArguments`."""
    columns, args = sort_options(options | {"output_dir": output}, DataOptions, ScaffoldArguments)
    model, processor, splits = _prepare(teacher, data, student, columns)
    inputs = fingerprint(model_fingerprint(model), {name: rows.inputs for name, rows in splits.items()})
    writes = (CONFIG_NAME, EXPLAINER_NAME, *(MODEL_CODE if isinstance(model, ConceptPreTrainedModel) else ()))
    folder = OutputFolder(output, overwrite, [student, options], inputs, teacher, writes)
    trainer = ScaffoldTrainer(model, args, splits, None, processor, student)
    explainer = trainer.train()
    with folder.replacing() as draft:
        write_explainer(explainer, draft)
    if push_to_hub:
        trainer.push_to_hub(hub_model_id)
    folder.finish()
    logger.info(f"Saved the explainer in {output}. Give that folder to explain, report or simulate.")
    return explainer
