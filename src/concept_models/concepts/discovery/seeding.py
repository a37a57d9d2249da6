"""Finding a new model's concepts, before any training step."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch.nn import functional as F

from ...data.encoded import plain_rows
from ...data.labels import MULTI_LABEL, REGRESSION
from ...errors import InputError
from ...inference.reader import SAMPLE_TOKENS, ModelReader
from ...inference.tokenized import TokenizedTexts
from ...models.configuration_concept import MAX_CONCEPTS, MENTIONED, OTHER
from ...models.modeling_concept import ConceptPreTrainedModel
from ..fitting import weight_scale
from .categories import Categories
from .clause_states import Clauses, read_clauses, token_familiarity
from .fillers import find_fillers
from .given import category_topics, described_topic
from .length import long_text_length, regression_length
from .pairing import Concept, has_room_for_other, pair_up, topics_within
from .settings import SETTINGS
from .sides import Sides, find_sides, label_matrix, name_sides, one_side, targets_of
from .space import TopicSpace, find_space
from .topics import BLAME, PRAISE, VERDICTS, Topic, choose_num_topics, discover_topics, guess_tones, nearest_topics

MANY_SIDES = 8
LEAST_DISCOVERED = 1 / 3  # of the usual number of topics, however many the user gave


def silence_fillers(model: ConceptPreTrainedModel, examples: TokenizedTexts, seed: int) -> None:
    sample = examples.sample(SAMPLE_TOKENS, seed)
    model.config.silent_token_ids = find_fillers(
        [examples.tokens["input_ids"][examples.place(index)] for index in sample],
        examples.words(sample),
        targets_of(examples.labels, len(examples), model)[sample],
        examples.tokenizer,
        model.get_input_embeddings().weight,
        SETTINGS.silent_fillers,
    )


@dataclass(frozen=True)
class Sample:
    """The training texts that discovery reads."""

    reader: ModelReader
    examples: TokenizedTexts
    rows: list[int]
    depth: int  # of the layer that topics are read from
    familiarity: torch.Tensor  # by token id
    clauses: Clauses

    def read(self, phrases: Sequence[str]) -> Clauses:
        source = TokenizedTexts(plain_rows(phrases), self.examples.tokenizer)
        return read_clauses(self.reader, source, range(len(source)), self.depth)


@dataclass(frozen=True)
class Discovery:
    """A head of topics on sides, as it is before training."""

    settings: dict[str, Any]  # fields of the configuration
    weights: dict[str, torch.Tensor]

    def give_to(self, model: ConceptPreTrainedModel) -> None:
        model.config.update(self.settings)
        model.reset_head(self.weights)
        model.config.match_names()
        with torch.no_grad():  # these start from nothing
            for weight in (model.topics.word_gate.weight, *model.topics.prototype_gates.parameters()):
                weight.zero_()


def read_sample(
    reader: ModelReader, examples: TokenizedTexts, depth: int, categories: Categories | None, seed: int,
    familiarity: torch.Tensor | None = None,
) -> Sample:  # fmt: skip
    config, rows = reader.model.config, examples.sample(SAMPLE_TOKENS, seed)
    if familiarity is None:
        familiarity = token_familiarity(examples, rows, config.silent_token_ids, config.encoder.vocab_size)
    if categories:
        rows = sorted({*rows, *examples.sample(SAMPLE_TOKENS, seed, among=list(categories.fitted))})
    clauses = read_clauses(reader, examples, rows, depth, "Finding topics", familiarity)
    if not len(clauses.words):
        raise InputError("The training texts hold no words that the tokenizer knows. Is the text column the right one?")
    return Sample(reader, examples, rows, depth, familiarity, clauses)


def sides_of(sample: Sample, num_concepts: int | None, seed: int) -> Sides:
    model, labels = sample.reader.model, sample.examples.labels
    if labels is None:
        return one_side(sample.clauses)
    most = num_concepts or MAX_CONCEPTS // 2
    return find_sides(sample.clauses, labels[sample.rows], model.config.num_labels, model.problem_type, most, seed)


def reference_length(sample: Sample, usual: int) -> int:
    model, labels = sample.reader.model, sample.examples.labels
    if labels is None or model.problem_type != REGRESSION:
        return usual
    return regression_length(sample.clauses, labels[sample.rows], model.config.num_labels, usual)


def discover_concepts(
    sample: Sample, named: dict[str, list[str]], categories: Categories | None, seed: int
) -> Discovery:
    """The `named` concepts are the first concepts, and the `categories` are the first topics."""
    model, config, clauses = sample.reader.model, sample.reader.model.config, sample.clauses
    total = None if config.choose_num_concepts else config.num_concepts
    sides = sides_of(sample, total, seed)
    if config.has_labels:
        tones = sides.of(clauses).argmax(1)
    else:
        tones = guess_tones(clauses, sample.read(PRAISE), sample.read(BLAME))
    space = find_space(clauses, tones)
    points = space.embed(clauses)

    topics = _category_topics(sample, space, points, categories) if categories else []
    topics, first = _with_described(sample, sides, space, points, topics, named)
    has_other = has_room_for_other(total, len(sides), len(topics) - len({t for t, _ in first}) + len(first))
    count = _topics_to_discover(sample, len(sides), len(topics), total)
    is_exact = bool(config.num_topics or total)
    topics += discover_topics(clauses, points, topics, count, is_exact, sample.read(VERDICTS), seed)
    if not has_other:
        topics = [topic if topic.is_given else replace(topic, threshold=-1.0) for topic in topics]

    held = nearest_topics(points, topics)
    evidence = torch.zeros(len(topics) + 1, len(sides)).index_add_(0, held + 1, sides.of(clauses))[1:]
    concepts = pair_up(evidence, topics, first, total, has_other)
    settings = _concept_settings(topics, concepts, list(named) if config.has_labels else []) | {
        "side_names": name_sides(sides.label_weights, config.id2label, model.problem_type)
        if config.has_labels
        else [MENTIONED],
        "topic_layer": sample.depth,
        "reference_length": reference_length(sample, long_text_length(clauses)),
    }
    return Discovery(settings, _topic_weights(sample, space, topics) | first_side_weights(sample, sides, settings))


def _category_topics(sample: Sample, space: TopicSpace, points: torch.Tensor, categories: Categories) -> list[Topic]:
    names = sample.read(categories.names)
    name_points = points.new_zeros(names.text_count, points.shape[1]).index_add_(0, names.texts, space.embed(names))
    held = {place: categories.fitted[row] for place, row in enumerate(sample.rows) if row in categories.fitted}
    return category_topics(categories.names, name_points, held, sample.clauses, points)


def _with_described(
    sample: Sample,
    sides: Sides,
    space: TopicSpace,
    points: torch.Tensor,
    topics: list[Topic],
    named: dict[str, list[str]],
) -> tuple[list[Topic], list[tuple[int, int]]]:
    """These topics and those of the `named` concepts; and each of those concepts' topic and side."""
    topics, pairs = list(topics), []
    for name, phrases in named.items():
        described = sample.read(phrases or [name])
        if not len(described.words):
            raise InputError(f"The phrases of the seed concept {name!r} hold nothing but function words.")
        topic = described_topic(space.embed(described), points)
        side = int(sides.of(described).sum(0).argmax())
        # "Too loud" and "nice and quiet" are two sides of one topic.
        likeness = [float((known.prototypes @ topic.prototypes.T).max()) for known in topics]
        twins = [at for at, alike in enumerate(likeness) if alike >= SETTINGS.twin_likeness and (at, side) not in pairs]
        pairs.append((twins[0] if twins else len(topics), side))
        topics += [] if twins else [topic if sample.reader.model.config.has_labels else replace(topic, name=name)]
    return topics, pairs


