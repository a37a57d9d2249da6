"""Seeding the concepts before training, so that they start as topics and do not collapse into the labels."""

from dataclasses import dataclass

import numpy as np
import torch
from sklearn.cluster import kmeans_plusplus
from torch.nn import functional as F

from ..data.labels import SINGLE_LABEL
from ..errors import InputError
from ..models.configuration_concept import DEFAULT_NUM_CONCEPTS, MAX_CONCEPTS
from ..models.modeling_concept import ConceptPreTrainedModel
from .clauses import ClauseSpace, ContentWords
from .examples import Examples, Table
from .fillers import Fillers, find_fillers
from .fitting import fit_linear, minimize
from .losses import SCORE_TEMPERATURE
from .runner import SAMPLE_TOKENS, Runner

CLUSTERED_WORDS = 20_000
RESTARTS = 8
TOPIC_TOLERANCE = 0.15  # the fall in cosine between two topics that costs the anchor one nat
PROTOTYPE_PENALTY = 2e-3
CLASSIFIER_PENALTY = 0.5
FIRST_GATE_BIAS = -2.0  # gates start at about an eighth, with room to move both ways
TEXTS_PER_CONCEPT = 20
REFERENCE_QUANTILE = 0.9


@dataclass(frozen=True)
class Anchors:
    """What seeding leaves for the training steps."""

    topics: torch.Tensor  # (all training tokens,) the concept seeded from each token's clause
    affinity: torch.Tensor  # (concepts, concepts), as `anchor_loss` takes it
    doubt: torch.Tensor  # (vocabulary,), as in `Fillers`


