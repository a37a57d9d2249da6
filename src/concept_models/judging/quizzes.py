"""Testing a name: can a reader who knows nothing else tell a concept's clauses from as many others?"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import starmap
from typing import Any

import numpy as np
from scipy.special import expit
from torch.nn import functional as F

from ..inference.clause_table import ClauseTable
from ..inference.topics import leads_of
from ..models.configuration_concept import VERDICT_TOPIC
from ..models.modeling_concept import ConceptPreTrainedModel
from .protocol import Judge, verdicts_of

QUIZ_CLAUSES = 24  # that hold the concept
SIDE_QUIZ_CLAUSES = 12  # fewer, since there are more sides than topics and their scores are not shown
LEAST_CLAUSES = 5  # with fewer, a score would be mostly luck
ABSENT_SHARE = 0.1  # of a clause's attention; between this and holding the concept, a clause is not asked about
SAME_SIDE = 0.5  # the cosine between two concepts' classifier weights
NEAR_TOPICS = 4
GOOD_NAME = 0.95  # the score from which a name is acted on, and not just shown
# A logistic fit of whether a name is right, by people's labels, to the share of pairs of clauses in the right order.
CALIBRATION_SLOPE, EVEN_ODDS_ORDER = 12.3, 0.587


@dataclass(frozen=True)
class Quiz:
    holding: tuple[str, ...]
    lacking: tuple[str, ...]  # as many, and half of them near misses


def make_quizzes(
    model: ConceptPreTrainedModel, table: ClauseTable, concepts: Iterable[int], size: int = QUIZ_CLAUSES
) -> dict[int, Quiz]:
    """A near miss is a clause of the nearest topic on an opposing side, or of another topic on the same side."""
    pushes = F.normalize(model.contribution_weights()[0].detach().T, dim=-1).cpu().numpy()  # (concepts, labels)
    topics, live = _concept_vectors(model), np.array(model.config.live_concepts)
    quizzes = {}
    for concept in concepts:
        agreement = pushes[live] @ pushes[concept]
        opponents = sorted(live[agreement < 0], key=lambda other: -topics[other] @ topics[concept])
        sources = [(opponents[:1], 0.25), (live[agreement > SAME_SIDE], 0.5), (live, 1.0)]
        quizzes[concept] = _make_quiz(table, concept, size, sources)
    return quizzes


def make_topic_quizzes(
    model: ConceptPreTrainedModel, by_topic: ClauseTable, leads: Iterable[int], size: int = QUIZ_CLAUSES
) -> dict[int, Quiz]:
    """The same for whole topics, by their leading concepts. A near miss is a clause of one of the nearest topics."""
    config = model.config
    if not config.shares_topics:
        return make_quizzes(model, by_topic, leads, size)
    topics, every = _concept_vectors(model), sorted(set(leads_of(config)) - set(config.other_concepts))
    quizzes = {}
    for lead in leads:
        rivals = sorted(set(every) - {lead}, key=lambda other: -topics[other] @ topics[lead])
        quizzes[lead] = _make_quiz(by_topic, lead, size, [(rivals[:NEAR_TOPICS], 0.5), (rivals, 1.0)])
    return quizzes


def make_side_quizzes(config: Any, table: ClauseTable, concepts: Iterable[int]) -> dict[int, Quiz]:
    """For what a concept says of its topic. Its rivals are the topic's other sides, as far as they have clauses."""
    topics, live = config.live_topics, config.live_concepts
    sources = {concept: [(topics[config.concept_topics[concept]], 1.0), (live, 1.0)] for concept in concepts}
    return {concept: _make_quiz(table, concept, SIDE_QUIZ_CLAUSES, own) for concept, own in sources.items()}


def _concept_vectors(model: ConceptPreTrainedModel) -> np.ndarray:
    return model.head.concept_vectors().detach().float().cpu().numpy()


