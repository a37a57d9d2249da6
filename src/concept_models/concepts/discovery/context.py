"""Choosing how much of a text the encoder sees, from what a narrow context costs on the validation data."""

import logging
from dataclasses import dataclass

import torch

from ...data.labels import REGRESSION, SINGLE_LABEL
from ...inference.reader import Runner
from ...inference.tokenized import TokenizedTexts
from ...training.recipes import TopicRecipe
from ..fitting import fit_linear
from .clause_states import read_clauses

logger = logging.getLogger(__name__)

# Every context that is tried reads these tokens again.
TRAIN_TOKENS = 60_000
VALIDATION_TOKENS = 40_000
LEAST_TEXTS = 200  # on either side; with fewer, a cost of a few points cannot be told from chance
STANDARD_ERRORS = 2


@dataclass(frozen=True)
class ContextChoice:
    context: str
    cost: float | None = None  # what reading the whole text would add to the validation score, if that is too much


def choose_context(
    runner: Runner, train: TokenizedTexts, validation: TokenizedTexts, may_widen: bool, recipe: TopicRecipe, seed: int
) -> ContextChoice:
    """Compare the model's context with wider ones, by a linear probe on the untuned encoder."""
    config, present = runner.model.config, runner.model.config.context
    fitted, scored = train.sample(TRAIN_TOKENS, seed), validation.sample(VALIDATION_TOKENS, seed)
    if present == "text" or min(len(fitted), len(scored)) < LEAST_TEXTS:
        return ContextChoice(present)

    def scores(context: str) -> torch.Tensor:
        assert train.labels is not None and validation.labels is not None
        config.context, task, problem_type = context, f"Trying context {context}", runner.model.problem_type
        try:
            seen = read_clauses(runner, train, fitted, task).text_means
            unseen = read_clauses(runner, validation, scored, task).text_means
        finally:
            config.context = present
        probe = fit_linear(seen, train.labels[fitted], config.num_labels, problem_type, recipe.probe_penalty)
        return text_scores(probe(unseen), validation.labels[scored], problem_type)

    narrow, whole = scores(present), scores("text")
    cost = clear_gain(whole, narrow, recipe.context_tolerance)
    if cost is not None and may_widen and (wider := scores("sentence")).mean() > narrow.mean():
        logger.warning(
            f"Reading each clause alone would cost about {cost:.2f} of the validation score, so the model reads whole "
            "sentences. With --context clause (context='clause'), a concept keeps to its own clause."
        )
        return ContextChoice("sentence", clear_gain(whole, wider, recipe.context_tolerance))
    return ContextChoice(present, cost)


def text_scores(logits: torch.Tensor, labels: torch.Tensor, problem_type: str) -> torch.Tensor:
    """(texts,), whose mean is the accuracy, the R squared, or the overlap of the label sets."""
    if problem_type == SINGLE_LABEL:
        return (logits.argmax(1) == labels).float()
    targets = labels.view_as(logits)
    if problem_type == REGRESSION:
        return 1 - ((logits - targets).square() / targets.var(0).clamp_min(1e-30)).mean(1)
    chosen, right = logits > 0, targets > 0.5
    return 1 - (chosen != right).sum(1) / (chosen | right).sum(1).clamp_min(1)


def clear_gain(
    better: torch.Tensor, worse: torch.Tensor, tolerance: float, errors: float = STANDARD_ERRORS
) -> float | None:
    """The mean difference of two scores of the same texts, if it is above `tolerance` and more than chance."""
    differences = better - worse
    gain, error = float(differences.mean()), float(differences.std()) / len(differences) ** 0.5
    return gain if gain > max(tolerance, errors * error) else None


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