def choose_num_concepts(texts: int, labels: int, named: int) -> int:
    """Twenty, or fewer for little data; but two for each label, and room to discover beside the `named` ones."""
    return min(MAX_CONCEPTS, max(min(DEFAULT_NUM_CONCEPTS, texts // TEXTS_PER_CONCEPT), 2 * labels, 2 * named, 4))


def _sample_fillers(model: ConceptPreTrainedModel, examples: Examples, sample: list[int], words: list) -> Fillers:
    assert examples.labels is not None
    labels = examples.labels[sample]
    single_label = model.problem_type == SINGLE_LABEL
    targets = (F.one_hot(labels, model.config.num_labels) if single_label else labels).float().view(len(sample), -1)
    ids = [examples.tokens["input_ids"][examples.place(index)] for index in sample]
    return find_fillers(ids, words, targets, examples.tokenizer, model.get_input_embeddings().weight)


def anchor_to_present_concepts(runner: Runner, examples: Examples, seed: int) -> Anchors:
    """For training a trained model further: each token is anchored to the concept that has it now."""
    model, sample = runner.model, examples.sample(SAMPLE_TOKENS, seed)
    topics = torch.zeros(int(examples.lengths.sum()), dtype=torch.int16)
    with torch.no_grad():
        for index, states in runner.token_states(examples, range(len(examples)), "Anchoring"):
            topics[examples.place(index)] = model.slots.scores(states.to(model.device, model.dtype)).argmax(-1).cpu()
    affinity = (torch.eye(model.config.num_concepts) - 1) / TOPIC_TOLERANCE
    return Anchors(topics, affinity, _sample_fillers(model, examples, sample, examples.words(sample)).doubt)


def seed_concepts(runner: Runner, examples: Examples, named: dict[str, list[str]], seed: int) -> Anchors:
    """Cluster the clauses of the training texts, and fit the concept head to the clusters. `named` come first."""
    assert examples.labels is not None
    model, config = runner.model, runner.model.config
    generator = torch.Generator().manual_seed(seed)
    sample = examples.sample(SAMPLE_TOKENS, seed)
    words = dict(zip(sample, examples.words(sample), strict=True))
    fillers = _sample_fillers(model, examples, sample, list(words.values()))
    config.silent_token_ids = fillers.silent
    config.reference_length = int(np.quantile(examples.lengths, REFERENCE_QUANTILE))

    def content(source: Examples, index: int, states: torch.Tensor) -> ContentWords:
        found = words[index] if source is examples and index in words else source.words([index])[0]
        return ContentWords.find(found, states, fillers.doubt[source.tokens["input_ids"][source.place(index)]])

    kept = {index: states.half() for index, states in runner.token_states(examples, sample, "Seeding concepts")}
    texts = [content(examples, index, kept[index].float()) for index in sample]
    if not any(text.strings for text in texts):
        raise InputError("The training texts hold no words that the tokenizer knows. Is the text column the right one?")
    labels = examples.labels[sample]
    space = ClauseSpace(texts, labels, config.num_labels, model.problem_type)
    points, masses = zip(*map(space.points, texts), strict=True)

    pinned = []
    for name, phrases in named.items():
        source = Examples(Table([{"text": phrase} for phrase in phrases or [name]]), examples.tokenizer, None)
        described = [content(source, *pair) for pair in runner.token_states(source, range(len(source)), name)]
        if not any(text.strings for text in described):
            raise InputError(f"The phrases of the seed concept {name!r} hold nothing but function words.")
        pinned.append(torch.cat([space.points(text)[0] for text in described]).mean(0))

    # Rare labels get more than their share of the draw, or the common ones would take every concept.
    rarity = torch.bincount(labels)[labels] ** -0.5 if model.problem_type == SINGLE_LABEL else torch.ones(len(sample))
    chances = torch.cat([mass * rare for mass, rare in zip(masses, rarity, strict=True)]) + 1e-9
    draws = min(CLUSTERED_WORDS, 2 * len(chances) + 10 * config.num_concepts)
    drawn = torch.multinomial(chances, draws, replacement=True, generator=generator)
    centres = _cluster(torch.cat(points)[drawn], config.num_concepts, pinned, seed)

    topics = torch.zeros(int(examples.lengths.sum()), dtype=torch.int16)
    token_chances = []

    def assign(index: int, text: ContentWords, its_points: torch.Tensor) -> None:
        topics[examples.place(index)] = _to_tokens(text, torch.cdist(its_points, centres).argmin(1))

    for index, text, its_points, mass, rare in zip(sample, texts, points, masses, rarity, strict=True):
        assign(index, text, its_points)
        audible = fillers.doubt[examples.tokens["input_ids"][examples.place(index)]] < 1
        token_chances.append(_to_tokens(text, mass * rare + 1e-9) * audible)
    others = [index for index in range(len(examples)) if index not in kept]
    for index, states in runner.token_states(examples, others, "Anchoring"):
        text = content(examples, index, states)
        assign(index, text, space.points(text)[0])
    del texts, points

    drawn = torch.multinomial(torch.cat(token_chances), draws // 2, replacement=True, generator=generator)
    sampled_topics = torch.cat([topics[examples.place(index)] for index in sample]).long()
    _fit_prototypes(model, torch.cat([kept[index] for index in sample])[drawn].float(), sampled_topics[drawn])
    activations = torch.cat([runner.classify(examples, index, kept[index])["concept_activations"] for index in sample])
    fitted = fit_linear(activations.cpu(), labels, config.num_labels, model.problem_type, CLASSIFIER_PENALTY)
    model.classifier.load_state_dict(fitted.state_dict())
    with torch.no_grad():
        model.teacher.weight.zero_()
        model.teacher.bias.copy_(fitted(activations.cpu()).mean(0))

    config.concept_names[: len(named)] = named
    config.fixed_names = list(range(len(named)))
    directions = F.normalize(centres[:, : space.topic_width], dim=-1)
    return Anchors(topics, (directions @ directions.T - 1) / TOPIC_TOLERANCE, fillers.doubt)


def _to_tokens(text: ContentWords, values: torch.Tensor) -> torch.Tensor:
    """Each token's value (tokens,) from its word's (content words,); zero for the other tokens."""
    of_word = values.new_zeros(len(text.words) + 1)  # the last place is for tokens outside every word
    of_word[text.index] = values
    return of_word[text.words.of_token]


def _cluster(points: torch.Tensor, count: int, pinned: list[torch.Tensor], seed: int) -> torch.Tensor:
    """k-means, the best of several starts: (count, width). The first centres stay halfway to the `pinned` points."""
    pins = torch.stack(pinned) if pinned else points[:0]

    def run(start: int) -> torch.Tensor:
        centres = torch.from_numpy(
            kmeans_plusplus(points.numpy(), count, random_state=(seed * RESTARTS + start) % 2**32)[0]
        )
        centres[: len(pins)] = pins
        for _ in range(40):
            members = torch.cdist(points, centres).argmin(1)
            sizes = torch.bincount(members, minlength=count)[:, None]
            means = torch.zeros_like(centres).index_add_(0, members, points) / sizes
            centres = torch.where(sizes > 0, means, centres)
            centres[: len(pins)] = (centres[: len(pins)] + pins) / 2
        return centres

    return min(
        map(run, range(RESTARTS)), key=lambda centres: float(torch.cdist(points, centres).amin(1).square().sum())
    )


def _fit_prototypes(model: ConceptPreTrainedModel, tokens: torch.Tensor, topics: torch.Tensor) -> None:
    """Make the slot scores a classifier from token states (tokens, hidden) to their topics (tokens,)."""
    count, width = model.slots.prototypes.shape
    # Prototypes are layer-normed, so all have one length; the fit keeps to that, and learns the length apart.
    means = torch.zeros(count, width).index_add_(0, topics, tokens - tokens.mean(0))
    directions = F.normalize(means + 1e-3 * model.slots.prototypes.detach().float().cpu(), dim=-1).requires_grad_()
    log_length, bias = torch.zeros((), requires_grad=True), torch.zeros(count, requires_grad=True)
    centre = tokens.mean(0)  # some encoders have huge constant dimensions, which would slow the fit

    def weights() -> torch.Tensor:
        return F.normalize(directions - directions.mean(1, keepdim=True), dim=-1) * log_length.exp()

    centred = tokens - centre
    minimize(
        [directions, log_length, bias],
        lambda: (
            F.cross_entropy(centred @ weights().T + bias, topics)
            + PROTOTYPE_PENALTY * weights().square().sum() * DEFAULT_NUM_CONCEPTS / count
            + 1e-4 * bias.square().mean()
        ),
    )
    with torch.no_grad():
        slots = model.slots
        slots.prototypes.copy_(weights())
        slots.prototype_bias.copy_(SCORE_TEMPERATURE * (bias - weights() @ centre))
        slots.query.weight.copy_(torch.eye(width) * SCORE_TEMPERATURE * log_length.exp())
        slots.key.weight.copy_(torch.eye(width))
        slots.prototype_gates.weight.zero_()
        slots.prototype_gates.bias.fill_(FIRST_GATE_BIAS)
