"""The loss of one training step, as named terms."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.nn import functional as F

from ..data.labels import MULTI_LABEL, REGRESSION, SINGLE_LABEL
from ..models.modeling_concept import task_loss
from .arguments import ConceptTrainingArguments
from .examples import Examples
from .losses import anchor_loss, balance_loss, consistency_loss, distinctiveness_loss, importance
from .processes import GlobalBatch
from .runner import Runner
from .seeding import Anchors

# The default recipe's fixed settings; docs/method.md says what each is for.
TOKEN_DROPOUT = 0.25
MULTI_LABEL_TOKEN_DROPOUT = 0.05  # one word often decides a label, which is then wrong without it
MOST_MULTI_LABEL_WEIGHT = 3.0
GATE_COST = 0.3
FILLER_COST = 4.0  # how much more than a content word a likely filler pays for its attention
BALANCE_WEIGHT = 0.1
FINAL_ANCHOR_SHARE = 0.3  # the anchor's weight falls to this part of itself by the last step
FEW_TEXTS = 5000  # with fewer, the labels are soon learned by heart and pull concepts off topic, so anchors hold harder
# With more, the risk is to underfit. By twice as many, a single-label task has moved to these.
PLENTY_TOKEN_DROPOUT = 0.1
PLENTY_DISTILLATION = 4.0  # times distillation_weight

Terms = dict[str, tuple[float, torch.Tensor]]  # by name: the weight and the loss


def task_scale(labels: torch.Tensor, problem_type: str) -> float:
    """What brings a task's loss to the size of a cross-entropy, whatever the labels' unit or rarity."""
    if problem_type == REGRESSION:
        return 1 / float(labels.var(0, correction=0).mean().clamp_min(1e-12))
    if problem_type == MULTI_LABEL:
        return 1 / float(F.binary_cross_entropy(labels.mean(0).expand_as(labels), labels).clamp_min(1e-3))
    return 1.0


def regularisers(features: torch.Tensor, live: list[int], args: ConceptTrainingArguments) -> Terms:
    return {
        "consistency_loss": (args.consistency_weight, consistency_loss(features[live])),
        "distinctiveness_loss": (args.distinctiveness_weight, distinctiveness_loss(features[live])),
    }


class Objective:
    """Eq. 7, plus the default recipe's terms when there are `anchors`."""

    def __init__(
        self, runner: Runner, examples: Examples, anchors: Anchors | None, args: ConceptTrainingArguments,
        label_loss: Callable[[Any, torch.Tensor], torch.Tensor], batch: GlobalBatch,
    ) -> None:  # fmt: skip
        assert examples.labels is not None
        self._runner, self._examples, self._anchors, self._args = runner, examples, anchors, args
        self._label_loss, self._batch = label_loss, batch
        self._task_scale = task_scale(examples.labels, runner.model.problem_type)
        plenty = min(1, max(0, len(examples) / FEW_TEXTS - 1)) if runner.model.problem_type == SINGLE_LABEL else 0
        self._token_dropout = TOKEN_DROPOUT + plenty * (PLENTY_TOKEN_DROPOUT - TOKEN_DROPOUT)
        self._distillation_weight = args.distillation_weight * (1 + plenty * (PLENTY_DISTILLATION - 1))
        if anchors is not None and runner.model.problem_type == MULTI_LABEL:
            # The loss is a mean over the labels, so each alone would be too weak beside the anchor.
            self._task_scale *= min(MOST_MULTI_LABEL_WEIGHT, examples.labels.shape[1] ** 0.5)
            self._token_dropout = MULTI_LABEL_TOKEN_DROPOUT
        self._special = torch.tensor(examples.tokenizer.all_special_ids)

    def __call__(self, model: nn.Module, inputs: dict[str, torch.Tensor], progress: float) -> tuple[Terms, Any]:
        """`model` is the runner's model as Trainer wraps it; `progress` runs from 0 to 1 over the training."""
        plain, layers = self._runner.model, self._runner.layers
        labels, indices = inputs.pop("labels"), inputs.pop("example").tolist()
        states = self._runner.cached_states(self._examples, indices)
        if layers is not None:
            layers.drop_dropout()
            if self._anchors is not None and not self._args.activation_checkpointing:  # which needs training mode
                plain.base_model.eval()  # token dropout takes dropout's place, and the step is a seventh faster
            if states is None and self._runner.can_skip:
                with self._runner.autocast():
                    states = layers.compute(inputs)  # one path with and without the cache, so that they agree
        lengths = inputs["attention_mask"].sum(1)
        if self._anchors is not None:
            topics = torch.cat([self._anchors.topics[self._examples.place(index)] for index in indices])
            inputs["topics"] = torch.zeros_like(inputs["input_ids"])
            inputs["topics"][inputs["attention_mask"].bool()] = topics.to(inputs["topics"])
            if self._batch.largest(lengths) <= plain.config.window_length:  # or a long text's windows would move
                inputs, states = self._drop_tokens(inputs, states)
        anchored = inputs.pop("topics", None)
        with self._runner.skipping(states):
            output = model(**inputs, features_top_k=self._args.top_k, return_dict=True)

        if anchored is not None:
            # Activations are sums, so what the dropped tokens would have added is made up for.
            kept = inputs["attention_mask"].sum(1).clamp(1, plain.config.reference_length)
            growth = (lengths.clamp(max=plain.config.reference_length) / kept)[:, None]
            output["logits"] = plain.classifier.bias + (output.logits - plain.classifier.bias) * growth
        whole, labels = self._batch.join_output(output, self._args.top_k), self._batch.join(labels)
        terms = {"task_loss": (self._task_scale, self._label_loss(whole, labels))}
        terms |= regularisers(whole.concept_features, plain.config.live_concepts, self._args)
        if anchored is not None:
            tokens = {name: self._batch.join(inputs[name], 1) for name in ("input_ids", "attention_mask")}
            terms |= self._recipe_terms(whole, tokens, self._batch.join(anchored, 1), labels, progress)
        return terms, output

    def _drop_tokens(
        self, inputs: dict[str, torch.Tensor], states: torch.Tensor | None
    ) -> tuple[dict[str, torch.Tensor], torch.Tensor | None]:
        """Remove random tokens above the frozen layers. It curbs overfitting, and shortens the step."""
        ids, real = inputs["input_ids"], inputs["attention_mask"].bool()
        kept = real & ((self._batch.random(ids) >= self._token_dropout) | torch.isin(ids, self._special.to(ids)))
        order = torch.argsort(~kept, dim=1, stable=True)[:, : max(1, int(kept.sum(1).max()))]
        packed = {name: values.gather(1, order) for name, values in (inputs | {"attention_mask": kept.long()}).items()}
        return packed, None if states is None else states[kept[real]]

    def _recipe_terms(
        self, output: Any, inputs: dict[str, torch.Tensor], topics: torch.Tensor, labels: torch.Tensor, progress: float
    ) -> Terms:
        assert self._anchors is not None
        model, ids = self._runner.model, inputs["input_ids"]
        weights = model._token_weights(ids, inputs["attention_mask"])  # (batch, tokens)
        gates = output.concept_attention.sum(1) / weights.clamp_min(1e-6)
        costs = 1 + FILLER_COST * self._anchors.doubt.to(ids.device)[ids]
        affinity = self._anchors.affinity.to(ids.device)[topics]
        firmness = min(3, max(1, FEW_TEXTS / len(self._examples)) ** 0.5)
        anchor_weight = self._args.anchor_weight * firmness * (1 - (1 - FINAL_ANCHOR_SHARE) * progress)
        teacher = output.teacher_logits.float()
        teacher_loss = task_loss(teacher, labels, model.problem_type)
        # A teacher that does worse than the concepts, as it does early on and with little data, would hold them back.
        trust = (task_loss(output.logits, labels, model.problem_type) / (teacher_loss + 1e-9)).detach().clamp(
            max=1
        ) ** 4
        return {
            "anchor_loss": (anchor_weight, anchor_loss(output.concept_scores, affinity, gates.detach())),
            "gate_loss": (GATE_COST, (gates * costs).sum() / weights.count_nonzero().clamp_min(1)),
            "balance_loss": (
                BALANCE_WEIGHT,
                balance_loss(importance(output.concept_activations, model.contribution_weights()[0])),
            ),
            "teacher_loss": (self._distillation_weight * self._task_scale, teacher_loss),
            "distillation_loss": (
                self._distillation_weight * self._task_scale,
                trust * _distillation_loss(output.logits, teacher.detach(), model.problem_type),
            ),
        }


def _distillation_loss(logits: torch.Tensor, teacher: torch.Tensor, problem_type: str) -> torch.Tensor:
    if problem_type == SINGLE_LABEL:
        return F.kl_div(logits.log_softmax(-1), teacher.softmax(-1), reduction="batchmean")
    return task_loss(logits, teacher.sigmoid() if problem_type == MULTI_LABEL else teacher, problem_type)
