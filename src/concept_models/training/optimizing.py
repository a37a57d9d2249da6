"""Learning rates for the encoder and for each part of the concept head."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from ..data.labels import MULTI_LABEL, REGRESSION
from ..inference.tokenized import TokenizedTexts
from ..models.modeling_concept import ConceptPreTrainedModel
from .arguments import ConceptTrainingArguments
from .recipes import DEFAULT, RECIPES

MULTI_LABEL_SCALE = 3  # a label rests on one or two concepts, whose weights must alone outweigh its bias
TYPICAL_TOKENS = 40


def encoder_learning_rate(model: ConceptPreTrainedModel, args: ConceptTrainingArguments) -> float:
    """One layer takes far larger steps than a whole encoder would, and a narrow layer larger ones than a wide one."""
    if args.learning_rate is not None:
        return args.learning_rate
    encoder = model.config.encoder
    layers = encoder.num_hidden_layers if args.trainable_layers == "all" else max(1, int(args.trainable_layers))
    return (
        RECIPES[args.recipe].encoder_rate * min(1, 384 / encoder.hidden_size) / min(layers, encoder.num_hidden_layers)
    )


def label_unit(model: ConceptPreTrainedModel, examples: TokenizedTexts) -> float:
    """The spread of a regression's values. Other tasks have no unit."""
    assert examples.labels is not None
    if model.problem_type != REGRESSION:
        return 1.0
    return float(examples.labels.double().var(0, correction=0).mean().sqrt()) or 1.0


@contextmanager
def in_standard_units(model: ConceptPreTrainedModel, examples: TokenizedTexts) -> Iterator[None]:
    """Give the classifier the gradients that it would have if the values had a spread of 1.

    Clipping and Adam's epsilon then act alike for prices and for probabilities, while the weights keep their unit.
    """
    unit = label_unit(model, examples)
    with ExitStack() as hooks:
        for parameter in model.classifier.parameters():
            hooks.enter_context(parameter.requires_grad_().register_hook(lambda gradient: gradient * unit))
        yield


@contextmanager
def with_coupled_sides(model: ConceptPreTrainedModel) -> Iterator[None]:
    """Let the concepts of one side learn their classifier weights partly together, since each alone has few texts."""
    if not model.config.shares_topics:
        yield
        return
    sides = torch.tensor(model.config.concept_sides)

    def share(gradient: torch.Tensor) -> torch.Tensor:
        places = sides.to(gradient.device)
        of_sides = torch.zeros_like(gradient).index_add_(1, places, gradient)
        return gradient.lerp(of_sides[:, places], DEFAULT.side_coupling)

    with model.classifier.weight.requires_grad_().register_hook(share):
        yield


def weight_scale(model: ConceptPreTrainedModel, examples: TokenizedTexts) -> float:
    """How large the classifier's weights must be. Activations grow with the texts, and a regression has a unit."""
    unit = label_unit(model, examples) / 3 if model.problem_type == REGRESSION else 1
    if model.problem_type == MULTI_LABEL:
        unit = MULTI_LABEL_SCALE
    return unit * min(1, TYPICAL_TOKENS / examples.lengths.mean().item())


def classifier_learning_rate(
    model: ConceptPreTrainedModel, examples: TokenizedTexts, args: ConceptTrainingArguments
) -> float:
    return args.head_learning_rate * RECIPES[args.recipe].classifier_speed * weight_scale(model, examples)


def freeze_unused(model: ConceptPreTrainedModel, args: ConceptTrainingArguments) -> None:
    """Leave out the parts of the head that these steps do not train."""
    if model.has_topics:
        unused = [model.topics.prototype_gates]
    elif args.recipe == DEFAULT.name:  # slots that were seeded, as in format 1, need no projections
        unused = [model.teacher, model.slots.query, model.slots.key]
    else:
        unused = [model.teacher, model.slots.prototype_gates]
    for part in unused:
        part.requires_grad_(False)


def parameter_groups(
    model: ConceptPreTrainedModel, examples: TokenizedTexts, args: ConceptTrainingArguments, decayed: set[str]
) -> list[dict[str, Any]]:
    """The encoder's group comes first, since Trainer logs the first group's rate."""
    unit = label_unit(model, examples)
    rates = {
        "classifier.": classifier_learning_rate(model, examples, args),
        "teacher.": args.head_learning_rate * unit,
        "slots.prototype": args.head_learning_rate,
        "topics.prototypes": args.head_learning_rate * (DEFAULT.prototype_speed if model.config.shares_topics else 1),
        "topics.": args.head_learning_rate * DEFAULT.gate_speed,
        "": encoder_learning_rate(model, args),
    }
    groups: dict[tuple[float, float], list] = {}
    for name, parameter in model.named_parameters():
        # A checkpoint in format 1 has the teacher in its optimizer, and resumes only into the same groups.
        if parameter.requires_grad or (name.startswith("teacher.") and args.recipe == DEFAULT.name):
            rate = next(rate for prefix, rate in rates.items() if name.startswith(prefix))
            # The decay is multiplied by the rate, which for the classifier holds the unit.
            decay = args.weight_decay / (unit if name.startswith("classifier.") else 1) if name in decayed else 0.0
            groups.setdefault((rate, decay), []).append(parameter)
    return [{"params": members, "lr": rate, "weight_decay": decay} for (rate, decay), members in groups.items()]


def follow_new_head(optimizer: torch.optim.Optimizer, model: ConceptPreTrainedModel) -> None:
    """A user's optimizer was made for the model's first head. The present one takes that head's place in it."""
    present = set(model.parameters())
    held = {parameter for group in optimizer.param_groups for parameter in group["params"]}
    encoder = set(model.base_model.parameters())
    new = [parameter for parameter in model.parameters() if parameter not in held and parameter not in encoder]
    for group in optimizer.param_groups:
        kept = [parameter for parameter in group["params"] if parameter in present]
        if len(kept) < len(group["params"]):
            group["params"], new = kept + new, []
