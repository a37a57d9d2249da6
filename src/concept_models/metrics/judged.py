"""Measures of concept quality in which a judge takes a person's place. They are not a human study."""

from collections.abc import Mapping, Sequence
from itertools import chain, combinations
from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold

from ..concepts.auditing import topic_agreement
from ..concepts.evidence import Passage, gather_evidence, top_passages, word_weights
from ..concepts.revising import codebook_of
from ..data.codebook import Entry
from ..data.labels import SINGLE_LABEL
from ..inference.clause_table import ClauseTable, find_clauses
from ..inference.reading import Reading
from ..judging.protocol import Case, ConceptEvidence, Judge, Span
from ..models.configuration_concept import OTHER, is_doubtful
from ..models.modeling_concept import ConceptPreTrainedModel
from .modules import NameFit

READ_CLAUSES = 300
READ_TEXTS = 300  # each is read under every name
READ_CHARACTERS = 600
FOLDS = 10
FIT_PASSAGES = 20  # per concept, with a judge that pays per passage; each is read under every name
INTRUDER_GROUPS = 5  # per concept
SIMULATED_CASES = 100
TAUGHT_CASES = 40
ATTENDED = 0.25  # of the strongest word in the passage


def judged_metrics(
    model: ConceptPreTrainedModel, sample: Mapping[int, Reading], labels: Sequence[Any], judge: Judge, task: str
) -> dict[str, Any]:
    """`sample` holds readings of held-out texts by row, in random order. A control shows what a figure is worth."""
    config, readings = model.config, list(sample.values())
    clauses = find_clauses(sample)
    with_topic = [concept for concept in config.live_concepts if concept not in config.other_concepts]
    evidence = list(gather_evidence(sample, clauses, with_topic).values())
    names = {concept: config.concept_names[concept] for concept in config.live_concepts}
    note = "A model's judgement, not a human study."
    if config.summary.get("settings", {}).get("judge") == judge.description:
        note += " This judge also wrote the names, so every figure about them flatters them."
    return {
        "judge": judge.description,
        "note": note,
        **name_scores(model, clauses, judge, task),
        **names_alone(model, sample, labels, judge, task),
        **semantics_and_distinctiveness(evidence, judge, task),
        **name_fit(model, readings, judge, task),
        "intruder_accuracy": intruder_accuracy(config.live_concepts, readings, judge, task),
        "simulation_accuracy": simulation_accuracy(model, names, readings, judge, task),
        "simulation_accuracy_control": simulation_accuracy(model, shuffled(names), readings, judge, task),
    }


def shuffled(names: Mapping[int, str]) -> dict[int, str]:
    """Every concept gets another's name."""
    distinct = list(dict.fromkeys(names.values()))
    order = [distinct[at] for at in np.random.default_rng(0).permutation(len(distinct))]
    return {concept: order[order.index(name) - 1] for concept, name in names.items()}


def name_scores(model: ConceptPreTrainedModel, clauses: ClauseTable, judge: Judge, task: str) -> dict[str, Any]:
    """How well the model agrees with a judge who has only its codebook, in all and by topic; each with a control."""
    config = model.config
    names = {topic: config.topic_names[topic] for topic in config.live_topics if topic != config.other_topic}
    drawn = clauses.draw(np.ones(len(clauses.clauses)), READ_CLAUSES)
    by_judge = _sort(judge, codebook_of(model), clauses.texts(drawn), task)
    membership = np.eye(len(config.topic_names))[config.concept_topics]  # (concepts, topics)
    leading = (clauses.activations[drawn] @ membership).argmax(1).tolist()
    importances = config.concept_importances or [1 / len(config.live_concepts)] * config.num_concepts
    result: dict[str, Any] = {}
    for suffix, given in (("", names), ("_control", shuffled(names))):
        by_model = [given.get(topic, OTHER) for topic in leading]
        agreed = [ours == theirs for ours, theirs in zip(by_model, by_judge, strict=True) if theirs]
        by_topic = {topic: topic_agreement(name, by_model, by_judge) for topic, name in given.items()}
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
    if any(topics := judge.read(codebook, clauses, task)):
        return topics
    names = [entry.name for entry in codebook]
    items = [(name, clause) for clause in clauses for name in names]
    verdicts = dict(zip(items, judge.verdicts(items, task), strict=True))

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
    answers = judge.verdicts([(name, text) for text in texts for name in names], task)
    verdicts = np.array([answer or 0.0 for answer in answers]).reshape(len(rows), len(names))
    truth = np.array([labels[row] for row in rows])
    guesses = np.empty_like(truth)
    for seen, unseen in KFold(FOLDS).split(verdicts):
        guesses[unseen] = truth[seen[0]]
        if len(set(truth[seen])) > 1:
            classifier = LogisticRegression(max_iter=500).fit(verdicts[seen], truth[seen])
            guesses[unseen] = classifier.predict(verdicts[unseen])
    accuracy, commonest = float(np.mean(guesses == truth)), np.bincount(truth).max() / len(truth)
    own = np.mean([sample[row].logits.argmax() for row in rows] == truth)
    gain = float((accuracy - commonest) / (own - commonest)) if own > commonest else None
    return {"names_alone_accuracy": accuracy, "names_alone_gain": gain}


