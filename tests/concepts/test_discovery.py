import random
import statistics
from dataclasses import replace

import pytest
import torch
from datasets import Dataset
from tiny import make_trainer, reviews, varied

from concept_models.concepts.discovery import context
from concept_models.concepts.discovery.clause_states import Clauses
from concept_models.concepts.discovery.sides import find_sides
from concept_models.concepts.discovery.space import find_space
from concept_models.concepts.discovery.topics import discover_topics, nearest_topics
from concept_models.training.recipes import choose_num_concepts

SINGLE = "single_label_classification"


def planted(side_points, topics=4, count=800):
    """One clause a text. The first axes hold its label's point, and one of the later axes its topic."""
    torch.manual_seed(0)
    labels, topic = torch.arange(count) % len(side_points), torch.randint(topics, (count,))
    means = 0.05 * torch.randn(count, 16)
    means[:, : side_points.shape[1]] += side_points[labels]
    means[torch.arange(count), 8 + topic] += 1
    ones = torch.ones(count)
    return Clauses(means, means, means, ones, ones, torch.arange(count), ones, count), labels, topic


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
    clauses = Clauses(means, means, means, ones, ones, torch.arange(600) // 2, ones, 300)
    assert len(find_sides(clauses, labels, 3, SINGLE, 20, 0)) == expected


def test_topics_are_the_planted_ones_though_the_sides_lie_further_apart():
    clauses, labels, topic = planted(torch.tensor([[3.0], [-3.0]]))
    points = find_space(clauses, labels).embed(clauses)
    found = discover_topics(clauses, points, [], 4, True, verdicts(torch.zeros(0, 16)), 0)
    assert len(set(zip(nearest_topics(points, found).tolist(), topic.tolist(), strict=True))) == 4


def test_topics_stay_apart_though_the_encoder_makes_all_clauses_alike():
    clauses, labels, topic = planted(torch.tensor([[0.3], [-0.3]]))
    alike = clauses.means + 20 * torch.eye(16)[5]  # as in roberta-base
    clauses = replace(clauses, frozen_means=alike, embeddings=alike)
    points = find_space(clauses, labels).embed(clauses)
    found = discover_topics(clauses, points, [], 4, False, verdicts(torch.zeros(0, 16)), 0)
    assert len(found) == len(set(zip(nearest_topics(points, found).tolist(), topic.tolist(), strict=True))) == 4


def verdicts(embeddings):
    ones = torch.ones(len(embeddings))
    return Clauses(embeddings, embeddings, embeddings, ones, ones, ones.long(), ones, 2)


def test_clusters_of_bare_praise_and_blame_become_one_topic():
    clauses, labels, topic = planted(torch.tensor([[1.0], [-1.0]]), topics=8)
    points = find_space(clauses, labels).embed(clauses)
    found = discover_topics(clauses, points, [], 7, False, verdicts(torch.eye(16)[8:10]), 0)
    assert [each.name for each in found] == ["overall opinion", *[None] * 6]
    assert torch.equal(nearest_topics(points, found) == 0, topic < 2)


def test_number_of_concepts_follows_the_data():
    assert [choose_num_concepts(*sizes) for sizes in [(10_000, 5), (300, 2), (10_000, 77)]] == [20, 15, 154]


def test_the_labels_cannot_move_a_topic(encoder, tmp_path):
    settings = {"consistency_weight": 0, "distinctiveness_weight": 0, "weight_decay": 0}
    short, long = (make_trainer(encoder, tmp_path, max_steps=steps, **settings) for steps in (1, 15))
    scores = []
    for trainer in (short, long):
        trainer.train()
        inputs = trainer.processing_class("tasty food, slow service.", return_tensors="pt")
        scores.append(trainer.model(**inputs, features_top_k=1).concept_scores)
    assert not torch.equal(short.model.topics.side_scores.weight, long.model.topics.side_scores.weight)
    assert torch.equal(*scores)


@pytest.mark.parametrize("layers", [2, "all"])
def test_topics_are_realigned_when_their_layers_are_trained(encoder, tmp_path, monkeypatch, layers):
    def topics_of_words(**arguments):
        trainer = make_trainer(encoder, tmp_path, varied(160, 0), **arguments)
        trainer.train()
        inputs = trainer.processing_class(reviews(40, 2)["text"][:], padding=True, return_tensors="pt")
        return trainer.model.topics.parts(trainer.model.read(dict(inputs))).topics.detach()

    frozen = topics_of_words(max_steps=1)
    realigned = topics_of_words(trainable_layers=layers, learning_rate=3e-3)
    monkeypatch.setattr("concept_models.training.trainer.realign_topics", lambda *_: None)
    adrift = topics_of_words(trainable_layers=layers, learning_rate=3e-3)
    assert (realigned - frozen).norm() < (adrift - frozen).norm() / 3


@pytest.mark.parametrize("column", ["label", "stars"])
def test_every_concept_may_be_a_named_one_on_the_same_side(encoder, tmp_path, column):
    named = {"rudeness": ["rude service"], "staleness": ["stale food"]}
    trainer = make_trainer(encoder, tmp_path, config={"num_concepts": 2}, seed_concepts=named, label_column=column)
    trainer.train()
    config = trainer.model.config
    assert config.concept_names == list(named) and len(set(config.concept_sides)) == 1
    assert "service" in config.concept_words[0] and "food" in config.concept_words[1]


def word_order(count, seed, mark):
    """Only the order of two clauses tells the label. Their words are the same, but their positions are not."""
    rng, rows = random.Random(seed), []
    for _ in range(count):
        clauses = rng.sample([f"{rng.choice(['tasty', 'stale'])} food", "the room was very slow"], 2)
        rows.append({"text": f"{mark} ".join(clauses) + mark, "label": clauses[0].split()[-1]})
    return Dataset.from_list(rows)


@pytest.mark.parametrize(
    ("mark", "asked", "chosen", "said"),
    [
        (",", None, "sentence", "so the model reads whole sentences"),
        (",", "clause", "clause", "--context text"),
        (".", None, "clause", "--context text"),
    ],
)
def test_a_costly_context_widens_to_sentences_only_unasked_and_says_so(
    encoder, tmp_path, caplog, monkeypatch, mark, asked, chosen, said
):
    monkeypatch.setattr(context, "LEAST_TEXTS", 50)
    validation = {"eval_dataset": word_order(60, 1, mark)}
    trainer = make_trainer(encoder, tmp_path, word_order(60, 0, mark), {"context": asked}, validation, max_steps=1)
    trainer.train()
    assert trainer.model.config.context == chosen and said in caplog.text


def test_a_context_that_costs_nothing_stays_and_is_not_mentioned(encoder, tmp_path, caplog):
    trainer = make_trainer(encoder, tmp_path, reviews(200), trainer={"eval_dataset": reviews(200, 1)}, max_steps=1)
    trainer.train()
    assert trainer.model.config.context == "clause" and "context" not in caplog.text.replace(str(tmp_path), "")


def test_pairs_are_told_that_their_texts_cannot_see_each_other(encoder, tmp_path, caplog):
    pairs = reviews(32).add_column("text_pair", reviews(32, 1)["text"][:])
    make_trainer(encoder, tmp_path, pairs, trainer={"eval_dataset": None}, max_steps=1).train()
    assert "cannot compare the two texts" in caplog.text


def test_a_gain_must_be_large_and_more_than_chance():
    wins = torch.tensor([1.0, 0, 0, 0, 0, 0, 0, 0, 0, 0])
    assert context.clear_gain(wins, 0 * wins, 0.02) is None
    assert context.clear_gain(wins.repeat(50), torch.zeros(500), 0.02) == pytest.approx(0.1)
    assert context.clear_gain(wins.repeat(50), torch.zeros(500), 0.2) is None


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
