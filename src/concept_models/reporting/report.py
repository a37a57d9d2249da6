"""The report: one self-contained HTML page about a model and its predictions."""

import base64
import hashlib
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..data.labels import SINGLE_LABEL
from ..errors import InputError
from ..judging.protocol import Exemplar
from ..models.configuration_concept import is_doubtful, shown_name
from ..models.modeling_concept import ConceptPreTrainedModel
from ..models.topic_list import ListedSide
from ..storage.writing import whole_file
from .markup import FAINTEST_WORD, LEADING_CONCEPTS, Mark, read_asset, render, split_at_marks
from .packing import Truth, encode, pack_predictions, to_json

MAX_BYTES = 8_000_000
MAX_CELLS = 40_000  # of one table
LABELS_PER_DIRECTION = 3
MIX_UPS = 5
UNFOLDED_CONCEPTS = 8

# A metric's heading, its number format, and what it means.
METRICS = {
    "accuracy": ("Accuracy", ".1%", "The share of texts that the model got exactly right."),
    "macro_f1": ("Macro F1", ".3f", "How well labels are found, with rare ones counting as much as common. 1 is best."),
    "micro_f1": ("Micro F1", ".3f", "How well labels are found, with common ones counting for more. 1 is best."),
    "pearson": ("Correlation", ".3f", "How closely predictions rise and fall with the true values. 1 is best."),
    "mean_absolute_error": ("Average error", ",.4g", "How far a prediction is from the true value. 0 is best."),
    "effective_concepts": ("Concepts in real use", ".1f", "Roughly how many concepts share the work between them."),
    "filler_share": ("Filler words", ".1%", "Attention spent on punctuation and words like “the”. Lower is better."),
    "coherence": ("Coherence", ".3f", "How much each concept’s words belong together. Higher is better."),
}


@dataclass(frozen=True)
class ConceptSummary:
    """One concept, over all the texts."""

    id: int
    name: str
    importance: float  # its share of the total, from 0 to 1
    weights: Sequence[float]  # per label, what one unit of activation adds to the (centred) logit or to the value
    words: Sequence[str]
    exemplars: Sequence[Exemplar]
    name_score: float | None = None

    @property
    def shown_name(self) -> str:
        return shown_name(self.name, self.name_score)


@dataclass(frozen=True)
class TopicSummary:
    id: int
    name: str  # as it is shown
    share: float | None  # of the texts
    concepts: Sequence[int]
    sides: Sequence[ListedSide]  # the commonest first
    words: Sequence[str]  # of its commonest side
    quote: str = ""  # a typical clause


@dataclass(frozen=True)
class Report:
    """All that the page shows."""

    title: str
    problem_type: str
    label_names: Sequence[str]
    concepts: Sequence[ConceptSummary]  # the live ones; ids may have gaps
    metrics: Mapping[str, float]
    confusion: Sequence[Sequence[int]] | None  # [true][predicted], over all the texts
    predictions: Sequence[tuple[Mapping[str, Any], Truth]]  # in random order, so that any prefix is a fair sample
    total_texts: int
    quality: str = ""  # a sentence on how good the model is
    trust: str = ""  # and one on its names
    outcomes: Sequence[Mapping[str, Any]] = ()  # as `make_overview` gives them
    topics: Sequence[TopicSummary] = ()
    has_labels: bool = True
    biases: Sequence[float] = ()  # by label, beside the concepts' weights


def summarize_concepts(model: ConceptPreTrainedModel) -> list[ConceptSummary]:
    """The live concepts, as the model's configuration describes them."""
    config, weight = model.config, model.contribution_weights()[0].detach().cpu()
    importances = config.concept_importances or [0.0] * config.num_concepts
    words = config.concept_words or [[]] * config.num_concepts
    names, scores = config.concept_names, config.concept_name_scores
    return [
        ConceptSummary(c, names[c], importances[c], weight[:, c].tolist(), words[c], (), scores[c])
        for c in config.live_concepts
    ]


def write_report(report: Report, path: str | os.PathLike[str]) -> None:
    """Write the page, or leave `path` as it was. Predictions that would take the page past `MAX_BYTES` are left out."""
    write_page(_render_page(report), path)


