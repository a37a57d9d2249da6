"""Giving a model the head for its topics: their concepts on each side, and the weights that training starts from."""

import math
from typing import Any

import torch

from ...data.labels import MULTI_LABEL, REGRESSION
from ...models.configuration_concept import MAX_CONCEPTS, MENTIONED
from ...models.modeling_concept import ConceptPreTrainedModel
from ..fitting import weight_scale
from .length import long_text_length, regression_length
from .pairing import pair_up
from .prototypes import Prototypes
from .sample import Sample
from .sides import Sides, find_sides, label_matrix, name_sides, one_side

FIRST_GATE_BIAS = -2.0  # gates start at about an eighth, with room to move both ways
FIRST_SIDE_SPREAD = 2.0  # of the side scores, which start as a probe: few texts give few steps
FIRST_WEIGHT = 1.5  # of a side on the label that it speaks for most
MANY_SIDES = 8
OF_THE_OLD_CONCEPTS = (
    *("concept_name_scores", "concept_remarks", "concept_words", "concept_importances", "concept_thresholds"),
    *("concept_shares", "fixed_names", "disabled_concepts", "merged_concepts", "training_summary"),
)


def prototypes_of(model: ConceptPreTrainedModel) -> Prototypes:
    """A copy, on the CPU."""
    head = model.topics
    return Prototypes(*(part.detach().float().cpu().clone() for part in (head.prototypes, head.prototype_bias)))


def topic_weights(sample: Sample, prototypes: Prototypes) -> dict[str, torch.Tensor]:
    """By their names in the model."""
    parts = {"prototypes": prototypes.weight, "prototype_bias": prototypes.bias, "centre": sample.centre}
    return {f"topics.{name}": part for name, part in parts.items()}


def sides_of(sample: Sample, total: int | None) -> Sides:
    """Of a `total` of concepts, each side needs one for "other" and one for a topic."""
    model, labels = sample.model, sample.texts.labels
    if labels is None:
        return one_side(sample.clauses)
    most = max(2, (total or MAX_CONCEPTS) // 2)
    num_labels = model.config.num_labels
    return find_sides(sample.clauses, labels[sample.rows], num_labels, model.problem_type, most, sample.seed)


def build_head(
    sample: Sample, sides: Sides, prototypes: Prototypes, heard: dict[int, list[int]], total: int | None
) -> None:
    """The configuration has its topics already. `heard` has the prototypes of each that is to get concepts."""
    model, config, clauses = sample.model, sample.model.config, sample.clauses
    held = prototypes.logits(sample.features(clauses)).argmax(1)
    of_prototypes = torch.zeros(len(prototypes.bias), len(sides)).index_add_(0, held, sides.of(clauses))
    evidence = torch.stack([of_prototypes[own].sum(0) for own in heard.values()])
    topics = list(heard)
    pairs = [(topics[at], side) for at, side in pair_up(evidence, total and total - len(sides))]
    pairs += [(config.other_topic, side) for side in range(len(sides))]

    has_labels = sample.texts.labels is not None
    side_names = name_sides(sides.label_weights, config.id2label, model.problem_type) if has_labels else [MENTIONED]
    settings = {
        "has_labels": has_labels,
        "num_concepts": len(pairs),
        "choose_num_concepts": False,
        "num_prototypes": len(prototypes.bias),
        "concept_topics": [topic for topic, _ in pairs],
        "concept_sides": [side for _, side in pairs],
        "concept_prototypes": [list(heard[topic]) if topic in heard else None for topic, _ in pairs],
        "concept_names": [""] * len(pairs),  # they follow from their topics
        "side_names": side_names,
        "reference_length": _reference_length(sample),
        **dict.fromkeys(OF_THE_OLD_CONCEPTS),
    }
    config.update(settings)
    silent_gate = {"topics.word_gate.weight": torch.zeros(1, len(sample.centre))}
    model.reset_head(topic_weights(sample, prototypes) | silent_gate | _first_side_weights(sample, sides, settings))
    config.match_names()


def _reference_length(sample: Sample) -> int:
    model, labels, usual = sample.model, sample.texts.labels, long_text_length(sample.clauses)
    if labels is None or model.problem_type != REGRESSION:
        return usual
    return regression_length(sample.clauses, labels[sample.rows], model.config.num_labels, usual)


def _first_side_weights(sample: Sample, sides: Sides, settings: dict[str, Any]) -> dict[str, torch.Tensor]:
    """Each concept speaks for its side's labels, and an average text gets the labels' base rates."""
    model, labels = sample.model, sample.texts.labels
    if labels is None:  # every word counts alike, and a concept matters as much as it is active
        ones = torch.ones(1, settings["num_concepts"])
        return {"topics.word_gate.bias": torch.zeros(1), "classifier.weight": ones, "classifier.bias": torch.zeros(1)}
    # Among many sides the right one stands out by more, and a sure start would leave little to learn from.
    spread = FIRST_SIDE_SPREAD / max(1.0, math.log(len(sides), MANY_SIDES))
    for_labels = sides.label_weights * FIRST_WEIGHT * weight_scale(model, sample.texts)  # (sides, labels)

    means = label_matrix(labels, model.config.num_labels, model.problem_type).mean(0)
    if model.problem_type == REGRESSION:
        base_rates = means
    else:
        base_rates = means.logit(1e-3) if model.problem_type == MULTI_LABEL else means.clamp_min(1e-3).log()
    gate_bias = torch.tensor([FIRST_GATE_BIAS])
    words = sample.clauses.text_words.clamp(max=settings["reference_length"]).mean()
    activation = words * gate_bias.sigmoid()  # which the sides share equally at first
    return {
        "topics.word_gate.bias": gate_bias,
        "topics.side_scores.weight": sides.probe.T * spread,
        "topics.side_scores.bias": -sides.centre @ sides.probe * spread,
        "classifier.weight": for_labels[settings["concept_sides"]].T,
        "classifier.bias": base_rates - activation * for_labels.mean(0),
    }
