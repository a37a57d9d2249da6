"""Each loss against a plain loop over its definition."""

import math
from itertools import permutations
from statistics import mean

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from concept_models.models.configuration_concept import RobertaConceptConfig
from concept_models.models.slot_attention import SlotAttention
from concept_models.models.topic_attention import TopicAttention
from concept_models.training import losses

sizes = st.integers(1, 5)
SMALL = RobertaConceptConfig(hidden_size=32, num_concepts=6, concept_sides=[0, 1] * 3)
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


@pytest.mark.parametrize(("head", "width"), [(SlotAttention(SMALL), 32), (TopicAttention(SMALL), 82)])
def test_features_are_those_of_each_concepts_most_active_texts(head, width):
    torch.manual_seed(0)
    torch.nn.init.normal_(head.prototypes)
    tokens, attention = torch.randn(5, 4, width), torch.rand(5, 6, 4)
    features = head.top_features(tokens, attention, 2)
    for concept in range(6):
        for rank, text in enumerate(sorted(range(5), key=lambda text: -attention[text, concept].sum())[:2]):
            alone = head.top_features(tokens[[text]], attention[[text]], 1)
            torch.testing.assert_close(features[concept, rank], alone[concept, 0])


@given(seed=seeds, sides=st.lists(st.integers(0, 2), min_size=1, max_size=6))
def test_distinctiveness_from_the_nearest_rival(seed, sides):
    torch.manual_seed(seed)
    features = torch.randn(len(sides), 3, 6)
    centres, concepts = features.mean(1).tolist(), range(len(sides))
    nearest = [
        min((math.dist(centres[a], centres[b]) for b in concepts if a != b and sides[a] == sides[b]), default=0)
        for a in concepts
    ]
    loss = losses.rival_distinctiveness_loss(features, torch.tensor(sides))
    assert loss.item() == pytest.approx(-mean(nearest), abs=1e-5)


def test_equal_features_have_a_finite_gradient():
    features = torch.ones(3, 2, 4, requires_grad=True)
    (losses.consistency_loss(features) + losses.distinctiveness_loss(features)).backward()
    assert features.grad.isfinite().all()


def test_equation_9_holds_the_importance_constant():
    attention, weights = torch.tensor([0.5, 0.0], requires_grad=True), torch.tensor([2.0, 1.0], requires_grad=True)
    loss = losses.comprehensibility_loss(attention, torch.tensor([0.0, 1.0]), weights)
    loss.backward()
    assert loss.item() == (2 * 0.25 + 1) / 2 and weights.grad is None
