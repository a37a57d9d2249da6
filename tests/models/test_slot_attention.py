import math

import entmax
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from concept_models import ModelForConceptClassification
from concept_models.models.slot_attention import normalize, normmax, sparsemax
from concept_models.models.windows import plan_windows

ORACLES = [(sparsemax, entmax.sparsemax), (normmax, lambda scores: entmax.normmax_bisect(scores, alpha=2, n_iter=100))]


@pytest.mark.parametrize(("ours", "oracle"), ORACLES)
@given(seed=st.integers(0, 10_000), concepts=st.integers(2, 30), scale=st.sampled_from([0.01, 0.5, 3, 1000]))
def test_sparse_softmax_matches_entmax_in_value_and_gradient(ours, oracle, seed, concepts, scale):
    scores, probe = torch.randn(2, 4, concepts, dtype=torch.double, generator=torch.Generator().manual_seed(seed))
    scores = (scores * scale).requires_grad_()
    results = [function(scores) for function in (ours, oracle)]
    torch.testing.assert_close(*results, atol=1e-6, rtol=0)
    torch.testing.assert_close(
        *(torch.autograd.grad((result * probe).sum(), scores) for result in results), atol=1e-5, rtol=0
    )


@pytest.mark.parametrize("function", [sparsemax, normmax])
def test_tied_scores_share_equally(function):
    torch.testing.assert_close(function(torch.tensor([7.0, 7.0, -5.0])), torch.tensor([0.5, 0.5, 0.0]))


def test_folded_projections_equal_equations_1_and_2(encoder):
    torch.manual_seed(0)
    slots = ModelForConceptClassification.from_backbone(encoder, num_concepts=6).slots
    for projection in (slots.query, slots.key, slots.value):
        torch.nn.init.normal_(projection.weight, std=0.2)
    tokens, prototypes = torch.randn(1, 7, 32), normalize(slots.prototypes)
    scores = slots.key(tokens) @ slots.query(prototypes).T / math.sqrt(32) + slots.prototype_bias
    torch.testing.assert_close(slots.scores(tokens), scores)
    attention = scores.softmax(-1).transpose(1, 2)
    pooled = (attention / attention.sum(-1, keepdim=True)) @ slots.value(tokens)
    torch.testing.assert_close(
        slots.top_features(tokens, attention, 1)[:, 0], slots.update(pooled[0], prototypes), atol=1e-3, rtol=0
    )


@given(lengths=st.lists(st.integers(1, 90), min_size=1, max_size=4), window=st.integers(8, 30), left=st.booleans())
def test_windows_speak_for_every_token_exactly_once(lengths, window, left):
    mask = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
    mask = mask.flip(1) if left else mask
    plan = plan_windows(mask, window)
    rows = plan.rows[:, None].expand_as(plan.positions)
    counts = torch.zeros(mask.shape, dtype=torch.long).index_put_(
        (rows, plan.positions), plan.owned.long(), accumulate=True
    )
    assert torch.equal(counts, mask.long())
    assert plan.positions.shape[1] <= window
    assert torch.equal(plan.take(mask), plan.real)
