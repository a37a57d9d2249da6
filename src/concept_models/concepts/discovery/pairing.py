"""Giving each topic a concept on the sides where it occurs."""

from dataclasses import dataclass

import torch
from torch.nn import functional as F

from ...models.configuration_concept import MAX_CONCEPTS
from .topics import Topic

FEW_SIDES = 3  # with no more, every topic starts on every side, and training shows where it occurs
SHARE_OF_TOPIC = 0.1  # with more, a pair needs this share of its topic's evidence,
SHARE_OF_SIDE = 0.15  # or this share of its side's
CONCEPTS_FOR_OTHER = 3  # on each side. With fewer, there is no room for "other", and a clause takes the nearest topic.


@dataclass(frozen=True)
class Concept:
    side: int
    topic: int | None  # `None` for "other"
    heard: tuple[int, ...] = ()  # the topics whose clauses it takes


def has_room_for_other(total: int | None, sides: int, given: int) -> bool:
    return total is None or total >= max(CONCEPTS_FOR_OTHER * sides, given + sides)


def topics_within(total: int, sides: int, given: int, usual: int, is_multi_label: bool) -> int:
    """How many topics `total` concepts can carry. It is the `usual` number, unless they are too few or too many."""
    room = total - sides * has_room_for_other(total, sides, given)
    sides_of_topic = 1 if sides > FEW_SIDES or is_multi_label else sides
    return max(-(-room // sides), min(usual, room // sides_of_topic))


def pair_up(
    evidence: torch.Tensor, topics: list[Topic], first: list[tuple[int, int]], total: int | None, has_other: bool
) -> list[Concept]:
    """The concepts, `total` of them if that is given.

    Args:
        evidence: (topics, sides) how much of it the clauses of each topic give for each side.
        first: Pairs of a topic and a side, which are the first concepts.
    """
    sides = evidence.shape[1]
    of_topic, of_side = (F.normalize(evidence, p=1, dim=axis) for axis in (1, 0))
    occurs = (of_topic >= SHARE_OF_TOPIC) | (of_side >= SHARE_OF_SIDE) | (sides <= FEW_SIDES)
    main_sides = list(enumerate(evidence.argmax(1).tolist()))
    main_topics = [(topic, side) for side, topic in enumerate(evidence.argmax(0).tolist())]
    by_evidence = [divmod(at, sides) for at in evidence.flatten().argsort(descending=True, stable=True).tolist()]

    pairs = dict.fromkeys(first)
    if not has_other:  # a side with no concept could not be heard
        pairs |= dict.fromkeys(pair for pair in main_topics if pair[1] not in {side for _, side in first})
    pairs |= dict.fromkeys(pair for pair in main_sides if pair[0] not in {topic for topic, _ in pairs})
    pairs |= dict.fromkeys(pair for pair in by_evidence if total is not None or occurs[pair])
    chosen = list(pairs)[: (total or MAX_CONCEPTS) - sides * has_other]
    chosen[len(first) :] = sorted(chosen[len(first) :])

    if has_other:
        others = [Concept(side, None) for side in range(sides)]
        return [*(Concept(side, topic, (topic,)) for topic, side in chosen), *others]
    centres = F.normalize(torch.stack([topic.prototypes.mean(0) for topic in topics]), dim=-1)
    likeness = (centres @ centres.T).fill_diagonal_(2)

    def heard(topic: int, side: int) -> tuple[int, ...]:
        rivals = [rival for rival, its_side in chosen if its_side == side]
        return tuple((likeness[:, rivals].argmax(1) == rivals.index(topic)).nonzero()[:, 0].tolist())

    return [Concept(side, topic, heard(topic, side)) for topic, side in chosen]
