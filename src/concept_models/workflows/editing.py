"""Editing a saved model, and measuring what that changed."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from ..concepts.editing import Concept, edit_concepts
from ..concepts.evidence import NAMING_EXEMPLARS, read_exemplars, top_passages
from ..concepts.growing import grow_concepts
from ..concepts.refitting import refit_classifier
from ..data.encoded import EncodedDataset
from ..data.labelling import describe_task, require_labels
from ..data.loading import DataOptions
from ..errors import InputError, JudgeError
from ..inference.clause_table import find_clauses
from ..judging.quizzes import score_names
from ..metrics.basis import publish
from ..metrics.evaluation import Survey, measure, survey
from ..models.modeling_concept import ConceptPreTrainedModel
from ..models.sentences import measured_texts
from ..reporting.overview import make_overview
from ..reporting.report import write_report
from ..reporting.summary import build_report, report_without_data
from ..storage.fingerprints import fingerprint, model_fingerprint
from ..storage.folders import EXEMPLARS_NAME, REPORT_NAME
from ..training.sharing import write_model
from .loading import load_more_data, load_scored_data, load_trained
from .options import JudgeOptions, Name, described_concepts, sort_options, workflow
from .output_folder import OutputFolder

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Edit:
    """What `edit` returns."""

    model: ConceptPreTrainedModel
    changes: dict[str, tuple[float, float]]  # by metric: before and after. Empty unless `data` has labels.
    measured_on: str | None
    flipped: list[int]  # the concepts that now push the labels the other way


@workflow
def edit(
    model: Name, output: Name, *, rename: Mapping[Any, str] | None = None, disable: Collection[Concept] = (),
    merge: Collection[Sequence[Concept]] = (), split: Collection[Concept] = (), add: Any = (), data: Any = None,
    refit: bool = False, overwrite: bool = False, **options: Any,
) -> Edit:  # fmt: skip
    """Save an edited copy of a model, with a new report.

    The edits are those of `edit_concepts`, `grow_concepts` and `refit_classifier`. With `data`, the change is measured
    and the new names are scored.
    """
    columns, judging = sort_options(options, DataOptions, JudgeOptions)
    needs_training_data = [name for name, given in {"refit": refit, "split": split, "add": add}.items() if given]
    if not (rename or disable or merge or needs_training_data):
        raise InputError("Nothing to do. Give --rename, --disable, --merge, --split, --add or --refit.")
    if needs_training_data and data is None:
        raise InputError(f"--{needs_training_data[0]} needs --data DATA.")
    saved, tokenizer = load_trained(str(model))
    config, held_out = saved.config, None
    settings = repr([rename, disable, merge, split, add, refit])
    folder = OutputFolder(
        output, overwrite, settings, fingerprint(model_fingerprint(saved), config.concept_names), model
    )
    if refit:
        require_labels(saved, "--refit")
    edited = edit_concepts(saved, rename=rename, disable=disable, merge=merge)
    if needs_training_data:
        splits = load_more_data(data, columns, saved, needs_labels=refit)
        held_out = splits.get("test") or splits.get("validation") or splits["train"]
        if split or add:
            edited = grow_concepts(edited, tokenizer, splits["train"], split=split, add=described_concepts(add))
        if refit:
            refit_classifier(edited, tokenizer, splits["train"])
    elif data is not None:
        held_out = load_scored_data(data, columns, saved, None, needs_labels=not config.is_stand_in)

    title, changes, measured_on = folder.path.absolute().name, {}, None
    if held_out is None:
        earlier = read_exemplars(Path(model, EXEMPLARS_NAME))
        exemplars = {concept: earlier[concept] for concept in edited.config.live_concepts if concept in earlier}
        report = report_without_data(edited, exemplars, title)
    else:
        found, metrics = measure(edited, tokenizer, held_out.columns)
        changes = _record_change(saved, edited, tokenizer, held_out, found)
        measured_on = measured_texts(found.basis.record) if found.basis else None
        _score_new_names(saved, edited, tokenizer, found, judging, folder.path)
        exemplars = {
            concept: [passage.exemplar for passage in top_passages(found.readings, concept, NAMING_EXEMPLARS)]
            for concept in edited.config.live_concepts
        }
        report = build_report(edited, tokenizer, found, held_out.labels, metrics, title)
    with folder.replacing() as draft:
        write_model(edited, exemplars, draft)
        write_report(report, draft / REPORT_NAME)
    folder.finish()
    logger.info(f"Saved the edited model in {output}, with a new report.")
    return Edit(edited, changes, measured_on, _flips(saved, edited))


def _record_change(
    model: ConceptPreTrainedModel, edited: ConceptPreTrainedModel, tokenizer: Any, rows: EncodedDataset, found: Survey
) -> dict[str, tuple[float, float]]:
    if rows.labels is None or found.basis is None:
        return {}
    earlier = survey(model, tokenizer, rows.inputs["text"], rows.inputs.get("text_pair"))
    before, after = (found.basis.metrics(each.logits, rows.labels, model.problem_type) for each in (earlier, found))
    if edited.config.is_trained:
        edited.config.forget_metrics()
        publish(edited, "edited", after, found.basis)
        edited.config.summary["overview"] = make_overview(edited, found, rows.labels)
    return {name: (before[name], after[name]) for name in after}


def _score_new_names(
    model: ConceptPreTrainedModel, edited: ConceptPreTrainedModel, tokenizer: Any, found: Survey,
    judging: JudgeOptions, output: Path,
) -> None:  # fmt: skip
    """Names that the edits gave, and those whose scores they outdated."""
    old, new = model.config, edited.config
    earlier = dict(enumerate(zip(old.concept_names, old.concept_name_scores, strict=True)))
    changed = [c for c in new.live_concepts if earlier.get(c) != (new.concept_names[c], new.concept_name_scores[c])]
    try:
        if changed and (judge := judging.make(output=output)) is not None:
            task = judging.task_description or describe_task(edited)
            score_names(edited, find_clauses(edited, tokenizer, found.sample), changed, judge, task)
    except JudgeError as error:
        logger.warning(f"The new names are not scored. {error}")


def _flips(model: ConceptPreTrainedModel, edited: ConceptPreTrainedModel) -> list[int]:
    before, after = (each.contribution_weights()[0] for each in (model, edited))
    kept = [concept for concept in edited.config.live_concepts if concept < model.config.num_concepts]
    return [concept for concept in kept if torch.dot(before[:, concept], after[:, concept]) < 0]
