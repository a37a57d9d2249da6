"""What a judge, given only a name, says that each concept should attend to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ...inference.clause_table import Clause, ClauseTable
from ...inference.reading import Reading
from ...judging.protocol import Judge, Span


@dataclass(frozen=True)
class Target:
    """For one concept on one clause of a training example."""

    example: int
    concept: int
    tokens: np.ndarray  # (tokens,) the clause's places in the example
    shares: np.ndarray  # (tokens,) from 0 to 1: how much of each token's attention should be the concept's


def ask_for_targets(
    judge: Judge, names: Mapping[int, str | None], table: ClauseTable, readings: Mapping[int, Reading], count: int,
    task: str,
) -> list[Target]:  # fmt: skip
    """The judge reads `count` clauses a name: some that hold the concept, and some that nearly do.

    It highlights words, as in the paper. A meaningless concept's targets are zero, and a clause that gets no answer
    has no target.
    """
    asked = []
    for concept in names:
        holding = table.holding(concept, 2 * count // 3)
        nearly = table.draw(table.activations[:, concept] * (table.holders != concept), count - len(holding))
        asked += [(concept, table.clauses[index]) for index in (*holding, *nearly)]
    items = [(name, clause.text) for concept, clause in asked if (name := names[concept])]
    answers = iter(judge.highlight(items, task) if items else [])
    targets = []
    for concept, clause in asked:
        spans = next(answers) if names[concept] else []
        if spans is not None:
            targets.append(_target(concept, clause, readings[clause.row], spans))
    return targets


def _target(concept: int, clause: Clause, reading: Reading, spans: Sequence[Span]) -> Target:
    words = reading.words
    starts, ends = (words.spans[clause.words, 1:] - clause.offset).T
    of_word = np.zeros(len(clause.words), dtype=np.float32)
    for start, end, weight in spans:
        touched = (starts < end) & (ends > start)
        # Rounded, since a reader's last digits depend on its batches, and those differ in a resumed run.
        of_word[touched] = np.maximum(of_word[touched], np.clip(round(weight, 3), 0, 1))
    tokens = np.flatnonzero((words.of_token >= clause.words.start) & (words.of_token < clause.words.stop))
    return Target(clause.row, concept, tokens, of_word[words.of_token[tokens] - clause.words.start])