def _word_scores(reading: Reading, passage: Passage, spans: Sequence[Span] | None) -> list[float]:
    if spans is None:
        return [np.nan] * len(passage.words)
    return word_weights(reading.words.spans[passage.words, 1:] - passage.offset, spans).tolist()


def name_fit(model: ConceptPreTrainedModel, readings: Sequence[Reading], judge: Judge, task: str) -> dict[str, Any]:
    concepts = model.config.live_concepts
    names = [model.config.concept_names[concept] for concept in concepts]
    found = {concept: top_passages(readings, concept, FIT_PASSAGES) for concept in concepts}
    items = list(dict.fromkeys((name, p.exemplar.text) for name in names for c in concepts for p in found[c]))
    answers = dict(zip(items, judge.highlight(items, task), strict=True))

    def attended(concept: int, passage: Passage) -> list[float]:
        weights = readings[passage.index].attention[passage.words, concept]
        return (weights >= ATTENDED * weights.max()).astype(float).tolist()

    def scores(concept: int, name: str) -> list[float]:
        """For each word of the concept's passages, under any name."""
        in_passages = (_word_scores(readings[p.index], p, answers[name, p.exemplar.text]) for p in found[concept])
        return list(chain.from_iterable(in_passages))

    fit = NameFit().compute(
        references=[[flag for passage in found[c] for flag in attended(c, passage)] for c in concepts],
        predictions=[[scores(concept, name) for name in names] for concept in concepts],
    )
    return {key: fit[key] for key in ("name_fit", "name_fit_control", "fitting_names")}


def _share(outcomes: Sequence[bool]) -> float | None:
    return float(np.mean(outcomes)) if len(outcomes) else None


def semantics_and_distinctiveness(
    evidence: Sequence[ConceptEvidence], judge: Judge, task: str
) -> dict[str, float | None]:
    """The paper's shares of concepts that have a meaning, and of different meanings, as the judge names them anew."""
    active = [concept for concept in evidence if concept.exemplars]
    answers = [answer for answer in judge.name_concepts(active, task) if answer is not None]
    names = [answer.name for answer in answers if answer.name]
    pairs = list(combinations(range(len(names)), 2))
    same = np.zeros((len(names), len(names)), dtype=bool)
    for pair, answer in zip(pairs, judge.same_meaning([(names[a], names[b]) for a, b in pairs], task), strict=True):
        same[pair] = bool(answer)
    judged = len(answers) + len(evidence) - len(active)  # a concept that is never active has no meaning
    meanings = connected_components(same, directed=False)[0] if names else 0
    return {
        "semantics": len(names) / judged if judged else None,
        "distinctiveness": meanings / judged if judged else None,
    }


def intruder_accuracy(concepts: Sequence[int], readings: Sequence[Reading], judge: Judge, task: str) -> float | None:
    """Among three exemplars of one concept and one of another, how often the judge finds the other. Chance is .25."""
    random = np.random.default_rng(0)
    pools = [[p.exemplar for p in top_passages(readings, concept, 20)] for concept in concepts]
    pools = [pool for pool in pools if len(pool) >= 3]
    groups, places = [], []
    for own, pool in enumerate(pools if len(pools) > 1 else []):
        for _ in range(INTRUDER_GROUPS):
            other = pools[(own + random.integers(1, len(pools))) % len(pools)]
            group = [pool[index] for index in random.choice(len(pool), 3, replace=False)]
            places.append(int(random.integers(4)))
            group.insert(places[-1], other[random.integers(len(other))])
            groups.append(group)
    answers = judge.find_intruders(groups, task)
    return _share([answer == place for answer, place in zip(answers, places, strict=True) if answer is not None])


def simulation_accuracy(
    model: ConceptPreTrainedModel, names: Mapping[int, str], readings: Sequence[Reading], judge: Judge, task: str
) -> float | None:
    """How often the judge guesses the model's label from a text and its concepts, after a few worked cases."""
    if model.problem_type != SINGLE_LABEL or len(readings) < 2:
        return None

    def case(reading: Reading) -> tuple[Case, str]:
        strongest = [concept for concept in np.argsort(-reading.activations)[:5] if reading.activations[concept] > 0]
        concepts = tuple((names[c], round(float(reading.activations[c]), 2)) for c in strongest)
        text = " / ".join(text[:400] for text in reading.words.texts_as_read)
        return Case(text, concepts), model.config.id2label[int(reading.logits.argmax())]

    cut = min(TAUGHT_CASES, len(readings) // 2)
    cases, labels = zip(*map(case, readings[cut : cut + SIMULATED_CASES]), strict=True)
    answers = judge.simulate(cases, [case(reading) for reading in readings[:cut]], task)
    return _share([answer == label for answer, label in zip(answers, labels, strict=True) if answer is not None])
