"""The ways to train. Each owns its start, its losses and its rates. docs/method.md gives the reasons.

A model's configuration keeps the constants that it was trained with.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from ..concepts.discovery.categories import find_categories
from ..concepts.discovery.context import ContextChoice, choose_context, context_advice
from ..concepts.discovery.keeping import add_sides
from ..concepts.discovery.seeding import discover_concepts, read_sample, silence_fillers
from ..concepts.discovery.settings import DiscoverySettings
from ..concepts.fitting import label_unit, weight_scale
from ..data.labels import REGRESSION
from ..errors import InputError
from ..inference.reader import ModelReader
from ..inference.tokenized import TokenizedTexts
from ..models.configuration_concept import DEFAULT_NUM_CONCEPTS, MAX_CONCEPTS
from ..models.modeling_concept import ConceptPreTrainedModel
from ..models.placement import send
from ..models.token_kinds import describe_vocabulary
from .arguments import ConceptTrainingArguments
from .losses import consistency_loss, distinctiveness_loss, rival_distinctiveness_loss
from .texts import TrainingTexts

TEXTS_PER_CONCEPT = 20

Terms = dict[str, tuple[float, torch.Tensor]]  # by name: the weight and the loss


def choose_num_concepts(texts: int, labels: int) -> int:
    """For the paper's recipe: twenty, or fewer for little data, but two for each label."""
    return min(MAX_CONCEPTS, max(min(DEFAULT_NUM_CONCEPTS, texts // TEXTS_PER_CONCEPT), 2 * labels, 4))


@dataclass(frozen=True)
class Recipe:
    """ECO-Concept as its authors train it, on slots."""

    name: str = "paper"
    encoder_rate: float = 2e-4  # the learning rate for one layer of width 384
    # Times head_learning_rate. The classifier has few inputs, so its weights must travel far.
    classifier_speed: float = 10

    def start(
        self, reader: ModelReader, texts: TrainingTexts, args: ConceptTrainingArguments, depth: int,
        cache: Callable[[], None],
    ) -> str | None:  # fmt: skip
        """Settle a new model's head and context. Returns any advice for the user.

        `cache` computes the first `depth` layers, for the context that the model has when it is called.
        """
        model, config = reader.model, reader.model.config
        if config.num_topics is not None:
            raise InputError("The paper's recipe has no topics. Give it num_concepts, not num_topics.")
        config.silent_token_ids = sorted({*config.silent_token_ids, *texts.tokenizer.all_special_ids})
        chosen = choose_num_concepts(len(texts.train), config.num_labels)
        if config.choose_num_concepts and chosen != config.num_concepts:
            config.num_concepts = chosen
            model.reset_head()
        config.choose_num_concepts, config.gated, config.sparse_softmax = False, False, "normmax"
        if model.problem_type == REGRESSION and texts.train.labels is not None:
            model.classifier.weight.data *= label_unit(model, texts.train)
            model.classifier.bias.data[:] = texts.train.labels.mean(0)
        cache()
        return None

    def unused(self, model: ConceptPreTrainedModel) -> list[nn.Module]:
        """The parts of the head that these steps do not train."""
        return [model.slots.prototype_gates]

    def encoder_learning_rate(self, model: ConceptPreTrainedModel, args: ConceptTrainingArguments) -> float:
        """One layer takes far larger steps than a whole encoder would, and a narrow one larger than a wide one."""
        if args.learning_rate is not None:
            return args.learning_rate
        every_layer, width = model.config.encoder.num_hidden_layers, model.config.encoder.hidden_size
        layers = every_layer if args.trainable_layers == "all" else max(1, int(args.trainable_layers))
        return self.encoder_rate * min(1, 384 / width) / min(layers, every_layer)

    def classifier_rate(
        self, model: ConceptPreTrainedModel, examples: TokenizedTexts, args: ConceptTrainingArguments
    ) -> float:
        return args.head_learning_rate * self.classifier_speed * weight_scale(model, examples)

    def head_speeds(self, model: ConceptPreTrainedModel) -> dict[str, float]:
        """Times head_learning_rate, by the start of a weight's name."""
        return {"slots.prototype": 1}

    def regularisers(
        self, model: ConceptPreTrainedModel, features: torch.Tensor, args: ConceptTrainingArguments
    ) -> Terms:
        """Eq. 3 and 4. features: (concepts, k, width)"""
        config = model.config
        live = sorted(set(config.live_concepts) - set(config.other_concepts)) or config.live_concepts
        features = features.index_select(0, send(torch.tensor(live), features.device))
        scale, apart = self._distinctiveness(config, live, features)
        return {
            "consistency_loss": (args.consistency_weight, consistency_loss(features)),
            "distinctiveness_loss": (args.distinctiveness_weight * scale, apart),
        }

    def _distinctiveness(self, config: Any, live: list[int], features: torch.Tensor) -> tuple[float, torch.Tensor]:
        return 1.0, distinctiveness_loss(features)


@dataclass(frozen=True)
class GatedRecipe(DiscoverySettings, Recipe):
    """The default recipe's constants. As it is, it trains the gated slots of a model in format 1."""

    name: str = "default"
    encoder_rate: float = 6e-4
    classifier_speed: float = 60
    gate_speed: float = 2.0  # times head_learning_rate
    # Times head_learning_rate. A prototype meets few of its own clauses in a batch, and would drift away from them.
    prototype_speed: float = 0.05
    # Times distinctiveness_weight. The two regularisers then pull equally hard; either alone drags the topics astray.
    rival_weight: float = 10.0
    gate_cost: float = 0.2  # of a word's attention, so that a word which says nothing gets none
    side_coupling: float = 0.3  # of a side's gradient in the classifier goes to each of its concepts

    def unused(self, model: ConceptPreTrainedModel) -> list[nn.Module]:
        return [model.slots.query, model.slots.key]  # slots that were seeded need no projections


class TopicRecipe(GatedRecipe):
    """The default recipe, whose concepts are topics on sides."""

    def start(
        self, reader: ModelReader, texts: TrainingTexts, args: ConceptTrainingArguments, depth: int,
        cache: Callable[[], None],
    ) -> str | None:  # fmt: skip
        model, config = reader.model, reader.model.config
        train, validation, named = texts.train, texts.validation, args.seed_concepts or {}
        if config.is_trained:  # a model of topics alone
            cache()
            sample = read_sample(reader, train, config.topic_layer, None, args.seed, model.topics.familiarity.cpu())
            add_sides(sample, args.seed).give_to(model)
            return None
        if len(named) > config.num_concepts and not config.choose_num_concepts:
            raise InputError(
                f"There are {len(named)} seed concepts, but the model has only {config.num_concepts} concepts."
            )
        categories = find_categories(train, validation, args.topic_column) if args.topic_column else None
        may_widen = config.context is None
        config.context, config.gated = config.context or "clause", True
        config.token_kinds = describe_vocabulary(train.tokenizer)
        silence_fillers(model, train, args.seed)
        cache()
        choice = ContextChoice(config.context)
        if validation is not None:
            choice = choose_context(reader, train, validation, depth, may_widen, args.seed)
        if choice.context != config.context:
            config.context = choice.context
            cache()
        # Lower layers know much less of topics. Topics alone keep to `depth`, since a classifier must not move them.
        topic_layer = max(depth, config.encoder.num_hidden_layers - 1) if config.has_labels else depth
        sample = read_sample(reader, texts.train, topic_layer, categories, args.seed)
        discover_concepts(sample, named, categories, args.seed).give_to(model)
        return context_advice(config.context, choice.cost, train.pairs is not None)

    def unused(self, model: ConceptPreTrainedModel) -> list[nn.Module]:
        return [model.topics.prototype_gates]

    def head_speeds(self, model: ConceptPreTrainedModel) -> dict[str, float]:
        prototype_speed = self.prototype_speed if model.config.shares_topics else 1
        return {"topics.prototypes": prototype_speed, "topics.": self.gate_speed}

    def _distinctiveness(self, config: Any, live: list[int], features: torch.Tensor) -> tuple[float, torch.Tensor]:
        sides = send(torch.tensor(config.concept_sides)[live], features.device)
        return self.rival_weight, rival_distinctiveness_loss(features, sides)


PAPER, DEFAULT = Recipe(), TopicRecipe()
RECIPES = {recipe.name: recipe for recipe in (DEFAULT, PAPER)}


def recipe_of(model: ConceptPreTrainedModel) -> Recipe:
    """A model whose head is settled can only go on by the recipe that made it."""
    if model.has_topics:
        return DEFAULT
    return GatedRecipe() if model.config.gated else PAPER
