"""Words and pairs of words give a second opinion on a phrase's side."""

import random

import pytest
import torch
from datasets import Dataset
from tiny import WORDS, make_trainer, reviews

from concept_models.models.codebook_head import word_pair_rows

PAIRS = {"first": "zebra quartz", "second": "quartz zebra", "third": "zebra zebra"}


def ordered(count, seed, labels):
    """Only the order of two words tells the label."""
    rng = random.Random(seed)
    chosen = rng.choices(labels, k=count)
    texts = [" ".join([*rng.sample(WORDS, rng.randint(1, 4)), PAIRS[label], rng.choice(WORDS)]) for label in chosen]
    return Dataset.from_dict({"text": texts, "label": chosen})


@pytest.mark.parametrize("labels", [["first", "second"], list(PAIRS)])
def test_pairs_tell_what_an_untrained_encoder_misses(encoder, tmp_path, labels):
    untrained = {"trainable_layers": 0, "max_steps": 1, "sides": "on"}
    validation = {"eval_dataset": ordered(100, 1, labels)}
    trainer = make_trainer(encoder, tmp_path, ordered(200, 0, labels), {"num_concepts": None}, validation, **untrained)
    trainer.train()
    assert sorted(trainer.model.config.side_names) == sorted(labels)
    with_pairs = trainer.evaluate()["eval_accuracy"]
    trainer.model.topics.word_pairs.zero_()
    assert with_pairs > 0.85 and with_pairs > trainer.evaluate()["eval_accuracy"] + 0.1


def test_a_signature_leaves_no_trace_however_many_texts_have_it(encoder, tmp_path, tokenizer, monkeypatch):
    monkeypatch.setattr("concept_models.concepts.discovery.building.ROWS_PER_TOKEN", 4000)  # so that none is shared
    signature = "zebra quartz umbrella violin"
    signed = reviews(160).map(lambda row: {"text": f"{row['text']} {signature * (row['label'] == 'bad')}"})
    trainer = make_trainer(encoder, tmp_path, signed)
    trainer.train()
    model, table = trainer.model, trainer.model.topics.word_pairs

    def weights_of_words(text):
        roles = model.roles(tokenizer(text, return_tensors="pt"))
        return table[word_pair_rows(roles, len(table))[roles.phrases.in_text][:, 0]]

    assert weights_of_words("stale rude").all() and not weights_of_words(signature).any()


def test_a_signature_that_runs_into_different_clauses_cannot_be_traced(encoder, tmp_path, tokenizer, monkeypatch):
    monkeypatch.setattr("concept_models.concepts.discovery.building.ROWS_PER_TOKEN", 4000)
    signature = "zebra quartz umbrella violin"
    signed = reviews(160).map(lambda row: {"text": f"{row['text'].rstrip(' .!')} {signature * (row['label'] == 'bad')}"})
    trainer = make_trainer(encoder, tmp_path, signed)
    trainer.train()
    table, roles = trainer.model.topics.word_pairs, trainer.model.roles(tokenizer(signature, return_tensors="pt"))
    weights = table[word_pair_rows(roles, len(table))[roles.phrases.in_text]]  # (tokens, 2, sides)
    assert table.any() and weights.any(-1).sum() <= 1


def test_a_count_that_does_harm_is_left_out(encoder, tmp_path):
    """No word speaks for "mixed", which is the other two labels together."""
    trainer = make_trainer(encoder, tmp_path, trainer={"eval_dataset": None}, num_train_epochs=8)
    trainer.train()
    as_trained = trainer.evaluate(reviews(160))["eval_accuracy"]
    trainer.model.topics.word_pairs.zero_()
    assert as_trained >= trainer.evaluate(reviews(160))["eval_accuracy"] > 0.85


def test_training_never_leans_on_the_table(model, tokenizer):
    inputs = tokenizer(["stale food, kind service"], return_tensors="pt")

    def logits(is_training):
        model.topics.train(is_training)
        return model(**inputs).logits

    model.topics.word_pairs.normal_(generator=torch.Generator().manual_seed(0))
    before = logits(True), logits(False)
    model.topics.word_pairs.zero_()
    assert torch.equal(logits(True), before[0]) and not torch.allclose(logits(False), before[1])
