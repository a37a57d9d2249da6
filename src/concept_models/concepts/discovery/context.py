"""Choosing how much of a text the encoder sees, from what a narrow context costs on the validation data."""

import logging
from dataclasses import dataclass

import torch

from ...inference.reader import ModelReader
from ...inference.tokenized import TokenizedTexts
from ..fitting import clear_gain, fit_linear, text_scores
from .clause_states import read_clauses
from .settings import SETTINGS

logger = logging.getLogger(__name__)

# Every context that is tried reads these tokens again.
TRAIN_TOKENS = 60_000
VALIDATION_TOKENS = 40_000
MOST_TEXTS = 1000
LEAST_TEXTS = 200  # on either side; with fewer, a cost of a few points cannot be told from chance


@dataclass(frozen=True)
class ContextChoice:
    context: str
    cost: float | None = None  # what reading the whole text would add to the validation score, if that is too much


def choose_context(
    reader: ModelReader, train: TokenizedTexts, validation: TokenizedTexts, depth: int, may_widen: bool, seed: int
) -> ContextChoice:
    """Compare the model's context with wider ones, by a linear probe on the untuned encoder."""
    config, present = reader.model.config, reader.model.config.context
    fitted = train.sample(min(TRAIN_TOKENS, MOST_TEXTS * train.lengths.mean()), seed)
    scored = validation.sample(min(VALIDATION_TOKENS, MOST_TEXTS * validation.lengths.mean()), seed)
    if present == "text" or min(len(fitted), len(scored)) < LEAST_TEXTS:
        return ContextChoice(present)

    def scores(context: str) -> torch.Tensor:
        assert train.labels is not None and validation.labels is not None
        task, problem_type = f"Trying context {context}", reader.model.problem_type
        seen = read_clauses(reader, train, fitted, depth, task, context=context).text_means
        unseen = read_clauses(reader, validation, scored, depth, task, context=context).text_means
        probe = fit_linear(seen, train.labels[fitted], config.num_labels, problem_type, SETTINGS.probe_penalty)
        return text_scores(probe(unseen), validation.labels[scored], problem_type)

    narrow, whole = scores(present), scores("text")
    cost = clear_gain(whole, narrow, SETTINGS.context_tolerance)
    if cost is not None and may_widen and (wider := scores("sentence")).mean() > narrow.mean():
        logger.warning(
            f"Reading each clause alone would cost about {cost:.2f} of the validation score, so the model reads whole "
            "sentences. With --context clause (context='clause'), a concept keeps to its own clause."
        )
        return ContextChoice("sentence", clear_gain(whole, wider, SETTINGS.context_tolerance))
    return ContextChoice(present, cost)


def context_advice(context: str, cost: float | None, has_pairs: bool) -> str | None:
    """What to tell the user after training, if the context may have cost accuracy."""
    remedy = (
        "--context text (context='text') lets the encoder see it all, but a concept may then mark words for what is "
        "said elsewhere."
    )
    if has_pairs and context != "text":
        return f"Each {context} of a pair is read alone, so the model cannot compare the two texts. {remedy}"
    if cost is not None:
        return f"Reading each {context} alone costs this task about {cost:.2f} of its validation score. {remedy}"
    return None
