"""Measures of concept quality in which a judge takes the reader's place. They are not a human study."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import datasets
import numpy as np
from scipy.sparse.csgraph import connected_components
from sklearn.metrics import average_precision_score
from transformers import PreTrainedTokenizerBase

from ..concepts.evidence import Passage, gather_evidence, top_passages
from ..data.labels import SINGLE_LABEL
from ..inference.clause_table import find_clauses
from ..inference.reading import Reading
from ..judging.protocol import Case, ConceptEvidence, Reader, Span
from ..models.modeling_concept import ConceptPreTrainedModel
from .base import NUMBERS, OfflineMetric
from .names import name_scores, names_alone, shuffled

FIT_PASSAGES = 20  # per concept, with a judge that pays per passage; each is read under every name
INTRUDER_GROUPS = 5  # per concept
SIMULATED_CASES = 100
TAUGHT_CASES = 40
ATTENDED = 0.25  # of the strongest word in the passage


class NameFit(OfflineMetric):
    """How well a reader who has only the names ranks the words that each concept attends to.

    One row per concept: `references` says which held-out words it attends to, and `predictions` has the reader's scores
    for those words under every name, in the order of the rows. `name_fit` is the mean average precision under a
    concept's own name, and `name_fit_control` under the other concepts' names. A name fits
    when no other concept's name scores as high.
    """

    columns = {"predictions": datasets.List(NUMBERS), "references": NUMBERS}

    def _compute(self, predictions: list, references: list) -> dict[str, Any]:
        precisions = np.array(
            [
                [_precision(np.array(truth), np.array(scores)) for scores in row]
                for row, truth in zip(predictions, references, strict=True)
            ]
        )  # (concepts, names)
        own = precisions.diagonal()
        rivals = np.where(np.eye(len(own), dtype=bool), 0, precisions).max(1)
        return {
            "name_fit": float(own.mean()),
            "name_fit_control": float((precisions.sum() - own.sum()) / max(1, precisions.size - len(own))),
            "fitting_names": int((own > rivals).sum()),
            "fits": (own > rivals).tolist(),
        }


def _precision(truth: np.ndarray, scores: np.ndarray) -> float:
    """Words that the reader gave no answer for are NaN, and are left out."""
    answered = ~np.isnan(scores)
    return float(average_precision_score(truth[answered], scores[answered])) if truth[answered].any() else 0.0


def _word_scores(reading: Reading, passage: Passage, spans: Sequence[Span] | None) -> list[float]:
    places = reading.words.spans[passage.words, 1:] - passage.offset
    scores = np.full(len(places), np.nan if spans is None else 0.0)
    for start, end, weight in spans or ():
        scores[(places[:, 0] < end) & (places[:, 1] > start)] = weight
    return scores.tolist()


def name_fit(
    model: ConceptPreTrainedModel, readings: Sequence[Reading], judge: Reader, task: str, passages: int = FIT_PASSAGES
) -> dict[str, Any]:
    concepts = model.config.live_concepts
    names = [model.config.concept_names[concept] for concept in concepts]
    found = {concept: top_passages(readings, concept, passages) for concept in concepts}
    items = list(dict.fromkeys((name, p.exemplar.text) for name in names for c in concepts for p in found[c]))
    answers = dict(zip(items, judge.highlight(items, task), strict=True))

    def attended(concept: int, passage: Passage) -> list[float]:
        weights = readings[passage.index].attention[passage.words, concept]
        return (weights >= ATTENDED * weights.max()).astype(float).tolist()

    return NameFit().compute(
        references=[[flag for passage in found[c] for flag in attended(c, passage)] for c in concepts],
        predictions=[
            [
                [s for p in found[c] for s in _word_scores(readings[p.index], p, answers[name, p.exemplar.text])]
                for name in names
            ]
            for c in concepts
        ],
    )


def _share(outcomes: Sequence[bool]) -> float | None:
    return float(np.mean(outcomes)) if len(outcomes) else None


def _semantics_and_distinctiveness(
    evidence: Sequence[ConceptEvidence], judge: Reader, task: str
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


def _intruder_accuracy(
    model: ConceptPreTrainedModel, readings: Sequence[Reading], judge: Reader, task: str
) -> float | None:
    """Among three exemplars of one concept and one of another, how often the judge finds the other. Chance is .25."""
    random = np.random.default_rng(0)
    pools = [[p.exemplar for p in top_passages(readings, concept, 20)] for concept in model.config.live_concepts]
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


def _simulation_accuracy(
    model: ConceptPreTrainedModel, names: Mapping[int, str], readings: Sequence[Reading], judge: Reader, task: str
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


def judged_metrics(
    model: ConceptPreTrainedModel, tokenizer: PreTrainedTokenizerBase, sample: Mapping[int, Reading],
    labels: Sequence[Any], judge: Reader, task: str,
) -> dict[str, Any]:  # fmt: skip
    """`sample` holds readings of held-out texts by row, in random order. A control shows what a figure is worth."""
    config, readings = model.config, list(sample.values())
    clauses = find_clauses(sample)
    with_topic = [concept for concept in config.live_concepts if concept not in config.other_concepts]
    evidence = list(gather_evidence(sample, clauses, with_topic).values())
    names = {concept: config.concept_names[concept] for concept in config.live_concepts}
    fit = name_fit(model, readings, judge, task)
    note = "A model's judgement, not a human study."
    if config.summary.get("settings", {}).get("judge") == judge.description:
        note += " This judge also wrote the names, so every figure about them flatters them."
    return {
        "judge": judge.description,
        "note": note,
        **name_scores(model, clauses, judge, task),
        **names_alone(model, sample, labels, judge, task),
        **_semantics_and_distinctiveness(evidence, judge, task),
        **{name: fit[name] for name in ("name_fit", "name_fit_control", "fitting_names")},
        "intruder_accuracy": _intruder_accuracy(model, readings, judge, task),
        "simulation_accuracy": _simulation_accuracy(model, names, readings, judge, task),
        "simulation_accuracy_control": _simulation_accuracy(model, shuffled(names), readings, judge, task),
    }
