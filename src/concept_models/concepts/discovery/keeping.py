"""Making a classifier from a model of topics alone. The topics stay exactly as they are, with their ids and names."""

import copy

import torch
from torch.nn import functional as F

from ...inference.topics import prototypes_of
from .pairing import pair_up
from .seeding import Discovery, Sample, first_side_weights, reference_length, sides_of
from .sides import name_sides
from .space import TopicSpace

KEPT_WEIGHTS = ("projection", "offset", "familiarity", "prototypes", "thresholds", "sharpness")
OF_THE_OLD_CONCEPTS = (
    *("concept_name_scores", "concept_remarks", "concept_words", "concept_importances", "concept_thresholds"),
    *("concept_shares", "fixed_names", "disabled_concepts", "merged_concepts", "training_summary"),
)


def add_sides(sample: Sample, seed: int) -> Discovery:
    """`sample` has labels, and its model has none yet."""
    model, clauses = sample.reader.model, sample.clauses
    config, head = model.config, {name: weight.float().cpu() for name, weight in model.head_weights().items()}
    heard = {
        topic: prototypes_of(config, own) for topic, own in config.live_topics.items() if topic != config.other_topic
    }
    topics, sides = list(heard), sides_of(sample, None, seed)

    points = TopicSpace(head["topics.projection"], head["topics.offset"]).embed(clauses)
    margins = points @ F.normalize(head["topics.prototypes"], dim=-1).T - head["topics.thresholds"]
    nearest = F.pad(margins * head["topics.sharpness"], (0, 1)).argmax(1)
    of_prototypes = torch.zeros(config.num_prototypes + 1, len(sides)).index_add_(0, nearest, sides.of(clauses))
    evidence = torch.stack([of_prototypes[own].sum(0) for own in heard.values()])
    concepts = pair_up(evidence, [], [], None, has_other=True)

    concept_topics = [config.other_topic if concept.topic is None else topics[concept.topic] for concept in concepts]
    settings = {
        "has_labels": True,
        "num_concepts": len(concepts),
        "concept_sides": [concept.side for concept in concepts],
        "side_names": name_sides(sides.label_weights, config.id2label, model.problem_type),
        "concept_topics": concept_topics,
        "concept_prototypes": [copy.copy(heard.get(topic)) for topic in concept_topics],
        "fixed_topics": sorted({*topics, config.other_topic}),
        "reference_length": reference_length(sample, config.reference_length),
        "concept_names": [""] * len(concepts),
        **dict.fromkeys(OF_THE_OLD_CONCEPTS),
    }
    weights = {name: head[name] for name in (f"topics.{part}" for part in KEPT_WEIGHTS)}
    weights["topics.is_given"] = torch.ones(config.num_prototypes)  # so that no loss moves them
    return Discovery(settings, weights | first_side_weights(sample, sides, settings))
