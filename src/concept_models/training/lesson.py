"""What the comprehensibility loss teaches: a topic for every phrase of the training texts."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch.nn import functional as F

from ..concepts.discovery.building import prototypes_of
from ..concepts.discovery.clause_states import Clauses, phrase_keys, read_clauses
from ..concepts.discovery.prototypes import Prototypes, Sorted
from ..concepts.discovery.sample import Sample
from ..concepts.discovery.stock import stock_text
from ..data.codebook import Example
from ..inference.reader import SAMPLE_TOKENS
from ..models.clauses import TokenRoles, count_before
from ..storage.folders import LESSON_NAME

KEPT_TOPICS = 4  # of a phrase's likeliest
GREETED_CLAUSES = 1000
MOST_REHEARSED = 3000
MOST_REHEARSED_CHARACTERS = 300  # a longer example is a whole text, and training reads enough of those


@dataclass(frozen=True)
class Lesson:
    """A phrase is found by its tokens, so a collator that changes them gets no stale target."""

    keys: torch.Tensor  # (phrases,) in order
    topics: torch.Tensor  # (phrases, kept)
    shares: torch.Tensor  # (phrases, kept)
    rehearsed: list[str]  # texts that somebody sorted. They are few, so every step reads some of them.
    stock_tokens: torch.Tensor  # (rehearsed,) how many tokens at the start of each say nothing

    def targets(self, roles: TokenRoles, topic_count: int) -> torch.Tensor:
        """(batch, tokens, topics): each phrase's shares, at its first token. Zero elsewhere, and for a new phrase."""
        phrases, keys = roles.phrases, phrase_keys(roles.ids, roles.phrases)
        places = torch.searchsorted(self.keys, keys).clamp(max=len(self.keys) - 1)
        is_first = phrases.in_text & (count_before(phrases.in_text, phrases.starts) == 0)
        shares = self.shares[places] * (is_first & (self.keys[places] == keys))[..., None]
        return torch.zeros(*keys.shape, topic_count).scatter_add_(2, self.topics[places].long(), shares)

    def is_stock(self, roles: TokenRoles, rows: Sequence[int]) -> torch.Tensor:
        """(batch, tokens), for these rows of the rehearsed texts."""
        in_text = roles.phrases.in_text
        return in_text & (in_text.cumsum(1) <= self.stock_tokens[rows, None])

    def save(self, checkpoint: Path) -> None:
        tensors = {"keys": self.keys, "topics": self.topics, "shares": self.shares, "stock": self.stock_tokens}
        save_file(tensors, checkpoint / LESSON_NAME, {"rehearsed": json.dumps(self.rehearsed)})

    @classmethod
    def load(cls, checkpoint: Path) -> "Lesson | None":
        """`None` for a checkpoint that came from the Hub."""
        if not (checkpoint / LESSON_NAME).is_file():
            return None
        with safe_open(checkpoint / LESSON_NAME, "pt") as file:
            # Copied out of the mapped file, since later checkpoints replace this one.
            tensors = (file.get_tensor(name).clone() for name in ("keys", "topics", "shares", "stock"))
            keys, topics, shares, stock_tokens = tensors
            return cls(keys, topics, shares, json.loads(file.metadata()["rehearsed"]), stock_tokens)


def make_lesson(sample: Sample, known: Sequence[Sorted] = (), examples: Sequence[Example] = ()) -> Lesson:
    """A phrase's target is what the head says of it now, unless it is `known`. Of those, the last one counts.

    The `examples` are rehearsed, and so is stock text, both alone and before some of the sample's clauses.
    """
    prototypes, texts = prototypes_of(sample.model), sample.texts
    greeted, greeted_keys, greeted_topics = _greeted(sample, prototypes)
    kept = min(KEPT_TOPICS, len(prototypes.bias))

    def guessed(clauses: Clauses) -> tuple[torch.Tensor, ...]:
        logits, topics = prototypes.logits(sample.features(clauses)).topk(kept)
        return clauses.keys, topics.short(), logits.softmax(1)

    def given(keys: torch.Tensor, topics: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return keys, topics.short()[:, None].expand(-1, kept), F.pad(torch.ones(len(keys), 1), (0, kept - 1))

    unread = np.setdiff1d(np.arange(len(texts)), sample.rows)
    chunks = np.array_split(unread, 1 + texts.lengths[unread].sum() // SAMPLE_TOKENS)
    rest = (read_clauses(sample.reader, texts, rows.tolist(), "Sorting clauses") for rows in chunks if len(rows))
    parts = [given(clauses.keys, clauses.topics) for clauses in reversed(known)]
    parts += [guessed(sample.clauses), *map(guessed, rest), given(greeted_keys, greeted_topics)]
    keys, topics, shares = map(torch.cat, zip(*parts, strict=True))
    _, firsts = np.unique(keys.numpy(), return_index=True)

    stock = {text: text for text in stock_text().stock} | greeted  # by text: the start of it that says nothing
    rehearsed = stock | {example.text: "" for example in examples}
    short = [text for text in rehearsed if len(text) <= MOST_REHEARSED_CHARACTERS]
    drawn = [short[at] for at in np.random.default_rng(sample.seed).permutation(len(short))[:MOST_REHEARSED]]
    stock_tokens = torch.tensor([len(texts.tokenizer.tokenize(rehearsed[text])) for text in drawn], dtype=torch.long)
    return Lesson(keys[firsts], topics[firsts], shares[firsts], drawn, stock_tokens)


def _greeted(sample: Sample, prototypes: Prototypes) -> tuple[dict[str, str], torch.Tensor, torch.Tensor]:
    """Clauses that a greeting opens with no comma, each with that greeting.

    Also the keys of their phrases, and the topics that those had with no greeting: both (any,).
    """
    pool, stock, random = sample.pool, stock_text(), np.random.default_rng(sample.seed)
    chosen = pool.originals[-GREETED_CLAUSES:]
    greetings = [random.choice(stock.greetings).format(random.choice(stock.addressees)) for _ in chosen]
    texts = [f"{greeting} {pool.texts[at]}" for greeting, at in zip(greetings, chosen, strict=True)]
    roles = sample.model.roles(sample.tokenize(texts).inputs(range(len(texts))))
    keys, in_text = phrase_keys(roles.ids, roles.phrases), roles.phrases.in_text
    topics = prototypes.logits(pool.features[chosen]).argmax(1)[:, None].expand_as(keys)
    return dict(zip(texts, greetings, strict=True)), keys[in_text], topics[in_text]
