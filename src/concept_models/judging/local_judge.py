"""A judge that needs no key: key phrases from the data, compared by a sentence encoder."""

import os
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch.nn import functional as F
from transformers import AutoModel, AutoTokenizer

from ..data.words import is_punctuation, nearness, word_spans
from ..errors import JudgeError
from ..explaining.reading import batches_by_length, pad_inputs
from .protocol import Case, ConceptEvidence, Exemplar, Naming, Span

DEFAULT_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
MAX_TOKENS = 64
CANDIDATE_WORDS = 8
# How a name is chosen, in units of cosine similarity.
PHRASE_BONUS = 0.08  # "slow service" says more than "slow"
RANK_COST = 0.007  # of each place down the list of key phrases
TYPICAL_BONUS = 0.25  # for a name made of the concept's own strongest words, and not of some rare dish
LENGTH_COST = 0.02  # of each word past the second
RIVAL_COST = 0.5  # of the name's similarity to the nearest other concept
LEAST_FIT = 0.1  # below this, no candidate is near the concept's words: they share no meaning
SAME_MEANING = 0.85
CONTEXT_SHARE = 0.6  # of a word's score, that comes from the words around it


class LocalJudge:
    """Names and highlights on this machine, in the language of the data.

    A name is the key phrase that lies nearest to its concept's words and furthest from the other concepts' words. A
    word is highlighted when it and its neighbours lie near the name.

    Args:
        encoder: A sentence encoder with mean pooling, as a folder or a Hub model id. The default reads 50 languages.
    """

    def __init__(self, encoder: str | os.PathLike = DEFAULT_ENCODER) -> None:
        self._name = os.path.basename(os.path.abspath(encoder))  # it goes into the model card, so not a whole path
        try:
            self._tokenizer = AutoTokenizer.from_pretrained(encoder)
            self._encoder = AutoModel.from_pretrained(encoder, dtype=torch.float32, use_safetensors=True).eval()
        except (OSError, ValueError) as error:
            raise JudgeError(
                f"The local judge cannot load its encoder {encoder}: {str(error).splitlines()[0]}"
            ) from error
        self._vectors: dict[str, np.ndarray] = {}

    @property
    def description(self) -> str:
        return f"LocalJudge({self._name})"

    def _embed(self, texts: Sequence[str]) -> np.ndarray:
        """Unit vectors (texts, hidden). Each distinct text is encoded once."""
        new = sorted(set(texts) - set(self._vectors))
        rows = self._tokenizer(new, truncation=True, max_length=MAX_TOKENS)["input_ids"] if new else []
        for batch in batches_by_length([len(row) for row in rows]):
            inputs = pad_inputs({"input_ids": [rows[index] for index in batch]}, self._tokenizer.pad_token_id)
            with torch.inference_mode():
                pooled = (self._encoder(**inputs)[0] * inputs["attention_mask"][..., None]).sum(1)
            self._vectors.update(zip((new[index] for index in batch), F.normalize(pooled).numpy(), strict=True))
        return np.array([self._vectors[text] for text in texts]).reshape(len(texts), self._encoder.config.hidden_size)

    def _centre(self, words: Sequence[tuple[str, float]]) -> np.ndarray:
        """The weighted mean of some words' vectors. The less they have in common, the shorter it is."""
        weights = np.array([weight for _, weight in words])
        return weights @ self._embed([word for word, _ in words]) / (weights.sum() or 1)

    def name_concepts(self, concepts: Sequence[ConceptEvidence], task: str) -> list[Naming | None]:
        options = [[*concept.phrases, *(word for word, _ in concept.words[:CANDIDATE_WORDS])] for concept in concepts]
        names = sorted({name for names in options for name in names})
        if not names:
            return [Naming(None)] * len(concepts)
        centres = np.array([self._centre(concept.words) for concept in concepts])
        # Everything in one data set is somewhat alike, so likeness is measured from its middle.
        middle = centres.mean(0) if len(concepts) > 2 else 0
        fits = (centres - middle) @ _unit(self._embed(names) - middle).T  # (concepts, names)
        scores = np.full((len(concepts), len(names) + len(concepts)), -1e3)
        scores[:, len(names) :] = -1e2  # a way out for concepts that have no candidate left
        meaningful = []
        for row, (concept, typical) in enumerate(zip(concepts, _typical_words(concepts), strict=True)):
            meaningful.append(any(fits[row, names.index(name)] >= LEAST_FIT for name in options[row]))
            rival = np.delete(fits, row, axis=0).max(0, initial=0)
            for rank, name in enumerate(options[row]):
                column = names.index(name)
                style = PHRASE_BONUS - RANK_COST * rank if rank < len(concept.phrases) else -PHRASE_BONUS
                own = sorted(typical.get(name[start:end], 0) for start, end in word_spans(name))
                style += TYPICAL_BONUS * sum(own[-2:]) / 2 - LENGTH_COST * max(0, len(own) - 2)
                scores[row, column] = fits[row, column] - RIVAL_COST * rival[column] + style
        _, chosen = linear_sum_assignment(scores, maximize=True)  # no two concepts get one name
        return [
            Naming(names[column] if scores[row, column] > -1e2 and meaningful[row] else None)
            for row, column in enumerate(chosen)
        ]

    def highlight(self, items: Sequence[tuple[str, str]], task: str) -> list[list[Span] | None]:
        spans = {text: word_spans(text) for _, text in items}
        words = {text: [text[start:end].lower() for start, end in found] for text, found in spans.items()}
        vocabulary = [word for found in words.values() for word in found if not is_punctuation(word)]
        if not vocabulary:
            return [[] for _ in items]
        distinct, counts = np.unique(vocabulary, return_counts=True)
        vectors = self._embed(distinct.tolist())
        middle = counts @ vectors / counts.sum()
        likeness = {}
        for name in {name for name, _ in items}:
            # Function words lie near the middle, so their vectors come out short and they are near no name.
            similarities = (vectors - middle) @ _unit(self._embed([name])[0] - middle)
            likeness[name] = dict(zip(distinct.tolist(), similarities.tolist(), strict=True))
        return [_highlight(spans[text], words[text], likeness[name]) for name, text in items]

    def same_meaning(self, pairs: Sequence[tuple[str, str]], task: str) -> list[bool | None]:
        firsts, seconds = (self._embed([pair[side] for pair in pairs]) for side in (0, 1))
        return ((firsts * seconds).sum(1) >= SAME_MEANING).tolist()

    def find_intruders(self, groups: Sequence[Sequence[Exemplar]], task: str) -> list[int | None]:
        answers: list[int | None] = []
        for group in groups:
            marked = [
                [(shown.text[start:end].lower(), weight) for start, end, weight in shown.spans] for shown in group
            ]
            centres = _unit(np.array([self._centre(words) for words in marked]))
            answers.append(int((centres @ centres.sum(0)).argmin()))
        return answers

    def simulate(self, cases: Sequence[Case], taught: Sequence[tuple[Case, str]], task: str) -> list[str | None]:
        def meaning(case: Case) -> np.ndarray:
            return self._centre(case.concepts) if case.concepts else self._embed([case.text])[0]

        labels = sorted({label for _, label in taught})
        typical = np.array(
            [np.mean([meaning(case) for case, given in taught if given == label], 0) for label in labels]
        )
        return [labels[int(np.linalg.norm(typical - meaning(case), axis=1).argmin())] for case in cases]


def _typical_words(concepts: Sequence[ConceptEvidence]) -> list[dict[str, float]]:
    """For each concept, its words from 0 to 1: high if it attends to them much, and the other concepts do not."""
    totals: dict[str, float] = defaultdict(float)
    for concept in concepts:
        for word, share in concept.words:
            totals[word] += share
    scores = [{word: share**1.5 / totals[word] ** 0.5 for word, share in concept.words} for concept in concepts]
    return [{word: (score / max(own.values())) ** 0.5 for word, score in own.items()} for own in scores]


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-9)


def _highlight(spans: list[tuple[int, int]], words: list[str], likeness: dict[str, float]) -> list[Span]:
    """Weigh each word from 0 to 1 by its own likeness to the name, and its best neighbour's."""
    if not words:
        return []
    own = np.array([likeness.get(word, 0.0) for word in words]).clip(min=0)
    around = (nearness(np.array([is_punctuation(word) for word in words])) * own).max(1)
    weights = (own ** (1 - CONTEXT_SHARE) * around**CONTEXT_SHARE / 0.5).clip(max=1) ** 2
    return [Span(start, end, weight) for (start, end), weight in zip(spans, weights.tolist(), strict=True) if weight]