def _make_quiz(table: ClauseTable, concept: int, size: int, sources: Sequence[tuple[Any, float]]) -> Quiz:
    """Each source is some concepts, and the share of the lacking clauses that is drawn once theirs are."""
    holding, activations = table.holding(concept, size), table.activations
    eligible = activations.max(1, initial=0) * (activations[:, concept] <= ABSENT_SHARE * activations.sum(1))
    lacking: list[int] = []
    for holders, share in sources:
        wanted = round(share * len(holding)) - len(lacking)
        lacking += table.draw(eligible * np.isin(table.holders, holders), wanted).tolist()
        eligible[lacking] = 0
    return Quiz(table.texts(holding[: len(lacking)]), table.texts(lacking))


def _answers(judge: Judge, attempts: Sequence[tuple[str, Quiz]], task: str) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each attempt, the verdicts that were given on its holding clauses, and on its lacking ones."""
    distinct = dict.fromkeys(attempts)  # the concepts of one topic have the same
    items = [(name, clause) for name, quiz in distinct for clause in (*quiz.holding, *quiz.lacking)]
    answers = dict(zip(items, verdicts_of(judge, items, task), strict=True))

    def given(name: str, clauses: Sequence[str]) -> np.ndarray:
        return np.array([answers[name, clause] for clause in clauses if answers[name, clause] is not None])

    return [(given(name, quiz.holding), given(name, quiz.lacking)) for name, quiz in attempts]


def take_quizzes(
    judge: Judge, attempts: Sequence[tuple[str, Quiz]], task: str, least_clauses: int = LEAST_CLAUSES
) -> list[float | None]:
    """The score of each name on its quiz, or `None` if fewer than `least_clauses` of a kind got an answer."""

    def score(holding: np.ndarray, lacking: np.ndarray) -> float | None:
        if min(len(holding), len(lacking)) < least_clauses:
            return None
        # Only the order counts. A reader is slow to say yes to a wide heading, and quick with a phrase of the data.
        right_order = float((1 + np.sign(holding[:, None] - lacking).mean()) / 2)
        return float(expit(CALIBRATION_SLOPE * (right_order - EVEN_ODDS_ORDER)))

    return list(starmap(score, _answers(judge, attempts, task)))


def coverage(judge: Judge, attempts: Sequence[tuple[str, Quiz]], task: str) -> list[float]:
    """The F1 of each name's verdicts, for choosing among phrases. By order alone, "pork" would do for all cooking."""

    def f1(holding: np.ndarray, lacking: np.ndarray) -> float:
        return float(2 * holding.mean() / (1 + holding.mean() + lacking.mean())) if len(holding) and len(lacking) else 0

    return list(starmap(f1, _answers(judge, attempts, task)))


def name_attempts(
    model: ConceptPreTrainedModel, table: ClauseTable, concepts: Iterable[int]
) -> dict[int, tuple[str, Quiz]]:
    """By concept: the name to test, and its quiz. One that is named for its topic and side is tested as its topic."""
    config, concepts = model.config, sorted(set(concepts) - set(model.config.other_concepts))
    own = [concept for concept in concepts if concept in (config.fixed_names or ())]
    attempts = {c: (config.concept_names[c], quiz) for c, quiz in make_quizzes(model, table, own).items()}
    topics, derived = config.live_topics, {c: config.concept_topics[c] for c in concepts if c not in own}
    # A reader looks for the subject that a name gives, and bare praise or blame has none.
    derived = {concept: topic for concept, topic in derived.items() if config.topic_names[topic] != VERDICT_TOPIC}
    quizzes = make_topic_quizzes(model, table.by_topic(config), {topics[topic][0] for topic in derived.values()})
    attempts |= {c: (config.topic_names[topic], quizzes[topics[topic][0]]) for c, topic in derived.items()}
    return dict(sorted(attempts.items()))


def score_names(
    model: ConceptPreTrainedModel, table: ClauseTable, concepts: Iterable[int], judge: Judge, task: str
) -> None:
    """Write these concepts' scores into the configuration. `table` must have played no part in choosing the names."""
    attempts = name_attempts(model, table, concepts)
    for concept, score in zip(attempts, take_quizzes(judge, list(attempts.values()), task), strict=True):
        model.config.concept_name_scores[concept] = None if score is None else round(score, 3)