def write_page(html: str, path: str | os.PathLike[str]) -> None:
    target = Path(path)
    try:
        with whole_file(target) as draft:
            draft.write_bytes(encode(html))
    except OSError as error:
        raise InputError(f"Cannot write the report to {target}: {error.strerror}.") from error


def _render_page(report: Report) -> str:
    regression = report.problem_type == "regression"
    css, script = read_asset("explanation.css") + read_asset("report.css"), read_asset("report.js")
    concepts = sorted(report.concepts, key=lambda concept: -concept.importance)
    # A mistake is explained from these, since a row holds only its predicted label's account.
    has_rivals = report.problem_type == SINGLE_LABEL and len(concepts) * len(report.label_names) <= MAX_CELLS
    named_in_summary = [concept for outcome in report.outcomes for concept, _ in outcome["drivers"]]
    first = concepts if len(concepts) <= 1.5 * UNFOLDED_CONCEPTS else concepts[:UNFOLDED_CONCEPTS]
    settings = {
        "task": report.problem_type if report.has_labels else "topics",
        "topics": {topic.id: list(topic.concepts) for topic in report.topics},
        "weights": {concept.id: [float(f"{weight:.6g}") for weight in concept.weights] for concept in concepts}
        if has_rivals
        else None,
        "biases": list(report.biases),
        "labels": list(report.label_names),
        "names": {int(concept.id): concept.shown_name for concept in concepts},
        "faintestWord": FAINTEST_WORD,
        "leadingConcepts": LEADING_CONCEPTS,
    }
    values = {
        "report": report,
        "regression": regression,
        "css": css,
        "most_cells": MAX_CELLS,
        "script": script,
        "policy": (
            f"default-src 'none'; style-src {_hash_source(css)}; script-src {_hash_source(script)}; "
            "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
        ),
        "settings": to_json(settings),
        "concepts": [_describe_concept(concept, report.label_names) for concept in concepts],
        "unfolded": {*(concept.id for concept in first), *named_in_summary} & {concept.id for concept in concepts},
        "largest_weight": max((abs(weight) for concept in concepts for weight in concept.weights), default=0) or 1,
        "metrics": [_describe_metric(key, value) for key, value in report.metrics.items()],
        "mix_ups": _commonest_mix_ups(report),
    }
    budget = MAX_BYTES - len(encode(render("report.html.jinja", rows=[], **values)))
    rows = pack_predictions(report.predictions, report.label_names, regression, budget)
    return render("report.html.jinja", rows=rows, **values)


def _hash_source(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _describe_concept(concept: ConceptSummary, label_names: Sequence[str]) -> dict[str, Any]:
    pushes = sorted(zip(concept.weights, label_names, strict=True), key=lambda push: -abs(push[0]))
    floor = 0.2 * abs(pushes[0][0])  # a weaker push is not worth naming beside the strongest
    return {
        **vars(concept),
        "shown_name": concept.shown_name,
        "doubtful": is_doubtful(concept.name_score),
        "towards": [name for weight, name in pushes if weight > floor][:LABELS_PER_DIRECTION],
        "against": [name for weight, name in pushes if weight < -floor][:LABELS_PER_DIRECTION],
        "exemplars": [
            split_at_marks(exemplar.text, (Mark(*span, concept.id, concept.name) for span in exemplar.spans))
            for exemplar in concept.exemplars
        ],
    }


def _describe_metric(key: str, value: float) -> tuple[str, str, str]:
    heading, number_format, gloss = METRICS.get(key, (key.replace("_", " ").capitalize(), ",.6g", ""))
    return heading, format(value, number_format) if math.isfinite(value) else "n/a", gloss


def _commonest_mix_ups(report: Report) -> list[tuple[int, str, str]]:
    if report.confusion is None:
        return []
    mix_ups = [
        (count, report.label_names[true], report.label_names[predicted])
        for true, row in enumerate(report.confusion)
        for predicted, count in enumerate(row)
        if count and true != predicted
    ]
    return sorted(mix_ups, key=lambda mix_up: -mix_up[0])[:MIX_UPS]
