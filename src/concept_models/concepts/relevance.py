"""After training: teaching the head that a stray phrase, such as a name under a review, counts for nothing.

Training sees almost no such phrase, so it leaves them a side and a gate at random. Random words stand in for them.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional as F
from transformers import PreTrainedTokenizerBase

from ..data.encoded import plain_rows
from ..inference.reader import ModelReader
from ..inference.tokenized import TokenizedTexts
from ..models.clauses import part_totals
from ..models.modeling_concept import ConceptPreTrainedModel
from ..models.placement import Inputs
from ..models.shared_topics import phrase_means
from ..models.token_kinds import TokenKinds, kinds_table
from .fitting import minimize, text_scores

SAMPLE_TOKENS = 60_000
LEAST_TOKENS = 40_000  # with fewer, too many real phrases have words that the training texts lack, and look stray
STRAY_PHRASES = 600
MOST_STRAY_WORDS = 6
PENALTY = 0.25
TOPIC_STAKE = 0.02  # a phrase that holds a topic is easy to tell from a stray one, so "other" weighs far more
# The shares of that weight that may be lost. The first that validation can afford is taken.
LOSSES = (0.06, 0.03, 0.01)
TOLERANCE = 0.003  # of the validation score


@dataclass(frozen=True)
class _Phrases:
    features: torch.Tensor  # (phrases, any)
    activations: torch.Tensor  # (phrases, concepts)
    rows: torch.Tensor  # (phrases,) of their texts


@torch.no_grad()
def fit_relevance(reader: ModelReader, train: TokenizedTexts, validation: TokenizedTexts | None, seed: int) -> None:
    """Set the head's `relevance`. It stays at zero, where every phrase counts, if anything else would cost accuracy."""
    model = reader.model
    if model.config.other_topic is None or train.lengths.sum() < LEAST_TOKENS:
        return
    own = _read(reader, train, train.sample(SAMPLE_TOKENS, seed))
    at_stake = own.activations[:, model.config.other_concepts].sum(1) + TOPIC_STAKE * own.activations.sum(1)
    if not at_stake.any():
        return
    stray = TokenizedTexts(plain_rows(_stray_phrases(model, train.tokenizer, seed)), train.tokenizer)
    stray_features = _read(reader, stray, range(len(stray))).features
    direction = _tell_apart(own.features, at_stake.square(), stray_features)
    scores = (own.features @ direction).numpy()
    # A phrase counts in full from its cut-off upwards, and not at all from 1 below it.
    cut_offs = 0.5 + np.quantile(scores, LOSSES, weights=at_stake.numpy(), method="inverted_cdf")
    candidates = [torch.cat([direction[:-1], direction[-1:] - float(cut_off)]) for cut_off in cut_offs.clip(max=1)]
    # One that lets most stray phrases through could only do harm.
    candidates = [each for each in candidates if (stray_features @ each <= -1).sum() > len(stray_features) / 2]
    if validation is None or not candidates:
        affordable = candidates[-1:]
    else:
        affordable = _affordable(reader, validation, validation.sample(SAMPLE_TOKENS, seed), candidates)
    if affordable:
        model.topics.relevance.copy_(affordable[0])


def _stray_phrases(model: ConceptPreTrainedModel, tokenizer: PreTrainedTokenizerBase, seed: int) -> list[str]:
    kinds = TokenKinds(*kinds_table(model.config.token_kinds)[:-1].unbind(-1))
    starts_word = kinds.wordlike & ~kinds.attaches
    words = (starts_word if starts_word.any() else kinds.wordlike).nonzero()[:, 0].numpy()
    random = np.random.default_rng(seed)
    drawn = (random.choice(words, length) for length in random.integers(1, MOST_STRAY_WORDS + 1, STRAY_PHRASES))
    return [" ".join(tokenizer.decode([token]).strip() for token in tokens.tolist()) for tokens in drawn]


def _read(reader: ModelReader, examples: TokenizedTexts, rows: Sequence[int]) -> _Phrases:
    model = reader.model

    def describe(batch: list[int], inputs: Inputs) -> list[torch.Tensor]:
        states, roles = reader.read_batch(batch, inputs), model.roles(inputs)
        firsts = roles.phrases.starts & (part_totals(roles.votes, roles.phrases.starts) > 0)
        (_, votes, phrases), parts = roles.to(model.device), model.topics.parts(states)
        features = torch.cat([phrase_means(parts.tuned, votes, phrases), parts.topics.float()], dim=-1)[firsts]
        attention = model.classify(model.attend(states), inputs)["concept_attention"].mT
        activations = part_totals(attention.contiguous(), phrases.starts)[firsts]
        return [
            F.pad(features, (0, 1), value=1.0).cpu(),
            activations.cpu(),
            torch.tensor(batch)[firsts.nonzero()[:, 0]],
        ]

    found = [columns for _, columns in reader.in_batches(examples, rows, None, describe)]
    return _Phrases(*map(torch.cat, zip(*found, strict=True)))


def _tell_apart(own: torch.Tensor, weights: torch.Tensor, stray: torch.Tensor) -> torch.Tensor:
    """A logistic regression (features,) that is positive for `own` phrases. The two kinds weigh alike."""
    direction = torch.zeros(own.shape[1], requires_grad=True)

    def loss() -> torch.Tensor:
        own_loss = F.softplus(-own @ direction) @ weights / weights.sum()
        stray_loss = F.softplus(stray @ direction).sum() / max(1, len(stray))
        return (own_loss + stray_loss) / 2 + PENALTY * direction[:-1].square().sum()

    minimize([direction], loss)
    return direction.detach()


def _affordable(
    reader: ModelReader, validation: TokenizedTexts, rows: list[int], candidates: list[torch.Tensor]
) -> list[torch.Tensor]:
    assert validation.labels is not None
    model, phrases, labels = reader.model, _read(reader, validation, rows), validation.labels[rows]
    weight, bias = (part.float().cpu() for part in (model.classifier.weight, model.classifier.bias))

    def score(relevance: torch.Tensor) -> float:
        counted = phrases.activations * (1 + phrases.features @ relevance).clamp(0, 1)[:, None]
        logits = torch.zeros(len(validation), len(bias)).index_add_(0, phrases.rows, counted @ weight.T) + bias
        return float(text_scores(logits[rows], labels, model.problem_type).mean())

    least = score(torch.zeros_like(candidates[0])) - TOLERANCE
    return [relevance for relevance in candidates if score(relevance) >= least]
