"""Gathering what a report shows from a model and its readings of a data set."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.metrics import confusion_matrix

from ..analysis.findings import merit_as_example
from ..concepts.evidence import Passage, top_passages
from ..concepts.importance import importance_shares
from ..data.labels import MULTI_LABEL, SINGLE_LABEL
from ..inference.clause_table import cut_clauses
from ..inference.explanation import Explainer
from ..inference.presence import find_present, reach_thresholds
from ..inference.reading import Reading
from ..inference.words import ENTITY, decoded
from ..judging.protocol import Exemplar
from ..metrics.evaluation import Survey
from ..models.configuration_concept import VERDICT_TOPIC, ConceptHeadConfig
from ..models.modeling_concept import ConceptPreTrainedModel
from ..models.sentences import deciding_sentence, quality_sentence, trust_sentence
from ..models.topic_list import commonest_first, list_topics
from .codebook import agreement_sentence, find_unsure_clauses
from .overview import describe_outcomes, find_outcomes, make_overview
from .report import Report, TopicSummary, summarize_concepts

SHOWN_EXEMPLARS = 5


def _typical_clauses(model: ConceptPreTrainedModel, found: Survey) -> dict[int, str]:
    """By concept."""
    best: dict[int, tuple[float, str]] = {}
    for clause, activations in cut_clauses(found.sample):
        if activations.any():
            assert model.config.concept_words
            concept = int(activations.argmax())
            merit = merit_as_example(clause, activations, model.config.concept_words[concept])
            best[concept] = max(best.get(concept, (0.0, "")), (merit, clause.text))
    return {concept: text for concept, (_, text) in best.items()}


def _summarize_topics(model: ConceptPreTrainedModel, found: Survey | None) -> list[TopicSummary]:
    """Counted in what was `found`, or else as they were in the training texts.

    Bare praise and blame come last but for "other", since they do not say what the texts are about.
    """
    config, listed = model.config, list_topics(model.config)
    is_held = reach_thresholds(found.activations, config) if found else None
    quotes = _typical_clauses(model, found) if found and listed and not config.has_sides else {}
    unsure = find_unsure_clauses(config, found.sample) if found and listed else {}
    topics = []
    for topic in listed:
        concepts, sides = config.live_topics[topic.id], topic.sides
        share = sides[0].share if len(sides) == 1 else None  # a text may be on two sides, so theirs do not add up
        if is_held is not None:
            share = float(is_held[:, concepts].any(1).mean())
            counted = (replace(side, share=float(is_held[:, side.concept].mean())) for side in sides)
            sides = sorted((side for side in counted if side.share), key=lambda side: commonest_first(side.share))
        summary = TopicSummary(
            topic.id,
            topic.name,
            share,
            concepts,
            sides=sides if config.has_sides else [],
            words=topic.main_words,
            quote=quotes.get(concepts[0], ""),
            definition=config.topic_definitions[topic.id],
            name_score=topic.name_score,
            unsure=unsure.get(topic.id, ()),
            is_other=topic.id == config.other_topic,
        )
        topics.append(summary)
    return sorted(topics, key=lambda topic: (topic.is_other, topic.name == VERDICT_TOPIC, commonest_first(topic.share)))


def _with_a_word(concept: Mapping[str, Any], reading: Reading) -> Mapping[str, Any]:
    """An explanation leaves out faint words, but a text that is listed under a concept must show where it has it."""
    weights = reading.attention[:, concept["id"]]
    if concept["spans"] or not weights.any():
        return concept
    place = reading.words.place(*reading.words.spans[weights.argmax()].tolist())
    return {**concept, "spans": [place | {"weight": float(weights.max())}]}


class _Predictions(Sequence):
    """Explains on demand: a report stops reading when its page is full, and multi-label explanations are large.

    Each explanation also says which of the page's figures count its text, from the arrays that they were counted in.
    """

    def __init__(self, model: ConceptPreTrainedModel, found: Survey, truths: Sequence[Any] | None) -> None:
        self._explain, self._sample, self._truths = Explainer(model), list(found.sample.items()), truths
        self._is_held = reach_thresholds(found.activations, model.config)  # unlike "present", this has "other" too
        self._outcomes = find_outcomes(found.logits, model.problem_type)
        rows = np.arange(len(found.logits))
        self._is_scored = np.isin(rows, found.basis.rows if found.basis else rows)

    def __len__(self) -> int:
        return len(self._sample)

    def __getitem__(self, index: Any) -> Any:
        row, reading = self._sample[index]
        explanation, is_held = self._explain(reading), self._is_held[row]
        for account in explanation.get("explanations", [explanation]):
            account["concepts"] = [
                {**_with_a_word(concept, reading), "held": True}
                if is_held[concept["id"]]
                else concept | {"held": False}
                for concept in account["concepts"]
            ]
        explanation["outcomes"] = np.flatnonzero(self._outcomes[row]).tolist()
        explanation["is_scored"] = self._is_scored[row]
        return explanation, None if self._truths is None else self._truths[row]


def _held_passages(config: ConceptHeadConfig, found: Survey) -> dict[int, list[Passage]]:
    """By concept. Only a text that holds a concept is an example of it, so that the list of its texts has each."""
    readings, is_held = found.readings, reach_thresholds(found.activations[list(found.sample)], config)
    return {
        concept: [each for each in top_passages(readings, concept, SHOWN_EXEMPLARS) if is_held[each.index, concept]]
        for concept in config.live_concepts
    }


def _find_entities(readings: Sequence[Reading]) -> dict[str, str]:
    texts = (text for reading in readings for text in reading.words.texts)
    return {entity[0]: decoded(entity[0]) for text in texts for entity in ENTITY.finditer(text)}


def build_report(
    model: ConceptPreTrainedModel,
    found: Survey,
    labels: list[Any] | None,
    metrics: Mapping[str, float | None],
    title: str,
) -> Report:
    config = model.config
    report = _report_of_model(model, make_overview(model, found, labels), title)
    names, truths, confusion = report.label_names, labels, None
    scored = found.basis.rows if found.basis else np.arange(len(found.logits))
    if labels is not None and model.problem_type == SINGLE_LABEL:
        truths = [names[label] for label in labels]
        pairs = np.array(labels)[scored], found.logits.argmax(1)[scored]
        confusion = confusion_matrix(*pairs, labels=range(len(names))).tolist()
    elif labels is not None and model.problem_type == MULTI_LABEL:
        truths = [[name for name, on in zip(names, row, strict=True) if on] for row in labels]
    importances, passages = importance_shares(model, found.activations), _held_passages(config, found)
    holding = reach_thresholds(found.activations, config).sum(0)
    concepts = [
        replace(
            concept,
            # The training data's, as everywhere else. An untrained model has none.
            importance=concept.importance if config.concept_importances else float(importances[concept.id]),
            exemplars=[passage.exemplar for passage in passages[concept.id]],
            texts=int(holding[concept.id]),
        )
        for concept in report.concepts
    ]
    return replace(
        report,
        concepts=concepts,
        metrics={name: value for name, value in metrics.items() if value is not None and config.has_labels},
        confusion=confusion,
        predictions=_Predictions(model, found, truths),
        quoted=[own[0].index for own in passages.values() if own],
        total_texts=len(found.logits),
        unscored_texts=0 if labels is None else len(found.logits) - len(scored),
        texts_with_topic=int(find_present(found.activations, config).any(1).sum()),
        outcomes=describe_outcomes(model, found) if config.has_labels else (),
        topics=_summarize_topics(model, found),
        entities=_find_entities(found.readings) if config.decodes_entities else {},
        biases=model.contribution_weights()[1].tolist(),
    )


def report_without_data(
    model: ConceptPreTrainedModel, exemplars: Mapping[int, Sequence[Exemplar]], title: str
) -> Report:
    """The concepts alone, with the exemplars that the model came with."""
    overview = model.config.summary.get("overview", {})
    report = _report_of_model(model, overview, title)
    concepts = [replace(each, exemplars=exemplars.get(each.id, ())[:SHOWN_EXEMPLARS]) for each in report.concepts]
    outcomes = overview.get("outcomes", ())
    return replace(report, concepts=concepts, outcomes=outcomes, topics=_summarize_topics(model, None))


def _report_of_model(model: ConceptPreTrainedModel, overview: dict[str, Any], title: str) -> Report:
    """The part that needs no texts."""
    config = model.config
    return Report(
        title,
        model.problem_type,
        [config.id2label[label] for label in range(config.num_labels)],
        summarize_concepts(model),
        quality=quality_sentence(model, overview),
        trust=f"{deciding_sentence(config, overview)} {trust_sentence(config)}".strip(),
        agreement=agreement_sentence(config),
        has_labels=config.has_labels,
    )
