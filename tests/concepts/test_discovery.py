import random
import statistics

import pytest
import torch
from datasets import Dataset
from tiny import make_trainer, reviews

from concept_models.concepts.discovery.clause_states import Clauses
from concept_models.concepts.discovery.sides import find_sides

SINGLE = "single_label_classification"


def planted(side_points, topics=4, count=800):
    """One clause a text. The first axes hold its label's point, and one of the later axes its topic."""
    torch.manual_seed(0)
    labels, topic = torch.arange(count) % len(side_points), torch.randint(topics, (count,))
    means = 0.05 * torch.randn(count, 16)
    means[:, : side_points.shape[1]] += side_points[labels]
    means[torch.arange(count), 8 + topic] += 1
    ones = torch.ones(count)
    return Clauses(means, means, ones, ones, torch.arange(count), ones, count), labels, topic


def test_unordered_labels_get_a_side_each_and_a_scale_gets_three():
    clauses, labels, _ = planted(torch.eye(4))
    sides = find_sides(clauses, labels, 4, SINGLE, 20, 0)
    assert torch.equal(sides.of(clauses).argmax(1), labels)
    clauses, labels, _ = planted(torch.linspace(-0.2, 0.2, 5)[:, None])
    sides = find_sides(clauses, labels, 5, SINGLE, 20, 0)
    assert len(sides) == 3
    clauses, labels, _ = planted(torch.cat([torch.eye(8), -torch.eye(8)]))
    assert len(find_sides(clauses, labels, 16, SINGLE, 100, 0)) == 16


@pytest.mark.parametrize(("middle", "expected"), [([1.0, -1.0], 2), ([0.0, 0.0], 3)], ids=["mixed", "neutral"])
def test_a_label_that_is_the_other_two_together_gets_no_side(middle, expected):
    torch.manual_seed(0)
    labels, ones = torch.arange(300) % 3, torch.ones(600)
    means = 0.05 * torch.randn(600, 16)
    means[:, 0] += torch.tensor([[-1.0, -1.0], middle, [1.0, 1.0]])[labels].flatten()
    means[:, 1] += 0.3 * (labels == 1).repeat_interleave(2)
    means[:, 2] += torch.randn(600)
    clauses = Clauses(means, means, ones, ones, torch.arange(600) // 2, ones, 300)
    assert len(find_sides(clauses, labels, 3, SINGLE, 20, 0)) == expected


def test_the_two_texts_of_a_pair_see_each_other_unless_the_user_parts_them(encoder, tmp_path, caplog):
    pairs = reviews(32).add_column("text_pair", reviews(32, 1)["text"][:])

    def first_text_depends_on_second(trainer):
        trainer.train()
        inputs = trainer.processing_class(["great food"] * 2, ["great food", "rude staff"], return_tensors="pt")
        first, second = trainer.model.eval().read(trainer.model.encoder_inputs(**inputs))[:, 1]
        return not torch.allclose(first, second, atol=1e-5)

    quickly = {"trainer": {"eval_dataset": None}, "max_steps": 1}
    assert first_text_depends_on_second(make_trainer(encoder, tmp_path / "default", pairs, **quickly))
    assert "cannot compare the two texts" not in caplog.text
    parted = make_trainer(encoder, tmp_path / "parted", pairs, **quickly)
    parted.model.config.context = "clause"
    assert not first_text_depends_on_second(parted)
    assert "cannot compare the two texts" in caplog.text


@pytest.mark.parametrize(("combine", "is_averaged"), [(statistics.mean, True), (sum, False)])
def test_a_regression_averages_its_clauses_only_if_its_values_do(encoder, tmp_path, combine, is_averaged):
    short, rng, rows = list(reviews(300)), random.Random(0), []
    for _ in range(300):
        parts = rng.sample(short, rng.randint(1, 6))
        text = " ".join(part["text"] for part in parts)
        rows.append({"text": text, "label": 0.5 + combine(len(part["faults"]) for part in parts)})
    trainer = make_trainer(encoder, tmp_path, Dataset.from_list(rows), trainer={"eval_dataset": None}, max_steps=1)
    trainer.train()
    text = short[0]["text"]
    twice, four_times = (
        trainer.model(**trainer.processing_class(each, return_tensors="pt")).concept_activations.sum().item()
        for each in (f"{text} {text}", " ".join([text] * 4))
    )
    assert four_times / twice == pytest.approx(1 if is_averaged else 2, rel=0.01)
