"""The concept losses of one training step of the default recipe."""

import numpy as np
import torch
from transformers import PreTrainedTokenizerBase

from ..data.encoded import plain_rows
from ..inference.reader import ModelReader
from ..inference.tokenized import TokenizedTexts
from ..models.clauses import TokenRoles
from ..models.placement import Inputs, send
from . import losses
from .lesson import Lesson
from .processes import GlobalBatch

REHEARSED_SHARE = 0.25  # rehearsed texts in a step, for each of its training texts


class TopicLosses:
    """Each step reads its own texts and some of the lesson's rehearsed ones, and the two kinds count alike."""

    def __init__(
        self, lesson: Lesson, reader: ModelReader, tokenizer: PreTrainedTokenizerBase, batch: GlobalBatch,
        texts_per_step: int,
    ) -> None:  # fmt: skip
        self._lesson, self._reader, self._model, self._batch = lesson, reader, reader.model, batch
        self.rehearsed = TokenizedTexts(plain_rows(lesson.rehearsed), tokenizer)
        self._rehearsed_per_step = max(1, round(REHEARSED_SHARE * texts_per_step))

    def __call__(self, states: torch.Tensor, texts: Inputs, step: int) -> losses.ConceptLosses:
        """states: (batch, tokens, width), what the head has read of the step's `texts`."""
        model, count = self._model, self._rehearsed_per_step
        rows = ((step * count + np.arange(count)) % len(self.rehearsed)).tolist()
        rehearsed = model.encoder_inputs(**self.rehearsed.inputs(rows))
        with self._reader.autocast():
            rehearsed_states = model.read(rehearsed, self._reader.frozen_states)
        roles, rehearsed_roles = model.roles(texts), model.roles(rehearsed)

        both = self._against_targets(states, roles) + self._against_targets(rehearsed_states, rehearsed_roles)
        consistency, comprehensibility = both / 2
        on_stock = self._mean_gate(rehearsed_states, self._lesson.is_stock(rehearsed_roles, rows))
        return losses.ConceptLosses(
            consistency,
            losses.topic_distinctiveness_loss(model.topics.directions()),
            comprehensibility + on_stock,  # by the codebook, stock text is about nothing
        )

    def _against_targets(self, states: torch.Tensor, roles: TokenRoles) -> torch.Tensor:
        """(2,): the mean consistency and comprehensibility losses of the phrases."""
        model, head = self._model, self._model.topics
        targets = send(self._lesson.targets(roles, len(head.prototypes)), model.device)  # (batch, tokens, topics)
        is_topic = torch.arange(targets.shape[-1], device=model.device) != model.config.other_topic
        distances = losses.topic_consistency_loss(head.parts(states).nearness, targets * is_topic)
        errors = losses.topic_comprehensibility_loss(head.scores(states), targets)
        return torch.stack([self._batch.ratio(distances, targets), self._batch.ratio(errors, targets)])

    def _mean_gate(self, states: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        """weights: (batch, tokens)"""
        gates, weights = self._model.topics.parts(states).sides.sum(-1), send(weights.float(), self._model.device)
        return self._batch.ratio(gates * weights, weights)