def _topics_to_discover(sample: Sample, sides: int, given: int, total: int | None) -> int:
    asked = sample.reader.model.config.num_topics
    usual = choose_num_topics(sample.clauses, sides)
    if asked is not None and asked < given:
        raise InputError(f"You gave {given} topics, but num_topics is only {asked}.")
    if total is None:
        return max(usual - given, round(LEAST_DISCOVERED * usual)) if asked is None else asked - given
    room = total - sides * has_room_for_other(total, sides, given)
    if max(asked or 0, given) > room:
        raise InputError(f"{total} concepts have room for {room} topics, not {asked or given}. Raise num_concepts.")
    if asked is not None and asked * sides < room:
        raise InputError(f"{asked} topics on {sides} sides do not make {total} concepts. Give only one of the numbers.")
    is_multi_label = sample.reader.model.problem_type == MULTI_LABEL
    return max(0, (asked or topics_within(total, sides, given, usual, is_multi_label)) - given)


def _concept_settings(topics: list[Topic], concepts: list[Concept], named: list[str]) -> dict[str, Any]:
    owners = [at for at, topic in enumerate(topics) for _ in topic.prototypes]
    has_other = any(concept.topic is None for concept in concepts)
    heard = [[at for at, topic in enumerate(owners) if topic in concept.heard] for concept in concepts]
    return {
        "num_concepts": len(concepts),
        "choose_num_concepts": False,
        "num_prototypes": len(owners),
        "concept_sides": [concept.side for concept in concepts],
        "concept_prototypes": [None if c.topic is None else own for c, own in zip(concepts, heard, strict=True)],
        "concept_topics": [len(topics) if concept.topic is None else concept.topic for concept in concepts],
        "other_topic": len(topics) if has_other else None,
        "topic_names": [topic.name or f"topic {at}" for at, topic in enumerate(topics)] + [OTHER] * has_other,
        "fixed_topics": [at for at, topic in enumerate(topics) if topic.name] + [len(topics)] * has_other,
        "concept_names": named + [""] * (len(concepts) - len(named)),  # the rest follow from their topics
        "concept_name_scores": None,
        "fixed_names": list(range(len(named))),
    }


