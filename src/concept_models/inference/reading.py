"""What a model made of one text, by whole words."""

from dataclasses import dataclass

import numpy as np

from .tokenizing import Words


@dataclass(frozen=True)
class Reading:
    words: Words
    attention: np.ndarray  # (words, concepts)
    activations: np.ndarray  # (concepts,)
    logits: np.ndarray  # (labels,)

    @classmethod
    def from_tokens(cls, words: Words, attention: np.ndarray, logits: np.ndarray) -> "Reading":
        """attention: (concepts, tokens), without padding."""
        return cls(words, words.sum_tokens(attention.T), attention.sum(1, dtype=np.float64), logits)
