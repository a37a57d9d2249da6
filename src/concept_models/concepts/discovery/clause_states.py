"""The phrases of some texts, as the untuned encoder sees them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from ...inference.reader import Runner, in_groups
from ...inference.tokenized import TokenizedTexts
from ...models.shared_topics import pool_for_topics
from ...models.slot_attention import normalize

TOKENS_PER_USE = 40_000  # a token is half familiar once it occurs in one more text for this many tokens of the sample
FOREIGN_NOVELTY = 1 / 3  # the share of a foreign text's tokens that the training texts would lack
LEAST_FAMILIARITY = 0.05


@dataclass(frozen=True)
class Clauses:
    """Clauses, and the items of lists. Only those with a word that can hold a concept."""

    means: torch.Tensor  # (clauses, hidden) the mean state of those words in the top layer, where sides are read
    frozen_means: torch.Tensor  # (clauses, hidden) the same in the layer where topics are read
    embeddings: torch.Tensor  # (clauses, hidden) the mean state of all its tokens, in the top layer
    familiarity: torch.Tensor  # (clauses,) the mean of its words'
    words: torch.Tensor  # (clauses,) their number
    texts: torch.Tensor  # (clauses,) which of the texts that were read it lies in
    copies: torch.Tensor  # (clauses,) how many of them have exactly its tokens
    text_count: int

    @property
    def text_words(self) -> torch.Tensor:
        """(texts,)"""
        return torch.zeros(self.text_count).index_add_(0, self.texts, self.words)

    @property
    def text_means(self) -> torch.Tensor:
        """(texts, hidden)"""
        totals = self.means.new_zeros(self.text_count, self.means.shape[1])
        totals.index_add_(0, self.texts, self.means * self.words[:, None])
        return totals / self.text_words[:, None].clamp_min(1)


def token_familiarity(examples: TokenizedTexts, indices: Sequence[int], silent: list[int], size: int) -> torch.Tensor:
    """(size,) by token id: how well these texts know it, from near 0 to 1.

    A token of one text alone is as new as one of none, so the table singles out no text, and the training texts
    are no more familiar than new ones will be. The fewer the texts, the less it says that they lack a token.
    """
    distinct = [np.unique(examples.tokens["input_ids"][examples.place(index)]) for index in indices]
    texts = torch.from_numpy(np.bincount(np.concatenate(distinct), minlength=size)[:size]).float()
    texts[[token for token in silent if token < size]] = 0
    novelty = (texts == 1).sum() / texts.sum().clamp_min(1)  # Good and Turing's estimate of what is still unseen
    least = (novelty / FOREIGN_NOVELTY).clamp(LEAST_FAMILIARITY, 1)
    others, half = (texts - 1).clamp_min(0), examples.lengths[list(indices)].sum() / TOKENS_PER_USE
    return least + (1 - least) * others / (others + half)


def read_clauses(
    runner: Runner,
    examples: TokenizedTexts,
    indices: Sequence[int],
    task: str | None,
    familiarity: torch.Tensor | None = None,
) -> Clauses:
    """`familiarity` is by token id. Without it, all tokens count alike."""
    model, place_of = runner.model, {index: place for place, index in enumerate(indices)}
    columns, texts, wordings = [], [], []
    for group in in_groups(runner.token_states(examples, indices, task, runner.top_and_frozen_states)):
        inputs = examples.inputs(list(group), torch.device("cpu"))
        token_ids, votes, phrases = inputs["input_ids"], model.votes(inputs), model.phrases(inputs)
        top, frozen = pad_sequence(list(group.values()), batch_first=True).chunk(2, dim=-1)
        alike = torch.ones_like(votes)
        known = alike if familiarity is None else familiarity[token_ids.clamp(max=len(familiarity) - 1)]
        means, _ = pool_for_topics(normalize(top), alike, votes, phrases)
        frozen_means, known = pool_for_topics(normalize(frozen), known, votes, phrases)
        # Not normalised: a sentence encoder gives short states to the tokens that say little.
        embeddings, _ = pool_for_topics(top, alike, phrases.in_text.float(), phrases)

        # From here on, the group's tokens stand in one row.
        real, starts = inputs["attention_mask"].bool(), phrases.starts.clone()
        starts[:, 0] = True
        phrase_of_token = starts[real].cumsum(0) - 1
        words = torch.bincount(phrase_of_token, votes[real])
        kept = words > 0
        rows, firsts = (starts & real).nonzero()[kept].unbind(1)
        columns.append([*(each[rows, firsts] for each in (means, frozen_means, embeddings, known)), words[kept]])
        texts += torch.tensor([place_of[index] for index in group])[rows].tolist()
        tokens = token_ids[real].split(torch.bincount(phrase_of_token).tolist())
        wordings += [tokens[phrase].numpy().tobytes() for phrase in kept.nonzero()[:, 0].tolist()]
    counts = Counter(wordings)
    copies = torch.tensor([counts[wording] for wording in wordings])
    means, frozen_means, embeddings, known, words = map(torch.cat, zip(*columns, strict=True))
    places = torch.tensor(texts, dtype=torch.long)
    return Clauses(means, frozen_means, embeddings, known, words, places, copies, len(indices))
