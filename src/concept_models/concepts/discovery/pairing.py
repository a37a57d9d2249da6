"""Giving each topic a concept on the sides where it occurs."""

import torch
from torch.nn import functional as F

from ...errors import InputError
from ...models.configuration_concept import MAX_CONCEPTS
from .method import Given
from .sample import Pool

FEW_SIDES = 3  # with no more, every topic is on every side
SHARE_OF_TOPIC = 0.1  # with more, a pair needs this share of its topic's evidence,
SHARE_OF_SIDE = 0.15  # or this share of its side's
USUAL_TOPICS, LEAST_TOPICS, MOST_CHOSEN_TOPICS = 20, 8, 100
CLAUSES_PER_TOPIC = 40  # different ones; with fewer, there are fewer topics
LEAST_DISCOVERED = 1 / 3  # of the usual number of topics, however many seeds and categories there are


def count_topics(pool: Pool, given: Given, sides: int, asked: int | None, total: int | None) -> tuple[int, bool]:
    """How many topics there should be, and whether exactly so many. The user may ask for that, or for a `total`."""
    own = len(given.codebook)
    wanted = min(max(USUAL_TOPICS, sides // 2), MOST_CHOSEN_TOPICS)
    usual = max(LEAST_TOPICS, min(wanted, len(pool.originals) // CLAUSES_PER_TOPIC))
    if asked is not None and asked < own:
        raise InputError(f"You gave {own} topics, but num_topics is only {asked}.")
    asked = asked or (own if given.is_whole else None)
    if total is None:
        return (asked, True) if asked else (max(usual, own + round(LEAST_DISCOVERED * usual)), False)

    room = total - sides  # each side has its "other"
    if max(asked or 0, own) > room:
        raise InputError(f"{total} concepts have room for {room} topics, not {asked or own}. Raise num_concepts.")
    if asked and asked * sides < room:
        raise InputError(f"{asked} topics on {sides} sides do not make {total} concepts. Give only one of the numbers.")
    sides_of_topic = 1 if sides > FEW_SIDES else sides
    return asked or max(1, own, -(-room // sides), min(usual, room // sides_of_topic)), True


def pair_up(evidence: torch.Tensor, room: int | None) -> list[tuple[int, int]]:
    """The topic and the side of each concept, with `room` for so many if that is given.

    evidence: (topics, sides), how much of it the clauses of each topic give for each side.
    """
    sides = evidence.shape[1]
    of_topic, of_side = (F.normalize(evidence, p=1, dim=axis) for axis in (1, 0))
    occurs = (of_topic >= SHARE_OF_TOPIC) | (of_side >= SHARE_OF_SIDE) | (sides <= FEW_SIDES)
    main_sides = list(enumerate(evidence.argmax(1).tolist()))
    by_evidence = [divmod(at, sides) for at in evidence.flatten().argsort(descending=True, stable=True).tolist()]
    pairs = dict.fromkeys([*main_sides, *(pair for pair in by_evidence if room is not None or occurs[pair])])
    return sorted(list(pairs)[: MAX_CONCEPTS - sides if room is None else room])
