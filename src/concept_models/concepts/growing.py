"""Giving a trained model more concepts: by splitting one in two, or from a name."""

import copy
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn import functional as F
from transformers import PreTrainedTokenizerBase

from ..data.encoded import plain_rows
from ..data.labelling import DatasetEncoder
from ..errors import InputError
from ..inference.clause_table import find_clauses
from ..inference.explanation import find_concepts
from ..inference.ignoring import as_trained
from ..inference.reader import ModelReader, States
from ..inference.tokenized import TokenizedTexts
from ..inference.topics import leads_of, prototypes_of
from ..models.configuration_concept import MAX_CONCEPTS, OTHER
from ..models.modeling_concept import ConceptPreTrainedModel
from ..models.placement import Inputs
from .discovery.clustering import cluster
from .discovery.given import described_topic
from .discovery.settings import SETTINGS
from .editing import rename_in_place, rename_topics_in_place, require_live
from .evidence import gather_evidence
from .naming import record_descriptions

NEIGHBOURING_WORDS = 100  # an added concept starts with the classifier weights that this many of the nearest had
LEAST_TOPICS = 4  # different clauses that a concept needs, to be split


@dataclass(frozen=True)
class _Words:
    """The tokens of some texts that can hold a concept."""

    topics: torch.Tensor  # (tokens, topic width) of each one's clause
    sides: torch.Tensor  # (tokens, sides)
    attention: torch.Tensor  # (tokens, concepts)


def _words(reader: ModelReader, texts: TokenizedTexts, states: States) -> _Words:
    model = reader.model

    def describe(batch: list[int], inputs: Inputs) -> list[torch.Tensor]:
        votes = model.token_weights(inputs)
        voting = reader.padded(states, batch)[votes > 0]
        _, topics, sides, *_ = model.topics.parts(voting)
        return [topics.float().cpu(), sides.float().cpu(), model.attend(voting).cpu() * votes[votes > 0][:, None]]

    parts = [found for _, found in reader.in_batches(texts, states, None, describe)]
    return _Words(*map(torch.cat, zip(*parts, strict=True)))


def grow_concepts(
    model: ConceptPreTrainedModel, tokenizer: PreTrainedTokenizerBase, dataset: Any, *,
    split: Collection[int | str] = (), add: Mapping[str, Sequence[str]] | Collection[str] = (),
) -> ConceptPreTrainedModel:  # fmt: skip
    """Return a copy of `model` with more concepts, whose ids follow the existing ones.

    A new concept starts with the classifier weights of those that it takes clauses from. `refit_classifier` lets it
    find its own.

    Args:
        dataset: Texts like those that the model was trained on.
        split: Concepts or topics to cut in two. Each keeps its larger half, and the smaller becomes a new topic.
        add: Names of concepts to look for, each perhaps with a few example phrases.
    """
    if getattr(model.config, "concept_sides", None) is None:
        raise InputError("Only a model of topics can gain concepts. Train a new one with the default recipe.")
    named = dict(add) if isinstance(add, Mapping) else dict.fromkeys([add] if isinstance(add, str) else add, ())
    model = copy.deepcopy(model)
    config, tokenizer = model.config, as_trained(tokenizer, model.config)
    halved = list(dict.fromkeys(tuple(find_concepts(model, reference)) for reference in split))
    if config.num_concepts + len(named) + sum(map(len, halved)) > MAX_CONCEPTS:
        raise InputError(f"A model may have at most {MAX_CONCEPTS:,} concepts.")
    reader = ModelReader(model, show_progress=True)
    texts = TokenizedTexts(DatasetEncoder(model)(dataset), tokenizer)
    states = reader.sample_states(texts, 0, "Finding concepts")

    halves: list[int] = []
    for concepts in halved:
        halves += [*concepts, *_split(model, list(concepts), _words(reader, texts, states))]
    names = {}
    for name, phrases in named.items():
        described = TokenizedTexts(plain_rows(phrases or [name]), tokenizer)
        own = _words(reader, described, reader.states(described, range(len(described))))
        names[_add(model, name, own, _words(reader, texts, states))] = name

    old_scores = list(config.concept_name_scores)
    kept = [lead for lead, concepts in leads_of(config).items() if not set(concepts) <= set(halves)]
    readings = reader.read(texts, states)
    clauses = find_clauses(model, tokenizer, readings)
    evidence = gather_evidence(readings, clauses.by_topic(config), config.live_concepts)
    record_descriptions(model, list(readings.values()), clauses, evidence, keep_names=kept)
    config.concept_name_scores = [None if concept in halves else score for concept, score in enumerate(old_scores)]
    config.keep_remarks(set(config.live_concepts) - set(halves))
    config.forget_results()
    rename_in_place(model, names)
    if config.shares_topics:
        rename_topics_in_place(model, {config.concept_topics[concept]: name for concept, name in names.items()})
    return model


@torch.no_grad()
def _split(model: ConceptPreTrainedModel, concepts: list[int], words: _Words) -> list[int]:
    """Cut these concepts of one topic in two, all along the same line. Returns the ids of the smaller halves."""
    config = model.config
    for concept in concepts:
        require_live(model, concept)
    if concepts[0] in config.other_concepts:
        raise InputError(f"{OTHER!r} has no topic to split. Add a concept for what you see in it.")
    weights = words.attention[:, concepts].sum(1) * torch.isin(words.attention.argmax(1), torch.tensor(concepts))
    if len(words.topics[weights > 0].unique(dim=0)) < LEAST_TOPICS:
        raise InputError(f"Too few clauses of the data hold concept {concepts[0]} to split it.")
    points = F.normalize(words.topics, dim=-1)
    centres = cluster(points, weights, 2, seed=0)
    sizes = torch.bincount((points @ centres.T).argmax(1), weights, minlength=2)
    larger, smaller = centres[sizes.argsort(descending=True)]

    if config.shares_topics:
        taken, topic = _split_prototypes(model, concepts, larger, smaller), _new_topic(config)
    else:
        model.topics.prototypes[concepts[0]] = larger
    halves = []
    for concept in concepts:
        source, side = F.one_hot(torch.tensor(concept), config.num_concepts).float(), config.concept_sides[concept]
        if config.shares_topics:
            half = _append(model, side, source, heard=_hand_over(config, taken, side), topic=topic)
        else:
            half = _append(model, side, source, prototype=smaller)
        for part in model.topics.prototype_gates.parameters():
            part[half] = part[concept]
        halves.append(half)
    return halves


