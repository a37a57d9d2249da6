"""Training the prototypes and the classifier towards a judge's highlights (Eq. 10)."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence
from tqdm.auto import trange

from ...data.tokenizing import Words
from ...explaining.evidence import Passage
from ...judging.protocol import Span
from ...models.modeling_concept import ConceptPreTrainedModel, task_loss
from ..arguments import ConceptTrainingArguments
from ..examples import Examples
from ..losses import comprehensibility_loss, importance
from ..objective import regularisers, task_scale
from ..optimizing import classifier_learning_rate

TOKENS_PER_STEP = 4096
TEXTS_PER_STEP = 64
# This phase starts from a trained classifier, which should follow the prototypes and not wander off.
CLASSIFIER_SLOWDOWN = 0.1
SMALLEST_UNIT = 0.02


@dataclass(frozen=True)
class Target:
    """A judge's highlights for one concept on one training example."""

    example: int
    concept: int
    highlights: torch.Tensor  # (tokens,) from 0 to 1
    judged: torch.Tensor  # (tokens,) true inside the passage that the judge read
    unit: float = 1.0  # the attention that a highlight of 1 stands for

    @classmethod
    def from_spans(cls, example: int, concept: int, words: Words, passage: Passage, spans: Sequence[Span]) -> "Target":
        inside = np.array(passage.words)
        starts, ends = (words.spans[inside, 1:] - passage.offset).T
        of_word = np.zeros(len(words) + 1, dtype=np.float32)  # the last place is for tokens outside every word
        for start, end, weight in spans:
            touched = inside[(starts < end) & (ends > start)]
            of_word[touched] = np.maximum(of_word[touched], np.clip(weight, 0, 1))
        return cls(
            example,
            concept,
            torch.from_numpy(of_word[words.of_token]),
            torch.from_numpy(np.isin(words.of_token, inside)),
        )


def trained_parameters(model: ConceptPreTrainedModel) -> dict[str, nn.Parameter]:
    return {
        name: parameter
        for name, parameter in model.named_parameters()
        if name.startswith(("slots.prototype", "topics.prototype", "classifier."))
    }


@torch.no_grad()
def _at_own_strength(
    model: ConceptPreTrainedModel, states: dict[int, torch.Tensor], targets: Sequence[Target]
) -> list[Target]:
    """Give each target the concept's present peak attention in its passage as its unit.

    A judge says which words belong, not how much they matter. A gate seldom opens fully, so a target of 1 would mostly
    teach a concept to be louder, and errors in absolute terms would be too small to count beside the task's loss.
    Without gates the peak is about 1, and the loss is the paper's.
    """

    def peak(target: Target) -> float:
        attention = model.attend(states[target.example].to(model.device, model.dtype))[:, target.concept].cpu()
        return max(SMALLEST_UNIT, float(attention[target.judged].max()))

    return [replace(target, unit=peak(target)) for target in targets]


def train_to_highlights(
    model: ConceptPreTrainedModel, examples: Examples, states: dict[int, torch.Tensor], targets: Sequence[Target],
    free: list[int], args: ConceptTrainingArguments, round_number: int,
) -> dict[str, float]:  # fmt: skip
    """Run one round's steps on the token `states` of some examples, and return the mean of each loss.

    Only the `free` concepts' prototypes move. Half of each batch has highlights; the other half is drawn from all the
    examples, and carries the task's loss, which strong exemplars alone would skew.
    """
    assert examples.labels is not None
    by_example = defaultdict(list)
    for target in _at_own_strength(model, states, targets):
        by_example[target.example].append(target)
    random = np.random.default_rng([args.seed, round_number])
    half = int(np.clip(TOKENS_PER_STEP // examples.lengths.mean(), 4, TEXTS_PER_STEP)) // 2
    prototypes = [parameter for name, parameter in trained_parameters(model).items() if ".prototype" in name]
    parameters = [*prototypes, *model.classifier.parameters()]
    classifier_rate = CLASSIFIER_SLOWDOWN * classifier_learning_rate(model, examples, args)
    # Without weight decay, and with moments that start at zero, a row whose gradient is always zero never moves.
    optimizer = torch.optim.Adam(prototypes, args.head_learning_rate)
    optimizer.add_param_group({"params": model.classifier.parameters(), "lr": classifier_rate})
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, args.enhancement_steps)
    frozen = [concept for concept in range(model.config.num_concepts) if concept not in free]
    scale, means = task_scale(examples.labels, model.problem_type), defaultdict[str, float](float)
    everything, highlighted = sorted(states), sorted(by_example)

    for parameter in parameters:
        parameter.requires_grad_(True)
    for _ in trange(args.enhancement_steps, desc=f"Round {round_number}", leave=False, disable=args.disable_tqdm):
        plain = random.choice(everything, half).tolist()
        batch = plain + (random.choice(highlighted, half).tolist() if highlighted else [])
        inputs = examples.inputs(batch, model.device)
        tokens = pad_sequence([states[index] for index in batch], batch_first=True).to(model.device, model.dtype)
        output = model.classify_for_training(tokens, inputs, args.top_k)
        terms = {
            "task_loss": (
                scale,
                task_loss(output["logits"][:half], examples.labels[plain].to(model.device), model.problem_type),
            ),
            **regularisers(model, output["concept_features"], args),
            "comprehensibility_loss": (
                args.comprehensibility_weight,
                _comprehensibility(model, inputs, output, [by_example.get(index, []) for index in batch], half),
            ),
        }
        optimizer.zero_grad()
        torch.stack([weight * term for weight, term in terms.values()]).sum().backward(inputs=parameters)
        for parameter in prototypes:
            if parameter.grad is not None:  # the paper's recipe has no gates
                parameter.grad[frozen] = 0
        optimizer.step()
        schedule.step()
        for name, (_, term) in terms.items():
            means[name] += term.item() / args.enhancement_steps
    optimizer.zero_grad()
    return dict(means)


def _comprehensibility(
    model: ConceptPreTrainedModel, inputs: dict[str, torch.Tensor], output: dict[str, torch.Tensor],
    targets: list[list[Target]], plain: int,
) -> torch.Tensor:  # fmt: skip
    """Eq. 9 for a batch whose first `plain` texts are a random draw, and so give the importances."""
    weights = model.token_weights(inputs)[:, None]  # (batch, 1, tokens)
    attention = output["concept_attention"] / weights.clamp_min(1e-6)  # as it was before the scaling for length
    highlights, judged = torch.zeros(attention.shape), torch.zeros(attention.shape, dtype=torch.bool)
    units = torch.ones(*attention.shape[:2], 1)
    for row, found in enumerate(targets):
        for target in found:
            units[row, target.concept] = target.unit
            highlights[row, target.concept, : len(target.judged)] = target.highlights
            judged[row, target.concept, : len(target.judged)] = target.judged
    importances = importance(output["concept_activations"][:plain], model.contribution_weights()[0])
    return comprehensibility_loss(
        attention / units.to(attention),
        highlights.to(attention),
        judged.to(attention.device) & (weights > 0),
        importances,
    )
