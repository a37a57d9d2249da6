"""What verdicts teach shared topics: one with a good name claims the stray clauses that the name describes.

Clustering has placed the other clauses better than a small reader can, so they are to stay where they are.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional as F

from ...concepts.namer import Namer
from ...inference.clause_table import ClauseTable
from ...inference.reading import Reading
from ...inference.topics import leads_of, prototypes_of
from ...judging.protocol import Judge, verdicts_of
from ...judging.quizzes import GOOD_NAME, make_topic_quizzes, take_quizzes
from ...models.modeling_concept import ConceptPreTrainedModel

TYPICAL_VERDICT = 0.25  # a claimed clause must get a better verdict than this share of the topic's own
FAINT_CLAUSES = 0.3  # the share of the clauses that count too little to be worth a verdict
TEMPERATURE = 3.0  # of a prototype's score, since the shares themselves are nearly always 0 or 1
CLAUSES_PER_STEP = 1024


@dataclass(frozen=True)
class WantedTopics:
    states: torch.Tensor  # (clauses, width) of each clause's strongest word
    wanted: torch.Tensor  # (clauses, prototypes + 1) its share of each prototype, and of none
    chances: np.ndarray  # (clauses,) of being drawn: as much as it counts in predictions

    def loss(self, model: ConceptPreTrainedModel, random: np.random.Generator) -> torch.Tensor:
        drawn = torch.from_numpy(random.choice(len(self.chances), CLAUSES_PER_STEP, p=self.chances))
        return F.cross_entropy(_topic_logits(model, self.states[drawn]), self.wanted[drawn].to(model.device))


def _topic_logits(model: ConceptPreTrainedModel, states: torch.Tensor) -> torch.Tensor:
    """(clauses, width) -> (clauses, prototypes + 1)"""
    return F.pad(model.topics.scores(states.to(model.dtype)), (0, 1)) / TEMPERATURE


def _strongest_states(
    table: ClauseTable, readings: Mapping[int, Reading], states: Mapping[int, torch.Tensor]
) -> torch.Tensor:
    """(clauses, width)"""
    found = []
    for clause in table.clauses:
        reading = readings[clause.row]
        word = clause.words[reading.attention[clause.words].sum(1).argmax()]
        found.append(states[clause.row][(reading.words.of_token == word).argmax()])
    return torch.stack(found)


@torch.no_grad()
def ask_for_claims(
    model: ConceptPreTrainedModel, judge: Judge, names: Mapping[int, str | None], namer: Namer, count: int
) -> WantedTopics | None:
    """`names` are those of the topics that may move. A good one is tried on the `count` nearest stray clauses."""
    by_topic, task = namer.by_topic, namer.task
    if not by_topic.clauses:
        return None
    config, strengths = model.config, by_topic.activations.max(1).astype(float)
    own_states = _strongest_states(by_topic, namer.readings, namer.states)
    logits = torch.cat([_topic_logits(model, part).cpu() for part in own_states.split(CLAUSES_PER_STEP)])

    named = {lead: name for lead, name in names.items() if name}
    quizzes = make_topic_quizzes(model, by_topic, named)
    scores = take_quizzes(judge, [(named[lead], quizzes[lead]) for lead in named], task)
    good = [lead for lead, score in zip(named, scores, strict=True) if score and score >= GOOD_NAME]
    vague = {*names, *config.other_concepts} - set(good)
    is_stray = np.isin(by_topic.holders, list(vague)) & (strengths >= np.quantile(strengths, FAINT_CLAUSES))
    strays = np.flatnonzero(is_stray)

    wanted = logits.softmax(1)
    for lead in good:
        prototypes = torch.tensor(prototypes_of(config, leads_of(config)[lead]))
        nearness, nearest = logits[strays][:, prototypes].max(1)
        asked = nearness.topk(min(count, len(strays))).indices.numpy()
        is_claimed = _are_described(judge, named[lead], by_topic.texts(strays[asked]), quizzes[lead].holding, task)
        claimed = asked[is_claimed]
        wanted[strays[claimed]] = F.one_hot(prototypes[nearest[claimed]], logits.shape[1]).float()
    return WantedTopics(own_states, wanted, strengths / strengths.sum())


def _are_described(judge: Judge, name: str, clauses: tuple[str, ...], own: tuple[str, ...], task: str) -> np.ndarray:
    """(clauses,) The topic's `own` clauses set the bar, so it suits any reader and any kind of name."""
    answers = verdicts_of(judge, [(name, clause) for clause in (*clauses, *own)], task)
    verdicts = np.array([np.nan if answer is None else answer for answer in answers])
    bar = np.nanquantile(verdicts[len(clauses) :], TYPICAL_VERDICT)
    return verdicts[: len(clauses)] >= max(bar, np.finfo(float).tiny)  # a plain "no" never passes
