"""The codebook as a report shows it: what each topic is, and the clauses at its edges."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..inference.clause_table import find_clauses
from ..inference.presence import reach_thresholds
from ..inference.reading import Reading
from ..models.configuration_concept import ConceptHeadConfig

UNSURE_CLAUSES = 8  # of each topic


@dataclass(frozen=True)
class UnsureClause:
    text: str
    sureness: float  # the share of its attention that goes to each word's leading topic
    rival: str | None = None  # the topic that comes second, if any does


def find_unsure_clauses(config: ConceptHeadConfig, readings: Mapping[int, Reading]) -> dict[int, list[UnsureClause]]:
    """By topic, the clauses that it holds most narrowly, the least sure first."""
    table, topics, names = find_clauses(readings), list(config.live_topics), config.topic_names
    in_topic = np.array(config.concept_topics)[:, None] == topics  # (concepts, topics)
    found = defaultdict(list)
    for at in np.flatnonzero(reach_thresholds(table.activations, config).any(1)):  # a fainter one decides nothing
        clause = table.clauses[at]
        attention = readings[clause.row].attention[clause.words] @ in_topic  # (words, topics)
        totals = attention.sum(0)
        leader, *rivals = (topics[place] for place in np.argsort(-totals)[:2] if totals[place] > 0)
        # Word by word, since the items of a list may each be sure of another topic.
        sureness = float(attention.max(1).sum() / totals.sum())
        text = " ".join(clause.text.split())
        found[leader].append(UnsureClause(text, sureness, names[rivals[0]] if rivals else None))
    return {topic: sorted(own, key=lambda clause: clause.sureness)[:UNSURE_CLAUSES] for topic, own in found.items()}


def agreement_sentence(config: ConceptHeadConfig) -> str:
    """How well the model's topics agree with a reader of their definitions."""
    if all(score is None for score in config.concept_name_scores):
        return "No judge has audited these topics, so how well the model agrees with a reader of them is not known."
    settings = config.summary.get("settings", {})
    if "agreement_with_judge" not in settings:
        return ""
    return (
        f"A judge who had only the codebook chose the same topic as the model for "
        f"{settings['agreement_with_judge']:.0%} of {settings['audited_clauses']:,} clauses that it was not taught."
    )
