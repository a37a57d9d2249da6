"""Testing a name: can a reader who knows nothing else tell a concept's clauses from as many others?"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from torch.nn import functional as F

from ..judging.protocol import Judge, verdicts_of
from ..models.modeling_concept import ConceptPreTrainedModel
from .clauses import ClauseTable

QUIZ_CLAUSES = 24  # that hold the concept
LEAST_CLAUSES = 5  # with fewer, a score would be mostly luck
ABSENT_SHARE = 0.1  # of a clause's attention; between this and holding the concept, a clause is not asked about
SAME_SIDE = 0.5  # the cosine between two concepts' classifier weights


@dataclass(frozen=True)
class Quiz:
    holding: tuple[str, ...]
    lacking: tuple[str, ...]  # as many, and half of them near misses


def make_quizzes(
    model: ConceptPreTrainedModel, table: ClauseTable, concepts: Iterable[int], size: int = QUIZ_CLAUSES
) -> dict[int, Quiz]:
    """A near miss is a clause of the nearest topic on an opposing side, or of another topic on the same side."""
    pushes = F.normalize(model.contribution_weights()[0].detach().T, dim=-1).cpu().numpy()  # (concepts, labels)
    topics = F.normalize(model.head.prototypes.detach().float(), dim=-1).cpu().numpy()
    strengths, live = table.activations.max(1, initial=0), np.array(model.config.live_concepts)
    quizzes = {}
    for concept in concepts:
        holding = table.holding(concept, size)
        agreement = pushes[live] @ pushes[concept]
        opponents = sorted(live[agreement < 0], key=lambda other: -topics[other] @ topics[concept])
        eligible = strengths * (table.activations[:, concept] <= ABSENT_SHARE * table.activations.sum(1))
        lacking: list[int] = []
        for holders, share in ((opponents[:1], 0.25), (live[agreement > SAME_SIDE], 0.5), (live, 1.0)):
            wanted = round(share * len(holding)) - len(lacking)
            lacking += table.draw(eligible * np.isin(table.holders, holders), wanted).tolist()
            eligible[lacking] = 0
        quizzes[concept] = Quiz(table.texts(holding[: len(lacking)]), table.texts(lacking))
    return quizzes


def take_quizzes(
    judge: Judge, attempts: Sequence[tuple[str, Quiz]], task: str, graded: bool = False
) -> list[float | None]:
    """The F1 of each name on its quiz, or `None` if too few clauses got an answer.

    With `graded`, a verdict counts by its confidence and not as yes or no, which tells close rivals apart better.
    """
    items = [(name, clause) for name, quiz in attempts for clause in (*quiz.holding, *quiz.lacking)]
    answers = dict(zip(items, verdicts_of(judge, items, task), strict=True))

    def given(name: str, clauses: Sequence[str]) -> np.ndarray:
        verdicts = np.array([answers[name, clause] for clause in clauses if answers[name, clause] is not None])
        return verdicts if graded else verdicts > 0.5

    def f1(name: str, quiz: Quiz) -> float | None:
        hits, false_alarms = given(name, quiz.holding), given(name, quiz.lacking)
        if min(len(hits), len(false_alarms)) < (1 if graded else LEAST_CLAUSES):
            return None
        # From rates, so that unanswered clauses leave the two kinds in balance.
        return float(2 * hits.mean() / (1 + hits.mean() + false_alarms.mean()))

    return [f1(name, quiz) for name, quiz in attempts]


def score_names(
    model: ConceptPreTrainedModel, table: ClauseTable, concepts: Iterable[int], judge: Judge, task: str
) -> None:
    """Write these concepts' scores into the configuration. `table` must have played no part in choosing the names."""
    config, quizzes = model.config, make_quizzes(model, table, concepts)
    attempts = [(config.concept_names[concept], quiz) for concept, quiz in quizzes.items()]
    for concept, score in zip(quizzes, take_quizzes(judge, attempts, task), strict=True):
        config.concept_name_scores[concept] = None if score is None else round(score, 3)
