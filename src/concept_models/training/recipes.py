"""The learning rates of the two recipes. docs/method.md gives the reasons."""

from dataclasses import dataclass

from ..concepts.fitting import weight_scale
from ..inference.tokenized import TokenizedTexts
from ..models.modeling_concept import ConceptPreTrainedModel
from .arguments import ConceptTrainingArguments


@dataclass(frozen=True)
class Recipe:
    name: str
    encoder_rate: float  # for one layer of width 384
    # Both times head_learning_rate. The classifier has few inputs, so its weights must travel far.
    classifier_speed: float
    head_speed: float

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


PAPER = Recipe("paper", encoder_rate=2e-4, classifier_speed=10, head_speed=1)
DEFAULT = Recipe("default", encoder_rate=6e-4, classifier_speed=60, head_speed=2)
RECIPES = {recipe.name: recipe for recipe in (DEFAULT, PAPER)}


def recipe_of(model: ConceptPreTrainedModel) -> Recipe:
    """A model whose head is settled can only go on by the recipe for that head."""
    return DEFAULT if model.has_topics or model.config.gated else PAPER  # format 1 gave the default recipe gated slots
