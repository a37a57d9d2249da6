"""`concept-models edit`"""

import argparse
import logging
import re
from pathlib import Path
from typing import Any

import torch

from ..concepts.editing import edit_concepts
from ..concepts.evidence import NAMING_EXEMPLARS, read_exemplars, top_passages, write_exemplars
from ..concepts.growing import grow_concepts
from ..concepts.refitting import refit_classifier
from ..data.encoded import EncodedDataset
from ..data.labelling import describe_task, task_of
from ..data.loading import load_evaluation_data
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
from ..reporting.terminal import print_metrics, print_model
from ..storage.fingerprints import fingerprint, model_fingerprint
from ..storage.folders import EXEMPLARS_NAME, REPORT_NAME
from ..storage.training_rows import write_rows
from .models import load_trained, reads_pairs
from .more_data import is_stand_in, load_more_data
from .options import (
    data_options,
    described_concepts,
    make_judge,
)
from .output_folder import OutputFolder

logger = logging.getLogger(__name__)


def run(options: argparse.Namespace) -> None:
    needs_training_data = [f"--{name}" for name in ("refit", "split", "add") if getattr(options, name)]
    if not (options.rename or options.disable or options.merge or needs_training_data):
        raise InputError("Nothing to do. Give --rename, --disable, --merge, --split, --add or --refit.")
    if needs_training_data and not options.data:
        raise InputError(f"{needs_training_data[0]} needs --data DATA.")
    if malformed := [item for item in options.rename if "=" not in item]:
        raise InputError(f"--rename takes ID=NAME, not {malformed[0]!r}.")
    model, tokenizer = load_trained(options.model)
    inputs = fingerprint(model_fingerprint(model), model.config.concept_names)
    folder = OutputFolder(options.output, options.overwrite, vars(options), inputs, options.model)
    task, edited, held_out = task_of(model), _simple_edits(model, options), None
    if needs_training_data:
        splits = load_more_data(options, model, needs_labels=options.refit)
        held_out = splits.get("test") or splits.get("validation") or splits["train"]
        if options.split or options.add:
            added = described_concepts(options.add)
            edited = grow_concepts(edited, tokenizer, splits["train"], split=options.split, add=added)
        if options.refit:
            refit_classifier(edited, tokenizer, splits["train"])
    elif options.data:
        held_out = load_evaluation_data(
            options.data, task, data_options(options), None, reads_pairs(model), not is_stand_in(model)
        )

    title, changes = folder.path.absolute().name, {}
    if held_out is None:
        saved = read_exemplars(Path(options.model, EXEMPLARS_NAME))
        exemplars = {concept: saved[concept] for concept in edited.config.live_concepts if concept in saved}
        report = report_without_data(edited, exemplars, title)
    else:
        found, metrics = measure(edited, tokenizer, held_out.columns)
        changes = _record_change(model, edited, tokenizer, held_out, found)
        _score_new_names(model, edited, tokenizer, found, options)
        exemplars = {
            concept: [passage.exemplar for passage in top_passages(found.readings, concept, NAMING_EXEMPLARS)]
            for concept in edited.config.live_concepts
        }
        report = build_report(edited, found, held_out.labels, metrics, title)
    with folder.replacing() as draft:
        edited.write_files(draft)
        write_rows(edited, draft)
        write_report(report, draft / REPORT_NAME)
        if exemplars:
            write_exemplars(exemplars, draft / EXEMPLARS_NAME)
    folder.finish()
    print_model(edited)
    print()
    print_metrics(
        (changes or {"accuracy": "not measured; give --data with labels"})
        | {"flipped direction": _flips(model, edited)}
    )
    logger.info(f"Saved the edited model in {options.output}, with a new report.")


def _simple_edits(model: ConceptPreTrainedModel, options: argparse.Namespace) -> ConceptPreTrainedModel:
    # "3,7" lists ids, but a name may hold a comma of its own.
    disable = [
        part
        for item in options.disable
        for part in (item.split(",") if re.fullmatch(r"(?i)(topic:)?\d.*(?<=\d)", item) else [item])
    ]
    rename = dict(item.split("=", 1) for item in options.rename)
    return edit_concepts(model, rename=rename, disable=disable, merge=[item.split(",") for item in options.merge])


def _record_change(
    model: ConceptPreTrainedModel, edited: ConceptPreTrainedModel, tokenizer: Any, rows: EncodedDataset, found: Survey
) -> dict[str, str]:
    if rows.labels is None or found.basis is None:
        return {}
    earlier = survey(model, tokenizer, rows.inputs["text"], rows.inputs.get("text_pair"))
    before, after = (found.basis.metrics(each.logits, rows.labels, model.problem_type) for each in (earlier, found))
    if summary := edited.config.training_summary:
        summary |= {"metrics": {}, "measured_on": {}}
        publish(edited, "edited", after, found.basis)
        summary["overview"] = make_overview(edited, found, rows.labels)
    changes = {name: f"{before[name]:.3f} -> {after[name]:.3f} ({after[name] - before[name]:+.3f})" for name in after}
    return changes | {"measured on": measured_texts(found.basis.record)}


def _score_new_names(
    model: ConceptPreTrainedModel, edited: ConceptPreTrainedModel, tokenizer: Any, found: Survey,
    options: argparse.Namespace,
) -> None:  # fmt: skip
    """Names that the edits gave, and those whose scores they outdated."""
    old, new = model.config, edited.config
    earlier = dict(enumerate(zip(old.concept_names, old.concept_name_scores, strict=True)))
    changed = [c for c in new.live_concepts if earlier.get(c) != (new.concept_names[c], new.concept_name_scores[c])]
    try:
        if changed and (judge := make_judge(options)) is not None:
            task = options.task_description or describe_task(edited)
            score_names(edited, find_clauses(edited, tokenizer, found.sample), changed, judge, task)
    except JudgeError as error:
        logger.warning(f"The new names are not scored. {error}")


def _flips(model: ConceptPreTrainedModel, edited: ConceptPreTrainedModel) -> str:
    """The concepts that now push the labels the other way."""
    before, after = (each.contribution_weights()[0] for each in (model, edited))
    kept = [concept for concept in edited.config.live_concepts if concept < model.config.num_concepts]
    flipped = [concept for concept in kept if torch.dot(before[:, concept], after[:, concept]) < 0]
    return ", ".join(f"{concept} ({edited.config.concept_names[concept]})" for concept in flipped) or "no concept"
