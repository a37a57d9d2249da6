"""Which clauses have another topic after a correction."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..inference.clause_table import cut_clauses
from ..inference.reading import Reading
from ..models.configuration_concept import ConceptHeadConfig


@dataclass(frozen=True)
class Moves:
    clauses: int  # that were compared
    moved: dict[tuple[str, str], list[str]]  # by the names of the old topic and the new; the commonest move first


def clause_topics(config: ConceptHeadConfig, readings: Mapping[int, Reading]) -> list[tuple[str, str]]:
    """Every clause that has a word of any concept, with the name of its most active topic."""
    names, of_concepts = config.topic_names, np.array(config.concept_topics)
    active = ((clause, activations) for clause, activations in cut_clauses(readings) if activations.any())
    return [(clause.text, names[np.bincount(of_concepts, activations).argmax()]) for clause, activations in active]


def find_moves(
    old: ConceptHeadConfig, before: Mapping[int, Reading], new: ConceptHeadConfig, after: Mapping[int, Reading]
) -> Moves:
    """Between two models' readings of the same texts. A topic that only has a new name has not moved."""
    renamed, moved = dict(zip(old.topic_names, new.topic_names, strict=False)), defaultdict(list)
    earlier, later = dict(clause_topics(old, before)), clause_topics(new, after)
    for clause, topic in later:
        if clause in earlier and renamed[earlier[clause]] != topic:
            moved[renamed[earlier[clause]], topic].append(clause)
    return Moves(len(later), dict(sorted(moved.items(), key=lambda item: -len(item[1]))))
