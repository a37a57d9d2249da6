"""Finding the tokens that should hold no concept, in any language, from the encoder's own embeddings."""

import numpy as np
import torch
from torch.nn import functional as F
from transformers import PreTrainedTokenizerBase

from ...inference.reader import SAMPLE_TOKENS
from ...inference.tokenized import TokenizedTexts
from ...inference.tokenizing import Words
from ...inference.words import is_punctuation
from ...models.modeling_concept import ConceptPreTrainedModel
from ..fitting import targets_of

MOST_FILLERS = 200
MOST_OF_VOCABULARY = 0.08  # with few distinct words, fewer of them are silenced
LEAST_OCCURRENCES = 3
# A word that explains this much of the labels' variance is evidence, whatever it looks like.
TELLING = 0.25
FEW_LABELS = 5  # among more, a word tells much if it only narrows them down, as "off" does for a home assistant
# These look like function words too, but a highlight without them would say the opposite of its clause.
NEGATIONS = {
    *("no", "not", "never", "nothing", "none", "nor", "neither", "cannot", "without"),
    *("nicht", "kein", "keine", "nie", "pas", "jamais", "non", "nunca", "não", "niet", "geen", "не", "нет"),
    *("不", "没", "沒", "ない", "안", "لا", "नहीं", "ไม่"),
}


def silence_fillers(model: ConceptPreTrainedModel, examples: TokenizedTexts, seed: int) -> None:
    sample = examples.sample(SAMPLE_TOKENS, seed)
    model.config.silent_token_ids = find_fillers(
        [examples.tokens["input_ids"][examples.place(index)] for index in sample],
        examples.words(sample),
        targets_of(examples.labels, len(examples), model)[sample],
        examples.tokenizer,
        model.get_input_embeddings().weight,
        MOST_FILLERS,
    )


def find_fillers(
    token_ids: list[np.ndarray],
    words: list[Words],
    targets: torch.Tensor,
    tokenizer: PreTrainedTokenizerBase,
    embeddings: torch.Tensor,
    most: int,
) -> list[int]:
    """The ids of special tokens, punctuation, and up to `most` one-token words that look like function words.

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
    fillers: list[int] = []
    if len(ids):
        vectors = embeddings.detach()[ids.to(embeddings.device)].float().cpu()
        vectors = F.normalize(vectors - vectors.mean(0), dim=-1)
        likeness = vectors @ (counts.float() @ vectors)
        for _ in range(4):
            nearest = likeness.topk(min(100, len(ids))).indices
            likeness = vectors @ (counts[nearest].log1p() @ vectors[nearest])

        centred = (targets - targets.mean(0)).repeat_interleave(torch.tensor([len(row) for row in whole]), dim=0)
        shifts = torch.zeros(len(ids), targets.shape[1]).index_add_(0, index, centred) / (counts[:, None] + 10)
        least_share = TELLING * min(1.0, FEW_LABELS / targets.shape[1]) ** 0.5
        telling = shifts.square().sum(1) > least_share * targets.var(0, correction=0).sum()
        negates = torch.tensor([tokenizer.decode([token]).strip().lower() in NEGATIONS for token in ids.tolist()])
        eligible = (counts >= LEAST_OCCURRENCES) & ~telling & ~negates & ~torch.isin(ids, torch.tensor(sorted(marks)))
        ranked = ids[eligible][likeness[eligible].argsort(descending=True)]
        fillers = ranked[: min(most, int(MOST_OF_VOCABULARY * len(ids)))].tolist()
    return sorted({*marks, *fillers})
