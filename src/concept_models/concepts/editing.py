"""Renaming, disabling and merging concepts and topics."""

import copy
from collections.abc import Callable, Collection, Mapping, Sequence

import torch

from ..errors import InputError
from ..inference.explanation import find_concepts
from ..inference.topics import find_topic
from ..models.modeling_concept import ConceptPreTrainedModel

MAX_NAME_CHARACTERS = 200

Concept = int | str


def edit_concepts(
    model: ConceptPreTrainedModel,
    *,
    rename: Mapping[Concept, str] | None = None,
    disable: Collection[Concept] = (),
    merge: Collection[Sequence[Concept]] = (),
) -> ConceptPreTrainedModel:
    """Return an edited copy of `model`. Concepts are given by id or by their present name, and ids never change.

    A whole topic is given as `"topic:3"`, or by its name.

    Args:
        rename: New names. A topic's concepts take its new name, unless you have named them yourself.
        disable: Concepts that get no attention from now on. The other concepts' activations stay as they were.
        merge: Groups of concepts, or of topics. The first of a group takes over the attention of the others, and their
            mean weights. Topics are merged side by side.
    """
    edited = copy.deepcopy(model)
    config, names, topic_names = edited.config, {}, {}
    for reference, name in (rename or {}).items():
        topic = find_topic(config, reference)
        if topic is not None and config.shares_topics:
            topic_names[topic] = name
        else:
            names[find_concepts(edited, reference)[0]] = name
    groups = [_find_group(edited, group) for group in merge]
    disabled = [concept for reference in disable for concept in find_concepts(edited, reference)]
    for merge_group, group in groups:
        merge_group(edited, group)
    for concept in dict.fromkeys(disabled):
        disable_in_place(edited, concept)
    if not config.live_concepts:
        raise InputError("These edits would leave the model without a concept.")
    # A name for what has just been merged away is meant for the whole.
    heirs = dict(config.merged_concepts or ())
    topic_heirs = {
        topic: config.concept_topics[heirs.get(own[0], own[0])]
        for topic, own in model.config.live_topics.items()
        if topic not in config.live_topics
    }
    rename_topics_in_place(edited, {topic_heirs.get(topic, topic): name for topic, name in topic_names.items()})
    rename_in_place(edited, {heirs.get(concept, concept): name for concept, name in names.items()})
    if groups or disabled:
        config.forget_results()
    return edited


def _find_group(model: ConceptPreTrainedModel, group: Sequence[Concept]) -> tuple[Callable, list[int]]:
    """What merges them, and their ids."""
    topics = [topic for reference in group if (topic := find_topic(model.config, reference)) is not None]
    if not (topics and model.config.shares_topics):
        return merge_in_place, [find_concepts(model, reference)[0] for reference in group]
    if len(topics) < len(group):
        raise InputError(f"A merge takes either topics or concepts, but {list(group)} has both.")
    return merge_topics_in_place, topics


def merge_topics_in_place(model: ConceptPreTrainedModel, topics: list[int]) -> None:
    config, live = model.config, model.config.live_topics
    if len(set(topics)) < max(2, len(topics)) or not live.keys() >= set(topics):
        raise InputError(f"A merge needs two or more different topics that are in use, not {topics}.")
    by_side: dict[int, list[int]] = {}
    for concept in (concept for topic in topics for concept in live[topic]):
        by_side.setdefault(config.concept_sides[concept], []).append(concept)
    for concepts in by_side.values():
        if len(concepts) > 1:
            merge_in_place(model, concepts)
        config.concept_topics[concepts[0]], config.concept_name_scores[concepts[0]] = topics[0], None
    config.match_names()


def _tidy_name(name: str, owner: str) -> str:
    name = " ".join(name.split())
    if not 0 < len(name) <= MAX_NAME_CHARACTERS:
        raise InputError(f"A name needs 1 to {MAX_NAME_CHARACTERS} characters; that for {owner} has {len(name)}.")
    return name


