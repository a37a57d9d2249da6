"""How much the names alone tell a reader."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold

from ..concepts.revising import codebook_of
from ..data.codebook import Entry
from ..data.labels import SINGLE_LABEL
from ..inference.clause_table import ClauseTable
from ..inference.reading import Reading
from ..judging.agreement import topic_agreement
from ..judging.protocol import CodebookJudge, Judge, verdicts_of
from ..models.configuration_concept import OTHER, is_doubtful
from ..models.modeling_concept import ConceptPreTrainedModel

READ_CLAUSES = 300
READ_TEXTS = 300  # each is read under every name
READ_CHARACTERS = 600
FOLDS = 10


def shuffled(names: Mapping[int, str]) -> dict[int, str]:
    """Every concept gets another's name."""
    distinct = list(dict.fromkeys(names.values()))
    order = [distinct[at] for at in np.random.default_rng(0).permutation(len(distinct))]
    return {concept: order[order.index(name) - 1] for concept, name in names.items()}


def name_scores(model: ConceptPreTrainedModel, clauses: ClauseTable, judge: Judge, task: str) -> dict[str, Any]:
    """How well the model agrees with a reader of its codebook, in all and topic by topic; each with a control."""
    config = model.config
    names = {topic: config.topic_names[topic] for topic in config.live_topics if topic != config.other_topic}
    drawn = clauses.draw(np.ones(len(clauses.clauses)), READ_CLAUSES)
    by_reader = _sort(judge, codebook_of(model), clauses.texts(drawn), task)
    membership = np.eye(len(config.topic_names))[config.concept_topics]  # (concepts, topics)
    leading = (clauses.activations[drawn] @ membership).argmax(1).tolist()
    importances = config.concept_importances or [1 / len(config.live_concepts)] * config.num_concepts
    result: dict[str, Any] = {}
    for suffix, given in (("", names), ("_control", shuffled(names))):
        by_model = [given.get(topic, OTHER) for topic in leading]
        agreed = [ours == theirs for ours, theirs in zip(by_model, by_reader, strict=True) if theirs]
        by_topic = {topic: topic_agreement(name, by_model, by_reader) for topic, name in given.items()}
        by_concept = {concept: by_topic.get(config.concept_topics[concept]) for concept in config.live_concepts}
        scores = {concept: score for concept, score in by_concept.items() if score is not None}
        weights = [importances[concept] for concept in scores]
        trusted = sum(importances[concept] for concept, score in scores.items() if not is_doubtful(score))
        result[f"agreement{suffix}"] = float(np.mean(agreed)) if agreed else None
        result[f"name_score{suffix}"] = float(np.average([*scores.values()], weights=weights)) if any(weights) else None
        result[f"trusted_importance{suffix}"] = float(trusted) if scores else None
        result[f"name_scores{suffix}"] = [scores.get(concept) for concept in range(config.num_concepts)]
    return result


def _sort(judge: Judge, codebook: Sequence[Entry], clauses: Sequence[str], task: str) -> list[str | None]:
    """Each clause's topic. A judge that cannot read by a codebook takes the name that it finds truest."""
    if isinstance(judge, CodebookJudge) and any(topics := judge.read(codebook, clauses, task)):
        return topics
    names = [entry.name for entry in codebook]
    items = [(name, clause) for clause in clauses for name in names]
    verdicts = dict(zip(items, verdicts_of(judge, items, task), strict=True))

    def truest(clause: str) -> str | None:
        answered = {name: verdict for name in names if (verdict := verdicts[name, clause]) is not None}
        if not answered:
            return None
        best = max(answered, key=answered.__getitem__)
        return best if answered[best] >= 0.5 else OTHER

    return list(map(truest, clauses))


def names_alone(
    model: ConceptPreTrainedModel, sample: Mapping[int, Reading], labels: Sequence[Any], judge: Judge, task: str
) -> dict[str, float | None]:
    """The accuracy with the judge's verdicts in place of the activations, and the share of the model's gain it keeps.

    The gain is over guessing the commonest label. The classifier is refitted by cross-validation on these same texts.
    """
    rows = list(sample)[:READ_TEXTS]
    if model.problem_type != SINGLE_LABEL or len(rows) < 2 * FOLDS:
        return {"names_alone_accuracy": None, "names_alone_gain": None}
    names = [model.config.concept_names[concept] for concept in model.config.live_concepts]
    texts = [" ".join(sample[row].words.texts_as_read)[:READ_CHARACTERS] for row in rows]
    answers = verdicts_of(judge, [(name, text) for text in texts for name in names], task)
    verdicts = np.array([answer or 0.0 for answer in answers]).reshape(len(rows), len(names))
    truth = np.array([labels[row] for row in rows])
    guesses = np.empty_like(truth)
    for seen, unseen in KFold(FOLDS).split(verdicts):
        guesses[unseen] = truth[seen[0]]
        if len(set(truth[seen])) > 1:
            guesses[unseen] = (
                LogisticRegression(max_iter=500).fit(verdicts[seen], truth[seen]).predict(verdicts[unseen])
            )
    accuracy, commonest = float(np.mean(guesses == truth)), np.bincount(truth).max() / len(truth)
    own = np.mean([sample[row].logits.argmax() for row in rows] == truth)
    gain = float((accuracy - commonest) / (own - commonest)) if own > commonest else None
    return {"names_alone_accuracy": accuracy, "names_alone_gain": gain}
