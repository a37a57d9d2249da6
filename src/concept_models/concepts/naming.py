"""The end of training: dropping dead and duplicate concepts, and naming the rest from their key phrases."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..inference.clause_table import ClauseTable, find_clauses
from ..inference.excerpts import Exemplar
from ..inference.presence import calibrate_thresholds, reach_thresholds
from ..inference.reader import ModelReader
from ..inference.reading import Reading
from ..inference.tokenized import TokenizedTexts
from ..inference.topics import kept_topic_names, leads_of, set_topic_name, summing_matrix, topic_importances
from ..judging.protocol import ConceptEvidence
from ..models.modeling_concept import ConceptPreTrainedModel
from .editing import disable_in_place, merge_in_place
from .evidence import WordCounts, distinct_names, gather_evidence, key_phrase_names, topic_evidence
from .importance import importance_shares

logger = logging.getLogger(__name__)

DEAD_SHARE = 0.02  # of an equal share of the importance
RARE_SHARE = 0.002  # of the texts; where a topic is rarer than this on a side, the side's "other" takes it
DUPLICATE_WORDS = 0.9  # cosine between two concepts' attention over the vocabulary
DUPLICATE_WEIGHTS = 0.9  # cosine between their classifier weights


def record_importances(model: ConceptPreTrainedModel, readings: Sequence[Reading]) -> None:
    shares = importance_shares(model, np.array([reading.activations for reading in readings]))
    model.config.concept_importances = [round(float(share), 6) for share in shares]


def prune(model: ConceptPreTrainedModel, readings: Sequence[Reading], merge_duplicates: bool) -> bool:
    """Disable the concepts that do nothing, and merge those that do the same. Returns whether there were any."""
    config = model.config
    record_importances(model, readings)
    before = config.live_concepts
    free = sorted(set(before) - _indispensable(config), key=lambda c: config.concept_importances[c])
    others = {config.concept_sides[concept]: concept for concept in config.other_concepts if concept in before}
    activations = np.array([reading.activations for reading in readings])
    # A trace of every side goes with a topic, so what counts is how often a side leads it.
    summing = summing_matrix(config)
    totals = activations @ summing @ summing.T
    leading = (activations > totals / 2).mean(0)
    for concept in free[:-1]:
        is_dead = config.concept_importances[concept] < DEAD_SHARE / len(before)
        other = others.get(config.concept_sides[concept]) if others else None
        if other is not None and (is_dead or leading[concept] < RARE_SHARE):
            merge_in_place(model, (other, concept))
        elif is_dead:
            disable_in_place(model, concept)
    if merge_duplicates and not config.shares_topics and (counts := WordCounts(readings)).attention:
        words = _cosines(np.array(list(counts.attention.values())))
        weights = _cosines(model.contribution_weights()[0].detach().cpu().numpy())
        ranked = np.array(free[::-1], dtype=int)
        alike = ((words > DUPLICATE_WORDS) & (weights > DUPLICATE_WEIGHTS))[np.ix_(ranked, ranked)]
        live = set(config.live_concepts)
        for target, source in ranked[np.argwhere(np.triu(alike, 1))].tolist():
            if {target, source} <= live:
                merge_in_place(model, (target, source))
                live.remove(source)
    if dropped := len(before) - len(config.live_concepts):
        logger.info(f"Dropped {dropped} of {len(before)} concepts as unused or duplicate.")
    return bool(dropped)


def describe_concepts(
    reader: ModelReader, texts: TokenizedTexts, seed: int, merge_duplicates: bool
) -> dict[int, tuple[Exemplar, ...]]:
    """Prune the concepts, and name them from their key phrases. Returns their exemplars."""
    model, states = reader.model, reader.sample_states(texts, seed, "Naming concepts")
    readings = reader.read(texts, states)
    if prune(model, list(readings.values()), merge_duplicates):
        readings = reader.read(texts, states)
    clauses = find_clauses(model, texts.tokenizer, readings)
    evidence = gather_evidence(readings, clauses.by_topic(model.config), model.config.live_concepts)
    record_descriptions(model, list(readings.values()), clauses, evidence)
    return {concept: found.exemplars for concept, found in evidence.items()}


def _indispensable(config: Any) -> set[int]:
    """The concepts that the user named, "other", and the main concept of each topic whose name is fixed."""
    topics = config.live_topics
    fixed = [topics[topic] for topic in config.fixed_topics or () if topic in topics]
    main = [max(concepts, key=config.concept_importances.__getitem__) for concepts in fixed]
    return {*(config.fixed_names or ()), *config.other_concepts, *main}


def _cosines(columns: np.ndarray) -> np.ndarray:
    unit = columns / (np.linalg.norm(columns, axis=0) + 1e-9)
    return unit.T @ unit


def record_descriptions(
    model: ConceptPreTrainedModel,
    readings: Sequence[Reading],
    clauses: ClauseTable,
    evidence: dict[int, ConceptEvidence],
    preferred: dict[int, str] | None = None,
    keep_names: Sequence[int] = (),
    remarks: Mapping[int, str] | None = None,
) -> None:
    """Write each concept's importance, threshold, share and words, and each topic's name, into the configuration.

    `preferred` and `keep_names` go by a topic's leading concept. The topics that the user named, and those in
    `keep_names`, keep their names. The rest end up distinct: the more important topic keeps a `preferred` name, and
    the other takes a key phrase. `remarks` go by concept, and replace all earlier ones if they are given.
    """
    config, preferred = model.config, preferred or {}
    record_importances(model, readings)
    config.concept_thresholds = calibrate_thresholds(clauses.activations)
    reached = reach_thresholds(np.array([reading.activations for reading in readings]), config)
    config.concept_shares = reached.mean(0).round(6).tolist()
    config.concept_words = [
        [word for word, _ in evidence[concept].words[:10]] if concept in evidence else []
        for concept in range(config.num_concepts)
    ]
    of_topics, importances = topic_evidence(evidence, config), topic_importances(config)
    names = kept_topic_names(config) | {c: config.topic_names[config.concept_topics[c]] for c in keep_names}
    ranked = sorted(set(of_topics) - set(names), key=lambda lead: -importances[lead])
    names |= distinct_names({lead: [preferred[lead]] for lead in ranked if lead in preferred}, names.values())
    phrases = {lead: key_phrase_names(of_topics[lead], config.shares_topics) for lead in ranked if lead not in names}
    names |= distinct_names(phrases, names.values())
    for lead in of_topics:
        topic = config.concept_topics[lead]
        set_topic_name(config, topic, names.get(lead, f"{'topic' if config.shares_topics else 'concept'} {topic}"))
    config.concept_name_scores = [None] * config.num_concepts  # they were earned by other names or weights
    if remarks is None:
        config.keep_remarks(concept for lead in keep_names for concept in leads_of(config)[lead])
    else:
        config.concept_remarks = _distinct_remarks(config, remarks) or None
    config.match_names()


def _distinct_remarks(config: Any, remarks: Mapping[int, str]) -> dict[str, str]:
    """Without those that repeat their topic's name, or what another of its sides goes by."""
    kept: dict[str, str] = {}
    for topic, concepts in config.live_topics.items():
        said = {concept: remarks[concept] for concept in concepts if concept in remarks}
        names = [*said.values(), config.topic_names[topic], *(config.side_names or ())]
        uses = Counter(name.casefold() for name in names)
        kept |= {str(concept): remark for concept, remark in said.items() if uses[remark.casefold()] == 1}
    return kept
