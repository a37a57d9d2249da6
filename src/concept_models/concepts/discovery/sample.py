"""The training texts that topics are found in, and the different clauses among them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from ...data.encoded import plain_rows
from ...errors import InputError
from ...inference.reader import SAMPLE_TOKENS, ModelReader
from ...inference.tokenized import TokenizedTexts
from ...models.codebook_head import topic_features
from ..copies import first_copies
from .clause_states import Clauses, clause_texts, read_clauses

MOST_POOL_CLAUSES = 8000
FULL_CLAUSE_WORDS = 8  # a shorter clause says less about what the topics are


@dataclass(frozen=True)
class Pool:
    """Different clauses, in random order."""

    texts: list[str]
    rows: list[int]  # which text each comes from
    features: torch.Tensor  # (clauses, hidden), as the head computes them
    weights: torch.Tensor  # (clauses,) near copies share one
    originals: list[int]  # one of each group of near copies


class Sample:
    """Reads a bounded sample of the texts. A model with a codebook keeps its centre; any other gets the sample's."""

    def __init__(self, reader: ModelReader, texts: TokenizedTexts, seed: int) -> None:
        self.reader, self.model, self.texts, self.seed = reader, reader.model, texts, seed
        self.rows = texts.sample(SAMPLE_TOKENS, seed)
        clauses = read_clauses(reader, texts, self.rows, "Finding topics")
        self.clauses = clauses[clauses.words > 0]
        if not len(self.clauses):
            raise InputError("The texts hold no words that the tokenizer knows. Is the text column the right one?")
        _, firsts = np.unique(self.clauses.keys.numpy(), return_index=True)
        drawn = self.clauses[torch.from_numpy(np.random.default_rng(seed).permutation(firsts)[:MOST_POOL_CLAUSES])]
        written = self.written(drawn)
        originals, groups, copies = np.unique(first_copies(written), return_inverse=True, return_counts=True)
        weights = drawn.words.clamp(max=FULL_CLAUSE_WORDS) / torch.from_numpy(copies[groups])
        if self.model.config.has_codebook:
            self.centre = self.model.topics.centre.float().cpu()
        else:
            self.centre = weights @ drawn.embeddings / weights.sum()
        self.pool = Pool(written, drawn.texts.tolist(), self.features(drawn), weights, originals.tolist())

    def written(self, clauses: Clauses) -> list[str]:
        """For some of `self.clauses`."""
        return clause_texts(clauses, self.texts, self.rows)

    def features(self, clauses: Clauses) -> torch.Tensor:
        """(clauses, hidden)"""
        return topic_features(clauses.embeddings, self.centre)

    def tokenize(self, texts: Sequence[str]) -> TokenizedTexts:
        return TokenizedTexts(plain_rows(texts), self.texts.tokenizer)

    def read(self, texts: Sequence[str]) -> Clauses:
        """Other texts, such as a codebook's."""
        if not texts:
            return self.clauses[torch.zeros(0, dtype=torch.long)]
        return read_clauses(self.reader, self.tokenize(texts), range(len(texts)))

    def embed(self, texts: Sequence[str]) -> torch.Tensor:
        """(texts, hidden): the features of other texts, each as a whole. Zero for one with no word."""
        clauses = self.read(texts)
        return clauses.text_directions(self.features(clauses))[: len(texts)]
