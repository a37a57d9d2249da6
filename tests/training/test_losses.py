"""Each loss against a plain loop over its definition."""

import math
from itertools import permutations
from statistics import mean

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from concept_models.training import losses

sizes = st.integers(1, 5)
seeds = st.integers(0, 10_000)


def mean_distance(points):
    return mean([math.dist(a.tolist(), b.tolist()) for a, b in permutations(points, 2)] or [0])


@given(seed=seeds, concepts=sizes, k=sizes)
def test_consistency_and_distinctiveness(seed, concepts, k):
    torch.manual_seed(seed)
    features = torch.randn(concepts, k, 6)
    assert losses.consistency_loss(features).item() == pytest.approx(mean(map(mean_distance, features)), abs=1e-5)
    centres = [sum(rows) / k for rows in features]
    assert losses.distinctiveness_loss(features).item() == pytest.approx(-mean_distance(centres), abs=1e-5)


def test_features_are_those_of_each_concepts_most_active_texts(model):
    torch.manual_seed(0)
    tokens, attention = torch.randn(5, 4, 32), torch.rand(5, 6, 4)
    features = model.slots.top_features(tokens, attention, 2)
    for concept in range(6):
        for rank, text in enumerate(sorted(range(5), key=lambda text: -attention[text, concept].sum())[:2]):
            alone = model.slots.top_features(tokens[[text]], attention[[text]], 1)
            torch.testing.assert_close(features[concept, rank], alone[concept, 0])


def test_equal_features_have_a_finite_gradient():
    features = torch.ones(3, 2, 4, requires_grad=True)
    (losses.consistency_loss(features) + losses.distinctiveness_loss(features)).backward()
    assert features.grad.isfinite().all()


@given(seed=seeds, batch=sizes, concepts=sizes, tokens=sizes)
def test_equations_8_and_9(seed, batch, concepts, tokens):
    torch.manual_seed(seed)
    attention, highlights = torch.rand(2, batch, concepts, tokens)
    judged, weight = torch.rand(batch, concepts, tokens) < 0.5, torch.randn(3, concepts, requires_grad=True)
    importances = losses.importance(attention.sum(-1), weight)
    terms = []
    for m in range(concepts):
        beta = mean(attention[b, m].sum().item() for b in range(batch)) * sum(abs(w) for w in weight[:, m].tolist())
        assert importances[m].item() == pytest.approx(beta, rel=1e-4)
        errors = [
            mean((attention[b, m, t] - highlights[b, m, t]).item() ** 2 for t in range(tokens) if judged[b, m, t])
            for b in range(batch)
            if judged[b, m].any()
        ]
        terms.append(beta * mean(errors or [0]))
    loss = losses.comprehensibility_loss(attention, highlights, judged, importances)
    assert loss.item() == pytest.approx(mean(terms), abs=1e-5)
    assert not loss.requires_grad  # the importance is a constant


@given(seed=seeds, tokens=sizes, concepts=sizes)
def test_anchor_and_balance(seed, tokens, concepts):
    torch.manual_seed(seed)
    scores, affinity, weights = (
        torch.randn(1, tokens, concepts),
        -torch.rand(1, tokens, concepts),
        torch.rand(1, tokens) + 0.1,
    )
    total = 0
    for t in range(tokens):
        odds = [math.exp(score / losses.SCORE_TEMPERATURE) for score in scores[0, t].tolist()]
        likelihood = sum(odd * math.exp(near) for odd, near in zip(odds, affinity[0, t].tolist(), strict=True)) / sum(
            odds
        )
        total -= weights[0, t].item() * math.log(likelihood)
    assert losses.anchor_loss(scores, affinity, weights).item() == pytest.approx(total / weights.sum().item(), abs=1e-4)
    shares = (weights[0] / weights.sum()).tolist()
    assert losses.balance_loss(weights[0]).item() == pytest.approx(
        sum(p * math.log(p * tokens) for p in shares), abs=1e-4
    )
