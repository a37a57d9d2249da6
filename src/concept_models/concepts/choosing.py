"""Choosing names: a written one unless it is clearly false, or else the proposal that tests best. No two are alike."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import combinations

from ..inference.clause_table import ClauseTable
from ..inference.topics import leads_of
from ..judging.protocol import ConceptEvidence, Judge, Naming, SideEvidence, Writer, proposals_of
from ..judging.quizzes import (
    GOOD_NAME,
    QUIZ_CLAUSES,
    Quiz,
    coverage,
    make_side_quizzes,
    make_topic_quizzes,
    take_quizzes,
)
from ..models.configuration_concept import is_doubtful
from ..models.modeling_concept import ConceptPreTrainedModel
from .phrases import is_debris

SHOWN_CLAUSES = 200  # to find names in; among fewer, a phrase would win by occurring in one of them
SHOWN_SIDES = 3
PARTING_PHRASES = 2
LEAST_SIDE_SHARE = 0.15  # of a topic's activation; a smaller side goes by its label
CLEARLY_FALSE = 0.25  # the score of a name that orders clauses no better than a coin

Ranking = list[tuple[float, str]]  # a concept's candidates with their scores, best first


@dataclass
class Choice:
    """All but `remarks` go by a topic's leading concept."""

    names: dict[int, str | None]  # `None` for a topic that has no meaning. One that got no answer is absent.
    remarks: dict[int, str] = field(default_factory=dict)  # by concept
    twins: dict[int, int] = field(default_factory=dict)  # for a topic that the writer could only call as another


