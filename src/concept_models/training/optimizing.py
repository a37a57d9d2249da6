"""Learning rates for the encoder and for each part of the concept head."""

from typing import Any

from ..data.labels import MULTI_LABEL, REGRESSION
from ..models.modeling_concept import ConceptPreTrainedModel
from .arguments import ConceptTrainingArguments
from .examples import Examples

# The classifier has few inputs, and its weights must travel far further than a prototype's.
CLASSIFIER_SPEED = {"default": 60, "paper": 10}
ENCODER_RATE = {"default": 6e-4, "paper": 2e-4}  # for one layer of width 384
MULTI_LABEL_SPEED = 3  # a label rests on one or two concepts, whose weights must alone outweigh its bias
TYPICAL_TOKENS = 40


def default_learning_rate(model: ConceptPreTrainedModel, args: ConceptTrainingArguments) -> float:
    """One layer takes far larger steps than a whole encoder would, and a narrow layer larger ones than a wide one."""
    encoder = model.config.encoder
    layers = encoder.num_hidden_layers if args.trainable_layers == "all" else max(1, int(args.trainable_layers))
    return ENCODER_RATE[args.recipe] * min(1, 384 / encoder.hidden_size) / min(layers, encoder.num_hidden_layers)


def classifier_learning_rate(
    model: ConceptPreTrainedModel, examples: Examples, args: ConceptTrainingArguments
) -> float:
    """Activations grow with the length of the texts, and a regression's weights with the unit of its labels."""
    assert examples.labels is not None
    unit = float(examples.labels.std(correction=0)) / 3 if model.problem_type == REGRESSION else 1
    if model.problem_type == MULTI_LABEL:
        unit = MULTI_LABEL_SPEED
    return (
        args.head_learning_rate
        * CLASSIFIER_SPEED[args.recipe]
        * unit
        * min(1, TYPICAL_TOKENS / examples.lengths.mean().item())
    )


def parameter_groups(
    model: ConceptPreTrainedModel, examples: Examples, args: ConceptTrainingArguments, decayed: set[str]
) -> list[dict[str, Any]]:
    """The encoder's group comes first, since Trainer logs the first group's rate."""
    assert examples.labels is not None
    unit = float(examples.labels.std(correction=0)) if model.problem_type == REGRESSION else 1
    rates = {
        "classifier.": classifier_learning_rate(model, examples, args),
        "teacher.": args.head_learning_rate * unit,
        "slots.prototype": args.head_learning_rate,
    }
    groups: dict[tuple[float | None, float], list] = {}
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            rate = next((rate for prefix, rate in rates.items() if name.startswith(prefix)), args.learning_rate)
            groups.setdefault((rate, args.weight_decay if name in decayed else 0.0), []).append(parameter)
    return [{"params": members, "lr": rate, "weight_decay": decay} for (rate, decay), members in groups.items()]
