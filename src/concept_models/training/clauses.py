"""Describing each word by its clause: what the clause is about, and which labels it speaks for."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional as F

from ..data.tokenizing import Words
from ..data.words import is_punctuation, nearness
from .fitting import fit_linear

TOPIC_WIDTH = 48
WHITENING = 0.25  # halfway to full whitening (0.5), so that a few dominant directions do not decide every cluster
EVIDENCE_WEIGHT = 0.5  # beside a topic of length 1
NEUTRAL_PREFERENCE = 0.5
PROBE_PENALTY = 0.5
FILLER_DISCOUNT = 0.8
BLOCK_WORDS = 512  # nearness is quadratic, so a long text is taken in blocks


@dataclass(frozen=True)
class ContentWords:
    """The words of one text that can hold a concept, as the untuned encoder sees them."""

    words: Words
    index: np.ndarray  # (content words,) into `words`
    strings: list[str]
    states: torch.Tensor  # (content words, hidden), in half precision
    weights: torch.Tensor  # (content words,) lower for a likely filler
    punctuation: np.ndarray  # (words,)

    @classmethod
    def find(cls, words: Words, states: torch.Tensor, doubt: torch.Tensor) -> "ContentWords":
        """states (tokens, hidden); doubt (tokens,), as in `Fillers`."""
        tokens, audible, doubts = words.sum_tokens(torch.stack([torch.ones_like(doubt), doubt < 1, doubt], 1).numpy()).T
        index, strings = np.flatnonzero(audible), words.strings()
        means = words.sum_tokens(states.numpy())[index] / tokens[index, None]
        weights = np.where(tokens == 1, 1 - FILLER_DISCOUNT * doubts, 1)[index]
        punctuation = np.array([is_punctuation(word) for word in strings], dtype=bool)
        lowered = [strings[word].lower() for word in index]
        return cls(words, index, lowered, torch.from_numpy(means).half(), torch.from_numpy(weights), punctuation)

    def smooth(self, values: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        """The weighted mean of `values` (content words, width) over each word's clause."""
        means = torch.zeros_like(values)
        for start in range(0, len(self.words), BLOCK_WORDS):
            inside = slice(*np.searchsorted(self.index, [start, start + BLOCK_WORDS]))
            local = self.index[inside] - start
            near = torch.from_numpy(nearness(self.punctuation[start : start + BLOCK_WORDS])[np.ix_(local, local)])
            near = near * weights[inside]
            means[inside] = near @ values[inside] / near.sum(1, keepdim=True)
        return means


class ClauseSpace:
    """Maps words to points whose clusters are concepts: clauses on one topic that speak for the same labels.

    A topic comes from each word's mean state over the data, which says what the word means and not what the rest of
    its text does. Evidence comes from a linear probe on the word's own state, which sees a negation.
    """

    def __init__(self, texts: Sequence[ContentWords], labels: torch.Tensor, num_labels: int, problem_type: str) -> None:
        total = sum(float(text.weights.sum()) for text in texts)
        self._centre = torch.stack([text.weights @ text.states.float() for text in texts]).sum(0) / total
        self._row = {word: row for row, word in enumerate(dict.fromkeys(w for text in texts for w in text.strings))}
        meanings, mass = torch.zeros(len(self._row), len(self._centre)), torch.zeros(len(self._row))
        pooled = []
        for text in texts:
            rows, unit = self._rows(text), self._unit(text)
            meanings.index_add_(0, rows, unit)
            mass.index_add_(0, rows, text.weights)
            pooled.append(text.weights @ unit / max(1, len(rows)) ** 0.5)
        self._meanings = F.normalize(meanings, dim=-1)  # (distinct words, hidden)
        self._probe = fit_linear(torch.stack(pooled), labels, num_labels, problem_type, PROBE_PENALTY).weight.T

        # A probe can learn a rare word by heart, so such a word's evidence counts for less.
        self._trust = mass / (mass + 1)
        strengths = (self._meanings @ self._probe).norm(dim=1)
        self._mean_strength = (mass @ strengths / mass.sum()).clamp_min(1e-9)
        weighted = self._meanings * (mass * strengths / self._mean_strength / mass.sum()).sqrt()[:, None]
        variances, directions = torch.linalg.eigh(weighted.T @ weighted)
        width = max(TOPIC_WIDTH, 2 * num_labels)
        self._basis = directions[:, -width:] * variances[-width:].clamp_min(1e-6) ** -WHITENING  # (hidden, width)

    def _rows(self, text: ContentWords) -> torch.Tensor:
        return torch.tensor([self._row.get(word, -1) for word in text.strings], dtype=torch.long)

    def _unit(self, text: ContentWords) -> torch.Tensor:
        return F.normalize(text.states.float() - self._centre, dim=-1)

    @property
    def topic_width(self) -> int:
        return self._basis.shape[1]

    def points(self, text: ContentWords) -> tuple[torch.Tensor, torch.Tensor]:
        """Each content word's point (content words, topic width + labels), and how much evidence it carries."""
        rows, unit = self._rows(text), self._unit(text)
        meanings = torch.where(rows[:, None] >= 0, self._meanings[rows], unit)
        # In "the service was terrible", it is the word that takes no side that tells the topic.
        strengths = (meanings @ self._probe).norm(dim=1) / self._mean_strength
        topic = text.smooth(meanings @ self._basis, text.weights / (1 + NEUTRAL_PREFERENCE * strengths.square()))
        evidence = text.smooth(unit @ self._probe, text.weights)
        points = torch.cat([F.normalize(topic, dim=-1), EVIDENCE_WEIGHT * F.normalize(evidence, dim=-1)], dim=1)
        return points, text.weights * self._trust[rows] * evidence.norm(dim=1) / self._mean_strength