def _split_prototypes(
    model: ConceptPreTrainedModel, concepts: list[int], larger: torch.Tensor, smaller: torch.Tensor
) -> list[int]:
    """The prototypes for the smaller half. A topic that has several gives some up, and one that has one gains one."""
    config, head = model.config, model.topics
    own = prototypes_of(config, concepts)
    if len(own) > 1:
        leanings = F.normalize(head.prototypes[own].float().cpu(), dim=-1) @ (smaller - larger)
        count = int((leanings > 0).sum().clamp(1, len(own) - 1))
        return [own[at] for at in leanings.topk(count).indices.tolist()]
    head.prototypes[own[0]] = larger
    like_it = {name: getattr(head, name)[own[0]].cpu() for name in ("thresholds", "sharpness", "is_given")}
    new = _new_prototype(model, prototypes=smaller, **like_it)
    for heard in filter(None, config.concept_prototypes):  # the topic's other sides keep all of it
        heard += [new] * (own[0] in heard)
    return [new]


@torch.no_grad()
def _add(model: ConceptPreTrainedModel, name: str, own: _Words, words: _Words) -> int:
    if not len(own.topics):
        raise InputError(f"The concept {name!r} is described by nothing but function words.")
    config, side = model.config, int(own.sides.mean(0).argmax())
    described = described_topic(own.topics, words.topics)
    [prototype] = described.prototypes
    nearness = words.topics @ prototype
    nearest = (nearness * (words.sides.argmax(1) == side)).topk(min(NEIGHBOURING_WORDS, len(nearness))).indices
    sources = F.normalize(words.attention[nearest].sum(0), p=1, dim=0)
    if not config.shares_topics:
        return _append(model, side, sources, prototype=prototype)

    new = _new_prototype(
        model, prototypes=prototype, thresholds=described.threshold, sharpness=SETTINGS.sharpness_of(True), is_given=1.0
    )
    # On every other side, its clauses stay with the concept that has had most of them.
    had = words.attention[nearness.topk(len(nearest)).indices].sum(0).tolist()
    for other_side in set(config.concept_sides) - {side}:
        rivals = [concept for concept in config.live_concepts if config.concept_sides[concept] == other_side]
        keeper = max(rivals, key=had.__getitem__, default=None)
        if keeper is not None and config.concept_prototypes[keeper]:
            config.concept_prototypes[keeper].append(new)
    return _append(model, side, sources, heard=[new], topic=_new_topic(config))


def _new_topic(config: Any) -> int:
    config.topic_names.append(f"topic {len(config.topic_names)}")
    return len(config.topic_names) - 1


def _hand_over(config: Any, prototypes: list[int], side: int) -> list[int]:
    """Take these prototypes from the concepts of a side."""
    taken = set(prototypes)
    for concept, heard in enumerate(config.concept_prototypes):
        if heard and config.concept_sides[concept] == side:
            heard[:] = [prototype for prototype in heard if prototype not in taken]
    return list(prototypes)


def _head_weights(model: ConceptPreTrainedModel) -> dict[str, torch.Tensor]:
    return {name: part.float().cpu() for name, part in model.head_weights().items()}


def _new_prototype(model: ConceptPreTrainedModel, **rows: torch.Tensor | float) -> int:
    """`rows` has a value for each of the head's weights that go by prototype."""
    weights = _head_weights(model)
    for name, row in rows.items():
        weights[f"topics.{name}"] = torch.cat([weights[f"topics.{name}"], torch.as_tensor(row)[None]])
    model.config.num_prototypes += 1
    model.reset_head(weights)
    return model.config.num_prototypes - 1


def _append(
    model: ConceptPreTrainedModel, side: int, sources: torch.Tensor, *, prototype: torch.Tensor | None = None,
    heard: list[int] | None = None, topic: int | None = None,
) -> int:  # fmt: skip
    """Add a concept whose classifier weights are the others', mixed by `sources` (concepts,). Returns its id.

    It has a `prototype` of its own or, where the sides share them, some that it has `heard` and a `topic`.
    """
    config, new, weights = model.config, model.config.num_concepts, _head_weights(model)
    if prototype is None:
        config.concept_prototypes.append(heard)
        config.concept_topics.append(topic)
    else:
        weights["topics.prototypes"] = torch.cat([weights["topics.prototypes"], prototype[None]])
    weights["topics.prototype_gates.weight"] = F.pad(weights["topics.prototype_gates.weight"], (0, 0, 0, 1))
    weights["topics.prototype_gates.bias"] = F.pad(weights["topics.prototype_gates.bias"], (0, 1))
    classifier = weights["classifier.weight"]
    weights["classifier.weight"] = torch.cat([classifier, classifier @ sources[:, None]], dim=1)
    config.num_concepts, config.concept_sides = new + 1, [*config.concept_sides, side]
    config.concept_names = [*config.concept_names, f"concept {new}"]
    config.concept_name_scores = [*config.concept_name_scores, None]
    model.reset_head(weights)
    config.match_names()
    return new