def _topic_weights(sample: Sample, space: TopicSpace, topics: list[Topic]) -> dict[str, torch.Tensor]:
    owners = [topic for topic in topics for _ in topic.prototypes]
    return {
        "topics.projection": space.projection,
        "topics.offset": space.offset,
        "topics.familiarity": sample.familiarity,
        "topics.prototypes": F.normalize(torch.cat([topic.prototypes for topic in topics]), dim=-1),
        "topics.thresholds": torch.tensor([topic.threshold for topic in owners]),
        "topics.sharpness": torch.tensor([SETTINGS.sharpness_of(topic.is_given) for topic in owners]),
        "topics.is_given": torch.tensor([float(topic.is_given) for topic in owners]),
    }


def first_side_weights(sample: Sample, sides: Sides, settings: dict[str, Any]) -> dict[str, torch.Tensor]:
    """Each concept speaks for its side's labels, and an average text gets the labels' base rates."""
    model, labels = sample.reader.model, sample.examples.labels
    if labels is None:  # every word counts alike, and a concept matters as much as it is active
        ones = torch.ones(1, settings["num_concepts"])
        return {"topics.word_gate.bias": torch.zeros(1), "classifier.weight": ones, "classifier.bias": torch.zeros(1)}
    # Among many sides the right one stands out by more, and a sure start would leave little to learn from.
    spread = SETTINGS.first_side_spread / max(1.0, math.log(len(sides), MANY_SIDES))
    for_labels = sides.label_weights * SETTINGS.first_weight * weight_scale(model, sample.examples)  # (sides, labels)

    means = label_matrix(labels, model.config.num_labels, model.problem_type).mean(0)
    if model.problem_type == REGRESSION:
        base_rates = means
    else:
        base_rates = means.logit(1e-3) if model.problem_type == MULTI_LABEL else means.clamp_min(1e-3).log()
    gate_bias = torch.tensor([SETTINGS.first_gate_bias])
    words = sample.clauses.text_words.clamp(max=settings["reference_length"]).mean()
    activation = words * gate_bias.sigmoid()  # which the sides share equally at first
    return {
        "topics.word_gate.bias": gate_bias,
        "topics.side_scores.weight": sides.probe.T * spread,
        "topics.side_scores.bias": -sides.centre @ sides.probe * spread,
        "classifier.weight": for_labels[settings["concept_sides"]].T,
        "classifier.bias": base_rates - activation * for_labels.mean(0),
    }
