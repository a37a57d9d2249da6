"""Finding the tokens that should hold no concept, in any language and without a word list."""

from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional as F
from transformers import PreTrainedTokenizerBase

from ..data.tokenizing import Words
from ..data.words import is_punctuation

SILENT_FILLERS = 120
DOUBTFUL_FILLERS = 300
MOST_OF_VOCABULARY = 0.08  # with few distinct words, fewer of them are silenced
LEAST_OCCURRENCES = 3
# A word that explains this much of the labels' variance is evidence, whatever it looks like.
TELLING = 0.25


@dataclass(frozen=True)
class Fillers:
    silent: list[int]  # token ids: special tokens, punctuation and the clearest function words
    doubt: torch.Tensor  # (vocabulary,) from 0 for a content word to 1 for a silent token


def find_fillers(
    token_ids: list[np.ndarray],
    words: list[Words],
    targets: torch.Tensor,
    tokenizer: PreTrainedTokenizerBase,
    embeddings: torch.Tensor,
) -> Fillers:
    """Rank the one-token words of some texts by how much they look like function words.

    An encoder's input embeddings of function words lie close to one another and to punctuation. Starting from the mean
    of running text, which they dominate, the search moves to the centre of that cluster. Frequency alone would not do:
    in restaurant reviews, "food" is commoner than "of". targets: (texts, labels), the labels as numbers.
    """
    whole = [
        ids[(found.of_token >= 0) & (np.bincount(found.of_token + 1)[found.of_token + 1] == 1)]
        for ids, found in zip(token_ids, words, strict=True)
    ]
    ids, index, counts = torch.from_numpy(np.concatenate(whole)).long().unique(return_inverse=True, return_counts=True)
    seen = np.unique(np.concatenate(token_ids)).tolist()
    # U+FFFD is how a part of a multi-byte character decodes; it is a symbol, so it is not taken for punctuation.
    marks = {token for token in seen if is_punctuation(tokenizer.decode([token]))} | set(tokenizer.all_special_ids)
    doubt = torch.zeros(len(embeddings))
    if len(ids):
        vectors = embeddings.detach()[ids.to(embeddings.device)].float().cpu()
        vectors = F.normalize(vectors - vectors.mean(0), dim=-1)
        likeness = vectors @ (counts.float() @ vectors)
        for _ in range(4):
            nearest = likeness.topk(min(100, len(ids))).indices
            likeness = vectors @ (counts[nearest].log1p() @ vectors[nearest])

        centred = (targets - targets.mean(0)).repeat_interleave(torch.tensor([len(row) for row in whole]), dim=0)
        shifts = torch.zeros(len(ids), targets.shape[1]).index_add_(0, index, centred) / (counts[:, None] + 10)
        telling = shifts.square().sum(1) > TELLING * targets.var(0, correction=0).sum()
        eligible = (counts >= LEAST_OCCURRENCES) & ~telling & ~torch.isin(ids, torch.tensor(sorted(marks)))
        ranked = ids[eligible][likeness[eligible].argsort(descending=True)]
        scale = min(1.0, MOST_OF_VOCABULARY * len(ids) / SILENT_FILLERS)
        doubt[ranked] = (
            1 - (torch.arange(len(ranked)) + 1 - scale * SILENT_FILLERS) / (scale * DOUBTFUL_FILLERS)
        ).clamp(0, 1)
    doubt[sorted(token for token in marks if token < len(doubt))] = 1
    return Fillers((doubt == 1).nonzero()[:, 0].tolist(), doubt)
