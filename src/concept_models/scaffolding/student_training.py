"""Training one student, and the look-ahead step through which an explainer learns from it."""

import copy
from collections.abc import Callable, Mapping

import torch
from torch import nn
from torch.func import functional_call
from torch.nn import functional as F

from ..data.labels import MULTI_LABEL, REGRESSION, SINGLE_LABEL
from ..inference.batching import batches_by_length
from ..models.modeling_concept import task_loss
from ..progress import progress_bar
from .annotated import AnnotatedInputs
from .arguments import ScaffoldArguments
from .mixing import explanation_loss

Scorer = Callable[[Mapping[str, torch.Tensor]], torch.Tensor]  # signals -> an explanation's scores (batch, positions)


class SimulationTask:
    """How close a student's logits come to the teacher's predictions. All logits are (rows, labels)."""

    def __init__(self, problem_type: str, logits: torch.Tensor) -> None:
        self._problem_type = problem_type
        self._mean, self._spread = logits.mean(0), logits.std(0).clamp_min(1e-6)

    def predictions(self, logits: torch.Tensor) -> torch.Tensor:
        """All that a student is told: the label but not its probability, or the value in standard units."""
        if self._problem_type == REGRESSION:
            return (logits - self._mean.to(logits)) / self._spread.to(logits)
        return logits > 0 if self._problem_type == MULTI_LABEL else logits.argmax(-1)

    def loss(self, student: torch.Tensor, teacher: torch.Tensor) -> torch.Tensor:
        return task_loss(student, self.predictions(teacher), self._problem_type)

    def held_out_loss(self, student: torch.Tensor, teacher: torch.Tensor) -> torch.Tensor:
        """The simulation loss that an explainer learns from.

        A student of few examples is overconfident, and an explainer could lower `loss` just by blurring its attention.
        So its logits are first brought to the teacher's size. The target is the teacher's probabilities, which are less
        noisy than its labels.
        """
        teacher = self.predictions(teacher) if self._problem_type == REGRESSION else teacher
        if self._problem_type == SINGLE_LABEL:
            student, teacher = (logits - logits.mean(-1, keepdim=True) for logits in (student, teacher))
        student = student * teacher.norm() / student.norm().clamp_min(1e-9)
        if self._problem_type == SINGLE_LABEL:
            return F.cross_entropy(student, teacher.softmax(-1).to(student))
        return task_loss(
            student, teacher if self._problem_type == REGRESSION else teacher.sigmoid(), self._problem_type
        )

    def simulability(self, student: torch.Tensor, teacher: torch.Tensor) -> float:
        """The share of predictions that agree, or for a regression Pearson's r."""
        if self._problem_type == REGRESSION:
            return float(torch.cosine_similarity(student - student.mean(0), teacher - teacher.mean(0), dim=0).mean())
        return float((self.predictions(student) == self.predictions(teacher)).cpu().double().mean())


class StudentTraining:
    """One student's training, on the teacher's predictions and, if there is a `scorer`, its explanations."""

    def __init__(
        self, student: nn.Module, task: SimulationTask, scorer: Scorer | None, weight: float, rate: float
    ) -> None:
        self.student, self._task, self._scorer, self._weight = student, task, scorer, weight
        self.device = next(student.parameters()).device
        self._optimizer = torch.optim.AdamW(student.parameters(), rate)

    def loss(self, batch: AnnotatedInputs) -> torch.Tensor:
        logits, scores = self.student(batch.inputs, explain=self._scorer is not None)
        loss = self._task.loss(logits, batch.logits)
        if self._scorer is None:
            return loss
        return loss + self._weight * explanation_loss(self._scorer(batch.signals), scores, batch.inputs.mask)

    def step(self, batch: AnnotatedInputs) -> None:
        self._optimizer.zero_grad()
        self.loss(batch).backward(inputs=list(self.student.parameters()))
        self._optimizer.step()

    def look_ahead_loss(self, batch: AnnotatedInputs, held_out: AnnotatedInputs) -> torch.Tensor:
        """The simulation loss on `held_out` that one more step on `batch` would give, differentiable in the scorer.

        The step has the sizes that Adam would give each parameter now, held constant. The student is not changed.
        """
        parameters = {name: part for name, part in self.student.named_parameters() if part in self._optimizer.state}
        gradients = torch.autograd.grad(self.loss(batch), list(parameters.values()), create_graph=True)
        ahead = {
            name: part.detach() - self._step_sizes(part) * gradient
            for (name, part), gradient in zip(parameters.items(), gradients, strict=True)
        }
        logits, _ = functional_call(self.student, ahead, (held_out.inputs,))
        return self._task.held_out_loss(logits, held_out.logits)

    def _step_sizes(self, parameter: torch.Tensor) -> torch.Tensor:
        state, group = self._optimizer.state[parameter], self._optimizer.defaults
        second_moment = state["exp_avg_sq"] / (1 - group["betas"][1] ** float(state["step"]))
        # A parameter that has had no gradient yet, such as a rare word's embedding, would otherwise take a huge step.
        return group["lr"] / (second_moment.sqrt() + 0.01 * second_moment.sqrt().mean() + group["eps"])

    @torch.no_grad()
    def simulability(self, annotated: AnnotatedInputs) -> float:
        """Simulability. The student is given the inputs alone, never an explanation."""
        self.student.eval()
        logits = torch.zeros_like(annotated.logits)
        for rows in batches_by_length(annotated.inputs.lengths):
            logits[rows] = self.student(annotated.inputs.take(rows, self.device))[0].to(logits)
        return self._task.simulability(logits, annotated.logits)

    def run(
        self, train: AnnotatedInputs, validation: AnnotatedInputs, args: ScaffoldArguments, title: str,
        after_step: Callable[[AnnotatedInputs], None] | None = None,
    ) -> float:  # fmt: skip
        """Train until the validation simulability stops rising, leave the student at its best, and return that."""
        best, best_epoch, best_state = -float("inf"), 0, self.student.state_dict()
        with progress_bar(title, range(args.num_train_epochs), unit="epoch", disable=args.disable_tqdm) as epochs:
            for epoch in epochs:
                self.student.train()
                for rows in torch.randperm(len(train)).split(args.batch_size):
                    self.step(batch := train.take(rows.tolist(), self.device))
                    if after_step is not None:
                        after_step(batch)
                if (score := self.simulability(validation)) > best:
                    best, best_epoch, best_state = score, epoch, copy.deepcopy(self.student.state_dict())
                    epochs.set_postfix(validation=best)
                if epoch - best_epoch >= args.patience:
                    break
        self.student.load_state_dict(best_state)
        return best
