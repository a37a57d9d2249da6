"""Choosing names: many are proposed, each is tested on clauses, and the best that differ from one another are kept."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations

from ...explaining.clauses import ClauseTable
from ...explaining.phrases import is_debris
from ...explaining.quizzes import QUIZ_CLAUSES, make_topic_quizzes, take_quizzes
from ...judging.protocol import ConceptEvidence, Judge, proposals_of
from ...models.modeling_concept import ConceptPreTrainedModel

SHOWN_CLAUSES = 96  # to propose names from; among fewer, a phrase would win by occurring in one of them

Ranking = list[tuple[float, str]]  # a concept's candidates with their scores, best first


def choose_names(
    model: ConceptPreTrainedModel, evidence: Mapping[int, ConceptEvidence], table: ClauseTable,
    settled: Mapping[int, str], judge: Judge, task: str,
) -> dict[int, str | None]:  # fmt: skip
    """By a topic's leading concept: its name, or `None` if it has no meaning. One with no answer is absent.

    The `settled` concepts keep their names, which no other may repeat.
    """
    asked = [concept for concept, found in evidence.items() if concept not in settled and found.exemplars]
    quizzes, samples = (make_topic_quizzes(model, table, asked, size) for size in (QUIZ_CLAUSES, SHOWN_CLAUSES))
    shown = [replace(evidence[c], clauses=samples[c].holding, other_clauses=samples[c].lacking) for c in asked]
    proposals = dict(zip(asked, proposals_of(judge, shown, task), strict=True))
    candidates = [(c, name) for c in asked for name in dict.fromkeys(proposals[c] or ()) if not is_debris(name)]
    contested = [(concept, name) for concept, name in candidates if len(proposals[concept] or ()) > 1]
    results = take_quizzes(judge, [(name, quizzes[concept]) for concept, name in contested], task, graded=True)
    scores = dict(zip(contested, results, strict=True))

    rankings: dict[int, Ranking] = {concept: [(float("inf"), name)] for concept, name in settled.items()}
    for concept, name in sorted(candidates, key=lambda candidate: -(scores.get(candidate) or 0)):
        rankings.setdefault(concept, []).append((scores.get((concept, name)) or 0, name))
    meaningless = [concept for concept in asked if proposals[concept] == []]
    return {**dict.fromkeys(meaningless), **_without_twins(rankings, judge, task), **settled}


def _without_twins(rankings: dict[int, Ranking], judge: Judge, task: str) -> dict[int, str]:
    """Of two concepts whose best names say the same, the one that its name fits less takes its next."""
    same: dict[tuple[str, ...], bool] = {}
    while True:
        ranked = sorted(filter(rankings.get, rankings), key=lambda concept: -rankings[concept][0][0])
        best = {concept: rankings[concept][0][1] for concept in ranked}
        pairs = {(first, second): tuple(sorted((best[first], best[second]))) for first, second in combinations(best, 2)}
        same |= {(one, other): True for one, other in pairs.values() if _words(one) == _words(other)}
        if new := sorted(set(pairs.values()) - same.keys()):
            same |= zip(new, map(bool, judge.same_meaning([(one, other) for one, other in new], task)), strict=True)
        losers: set[int] = set()
        for (first, second), names in pairs.items():
            if same[names] and first not in losers:
                losers.add(second)
        if not losers:
            return best
        for concept in losers:
            rankings[concept].pop(0)


def _words(name: str) -> set[str]:
    return set(name.casefold().split())
