"""Topics as readers and judges meet them. A topic is named once, and its first live concept stands for it then."""

import re
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ..errors import InputError

_REFERENCE = re.compile(r"\s*topic\s*:\s*(.*?)\s*", re.IGNORECASE | re.DOTALL)


def leads_of(config: Any) -> dict[int, list[int]]:
    """The live concepts of each topic, by the first of them. Without shared topics, each concept is alone."""
    return {concepts[0]: concepts for concepts in config.live_topics.values()}


def prototypes_of(config: Any, concepts: list[int]) -> list[int]:
    """The shared prototypes of these concepts, with the ones that came to them by a merge."""
    merged = [source for source, target in config.merged_concepts or () if target in concepts]
    return sorted({own for concept in (*concepts, *merged) for own in config.concept_prototypes[concept] or ()})


def topic_importances(config: Any) -> dict[int, float]:
    """By leading concept."""
    importances = config.concept_importances or [0.0] * config.num_concepts
    return {lead: sum(importances[c] for c in concepts) for lead, concepts in leads_of(config).items()}


def summing_matrix(config: Any) -> csr_array:
    """(concepts, concepts). Times it, a topic's leading concept gets the sum of all of its concepts' values."""
    leads = np.arange(config.num_concepts)
    for lead, concepts in leads_of(config).items():
        leads[concepts] = lead
    size = config.num_concepts
    return csr_array((np.ones(size, dtype=np.float32), (np.arange(size), leads)), shape=(size, size))


def kept_topic_names(config: Any) -> dict[int, str]:
    """By leading concept: the names that neither training nor a judge changes."""
    fixed = (config.fixed_topics if config.shares_topics else config.fixed_names) or ()
    topics = config.live_topics
    return {topics[topic][0]: config.topic_names[topic] for topic in fixed if topic in topics}


def set_topic_name(config: Any, topic: int, name: str) -> None:
    """`config.match_names` must follow."""
    (config.topic_names if config.shares_topics else config.concept_names)[topic] = name


def find_topic(config: Any, reference: int | str) -> int | None:
    """The topic that "topic:3" or "topic:luggage" means, or a topic's bare name. `None` if a concept is meant."""
    if not (config.has_labels or _REFERENCE.fullmatch(str(reference))):  # each topic is its own concept
        reference = f"topic:{reference}"
    if not isinstance(reference, str) or reference.casefold() in map(str.casefold, config.concept_names):
        return None
    prefixed = _REFERENCE.fullmatch(reference)
    wanted = (prefixed[1] if prefixed else reference).strip()
    if wanted.isdecimal() and not prefixed:
        return None
    live = config.live_topics
    found = [topic for topic in live if str(topic) == wanted] or [
        topic for topic in live if config.topic_names[topic].casefold() == wanted.casefold()
    ]
    if prefixed and not found:
        raise InputError(
            f"There is no topic {wanted!r} with a concept in use. The ids are {', '.join(map(str, live))}."
        )
    return found[0] if found else None
