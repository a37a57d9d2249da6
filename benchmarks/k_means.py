"""The plainest rival to a concept model: k-means on the clauses' embeddings, and a linear classifier on the groups."""

from dataclasses import replace

import numpy as np
from common import freeze_and_cache, token_states
from datasets import Dataset
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from concept_models import ConceptTrainer
from concept_models.inference.reading import Reading, clause_numbers
from concept_models.metrics.modules import is_filler

GROUPS = 20  # as many as the paper has concepts


def _embedded(trainer: ConceptTrainer, rows: Dataset) -> list[Reading]:
    """Readings that have the encoder's states in the place of attention, so that they are summed by word and clause."""
    texts, config = trainer._texts.of(rows), trainer.model.config
    trainer._frozen.cache_too(texts)
    readings = []
    for row, states in enumerate(token_states(trainer, texts)):
        [words], [clauses] = texts.words([row]), clause_numbers(texts.inputs([row]), config, texts.tokenizer)
        readings.append(Reading.from_tokens(words, states.numpy().T, np.empty(0), clauses))
    return readings


def _grouped(embedded: Reading, groups: KMeans) -> Reading:
    """A clause gives its group their cosine. Its content words share that, each by its own likeness to the group."""
    centres, clauses = normalize(groups.cluster_centers_), normalize(embedded.clause_activations)
    is_content = np.array([not is_filler(word) for word in embedded.words.strings()])
    likeness = (normalize(embedded.attention) @ centres.T).clip(min=0) * is_content[:, None]  # (words, groups)
    attention = np.zeros_like(likeness)
    for words, clause, group in zip(embedded.clauses, clauses, groups.predict(clauses), strict=True):
        own = likeness[words, group]
        attention[words, group] = clause @ centres[group] * own / max(own.sum(), 1e-9)
    return replace(embedded, attention=attention, activations=attention.sum(0))


def read_with_k_means(trainer: ConceptTrainer, held_out: Dataset) -> list[Reading]:
    """The `trainer` has an untrained model that reads each clause alone."""
    freeze_and_cache(trainer)
    train = _embedded(trainer, trainer.train_dataset)
    clauses = normalize(np.concatenate([text.clause_activations for text in train]))
    groups = KMeans(GROUPS, n_init=10, random_state=0).fit(clauses)
    activations = [_grouped(text, groups).activations for text in train]
    classifier = LogisticRegression(max_iter=1000).fit(activations, trainer.train_dataset["label"][:])
    readings = [_grouped(text, groups) for text in _embedded(trainer, held_out)]
    logits = classifier.predict_log_proba([reading.activations for reading in readings])
    return [replace(reading, logits=own) for reading, own in zip(readings, logits, strict=True)]
