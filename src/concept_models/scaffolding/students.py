"""The models that learn to imitate a teacher. Each explains itself with its own attention."""

import copy
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from torch.nn import functional as F
from transformers import AutoModelForImageClassification, AutoModelForSequenceClassification

from ..errors import InputError
from ..models.modeling_concept import ConceptPreTrainedModel
from ..models.saving import find_tokenizer
from ..storage.fingerprints import model_fingerprint
from .attention import head_layout, head_scores
from .inputs import MaskedInputs
from .mixing import Mixer
from .teacher_reader import HEADS, TeacherReader

TINY = "tiny"
EMBEDDING_WIDTH = 128
HIDDEN_WIDTH = 64
DROPOUT = 0.2
SAMPLED_ROWS = 256
ROWS_PER_PASS = 64


class TinyStudent(nn.Module):
    """The quick student: each position sees its two neighbours, and attention pools the positions.

    It has one head. With more, one could follow the explanation while the others made the prediction.
    """

    def __init__(self, width: int, num_labels: int) -> None:
        super().__init__()
        self.project = nn.Linear(width, HIDDEN_WIDTH)
        self.neighbours = nn.Linear(3 * HIDDEN_WIDTH, HIDDEN_WIDTH)
        self.query = nn.Linear(HIDDEN_WIDTH, 1, bias=False)
        self.classifier = nn.Linear(HIDDEN_WIDTH, num_labels)

    def forward(self, inputs: MaskedInputs, explain: bool = False) -> tuple[torch.Tensor, torch.Tensor | None]:
        """Logits (batch, labels), and with `explain` its explanation's scores (batch, positions)."""
        mask = inputs.mask[..., None]
        states = self.project(inputs.tensors["embeddings"].to(self.project.weight.dtype)) * mask
        padded = F.pad(states, (0, 0, 1, 1))
        states = states + F.gelu(self.neighbours(torch.cat([padded[:, :-2], states, padded[:, 2:]], -1)))
        scores = self.query(states)  # (batch, positions, 1)
        pooled = (scores.masked_fill(~mask, -1e4).softmax(1) * states).sum(1)
        logits = self.classifier(F.dropout(pooled, DROPOUT, self.training))
        return logits, scores[..., 0] if explain else None


class TransformerStudent(nn.Module):
    """A transformers model as the student."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        layers, heads = head_layout(model)
        self.model, self.explainer = model.float().requires_grad_(True), Mixer({HEADS: layers * heads})
        model.set_attn_implementation("eager")
        # The maps come after their dropout, whose zeros would pass for very low scores.
        for name, module in model.named_modules():
            if "attention" in name.lower() or "attn" in name.lower():
                _drop_dropout(module)

    def forward(self, inputs: MaskedInputs, explain: bool = False) -> tuple[torch.Tensor, torch.Tensor | None]:
        output = self.model(**inputs.tensors, output_attentions=explain, return_dict=True)
        return output.logits, self.explainer({HEADS: head_scores(self.model, output, inputs)}) if explain else None


def _drop_dropout(module: nn.Module) -> None:
    if isinstance(module, nn.Dropout):
        module.p = 0.0
    for name, value in vars(module).items():
        if "dropout" in name and isinstance(value, float):
            setattr(module, name, 0.0)


@dataclass(frozen=True)
class StudentKind:
    """How to make fresh students, and what they read."""

    name: str
    make: Callable[[], nn.Module]
    translate: Callable[[MaskedInputs], MaskedInputs]  # from the teacher's inputs to theirs
    learning_rate: float
    identity: str


def tiny_students(teacher: TeacherReader, train: MaskedInputs) -> StudentKind:
    """They read the teacher's word or patch embeddings, frozen and cut to their main directions."""
    sample = train.take(range(min(SAMPLED_ROWS, len(train))))
    distinct = teacher.embed(sample)[sample.mask].unique(dim=0)  # or the commonest words would take every direction
    mean = distinct.mean(0)
    variances, directions = torch.linalg.eigh((distinct - mean).T @ (distinct - mean) / len(distinct))
    basis = directions[:, -EMBEDDING_WIDTH:] / variances[-EMBEDDING_WIDTH:].mean().clamp_min(1e-12).sqrt()

    def translate(inputs: MaskedInputs) -> MaskedInputs:
        embeddings = torch.zeros(*inputs.mask.shape, basis.shape[1], dtype=torch.half)
        for rows in torch.arange(len(inputs)).split(ROWS_PER_PASS):
            part = teacher.embed(inputs.take(rows.tolist()))
            embeddings[rows, : part.shape[1]] = ((part - mean) @ basis).half()
        real = {name: part for name, part in inputs.tensors.items() if name == "attention_mask"}
        return MaskedInputs({"embeddings": embeddings, **real}, inputs.mask)

    return StudentKind(TINY, lambda: TinyStudent(basis.shape[1], teacher.model.config.num_labels), translate, 3e-3, "")


def transformer_students(teacher: TeacherReader, student: Any) -> StudentKind:
    """Copies of `student`: a classifier, or the folder or Hub id of a pretrained model to make one from."""
    num_labels = teacher.model.config.num_labels
    if isinstance(student, str | os.PathLike):
        auto = AutoModelForImageClassification if teacher.reads_images else AutoModelForSequenceClassification
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)  # for the new head
            student = auto.from_pretrained(
                student,
                num_labels=num_labels,
                ignore_mismatched_sizes=True,
                use_safetensors=True,
                use_kernels=False,
                trust_remote_code=False,
            )
    if isinstance(student, ConceptPreTrainedModel) or student.main_input_name != teacher.model.main_input_name:
        raise InputError(
            f"The student must be a plain transformer for the same inputs, unlike {type(student).__name__}."
        )
    if student.config.num_labels != num_labels:
        raise InputError(f"The student has {student.config.num_labels} labels, and the teacher has {num_labels}.")
    if teacher.reads_images:
        if getattr(student.config, "patch_size", None) != teacher.model.config.patch_size:
            raise InputError(
                f"The student must have the teacher's patches, of {teacher.model.config.patch_size} pixels."
            )
    else:
        tokenizer = find_tokenizer(student.name_or_path) if student.name_or_path else None
        if student.config.vocab_size < len(teacher.processor) or (
            tokenizer is not None and tokenizer.get_vocab() != teacher.processor.get_vocab()
        ):
            raise InputError(
                "The student has another tokenizer than the teacher, so their explanations would not line up. "
                "Choose one with the teacher's tokenizer, or none for the default student."
            )
    name, identity = student.config.model_type, model_fingerprint(student)
    return StudentKind(name, lambda: TransformerStudent(copy.deepcopy(student)), lambda inputs: inputs, 5e-5, identity)
