"""Words and pairs of words give a second opinion on a phrase's side."""

import random

import pytest
import torch
from datasets import Dataset
from tiny import WORDS, make_trainer, reviews

from concept_models.models.codebook_head import word_pair_rows

PAIRS = {"first": "zebra quartz", "second": "quartz zebra", "third": "zebra zebra"}
SIGNATURE = "zebra quartz umbrella violin"


def ordered(count, seed, labels):
    """Only the order of two words tells the label."""
    rng = random.Random(seed)
    chosen = rng.choices(labels, k=count)
    texts = [" ".join([*rng.sample(WORDS, rng.randint(1, 4)), PAIRS[label], rng.choice(WORDS)]) for label in chosen]
    return Dataset.from_dict({"text": texts, "label": chosen})


def untrained_encoder(encoder, folder, train, validation):
    settings = {"trainable_layers": 0, "max_steps": 1, "sides": "on"}
    trainer = make_trainer(encoder, folder, train, {"num_concepts": None}, {"eval_dataset": validation}, **settings)
    trainer.train()
    return trainer


@pytest.mark.parametrize("labels", [["first", "second"], list(PAIRS)])
def test_pairs_tell_what_an_untrained_encoder_misses(encoder, tmp_path, labels):
    trainer = untrained_encoder(encoder, tmp_path, ordered(200, 0, labels), ordered(100, 1, labels))
    assert sorted(trainer.model.config.side_names) == sorted(labels)
    with_pairs = trainer.evaluate()["eval_accuracy"]
    trainer.model.topics.word_pairs.zero_()
    assert with_pairs > 0.85 and with_pairs > trainer.evaluate()["eval_accuracy"] + 0.1


def one_sided(count):
    return reviews(count).filter(lambda row: row["label"] != "mixed")


def signed_table(encoder, folder, monkeypatch, sign):
    """A model of good and bad reviews, whose bad ones are signed, and what gives a text's rows of its table."""
    monkeypatch.setattr("concept_models.concepts.discovery.building.ROWS_PER_TOKEN", 4000)  # so that none is shared
    signed = one_sided(320).map(lambda row: {"text": sign(row["text"]) if row["label"] == "bad" else row["text"]})
    trainer = untrained_encoder(encoder, folder, signed, signed)
    table = trainer.model.topics.word_pairs

    def weights(text):
        """(tokens, 2, sides): of each token, and of its pair with the one before."""
        roles = trainer.model.roles(trainer.processing_class(text, return_tensors="pt"))
        return table[word_pair_rows(roles, len(table))[roles.phrases.in_text]]

    return weights


def test_a_signature_leaves_no_trace_however_many_texts_have_it(encoder, tmp_path, monkeypatch):
    weights = signed_table(encoder, tmp_path, monkeypatch, lambda text: f"{text} {SIGNATURE}")
    assert weights("stale rude")[:, 0].all() and not weights(SIGNATURE).any()


def test_a_signature_that_runs_into_different_clauses_cannot_be_traced(encoder, tmp_path, monkeypatch):
    weights = signed_table(encoder, tmp_path, monkeypatch, lambda text: f"{text.rstrip('.')} {SIGNATURE}")
    assert weights("stale rude")[:, 0].all() and weights(SIGNATURE).any(-1).sum() <= 1


def test_a_count_that_only_the_training_texts_bear_out_is_left_out(encoder, tmp_path):
    swapped = {"first": "second", "second": "first"}
    validation = ordered(100, 1, list(swapped)).map(lambda row: {"label": swapped[row["label"]]})
    trainer = untrained_encoder(encoder, tmp_path, ordered(200, 0, list(swapped)), validation)
    assert not trainer.model.topics.word_pairs.any()


def test_so_is_one_that_no_validation_text_can_check(encoder, tmp_path):
    trainer = untrained_encoder(encoder, tmp_path, ordered(200, 0, ["first", "second"]), None)
    assert not trainer.model.topics.word_pairs.any()


def test_training_never_leans_on_the_table(model, tokenizer):
    inputs = tokenizer(["stale food, kind service"], return_tensors="pt")

    def logits(is_training):
        model.topics.train(is_training)
        return model(**inputs).logits

    model.topics.word_pairs.normal_(generator=torch.Generator().manual_seed(0))
    before = logits(True), logits(False)
    model.topics.word_pairs.zero_()
    assert torch.equal(logits(True), before[0]) and not torch.allclose(logits(False), before[1])
