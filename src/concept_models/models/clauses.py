"""Finding words, clauses and sentences in token ids.

Every tensor is (batch, tokens), padded on the right. A part of a text is marked by a true value at its first token.
There is no loop and no branch on the data, so the same code is exported to ONNX.
"""

from typing import NamedTuple

import torch
from torch.nn import functional as F

from .configuration_concept import ConceptHeadConfig
from .placement import send
from .token_kinds import TokenKinds


def _previous(flags: torch.Tensor) -> torch.Tensor:
    return F.pad(flags.long(), (1, 0))[:, :-1] > 0


def _next(flags: torch.Tensor) -> torch.Tensor:
    return F.pad(flags.long(), (0, 1))[:, 1:] > 0


def part_numbers(starts: torch.Tensor) -> torch.Tensor:
    """Which part of its text each token lies in, counted from 0."""
    later_starts = starts & (torch.arange(starts.shape[1], device=starts.device) > 0)
    return later_starts.long().cumsum(1)


def part_totals(values: torch.Tensor, starts: torch.Tensor) -> torch.Tensor:
    """For each token, the sum of `values` over its part. `values` may have one more axis, at the end."""
    parts = part_numbers(starts)
    if values.dim() == 3 and not torch.compiler.is_exporting():  # whole rows are added several times as fast
        places = (parts + starts.shape[1] * torch.arange(len(starts), device=starts.device)[:, None]).flatten()
        rows = values.flatten(0, 1)
        return torch.zeros_like(rows).index_add_(0, places, rows).index_select(0, places).view_as(values)
    if values.dim() == 3:
        parts = parts[..., None].expand_as(values)
    return torch.zeros_like(values).scatter_add(1, parts, values).gather(1, parts)


def count_before(flags: torch.Tensor, starts: torch.Tensor) -> torch.Tensor:
    """For each token, how many earlier tokens of its part are flagged."""
    in_text = flags.long().cumsum(1) - flags.long()
    return in_text - part_totals(in_text * starts, starts)


def _inside_word(kinds: TokenKinds) -> torch.Tensor:
    """Marks that hold a word together, as in "wasn't" and "3.50"."""
    apostrophe = kinds.joiner & _previous(kinds.wordlike) & _next(kinds.wordlike)
    decimal_point = (kinds.clause_mark | kinds.sentence_mark) & _previous(kinds.number) & _next(kinds.number)
    return apostrophe | decimal_point


def word_starts(kinds: TokenKinds) -> torch.Tensor:
    """A punctuation mark is a word of its own here."""
    inside = _inside_word(kinds)
    return ~(inside | _previous(inside) | (kinds.attaches & _previous(kinds.wordlike)))


def word_votes(kinds: TokenKinds, audible: torch.Tensor) -> torch.Tensor:
    """Each word has one vote, which its `audible` tokens share."""
    voters = (audible & ~kinds.separator).float()
    return voters / part_totals(voters, word_starts(kinds)).clamp(min=1)


def unit_starts(kinds: TokenKinds, unit: str, config: ConceptHeadConfig) -> torch.Tensor:
    """Where each `"clause"` or `"sentence"` starts. How a sentence is cut never depends on another sentence."""
    new_word = word_starts(kinds)
    words = new_word & kinds.wordlike
    after_abbreviation = _previous(kinds.abbreviation & new_word) & kinds.full_stop
    sentence_ends = kinds.sentence_mark & new_word & ~after_abbreviation
    starts = (_previous(sentence_ends) & ~kinds.sentence_mark) | _previous(kinds.separator) | kinds.separator
    if unit == "clause":
        after_mark = _previous(kinds.clause_mark & new_word)
        turns = kinds.conjunction & new_word & _next(new_word)
        candidates = starts | after_mark | turns
        # A stub, such as "however," or an item of a list, stays with what follows it, or else with what precedes it.
        after_enough = _previous(part_totals(words.long(), candidates) >= config.least_clause_words)
        left_in_sentence = part_totals(words.long(), starts) - count_before(words, starts)
        starts = starts | (candidates & after_enough & (left_in_sentence >= config.least_clause_words))
    most_words = config.most_clause_words if unit == "clause" else config.most_sentence_words
    return starts | even_cuts(words, starts, most_words)


def even_cuts(words: torch.Tensor, starts: torch.Tensor, most: int) -> torch.Tensor:
    """More starts, at `words`, so that no part has more than `most` of them."""
    total = part_totals(words.long(), starts).clamp(min=1)
    pieces = (total + most - 1) // most
    words_in_piece = (total + pieces - 1) // pieces
    before = count_before(words, starts)
    return words & (before > 0) & (before % words_in_piece == 0)


class Phrases(NamedTuple):
    """Clauses, cut once more between the items of a list. A phrase takes one topic and one side."""

    starts: torch.Tensor
    clause_starts: torch.Tensor
    in_text: torch.Tensor  # false on padding and on special tokens
    sharing: float

    def totals(self, values: torch.Tensor) -> torch.Tensor:
        """For each token, the sum of `values` over its phrase, with a little of its whole clause's.

        That little keeps "bland" with its subject in "the soup was cold and bland".
        """
        return part_totals(values, self.starts) + self.sharing * part_totals(values, self.clause_starts)

    def means(self, values: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        """For each token, the mean of `values` (batch, tokens, any) over its phrase, by `weights` (batch, tokens)."""
        return self.totals(values.float() * weights[..., None]) / (self.totals(weights)[..., None] + 1e-6)


def find_phrases(kinds: TokenKinds, attention_mask: torch.Tensor, config: ConceptHeadConfig) -> Phrases:
    new_word, clause_starts = word_starts(kinds), unit_starts(kinds, "clause", config)
    next_items = _previous(kinds.clause_mark & new_word) | (kinds.lister & new_word & _next(new_word))
    in_text = attention_mask.bool() & ~kinds.separator
    return Phrases(clause_starts | next_items, clause_starts, in_text, config.phrase_sharing)


class TokenRoles(NamedTuple):
    """What a head knows of some tokens, besides their states."""

    ids: torch.Tensor
    votes: torch.Tensor
    phrases: Phrases

    def in_one_row(self, attention_mask: torch.Tensor) -> "TokenRoles":
        """The real tokens of all the rows, one after another: (1, tokens)."""
        real, phrases = attention_mask.bool(), self.phrases
        opens_row = torch.arange(real.shape[1]) == 0
        fields = self.ids, self.votes, phrases.starts | opens_row, phrases.clause_starts | opens_row, phrases.in_text
        ids, votes, starts, clause_starts, in_text = (field[real][None] for field in fields)
        return TokenRoles(ids, votes, Phrases(starts, clause_starts, in_text, phrases.sharing))

    def to(self, device: torch.device) -> "TokenRoles":
        starts, clause_starts, in_text = (send(flags, device) for flags in self.phrases[:3])
        phrases = Phrases(starts, clause_starts, in_text, self.phrases.sharing)
        return TokenRoles(send(self.ids, device), send(self.votes, device), phrases)
