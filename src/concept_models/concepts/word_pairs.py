"""After training: a second opinion on each phrase's side, from a count of its words and pairs of words.

The count and the encoder make different mistakes, so each mends some of the other's. The count is fitted alone, since
training would trust it to be as right on new texts as it is on its own.
"""

from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression

from ..inference.reader import SAMPLE_TOKENS, ModelReader
from ..inference.tokenized import TokenizedTexts
from ..models.clauses import count_before
from ..models.codebook_head import word_pair_rows
from ..models.placement import Inputs
from .copies import widely_said
from .discovery.sides import side_weights

WEIGHT = 0.5  # of the count's logits, where the encoder's have 1
INVERSE_PENALTY = 15  # for counts that are scaled to a mean length of 1
GATE_TOKENS = 5000  # on which the mean gate is measured


class _Clause(NamedTuple):
    row: int  # of its text
    text: str
    places: list[int]  # of its words and pairs, in the table


def fit_word_pairs(reader: ModelReader, train: TokenizedTexts, seed: int) -> None:
    """Fill the head's empty table, for a task with one label to a text."""
    assert train.labels is not None
    model, table = reader.model, reader.model.topics.word_pairs
    rows = train.sample(SAMPLE_TOKENS, seed)
    counts, common = _count(reader, train, rows)
    labels = train.labels[rows].numpy()
    if not common or len(set(labels)) < model.config.num_labels:
        return

    counts = counts[:, common]
    mean_length = np.sqrt(counts.power(2).sum(1)).mean()
    regression = LogisticRegression(C=INVERSE_PENALTY, fit_intercept=False, max_iter=500)  # only words have a row
    fitted = regression.fit(counts / mean_length, labels)
    for_labels = torch.from_numpy(fitted.coef_.T / mean_length).float()  # (common rows, labels)
    if model.config.num_labels == 2:  # scikit-learn gives only their difference
        for_labels = torch.cat([-for_labels, for_labels], dim=1) / 2

    # A side speaks through its concepts' weights, and only as loudly as the gates let it.
    to_sides = torch.linalg.pinv(side_weights(model, table.shape[1]), rtol=0.1)  # (labels, sides)
    evidence = WEIGHT * for_labels @ to_sides / _mean_gate(reader, train, seed)
    table[common] = evidence.to(table)


def _count(reader: ModelReader, texts: TokenizedTexts, rows: list[int]) -> tuple[csr_array, list[int]]:
    """How often each text has each word and pair (rows, rows of the table), and which of those may get a weight.

    A table is shared with its model, and the pairs of a signature could be traced in it by their equal weights.
    """
    model, table_rows = reader.model, len(reader.model.topics.word_pairs)

    def by_clause(batch: list[int], inputs: Inputs) -> list[_Clause]:
        roles = model.roles(inputs)
        in_text = roles.phrases.in_text
        opens_clause = in_text & (count_before(in_text, roles.phrases.clause_starts) == 0)
        cuts = opens_clause[in_text].nonzero()[1:, 0].numpy()
        token_ids = np.split(roles.ids[in_text].numpy(), cuts)
        places = np.split(word_pair_rows(roles, table_rows)[in_text].numpy(), cuts)
        return [
            _Clause(batch[at], texts.tokenizer.decode(ids), own.flatten().tolist())
            for at, ids, own in zip(opens_clause.nonzero()[:, 0].tolist(), token_ids, places, strict=False)
        ]

    clauses = [clause for _, found in reader.in_batches(texts, rows, None, by_clause) for clause in found]
    in_texts, written, places = zip(*clauses, strict=True)
    cells = np.repeat(in_texts, list(map(len, places))), np.concatenate(places)
    counts = csr_array((np.ones(len(cells[0])), cells), shape=(len(texts), table_rows))
    common = np.array(sorted(widely_said(written, in_texts, places)), dtype=int)
    # What always occurs together is one piece of evidence, and gets one row. Equal columns have equal random sums.
    sums = counts[:, common].T @ np.random.default_rng(0).integers(2**32, size=len(texts))
    return counts[rows], common[np.unique(sums, return_index=True)[1]].tolist()


def _mean_gate(reader: ModelReader, texts: TokenizedTexts, seed: int) -> float:
    def totals(_: list[int], inputs: Inputs) -> torch.Tensor:
        activations = reader.model(**inputs, frozen_states=reader.frozen_states).concept_activations
        return torch.tensor([float(activations.sum()), float(reader.model.token_weights(inputs).sum())])

    batches = reader.in_batches(texts, texts.sample(GATE_TOKENS, seed), None, totals)
    attention, words = torch.stack([found for _, found in batches]).sum(0).clamp_min(1e-6).tolist()
    return attention / words
