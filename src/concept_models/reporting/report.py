"""The report: one self-contained HTML page about a model and its predictions."""

import base64
import hashlib
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..data.codebook import EXAMPLE_COLUMNS, example_cells
from ..data.labels import SINGLE_LABEL
from ..errors import InputError
from ..inference.words import decoded
from ..judging.protocol import Exemplar
from ..models.configuration_concept import OTHER, is_doubtful, shown_name
from ..models.modeling_concept import ConceptPreTrainedModel
from ..models.topic_list import ListedSide
from ..storage.writing import whole_file
from .codebook import UnsureClause
from .markup import FAINTEST_WORD, LEADING_CONCEPTS, Mark, read_asset, render, signed, split_at_marks
from .overview import commonest, outcome_names
from .packing import Truth, encode, pack_predictions, to_json

MAX_BYTES = 8_000_000
MAX_CELLS = 40_000  # of one table
LABELS_PER_DIRECTION = 3
MAX_MIX_UPS = 1000
UNFOLDED_CONCEPTS = 8
SCRIPTS = ("data", "search", "prediction", "list", "codebook", "address")  # each may use those before it

# A metric's heading, its number format, and what it means.
METRICS = {
    "accuracy": ("Accuracy", ".1%", "The share of texts that the model got exactly right."),
    "macro_f1": ("Macro F1", ".3f", "How well labels are found, with rare ones counting as much as common. 1 is best."),
    "micro_f1": ("Micro F1", ".3f", "How well labels are found, with common ones counting for more. 1 is best."),
    "pearson": ("Correlation", ".3f", "How closely predictions rise and fall with the true values. 1 is best."),
    "mean_absolute_error": ("Average error", ",.4g", "How far a prediction is from the true value. 0 is best."),
    "effective_concepts": ("Concepts in real use", ".1f", "Roughly how many concepts share the work between them."),
    "decided_by_topics": ("Decided by topics", ".1%", "Predictions that would change if all topics weighed the same."),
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
    texts: int | None = None  # how many hold it, if they were counted

    @property
    def shown_name(self) -> str:
        return shown_name(self.name, self.name_score)


@dataclass(frozen=True)
class TopicSummary:
    id: int
    name: str
    share: float | None  # of the texts
    concepts: Sequence[int]
    sides: Sequence[ListedSide] = ()  # the commonest first
    words: Sequence[str] = ()  # of its commonest side
    quote: str = ""  # a typical clause
    definition: str = ""
    name_score: float | None = None
    unsure: Sequence[UnsureClause] = ()
    is_other: bool = False

    @property
    def shown_name(self) -> str:
        return shown_name(self.name, self.name_score)


@dataclass(frozen=True)
class Report:
    """All that the page shows."""

    title: str
    problem_type: str
    label_names: Sequence[str]
    concepts: Sequence[ConceptSummary]  # the live ones; ids may have gaps
    metrics: Mapping[str, float] = field(default_factory=dict)
    confusion: Sequence[Sequence[int]] | None = None  # [true][predicted], over all the scored texts
    predictions: Sequence[tuple[Mapping[str, Any], Truth]] = ()  # in random order, so that any prefix is a fair sample
    total_texts: int = 0
    unscored_texts: int = 0  # those that the metrics leave out, since the model was trained on them
    texts_with_topic: int = 0
    quoted: Sequence[int] = ()  # the prediction behind each concept's first example, which even a full page keeps
    quality: str = ""  # a sentence on how good the model is
    trust: str = ""  # one on its names
    agreement: str = ""  # and one on how well its topics agree with a reader
    outcomes: Sequence[Mapping[str, Any]] = ()  # as `describe_outcomes` gives them
    topics: Sequence[TopicSummary] = ()
    has_labels: bool = True
    entities: Mapping[str, str] = field(default_factory=dict)  # those in the texts that the model reads as characters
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
    css = read_asset("explanation.css") + read_asset("report.css") + read_asset("report_page.css")
    script = "\n".join(read_asset(f"report_{name}.js") for name in SCRIPTS)
    concepts = sorted(report.concepts, key=lambda concept: -concept.importance)
    # A mistake is explained from these, since a row holds only its predicted label's account.
    has_rivals = report.problem_type == SINGLE_LABEL and len(concepts) * len(report.label_names) <= MAX_CELLS
    leading_outcomes = commonest(report.outcomes)
    named_in_summary = [concept for outcome in leading_outcomes for concept, _ in outcome["drivers"]]
    first = concepts if len(concepts) <= 1.5 * UNFOLDED_CONCEPTS else concepts[:UNFOLDED_CONCEPTS]
    largest_weight = max((abs(weight) for concept in concepts for weight in concept.weights), default=0) or 1
    settings = {
        "task": report.problem_type if report.has_labels else "topics",
        "topics": {topic.id: list(topic.concepts) for topic in report.topics},
        "weights": {concept.id: [float(f"{weight:.6g}") for weight in concept.weights] for concept in concepts}
        if has_rivals
        else None,
        "biases": list(report.biases),
        "labels": list(report.label_names),
        "names": {int(concept.id): concept.shown_name for concept in concepts},
        "entities": report.entities,
        "faintestWord": FAINTEST_WORD,
        "leadingConcepts": LEADING_CONCEPTS,
        "sorting": _describe_sorting(report.topics),
    }
    values = {
        "report": report,
        "regression": regression,
        "outcome_names": outcome_names(report.label_names, report.problem_type),
        "leading_outcomes": leading_outcomes,
        "as_read": decoded if report.entities else str,
        "css": css,
        "most_cells": MAX_CELLS,
        "script": script,
        "policy": (
            f"default-src 'none'; style-src {_hash_source(css)}; script-src {_hash_source(script)}; "
            "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
        ),
        "settings": to_json(settings),
        "concepts": [_describe_concept(concept, report.label_names, largest_weight) for concept in concepts],
        "unfolded": {*(concept.id for concept in first), *named_in_summary} & {concept.id for concept in concepts},
        "largest_weight": largest_weight,
        "metrics": [_describe_metric(key, value) for key, value in report.metrics.items()],
        "mix_ups": _commonest_mix_ups(report),
    }
    budget = MAX_BYTES - len(encode(render("report.html.jinja", rows=[], **values)))
    rows = pack_predictions(report.predictions, report.quoted, report.label_names, regression, budget)
    return render("report.html.jinja", rows=rows, **values)


def _hash_source(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _describe_sorting(topics: Sequence[TopicSummary]) -> dict[str, Any]:
    """The cells from which the page puts a file for `--examples` together."""
    names = [topic.name for topic in topics]
    if OTHER not in names:
        names.append(OTHER)
    text_cells, topic_cells = example_cells([clause.text for topic in topics for clause in topic.unsure], names)
    digest = hashlib.sha256(encode(to_json([text_cells, topic_cells]))).hexdigest()
    return {"header": EXAMPLE_COLUMNS, "texts": text_cells, "topics": topic_cells, "names": names, "digest": digest}


def _describe_concept(concept: ConceptSummary, label_names: Sequence[str], largest_weight: float) -> dict[str, Any]:
    pushes = sorted(zip(concept.weights, label_names, strict=True), key=lambda push: -abs(push[0]))
    floor = 0.2 * abs(pushes[0][0])  # a weaker push is not worth naming beside the strongest
    return {
        **vars(concept),
        "shown_name": concept.shown_name,
        "doubtful": is_doubtful(concept.name_score),
        "has_effect": signed(abs(pushes[0][0]), largest_weight) != signed(0, largest_weight),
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


def _commonest_mix_ups(report: Report) -> list[tuple[int, int, int]]:
    if report.confusion is None:
        return []
    mix_ups = [
        (count, true, predicted)
        for true, row in enumerate(report.confusion)
        for predicted, count in enumerate(row)
        if count and true != predicted
    ]
    return sorted(mix_ups, key=lambda mix_up: -mix_up[0])[:MAX_MIX_UPS]
