"""The clauses of some texts, and the concept that each one holds."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from transformers import PreTrainedTokenizerBase

from ..models.clauses import part_numbers, unit_starts
from ..models.modeling_concept import ConceptPreTrainedModel
from ..models.token_kinds import describe_vocabulary, kinds_table, look_up
from .batching import batches_by_length, pad_inputs
from .reading import Reading

MAX_CLAUSE_CHARACTERS = 250  # 32 ordinary words fit; a clause of longer ones is cut for a reader

_describe_once = lru_cache(maxsize=1)(describe_vocabulary)  # for a model that reads whole texts, and so has no kinds


@dataclass(frozen=True)
class Clause:
    row: int  # of its text
    words: range  # of that text's words
    offset: int  # in that text, in characters
    text: str  # with spaces for what the model leaves out


@dataclass(frozen=True)
class ClauseTable:
    """Distinct clauses. A clause holds the concept that is most active in it."""

    clauses: list[Clause]
    activations: np.ndarray  # (clauses, concepts)

    @cached_property
    def holders(self) -> np.ndarray:
        """(clauses,) the concept that each holds."""
        return self.activations.argmax(1)

    def texts(self, indices: Collection[int] | np.ndarray) -> tuple[str, ...]:
        return tuple(self.clauses[index].text for index in indices)

    def draw(self, weights: np.ndarray, count: int) -> np.ndarray:
        """Up to `count` different clauses, with chances in proportion to `weights` (clauses,). Always the same ones."""
        eligible = np.flatnonzero(weights > 0)
        waits = np.random.default_rng(0).exponential(size=len(weights))[eligible] / weights[eligible]
        return eligible[waits.argsort()[:count]]

    def holding(self, concept: int, count: int) -> np.ndarray:
        """A sample of a concept's clauses, in which each counts as much as it does in predictions."""
        return self.draw(self.activations[:, concept] * (self.holders == concept), count)


def _wording(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))


def find_clauses(
    model: ConceptPreTrainedModel, tokenizer: PreTrainedTokenizerBase, readings: Mapping[int, Reading]
) -> ClauseTable:
    """The clauses in which any concept is active. `readings` are by row."""
    found: dict[str, tuple[Clause, np.ndarray]] = {}
    for clause, activations in cut_clauses(model, tokenizer, readings):
        if activations.any():
            found.setdefault(_wording(clause.text), (clause, activations))
    every = np.array([activations for _, activations in found.values()]).reshape(-1, model.config.num_concepts)
    return ClauseTable([clause for clause, _ in found.values()], every)


def cut_clauses(
    model: ConceptPreTrainedModel, tokenizer: PreTrainedTokenizerBase, readings: Mapping[int, Reading]
) -> Iterator[tuple[Clause, np.ndarray]]:
    """Every clause in order, with its activations (concepts,)."""
    kinds = model.config.token_kinds or _describe_once(tokenizer)
    for row, words in sorted(_cut(readings, kinds, model.config), key=lambda each: each[0]):
        reading = readings[row]
        (side, start, _), (_, _, end) = reading.words.spans[[words[0], words[-1]]].tolist()
        text = reading.words.as_read(side, start, min(end, start + MAX_CLAUSE_CHARACTERS)).rstrip(",; \t\r\n")
        yield Clause(row, words, start, text), reading.attention[words.start : words.stop].sum(0)


def _cut(readings: Mapping[int, Reading], kinds: str, config: Any) -> Iterator[tuple[int, range]]:
    """Each clause's row and words, cut where the model cuts."""
    rows = [row for row, reading in readings.items() if len(reading.words)]
    token_ids = [readings[row].words.token_ids for row in rows]
    for batch in batches_by_length([len(ids) for ids in token_ids]):
        inputs = pad_inputs({"input_ids": [token_ids[at] for at in batch]}, None)
        numbers = part_numbers(unit_starts(look_up(kinds_table(kinds), **inputs), "clause", config)).numpy()
        for at, clause_of_token in zip(batch, numbers, strict=True):
            words = readings[rows[at]].words
            inside = np.flatnonzero(words.of_token >= 0)
            _, first_tokens = np.unique(clause_of_token[inside], return_index=True)
            firsts = np.unique(words.of_token[inside[first_tokens]]).tolist()
            for first, end in zip(firsts, [*firsts[1:], len(words)], strict=False):
                yield rows[at], range(first, end)
