"""Giving a model the head for its topics: their concepts on each side, and the weights that training starts from."""

import math

import torch

from ...data.labels import MULTI_LABEL, REGRESSION, SINGLE_LABEL
from ...models.codebook_head import concept_routes
from ...models.configuration_concept import MAX_CONCEPTS, ConceptHeadConfig
from ...models.modeling_concept import ConceptPreTrainedModel
from ...models.slot_attention import sparsemax
from ..fitting import fit_linear, label_matrix, weight_scale
from .length import long_text_length, regression_length, short_text_length
from .pairing import pair_up
from .prototypes import Prototypes
from .sample import Sample
from .sides import Sides, find_sides, name_sides

FIRST_GATE_BIAS = -2.0  # gates start at about an eighth, with room to move both ways
FIRST_SIDE_SPREAD = 2.0  # of the side scores, which start as a probe: few texts give few steps
FIRST_WEIGHT = 1.5  # of a side on the label that it speaks for most
MANY_SIDES = 8
ROWS_PER_TOKEN, MOST_WORD_PAIR_WEIGHTS = 4, 2**21
# Where the topics alone decide:
ROOT = 0.5  # of a text's length divides its activations, so that one line says as much as a page with some chatter
DECIDING_SHARPNESS = 0.3  # a clause between two topics is evidence for both
TOPICS_PENALTY = 0.1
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
    model, labels, most = sample.model, sample.texts.labels, max(2, (total or MAX_CONCEPTS) // 2)
    assert labels is not None
    return find_sides(
        sample.clauses, labels[sample.rows], model.config.num_labels, model.problem_type, most, sample.seed
    )


def build_head(
    sample: Sample, sides: Sides | None, prototypes: Prototypes, heard: dict[int, list[int]], total: int | None
) -> None:
    """The configuration has its topics already. `heard` has the prototypes of each that is to get concepts."""
    model, config = sample.model, sample.model.config
    config.update(dict.fromkeys(OF_THE_OLD_CONCEPTS))
    config.has_labels = sample.texts.labels is not None
    topics_decide = config.has_labels and sides is None
    if sides is None:  # each concept has its topic's id, so one that is out of use keeps its place
        pairs = [(topic, 0) for topic in range(len(config.topics))]
        config.disabled_concepts = [topic for topic, _ in pairs if topic not in {*heard, config.other_topic}] or None
    else:
        pairs = _pairs(sample, sides, prototypes, heard, total)
    config.update(
        {
            "num_concepts": len(pairs),
            "choose_num_concepts": False,
            "num_prototypes": len(prototypes.bias),
            "concept_topics": [topic for topic, _ in pairs],
            "concept_sides": [side for _, side in pairs],
            "concept_prototypes": [
                None if topic == config.other_topic else [*heard.get(topic, ())] for topic, _ in pairs
            ],
            "concept_names": [""] * len(pairs),  # they follow from their topics
            "side_names": sides and name_sides(sides.label_weights, config.id2label, model.problem_type),
            "word_pair_rows": _word_pair_rows(sample, sides),
            "reference_length": _reference_length(sample),
            "short_length": short_text_length(sample.clauses) if model.problem_type != REGRESSION else 1,
            "length_damping": ROOT if topics_decide else 0.0,
            "topic_sharpness": DECIDING_SHARPNESS if topics_decide else ConceptHeadConfig.topic_sharpness,
        }
    )
    silent_gate = {"topics.word_gate.weight": torch.zeros(1, len(sample.centre))}
    first = _first_topic_weights(sample, prototypes) if sides is None else _first_side_weights(sample, sides)
    model.reset_head(topic_weights(sample, prototypes) | silent_gate | first)
    config.match_names()


def _pairs(
    sample: Sample, sides: Sides, prototypes: Prototypes, heard: dict[int, list[int]], total: int | None
) -> list[tuple[int, int]]:
    """The topic and the side of each concept."""
    held = prototypes.logits(sample.features(sample.clauses)).argmax(1)
    of_prototypes = torch.zeros(len(prototypes.bias), len(sides)).index_add_(0, held, sides.of(sample.clauses))
    evidence, topics = torch.stack([of_prototypes[own].sum(0) for own in heard.values()]), list(heard)
    pairs = [(topics[at], side) for at, side in pair_up(evidence, total and total - len(sides))]
    other = sample.model.config.other_topic
    assert other is not None
    return pairs + [(other, side) for side in range(len(sides))]


def _word_pair_rows(sample: Sample, sides: Sides | None) -> int | None:
    """A stand-in has none, since it is to give its classifier's probabilities and no better ones."""
    if sides is None or sample.model.problem_type != SINGLE_LABEL or sample.texts.imitates:
        return None
    return min(ROWS_PER_TOKEN * sample.model.config.encoder.vocab_size, MOST_WORD_PAIR_WEIGHTS // len(sides))


def _reference_length(sample: Sample) -> int:
    model, labels, usual = sample.model, sample.texts.labels, long_text_length(sample.clauses)
    if labels is None or model.problem_type != REGRESSION:
        return usual
    return regression_length(sample.clauses, labels[sample.rows], model.config.num_labels, usual)


def _first_topic_weights(sample: Sample, prototypes: Prototypes) -> dict[str, torch.Tensor]:
    """With no sides, every word counts alike at first, and the classifier is fitted to the topics as they are."""
    model, config, clauses, labels = sample.model, sample.model.config, sample.clauses, sample.texts.labels
    gate_bias = torch.tensor([0.0 if labels is None else FIRST_GATE_BIAS])
    weight, bias = torch.ones(1, config.num_concepts), torch.zeros(1)  # with no labels, the sum of the activations
    if labels is not None:
        shares = sparsemax(config.topic_sharpness * prototypes.logits(sample.features(clauses))) @ concept_routes(
            config
        )
        totals = clauses.text_totals(shares * clauses.words[:, None])  # (texts, concepts)
        words = clauses.text_words.clamp_min(1)[:, None]
        counted = words.clamp(config.short_length, config.reference_length)
        activations = gate_bias.sigmoid() * totals / words * counted ** (1 - ROOT)
        fitted = fit_linear(activations, labels[sample.rows], config.num_labels, model.problem_type, TOPICS_PENALTY)
        weight, bias = fitted.weight, fitted.bias
    return {"topics.word_gate.bias": gate_bias, "classifier.weight": weight, "classifier.bias": bias}


def _first_side_weights(sample: Sample, sides: Sides) -> dict[str, torch.Tensor]:
    """Each concept speaks for its side's labels, and an average text gets the labels' base rates."""
    model, labels = sample.model, sample.texts.labels
    assert labels is not None
    # Among many sides the right one stands out by more, and a sure start would leave little to learn from.
    spread = FIRST_SIDE_SPREAD / max(1.0, math.log(len(sides), MANY_SIDES))
    for_labels = sides.label_weights * FIRST_WEIGHT * weight_scale(model, sample.texts)  # (sides, labels)

    means = label_matrix(labels, model.config.num_labels, model.problem_type).mean(0)
    if model.problem_type == REGRESSION:
        base_rates = means
    else:
        base_rates = means.logit(1e-3) if model.problem_type == MULTI_LABEL else means.clamp_min(1e-3).log()
    gate_bias = torch.tensor([FIRST_GATE_BIAS])
    words = sample.clauses.text_words.clamp(max=model.config.reference_length).mean()
    activation = words * gate_bias.sigmoid()  # which the sides share equally at first
    return {
        "topics.word_gate.bias": gate_bias,
        "topics.side_scores.weight": sides.probe.T * spread,
        "topics.side_scores.bias": -sides.centre @ sides.probe * spread,
        "classifier.weight": for_labels[model.config.concept_sides].T,
        "classifier.bias": base_rates - activation * for_labels.mean(0),
    }
