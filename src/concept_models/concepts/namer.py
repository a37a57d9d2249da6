"""Naming a model's topics with a judge, and scoring the names on texts that the judge has not seen."""

import copy
import logging
from collections.abc import Callable, Iterable, Mapping

from ..inference.clause_table import find_clauses
from ..inference.reader import ModelReader
from ..inference.reading import Reading
from ..inference.tokenized import TokenizedTexts
from ..inference.topics import kept_topic_names, leads_of, topic_importances
from ..judging.protocol import Judge
from ..judging.quizzes import score_names
from ..models.configuration_concept import head_settings
from .choosing import Choice, Chooser
from .editing import merge_topics_in_place
from .evidence import gather_evidence, topic_evidence
from .naming import record_descriptions

logger = logging.getLogger(__name__)

MOST_TOPICS = 60  # the judge's work grows with each; the less important ones are named by key phrases
HELD_OUT_EVERY = 4  # one training text in this many is kept for scoring the names, since validation data can be scarce


class Namer:
    """Holds a sample's states, so the head may change between readings but the encoder may not."""

    def __init__(self, reader: ModelReader, texts: TokenizedTexts, seed: int, task: str) -> None:
        self._reader, self._model, self._texts, self.task = reader, reader.model, texts, task
        self.states = reader.sample_states(texts, seed, "Reading for the judge")
        importances = topic_importances(self._model.config)
        with_topic = set(importances) - set(self._model.config.other_concepts)
        self._chosen = sorted(with_topic, key=lambda lead: (-importances[lead], lead))[:MOST_TOPICS]

    @property
    def leads(self) -> list[int]:
        """The leading concepts of the topics that the judge works on."""
        return sorted(leads_of(self._model.config).keys() & self._chosen)

    def name(self, judge: Judge) -> None:
        """Name the topics and score the names, with no training between."""
        self.read()
        choice = self.choose(judge, {})
        self.join_twins(choice, is_affordable=lambda: True)
        self.record(judge, choice.names, {})
        self.score(judge)

    def read(self) -> None:
        """Gather the evidence, as the head now is."""
        config = self._model.config
        self.readings = self._reader.read(self._texts, self.states)
        shown = {row: self.readings[row] for at, row in enumerate(self.readings, 1) if at % HELD_OUT_EVERY}
        self.clauses = find_clauses(self._model, self._texts.tokenizer, shown)
        self.by_topic = self.clauses.by_topic(config)
        self.evidence = gather_evidence(shown, self.by_topic, config.live_concepts)

    def choose(self, judge: Judge, settled: Mapping[int, str]) -> Choice:
        config = self._model.config
        fixed = {lead: name for lead, name in kept_topic_names(config).items() if lead in self.leads}
        of_topics = topic_evidence(self.evidence, config)
        evidence = {lead: of_topics[lead] for lead in self.leads}
        return Chooser(self._model, evidence, self.clauses, {**settled, **fixed}, judge, self.task).choose()

    def join_twins(self, choice: Choice, is_affordable: Callable[[], bool]) -> list[list[int]]:
        """Topics that the writer could only call the same become one. Returns the groups of topics that did."""
        model, config, joined = self._model, self._model.config, []
        for winner in sorted(set(choice.twins.values())) if config.shares_topics else ():
            losers = [lead for lead in choice.twins if choice.twins[lead] == winner]
            leads = sorted([winner, *losers])  # the first goes on leading
            topics = [config.concept_topics[lead] for lead in leads]
            settings, weights = copy.deepcopy((head_settings(config), model.classifier.state_dict()))
            merge_topics_in_place(model, topics)
            if not is_affordable():
                config.update(settings)
                model.classifier.load_state_dict(weights)
                continue
            name = choice.names[winner]
            logger.info(f"Joined topics {topics}, since the judge calls each of them {name!r}.")
            choice.names = {lead: each for lead, each in choice.names.items() if lead not in leads} | {leads[0]: name}
            joined.append(topics)
        if joined:
            self.read()
        return joined

    def record(self, judge: Judge, names: Mapping[int, str | None], remarks: Mapping[int, str]) -> None:
        preferred = {lead: name for lead, name in names.items() if name}
        readings = list(self.readings.values())
        record_descriptions(self._model, readings, self.clauses, self.evidence, preferred, remarks=remarks)
        summary = self._model.config.summary
        summary.pop("overview", None)  # it described the earlier concepts
        summary["settings"]["judge"] = judge.description

    def score(self, judge: Judge, more_readings: Iterable[Reading] = ()) -> None:
        """On the held-out training texts, and on any others."""
        readings = [*list(self.readings.values())[HELD_OUT_EVERY - 1 :: HELD_OUT_EVERY], *more_readings]
        unseen = find_clauses(self._model, self._texts.tokenizer, dict(enumerate(readings))).without(self.clauses)
        concepts = [concept for lead in self.leads for concept in leads_of(self._model.config)[lead]]
        score_names(self._model, unseen, concepts, judge, self.task)
