"""Giving a new model its concepts, before any training step."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch.nn import functional as F

from ...data.encoded import read_texts
from ...data.labels import MULTI_LABEL, REGRESSION
from ...data.sources import table_from_dataset
from ...errors import InputError
from ...inference.reader import SAMPLE_TOKENS, Runner
from ...inference.tokenized import TokenizedTexts
from ...models.configuration_concept import DEFAULT_NUM_CONCEPTS, MAX_CONCEPTS, OTHER
from ...models.modeling_concept import ConceptPreTrainedModel
from ...training.optimizing import weight_scale
from ...training.recipes import TopicRecipe
from .categories import Categories
from .clause_states import Clauses, read_clauses, token_familiarity
from .fillers import find_fillers
from .given import category_topics, described_topic
from .pairing import Concept, has_room_for_other, pair_up, topics_within
from .sides import Sides, find_sides, label_matrix, name_sides
from .space import TopicSpace, find_space
from .topics import VERDICTS, Topic, choose_num_topics, discover_topics, nearest_topics

TEXTS_PER_CONCEPT = 20
MANY_SIDES = 8
LEAST_DISCOVERED = 1 / 3  # of the usual number of topics, however many the user gave


def choose_num_concepts(texts: int, labels: int) -> int:
    """For the paper's recipe: twenty, or fewer for little data, but two for each label."""
    return min(MAX_CONCEPTS, max(min(DEFAULT_NUM_CONCEPTS, texts // TEXTS_PER_CONCEPT), 2 * labels, 4))


def silence_fillers(model: ConceptPreTrainedModel, examples: TokenizedTexts, recipe: TopicRecipe, seed: int) -> None:
    assert examples.labels is not None
    sample = examples.sample(SAMPLE_TOKENS, seed)
    model.config.silent_token_ids = find_fillers(
        [examples.tokens["input_ids"][examples.place(index)] for index in sample],
        examples.words(sample),
        label_matrix(examples.labels[sample], model.config.num_labels, model.problem_type),
        examples.tokenizer,
        model.get_input_embeddings().weight,
        recipe.silent_fillers,
    )


@dataclass(frozen=True)
class _Sample:
    """The training texts that discovery reads."""

    runner: Runner
    examples: TokenizedTexts
    rows: list[int]
    clauses: Clauses
    sides: Sides
    space: TopicSpace
    points: torch.Tensor  # (clauses, topic width)

    def read(self, phrases: Sequence[str]) -> Clauses:
        table = table_from_dataset([{"text": phrase} for phrase in phrases])
        source = TokenizedTexts(read_texts(table, ["text"]), self.examples.tokenizer)
        return read_clauses(self.runner, source, range(len(source)), None)


def seed_concepts(
    runner: Runner, examples: TokenizedTexts, named: dict[str, list[str]], categories: Categories | None,
    recipe: TopicRecipe, seed: int,
) -> None:  # fmt: skip
    """Replace the model's head by topics on sides, found in the training texts.

    The `named` concepts are the first concepts, and the `categories` are the first topics.
    """
    assert examples.labels is not None
    model, config = runner.model, runner.model.config
    total = None if config.choose_num_concepts else config.num_concepts
    rows = examples.sample(SAMPLE_TOKENS, seed)
    familiarity = token_familiarity(examples, rows, config.silent_token_ids, config.encoder.vocab_size)
    if categories:
        rows = sorted({*rows, *examples.sample(SAMPLE_TOKENS, seed, among=list(categories.fitted))})
    clauses = read_clauses(runner, examples, rows, "Finding topics", familiarity)
    if not len(clauses.words):
        raise InputError("The training texts hold no words that the tokenizer knows. Is the text column the right one?")
    most_sides = total or MAX_CONCEPTS // 2
    sides = find_sides(clauses, examples.labels[rows], config.num_labels, model.problem_type, most_sides, recipe, seed)
    space = find_space(clauses, sides.of(clauses).argmax(1), recipe)
    sample = _Sample(runner, examples, rows, clauses, sides, space, space.embed(clauses))

    topics = _category_topics(sample, categories) if categories else []
    topics, first = _with_described(sample, topics, named, recipe)
    has_other = has_room_for_other(total, len(sides), len(topics) - len({t for t, _ in first}) + len(first))
    count = _topics_to_discover(sample, len(topics), config.num_topics, total, recipe)
    is_exact = bool(config.num_topics or total)
    topics += discover_topics(clauses, sample.points, topics, count, is_exact, sample.read(VERDICTS), recipe, seed)
    if not has_other:
        topics = [topic if topic.is_given else replace(topic, threshold=-1.0) for topic in topics]

    held = nearest_topics(sample.points, topics, recipe)
    evidence = torch.zeros(len(topics) + 1, len(sides)).index_add_(0, held + 1, sides.of(clauses))[1:]
    concepts = pair_up(evidence, topics, first, total, has_other)
    config.topic_layer = runner.frozen_depth
    config.reference_length = max(1, round(float(clauses.text_words.quantile(recipe.reference_quantile))))
    _configure(
        model, topics, concepts, name_sides(sides.label_weights, config.id2label, model.problem_type), list(named)
    )
    _start_head(model, sample, topics, familiarity, recipe)
    _start_classifier(model, examples, clauses, sides, recipe)


def _category_topics(sample: _Sample, categories: Categories) -> list[Topic]:
    names = sample.read(categories.names)
    name_points = sample.points.new_zeros(names.text_count, sample.points.shape[1])
    name_points.index_add_(0, names.texts, sample.space.embed(names))
    held = {place: categories.fitted[row] for place, row in enumerate(sample.rows) if row in categories.fitted}
    return category_topics(categories.names, name_points, held, sample.clauses, sample.points)


def _with_described(
    sample: _Sample, topics: list[Topic], named: dict[str, list[str]], recipe: TopicRecipe
) -> tuple[list[Topic], list[tuple[int, int]]]:
    """These topics and those of the `named` concepts; and each of those concepts' topic and side."""
    topics, pairs = list(topics), []
    for name, phrases in named.items():
        described = sample.read(phrases or [name])
        if not len(described.words):
            raise InputError(f"The phrases of the seed concept {name!r} hold nothing but function words.")
        topic = described_topic(sample.space.embed(described), sample.points)
        side = int(sample.sides.of(described).sum(0).argmax())
        # "Too loud" and "nice and quiet" are two sides of one topic.
        likeness = [float((known.prototypes @ topic.prototypes.T).max()) for known in topics]
        twins = [at for at, alike in enumerate(likeness) if alike >= recipe.twin_likeness and (at, side) not in pairs]
        pairs.append((twins[0] if twins else len(topics), side))
        topics += [] if twins else [topic]
    return topics, pairs


def _topics_to_discover(sample: _Sample, given: int, asked: int | None, total: int | None, recipe: TopicRecipe) -> int:
    sides = len(sample.sides)
    usual = choose_num_topics(sample.clauses, sides, recipe)
    if asked is not None and asked < given:
        raise InputError(f"You gave {given} topics, but num_topics is only {asked}.")
    if total is None:
        return max(usual - given, round(LEAST_DISCOVERED * usual)) if asked is None else asked - given
    room = total - sides * has_room_for_other(total, sides, given)
    if max(asked or 0, given) > room:
        raise InputError(f"{total} concepts have room for {room} topics, not {asked or given}. Raise num_concepts.")
    if asked is not None and asked * sides < room:
        raise InputError(f"{asked} topics on {sides} sides do not make {total} concepts. Give only one of the numbers.")
    is_multi_label = sample.runner.model.problem_type == MULTI_LABEL
    return max(0, (asked or topics_within(total, sides, given, usual, is_multi_label)) - given)


def _configure(
    model: ConceptPreTrainedModel, topics: list[Topic], concepts: list[Concept], side_names: list[str], named: list[str]
) -> None:
    config = model.config
    owners = [at for at, topic in enumerate(topics) for _ in topic.prototypes]
    has_other = any(concept.topic is None for concept in concepts)
    config.num_concepts, config.choose_num_concepts = len(concepts), False
    config.num_prototypes, config.side_names = len(owners), side_names
    config.concept_sides = [concept.side for concept in concepts]
    config.concept_prototypes = [
        None if concept.topic is None else [at for at, topic in enumerate(owners) if topic in concept.heard]
        for concept in concepts
    ]
    config.other_topic = len(topics) if has_other else None
    config.concept_topics = [len(topics) if concept.topic is None else concept.topic for concept in concepts]
    config.topic_names = [topic.name or f"topic {at}" for at, topic in enumerate(topics)] + [OTHER] * has_other
    config.fixed_topics = [at for at, topic in enumerate(topics) if topic.name] + [len(topics)] * has_other
    model.reset_head()
    config.concept_names[: len(named)] = named
    config.fixed_names = list(range(len(named)))
    config.match_names()


@torch.no_grad()
def _start_head(
    model: ConceptPreTrainedModel, sample: _Sample, topics: list[Topic], familiarity: torch.Tensor, recipe: TopicRecipe
) -> None:
    head, sides = model.topics, sample.sides
    for parameter in head.parameters():
        parameter.zero_()
    # Among many sides the right one stands out by more, and a sure start would leave little to learn from.
    spread = recipe.first_side_spread / max(1.0, math.log(len(sides), MANY_SIDES))
    head.word_gate.bias.fill_(recipe.first_gate_bias)
    head.side_scores.weight.copy_(sides.probe.T * spread)
    head.side_scores.bias.copy_(-sides.centre @ sides.probe * spread)
    owners = [topic for topic in topics for _ in topic.prototypes]
    found = {
        "projection": sample.space.projection,
        "offset": sample.space.offset,
        "familiarity": familiarity,
        "prototypes": F.normalize(torch.cat([topic.prototypes for topic in topics]), dim=-1),
        "thresholds": torch.tensor([topic.threshold for topic in owners]),
        "sharpness": torch.tensor([recipe.sharpness_of(topic.is_given) for topic in owners]),
        "is_given": torch.tensor([float(topic.is_given) for topic in owners]),
    }
    head.load_state_dict(found, strict=False)


@torch.no_grad()
def _start_classifier(
    model: ConceptPreTrainedModel, examples: TokenizedTexts, clauses: Clauses, sides: Sides, recipe: TopicRecipe
) -> None:
    """Each concept speaks for its side's labels, and an average text gets the labels' base rates."""
    assert examples.labels is not None
    config = model.config
    side_weights = sides.label_weights * recipe.first_weight * weight_scale(model, examples)  # (sides, labels)
    model.classifier.weight.copy_(side_weights[config.concept_sides].T)

    means = label_matrix(examples.labels, config.num_labels, model.problem_type).mean(0)
    if model.problem_type == REGRESSION:
        base_rates = means
    else:
        base_rates = means.logit(1e-3) if model.problem_type == MULTI_LABEL else means.clamp_min(1e-3).log()
    words = clauses.text_words.clamp(max=config.reference_length).mean()
    activation = words * torch.tensor(recipe.first_gate_bias).sigmoid()  # which the sides share equally at first
    model.classifier.bias.copy_(base_rates - activation * side_weights.mean(0))
