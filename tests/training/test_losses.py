"""Each loss against a plain loop over its definition."""

import math
from itertools import permutations
from statistics import mean

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from concept_models.models.configuration_concept import RobertaConceptConfig
from concept_models.models.slot_attention import SlotAttention
from concept_models.training import losses

sizes = st.integers(1, 5)
seeds = st.integers(0, 10_000)


def mean_distance(points):
    return mean([math.dist(a.tolist(), b.tolist()) for a, b in permutations(points, 2)] or [0])


@given(seed=seeds, topics=sizes)
def test_a_phrase_is_consistent_by_its_distance_from_its_topics(seed, topics):
    torch.manual_seed(seed)
    phrase, prototypes = F.normalize(torch.randn(6), dim=0), F.normalize(torch.randn(topics, 6), dim=1)
    targets = torch.randn(topics).softmax(0)
    expected = sum(share * math.dist(phrase, own) ** 2 / 2 for share, own in zip(targets, prototypes, strict=True))
    assert losses.topic_consistency_loss(prototypes @ phrase, targets).item() == pytest.approx(
        float(expected), abs=1e-5
    )


@given(seed=seeds, topics=st.integers(2, 6))
def test_a_topic_is_distinct_by_its_distance_from_the_nearest(seed, topics):
    torch.manual_seed(seed)
    prototypes = F.normalize(torch.randn(topics, 6), dim=1)
    rows = prototypes.tolist()
    nearest = [min(math.dist(own, other) for other in rows if other is not own) for own in rows]
    assert losses.topic_distinctiveness_loss(prototypes).item() == pytest.approx(-mean(nearest), abs=1e-5)


def test_a_phrase_is_comprehensible_by_the_chance_of_its_topic_and_free_without_a_target():
    scores = torch.tensor([[1.0, 3.0], [1.0, 3.0]]).log()
    errors = losses.topic_comprehensibility_loss(scores, torch.tensor([[1.0, 0.0], [0.0, 0.0]]))
    assert errors.tolist() == pytest.approx([math.log(4), 0])


@given(seed=seeds, concepts=sizes, k=sizes)
def test_consistency_and_distinctiveness_of_slots(seed, concepts, k):
    torch.manual_seed(seed)
    features = torch.randn(concepts, k, 6)
    assert losses.consistency_loss(features).item() == pytest.approx(mean(map(mean_distance, features)), abs=1e-5)
    centres = [sum(rows) / k for rows in features]
    assert losses.distinctiveness_loss(features).item() == pytest.approx(-mean_distance(centres), abs=1e-5)


def test_a_slots_features_come_from_its_most_active_texts_and_from_no_other():
    torch.manual_seed(0)
    head = SlotAttention(RobertaConceptConfig(hidden_size=32, num_concepts=6))
    torch.nn.init.normal_(head.prototypes)
    tokens, attention = torch.randn(5, 4, 32, requires_grad=True), torch.rand(5, 6, 4)
    features = head.top_features(tokens, attention, 2)
    for concept in range(6):
        for rank, text in enumerate(sorted(range(5), key=lambda text: -attention[text, concept].sum())[:2]):
            [slopes] = torch.autograd.grad(features[concept, rank].square().sum(), tokens, retain_graph=True)
            assert slopes.flatten(1).any(1).nonzero().tolist() == [[text]]


def test_equal_features_have_a_finite_gradient():
    features = torch.ones(3, 2, 4, requires_grad=True)
    of_slots = losses.consistency_loss(features) + losses.distinctiveness_loss(features)
    (of_slots + losses.topic_distinctiveness_loss(features[:, 0])).backward()
    assert features.grad.isfinite().all()


def test_equation_9_holds_the_importance_constant():
    attention, weights = torch.tensor([0.5, 0.0], requires_grad=True), torch.tensor([2.0, 1.0], requires_grad=True)
    loss = losses.comprehensibility_loss(attention, torch.tensor([0.0, 1.0]), weights)
    loss.backward()
    assert loss.item() == (2 * 0.25 + 1) / 2 and weights.grad is None