def _require_distinct(kind: str, names: list[str], renamed: Collection[int], live: Collection[int]) -> None:
    for one in renamed:
        if twins := [other for other in live if other != one and names[other].casefold() == names[one].casefold()]:
            raise InputError(f"{kind} {twins[0]} is named {names[one]!r} too. Choose another name, or merge the two.")


def rename_topics_in_place(model: ConceptPreTrainedModel, new_names: Mapping[int, str]) -> None:
    config = model.config
    for topic, name in new_names.items():
        config.rename_topic(topic, _tidy_name(name, f"topic {topic}"))
        config.topics[topic]["is_fixed"] = True
    _require_distinct("Topic", config.topic_names, new_names, config.live_topics)


def rename_in_place(model: ConceptPreTrainedModel, new_names: Mapping[int, str]) -> None:
    config = model.config
    for concept, name in new_names.items():
        config.concept_names[concept], config.concept_name_scores[concept] = _tidy_name(name, str(concept)), None
    _require_distinct("Concept", config.concept_names, new_names, config.live_concepts)
    config.fixed_names = sorted({*(config.fixed_names or ()), *new_names})
    config.match_names()


def require_live(model: ConceptPreTrainedModel, concept: int) -> None:
    if target := [target for source, target in model.config.merged_concepts or () if source == concept]:
        raise InputError(f"Concept {concept} is merged into concept {target[0]}. Edit that one.")
    if concept not in model.config.live_concepts:
        raise InputError(f"Concept {concept} is disabled already.")


def disable_in_place(model: ConceptPreTrainedModel, concept: int) -> None:
    require_live(model, concept)
    config = model.config
    config.disabled_concepts = sorted([*(config.disabled_concepts or ()), concept])
    if config.concept_words:  # a concept may be disabled for what they give away
        for gone in (concept, *(source for source, target in config.merged_concepts or () if target == concept)):
            config.concept_words[gone] = []
    config.keep_remarks(config.live_concepts)
    topic = config.concept_topics[concept]
    if topic not in config.live_topics:  # its definition may list them too
        config.topics[topic]["definition"] = ""
    config.match_names()
    if config.concept_importances:
        config.concept_importances[concept] = 0.0
        total = sum(config.concept_importances) or 1
        config.concept_importances = [share / total for share in config.concept_importances]


@torch.no_grad()
def merge_in_place(model: ConceptPreTrainedModel, group: Sequence[int]) -> None:
    if len(set(group)) < max(2, len(group)):
        raise InputError(f"A merge needs two or more different concepts, not {list(group)}.")
    for concept in group:
        require_live(model, concept)
    config, (target, *sources) = model.config, group
    # Weighing by mean activation (importance over strength, by Eq. 8) keeps the mean logits as they were.
    strengths = model.contribution_weights()[0].abs().sum(0)[list(group)]
    shares = strengths.new_tensor([(config.concept_importances or [1.0] * config.num_concepts)[c] for c in group])
    usage = shares / strengths.clamp_min(1e-9) + 1e-9
    model.classifier.weight[:, target] = model.classifier.weight[:, list(group)].float() @ (usage / usage.sum())
    earlier = [[source, target if into in sources else into] for source, into in config.merged_concepts or ()]
    config.merged_concepts = earlier + [[source, target] for source in sources]
    config.concept_name_scores[target] = None
    config.keep_remarks(set(config.live_concepts) - {target})
    config.match_names()
    if config.concept_words:
        ranked = sorted((rank, word) for c in group for rank, word in enumerate(config.concept_words[c]))
        config.concept_words[target] = list(dict.fromkeys(word for _, word in ranked))[:10]
    if config.concept_importances:
        for source in sources:
            config.concept_importances[target] += config.concept_importances[source]
            config.concept_importances[source] = 0.0
    if config.concept_shares:  # their sum would count a text twice if it held two of them
        config.concept_shares[target] = None
