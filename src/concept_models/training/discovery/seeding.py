"""Giving a new model its concepts, before any training step."""

from dataclasses import replace

import torch

from ...data.encoded import read_texts
from ...data.labels import MULTI_LABEL, REGRESSION
from ...data.sources import table_from_dataset
from ...errors import InputError
from ...models.configuration_concept import DEFAULT_NUM_CONCEPTS, MAX_CONCEPTS
from ...models.modeling_concept import ConceptPreTrainedModel
from ..optimizing import weight_scale
from ..recipe import TopicRecipe
from ..runner import SAMPLE_TOKENS, Runner
from ..tokenized import TokenizedTexts
from .clauses import Clauses, read_clauses
from .fillers import find_fillers
from .sides import Sides, find_sides, label_matrix
from .topics import find_topics

TEXTS_PER_CONCEPT = 20


def choose_num_concepts(texts: int, labels: int, named: int) -> int:
    """Twenty, or fewer for little data; but two for each label, and room to discover beside the `named` ones."""
    return min(MAX_CONCEPTS, max(min(DEFAULT_NUM_CONCEPTS, texts // TEXTS_PER_CONCEPT), 2 * labels, 2 * named, 4))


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


def seed_concepts(
    runner: Runner, examples: TokenizedTexts, named: dict[str, list[str]], recipe: TopicRecipe, seed: int
) -> None:
    """Replace the model's head by topics on sides, found in the training texts. The `named` concepts come first."""
    assert examples.labels is not None
    model, config, sample = runner.model, runner.model.config, examples.sample(SAMPLE_TOKENS, seed)
    clauses = read_clauses(runner, examples, sample, "Finding concepts")
    if not len(clauses.words):
        raise InputError("The training texts hold no words that the tokenizer knows. Is the text column the right one?")
    described = [_read_phrases(runner, examples, name, phrases) for name, phrases in named.items()]
    labels = examples.labels[sample]
    sides = find_sides(clauses, labels, config.num_labels, model.problem_type, config.num_concepts, recipe, seed)
    topics = find_topics(clauses, sides, config.num_concepts, described, recipe, seed)

    used = sorted(set(topics.concept_sides))  # named concepts may leave no room for one on every side
    sides = replace(sides, probe=sides.probe[:, used], label_weights=sides.label_weights[used])
    config.concept_sides = [used.index(side) for side in topics.concept_sides]
    config.topic_layer = runner.frozen_depth
    config.reference_length = max(1, round(float(clauses.text_words.quantile(recipe.reference_quantile))))
    model.reset_head()
    config.concept_names[: len(named)] = named
    config.fixed_names = list(range(len(named)))
    with torch.no_grad():
        head = model.topics
        for parameter in head.parameters():
            parameter.zero_()
        head.word_gate.bias.fill_(recipe.first_gate_bias)
        head.side_scores.weight.copy_(sides.probe.T * recipe.first_side_spread)
        head.side_scores.bias.copy_(-sides.centre @ sides.probe * recipe.first_side_spread)
        head.sharpness.fill_(recipe.sharpness)
        head.centre.copy_(topics.centre)
        head.projection.copy_(topics.projection)
        head.prototypes.copy_(topics.prototypes)
        _start_classifier(model, examples, clauses, sides, recipe)


def _read_phrases(runner: Runner, examples: TokenizedTexts, name: str, phrases: list[str]) -> Clauses:
    table = table_from_dataset([{"text": phrase} for phrase in phrases or [name]])
    source = TokenizedTexts(read_texts(table, ["text"]), examples.tokenizer)
    clauses = read_clauses(runner, source, range(len(source)), name)
    if not len(clauses.words):
        raise InputError(f"The phrases of the seed concept {name!r} hold nothing but function words.")
    return clauses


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
