"""What a model made of one text, by whole words."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from transformers import PreTrainedTokenizerBase

from ..models.clauses import part_numbers, unit_starts
from ..models.configuration_concept import ConceptHeadConfig
from ..models.placement import Inputs
from ..models.token_kinds import describe_vocabulary, kinds_table, look_up
from .tokenizing import Words

_describe_once = lru_cache(maxsize=1)(describe_vocabulary)  # for a model that reads whole texts, and so has no kinds


@dataclass(frozen=True)
class Reading:
    words: Words
    attention: np.ndarray  # (words, concepts)
    activations: np.ndarray  # (concepts,)
    logits: np.ndarray  # (labels,)
    clause_starts: np.ndarray  # (clauses,) the first word of each

    @classmethod
    def from_tokens(cls, words: Words, attention: np.ndarray, logits: np.ndarray, clauses: np.ndarray) -> "Reading":
        """attention: (concepts, tokens), without padding. clauses: (tokens,), as `clause_numbers` gives them."""
        in_words = np.flatnonzero(words.of_token >= 0)
        _, first_tokens = np.unique(clauses[in_words], return_index=True)
        clause_starts = np.unique(words.of_token[in_words[first_tokens]])
        return cls(words, words.sum_tokens(attention.T), attention.sum(1, dtype=np.float64), logits, clause_starts)

    @property
    def clauses(self) -> list[range]:
        """The words of each."""
        starts = self.clause_starts.tolist()
        return list(map(range, starts, [*starts[1:], len(self.words)]))

    @property
    def clause_activations(self) -> np.ndarray:
        """(clauses, concepts)"""
        return np.add.reduceat(self.attention, self.clause_starts) if len(self.words) else self.attention


def clause_numbers(inputs: Inputs, config: ConceptHeadConfig, tokenizer: PreTrainedTokenizerBase) -> np.ndarray:
    """(batch, tokens): which clause of its text each token lies in. The inputs are padded on the right."""
    table = kinds_table(config.token_kinds or _describe_once(tokenizer))
    kinds = look_up(table, inputs["input_ids"], inputs["attention_mask"])
    return part_numbers(unit_starts(kinds, "clause", config)).numpy()