class Chooser:
    """Names the topics in `evidence`. The `settled` ones keep their names, which no other may repeat."""

    def __init__(
        self, model: ConceptPreTrainedModel, evidence: Mapping[int, ConceptEvidence], clauses: ClauseTable,
        settled: Mapping[int, str], judge: Judge, task: str,
    ) -> None:  # fmt: skip
        self._model, self._clauses, self._settled, self._judge, self._task = model, clauses, settled, judge, task
        self._by_topic = by_topic = clauses.by_topic(model.config)
        asked = [lead for lead, found in evidence.items() if lead not in settled and found.exemplars]
        self._quizzes = make_topic_quizzes(model, by_topic, asked)
        self._main_sides = {lead: self._find_main_sides(lead) for lead in asked}
        self._shown = {
            lead: replace(
                evidence[lead],
                clauses=sample.holding or self._clauses_of(lead, SHOWN_CLAUSES),
                other_clauses=sample.lacking,
                sides=tuple(self._main_sides[lead].values()),
                is_topic=model.config.shares_topics,
                taken_names=tuple(settled.values()),
            )
            for lead, sample in make_topic_quizzes(model, by_topic, asked, SHOWN_CLAUSES).items()
        }
        self._are_same: dict[tuple[str, ...], bool] = {}

    def choose(self) -> Choice:
        written = self._write(self._shown)
        headings = {lead: naming.name for lead, naming in written.items() if naming.name}
        meaningless = [lead for lead in written if lead not in headings]
        headings, twins = self._part_twins(self._unless_false(headings))

        rest = [lead for lead in self._shown if lead not in headings and lead not in meaningless]
        proposals = dict(zip(rest, proposals_of(self._judge, [self._shown[c] for c in rest], self._task), strict=True))
        meaningless += [lead for lead in rest if proposals[lead] == []]
        kept = {**self._settled, **headings}
        names = {**dict.fromkeys(meaningless), **self._best_proposals(proposals, kept), **kept}
        return Choice(names, self._true_remarks(written), twins)

    def _find_main_sides(self, lead: int) -> dict[int, SideEvidence]:
        """By concept, the largest first."""
        config, table = self._model.config, self._clauses
        if not (config.shares_topics and config.has_labels):
            return {}
        sizes = {c: float(table.activations[table.holders == c, c].sum()) for c in leads_of(config)[lead]}
        shares = {concept: size / (sum(sizes.values()) or 1) for concept, size in sizes.items()}
        return {
            concept: SideEvidence(
                share=shares[concept],
                words=tuple(config.concept_words[concept]),
                clauses=table.texts(table.holding(concept, SHOWN_CLAUSES)),
            )
            for concept in sorted(shares, key=lambda concept: -shares[concept])[:SHOWN_SIDES]
            if shares[concept] >= LEAST_SIDE_SHARE
        }

    def _write(self, shown: Mapping[int, ConceptEvidence]) -> dict[int, Naming]:
        if not (shown and isinstance(self._judge, Writer)):
            return {}
        answers = zip(shown, self._judge.write_names(list(shown.values()), self._task), strict=True)
        return {lead: naming for lead, naming in answers if naming and not (naming.name and is_debris(naming.name))}

    def _unless_false(self, headings: Mapping[int, str]) -> dict[int, tuple[float, str]]:
        """Each heading that may stay, with its score."""
        attempts = [(name, self._quizzes[lead]) for lead, name in headings.items()]
        taken = take_quizzes(self._judge, attempts, self._task, least_clauses=1)
        scores = [CLEARLY_FALSE if score is None else score for score in taken]
        tested = zip(headings.items(), scores, strict=True)
        return {lead: (score, name) for (lead, name), score in tested if score >= CLEARLY_FALSE}

    def _part_twins(self, headings: dict[int, tuple[float, str]]) -> tuple[dict[int, str], dict[int, int]]:
        """Two topics with the same heading are asked about again, each beside the other.

        Returns the distinct headings, and the topics that were called the same twice, each with the one that won.
        """
        best = {lead: (float("inf"), name) for lead, name in self._settled.items()} | headings
        losers = self._losers(best)
        rivals = {winner: lead for lead, winner in losers.items()} | losers
        taken = [name for lead, (_, name) in best.items() if lead not in losers]
        again = {
            lead: replace(
                self._shown[lead],
                other_clauses=self._clauses_of(rival, SHOWN_CLAUSES),
                sides=(),
                twin=best[rival][1],
                taken_names=tuple(dict.fromkeys([best[rival][1], *taken])),
            )
            for lead, rival in rivals.items()
            if lead in headings
        }
        rewritten = self._unless_false({lead: new.name for lead, new in self._write(again).items() if new.name})
        best |= {lead: new for lead, new in rewritten.items() if lead in losers or new[0] > best[lead][0]}
        still_losers = self._losers(best)
        twins = {
            lead: winner
            for lead, winner in still_losers.items()
            if winner == rivals.get(lead) and {lead, winner} <= rewritten.keys() and not self._differ(lead, winner)
        }
        return {lead: name for lead, (_, name) in best.items() if lead not in still_losers}, twins

    def _clauses_of(self, lead: int, count: int) -> tuple[str, ...]:
        return self._by_topic.texts(self._by_topic.holding(lead, count))

    def _differ(self, one: int, other: int) -> bool:
        """Whether a key phrase tells them apart. A vague heading such as "flights" fits many different topics."""
        attempts = [
            (phrase, Quiz(self._clauses_of(lead, QUIZ_CLAUSES), self._clauses_of(rival, QUIZ_CLAUSES)))
            for lead, rival in ((one, other), (other, one))
            for phrase in self._shown[lead].phrases[:PARTING_PHRASES]
        ]
        return any(score and score >= GOOD_NAME for score in take_quizzes(self._judge, attempts, self._task))

    def _losers(self, best: Mapping[int, tuple[float, str]]) -> dict[int, int]:
        """The topics whose names say the same as one with a higher score, each with that one."""
        ranked = sorted(best, key=lambda lead: -best[lead][0])
        pairs = {leads: tuple(sorted(best[lead][1] for lead in leads)) for leads in combinations(ranked, 2)}
        self._are_same |= {(one, other): True for one, other in pairs.values() if _words(one) == _words(other)}
        if new := sorted(set(pairs.values()) - self._are_same.keys()):
            answers = self._judge.same_meaning([(one, other) for one, other in new], self._task)
            self._are_same |= zip(new, map(bool, answers), strict=True)
        losers: dict[int, int] = {}
        for (first, second), names in pairs.items():
            if self._are_same[names] and first not in losers:
                losers.setdefault(second, first)
        return losers

    def _best_proposals(self, proposals: Mapping[int, list[str] | None], kept: Mapping[int, str]) -> dict[int, str]:
        """Of two topics whose best proposals say the same, the one that its name fits less takes its next."""
        candidates = [(lead, name) for lead, own in proposals.items() for name in dict.fromkeys(own or ())]
        candidates = [(lead, name) for lead, name in candidates if not is_debris(name)]
        contested = [(lead, name) for lead, name in candidates if len(proposals[lead] or ()) > 1]
        attempts = [(name, self._quizzes[lead]) for lead, name in contested]
        scores = dict(zip(contested, coverage(self._judge, attempts, self._task), strict=True))
        rankings: dict[int, Ranking] = {lead: [(float("inf"), name)] for lead, name in kept.items()}
        for lead, name in sorted(candidates, key=lambda candidate: -(scores.get(candidate) or 0)):
            rankings.setdefault(lead, []).append((scores.get((lead, name)) or 0, name))
        while True:
            best = {lead: ranking[0] for lead, ranking in rankings.items() if ranking}
            if not (losers := self._losers(best)):
                return {lead: name for lead, (_, name) in best.items()}
            for lead in losers:
                rankings[lead].pop(0)

    def _true_remarks(self, written: Mapping[int, Naming]) -> dict[int, str]:
        """A concept can always go by its side's label, so a remark must pass its own quiz to replace that."""
        remarks = {
            concept: remark
            for lead, naming in written.items()
            if len(naming.remarks) == len(self._main_sides[lead])  # or it is unclear which side each is about
            for concept, remark in zip(self._main_sides[lead], naming.remarks, strict=True)
            if remark and not is_debris(remark)
        }
        quizzes = make_side_quizzes(self._model.config, self._clauses, remarks)
        scores = take_quizzes(self._judge, [(remarks[c], quizzes[c]) for c in remarks], self._task)
        return {c: remarks[c] for c, score in zip(remarks, scores, strict=True) if score and not is_doubtful(score)}


def _words(name: str) -> set[str]:
    return set(name.casefold().split())
