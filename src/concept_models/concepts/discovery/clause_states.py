"""The phrases of some texts, as the untuned encoder sees them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ...inference.reader import ModelReader
from ...inference.tokenized import TokenizedTexts
from ...models.clauses import part_numbers
from ...models.placement import Inputs
from ...models.shared_topics import phrase_means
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
    reader: ModelReader, texts: TokenizedTexts, rows: Sequence[int], depth: int, task: str | None = None,
    familiarity: torch.Tensor | None = None, context: str | None = None,
) -> Clauses:  # fmt: skip
    """Topics are read after `depth` layers. `familiarity` is by token id; without it, all tokens count alike."""
    model, place_of = reader.model, {row: place for place, row in enumerate(rows)}

    def top_and_frozen(window: Inputs) -> torch.Tensor:
        return torch.cat(model.encode(window, depth, reader.frozen_states), dim=-1)

    def pool(batch: list[int], inputs: Inputs) -> list[Any]:
        real = inputs["attention_mask"].bool()
        roles = model.roles(inputs).in_one_row(real)
        phrase_of_token = part_numbers(roles.phrases.starts)[0]
        words = torch.bincount(phrase_of_token, roles.votes[0])
        firsts = roles.phrases.starts[0].nonzero()[words > 0, 0]
        known = torch.ones_like(roles.votes)
        if familiarity is not None:
            known = familiarity[roles.ids.clamp(max=len(familiarity) - 1)]

        top, frozen = model.in_windows(inputs, top_and_frozen, context)[real][None].chunk(2, dim=-1)
        _, votes, phrases = roles.to(model.device)
        known = known.to(model.device)
        means = (
            phrase_means(normalize(top), votes, phrases),
            phrase_means(normalize(frozen), votes * known, phrases),
            # Not normalised: a sentence encoder gives short states to the tokens that say little.
            phrase_means(top, phrases.in_text.float(), phrases),
            phrase_means(known[..., None], votes, phrases)[..., 0],
        )
        places = torch.tensor([place_of[row] for row in batch])[real.nonzero()[firsts, 0]]
        tokens = np.split(roles.ids[0].numpy(), roles.phrases.starts[0].nonzero()[1:, 0].numpy())
        wordings = [hash(tuple(tokens[phrase].tolist())) for phrase in words.nonzero()[:, 0].tolist()]
        return [*(each[0, firsts].cpu() for each in means), words[words > 0], places, torch.tensor(wordings)]

    found = [columns for _, columns in reader.in_batches(texts, rows, task, pool)]
    means, frozen_means, embeddings, known, words, places, wordings = map(torch.cat, zip(*found, strict=True))
    _, wording, counts = wordings.unique(return_inverse=True, return_counts=True)
    return Clauses(means, frozen_means, embeddings, known, words, places, counts[wording], len(rows))
