"""The end of training: each concept's words, share and threshold; and for slots, pruning and key phrases as names."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..inference.clause_table import ClauseTable, find_clauses
from ..inference.excerpts import ConceptEvidence, Exemplar
from ..inference.presence import calibrate_thresholds, reach_thresholds
from ..inference.reader import ModelReader
from ..inference.reading import Reading
from ..inference.tokenized import TokenizedTexts
from ..models.modeling_concept import ConceptPreTrainedModel
from .editing import disable_in_place
from .evidence import gather_evidence
from .importance import importance_shares
from .phrases import is_debris

logger = logging.getLogger(__name__)

DEAD_SHARE = 0.02  # of an equal share of the importance
SAVED_WORDS = 10


@dataclass(frozen=True)
class Description:
    """What a model makes of a sample of its training texts."""

    readings: dict[int, Reading]
    clauses: ClauseTable
    evidence: dict[int, ConceptEvidence]

    @property
    def exemplars(self) -> dict[int, tuple[Exemplar, ...]]:
        return {concept: found.exemplars for concept, found in self.evidence.items()}


def describe_concepts(reader: ModelReader, texts: TokenizedTexts, seed: int, with_phrases: bool = False) -> Description:
    """Write each concept's importance, threshold, share and words into the configuration.

    Key phrases take time, and only serve to name slots.
    """
    model, config = reader.model, reader.model.config
    readings = reader.read(texts, reader.sample_states(texts, seed, "Describing concepts"))
    clauses = find_clauses(readings)
    evidence = gather_evidence(readings, clauses, config.live_concepts, with_phrases)
    activations = np.array([reading.activations for reading in readings.values()])
    config.concept_importances = importance_shares(model, activations).round(6).tolist()
    config.concept_thresholds = calibrate_thresholds(clauses.activations)
    config.concept_shares = reach_thresholds(activations, config).mean(0).round(6).tolist()
    config.concept_words = [
        [word for word, _ in evidence[concept].words[:SAVED_WORDS]] if concept in evidence else []
        for concept in range(config.num_concepts)
    ]
    return Description(readings, clauses, evidence)


def prune_slots(model: ConceptPreTrainedModel) -> None:
    """Disable the slots that do nothing, by their recorded importance."""
    config = model.config
    assert config.concept_importances
    live, importances = config.live_concepts, list(config.concept_importances)
    free = sorted(set(live) - set(config.fixed_names or ()), key=importances.__getitem__)
    dead = [concept for concept in free[:-1] if importances[concept] < DEAD_SHARE / len(live)]
    for concept in dead:
        disable_in_place(model, concept)
    if dead:
        logger.info(f"Dropped {len(dead)} of {len(live)} concepts as unused.")


def name_slots(
    model: ConceptPreTrainedModel, evidence: Mapping[int, ConceptEvidence], preferred: Mapping[int, str | None]
) -> None:
    """The user's names stay. The rest end up distinct: the more important slot keeps a `preferred` name, and the other
    takes a key phrase.
    """
    config, importances = model.config, model.config.concept_importances
    assert importances
    names = {concept: config.concept_names[concept] for concept in config.fixed_names or ()}
    ranked = sorted(set(config.live_concepts) - set(names), key=lambda concept: -importances[concept])
    written = [(concept, name) for concept in ranked if (name := preferred.get(concept))]
    key_phrases = [(concept, name) for concept in ranked for name in _key_phrase_names(evidence[concept])]
    for concept, name in [*written, *key_phrases]:
        if concept not in names and name.casefold() not in map(str.casefold, names.values()):
            names[concept] = name
    for concept in ranked:
        config.rename_topic(concept, names.get(concept, f"concept {concept}"))


def _key_phrase_names(evidence: ConceptEvidence) -> list[str]:
    """Names that need no judge, best first: key phrases with one of the concept's top words, others, then words."""
    top = [word for word, _ in evidence.words[:3]]
    typical = [phrase for phrase in evidence.phrases[:10] if any(word in phrase for word in top)]
    return [*typical, *evidence.phrases, *(word for word, _ in evidence.words if not is_debris(word))]
