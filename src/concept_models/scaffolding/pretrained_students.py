"""The default student: a small pretrained transformer that reads the teacher's own tokens or patches.

Its layers are frozen, and run once for all the students. Each student learns to pool their states by attention.
On a few hundred examples that imitates a teacher better than fine-tuning the top layer does, in an eighth of the time.
"""

import logging
from functools import partial

import torch
from torch import nn
from torch.nn import functional as F
from transformers import AutoModel

from ..inference.batching import batches_by_length
from ..models.saving import find_tokenizer
from ..models.slot_attention import normalize
from ..storage.fingerprints import fingerprint, model_fingerprint
from .inputs import PIXELS, MaskedInputs
from .students import DROPOUT, HIDDEN_WIDTH, StudentKind
from .teacher_reader import TeacherReader
from .tensor_cache import TensorCache

logger = logging.getLogger(__name__)

# By the size of the teacher's vocabulary: that of BERT, of RoBERTa and of XLM-R.
TEXT_STUDENTS = {
    30_522: "sentence-transformers/all-MiniLM-L6-v2",
    50_265: "sentence-transformers/all-distilroberta-v1",
    250_002: "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
}
IMAGE_STUDENTS = {14: "facebook/dinov2-small", 16: "google/vit-base-patch16-224"}  # by the size of a patch
LEARNING_RATE = 3e-3
READ_LAYER = -2  # the last is shaped most by the task that the model was pretrained on


class PretrainedStudent(nn.Module):
    """It pools with one head. With more, one could follow the explanation while the others made the prediction."""

    def __init__(self, width: int, num_labels: int) -> None:
        super().__init__()
        self.query = nn.Sequential(nn.Linear(width, HIDDEN_WIDTH), nn.GELU(), nn.Linear(HIDDEN_WIDTH, 1, bias=False))
        self.classifier = nn.Linear(width, num_labels)

    def forward(self, inputs: MaskedInputs, explain: bool = False) -> tuple[torch.Tensor, torch.Tensor | None]:
        """Logits (batch, labels), and with `explain` its explanation's scores (batch, positions)."""
        states = inputs.tensors["states"].to(self.classifier.weight.dtype)  # (batch, positions, width)
        scores = self.query(states)[..., 0]
        pooled = scores.masked_fill(~inputs.mask, -1e4).softmax(1)[:, None] @ states
        logits = self.classifier(F.dropout(pooled[:, 0], DROPOUT, self.training))
        return logits, scores if explain else None


def _matching_name(teacher: TeacherReader) -> str | None:
    if teacher.reads_images:
        return IMAGE_STUDENTS.get(teacher.model.config.patch_size)
    name = TEXT_STUDENTS.get(len(teacher.processor))
    tokenizer = None if name is None else find_tokenizer(name)
    # Without a tokenizer, loading the model fails too, and says why.
    return name if tokenizer is None or tokenizer.get_vocab() == teacher.processor.get_vocab() else None


def pretrained_students(teacher: TeacherReader, train: MaskedInputs, cache: TensorCache) -> StudentKind | None:
    """`None` if no such model shares the teacher's inputs, or if it cannot be downloaded."""
    if (name := _matching_name(teacher)) is None:
        return None
    try:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)  # for a pooler that the checkpoint lacks
            backbone = AutoModel.from_pretrained(name, use_safetensors=True, use_kernels=False)
    except OSError:
        logger.warning(f"The student {name} cannot be downloaded, so the tiny student takes its place.")
        return None
    backbone = backbone.float().eval().to(teacher.model.device)
    identity, width = model_fingerprint(backbone), backbone.config.hidden_size
    options = {"interpolate_pos_encoding": True} if backbone.config.model_type == "vit" else {}

    @torch.no_grad()
    def encode(inputs: MaskedInputs) -> dict[str, torch.Tensor]:
        given = {key: part for key, part in inputs.tensors.items() if key in (PIXELS, "input_ids", "attention_mask")}
        states = backbone(**given, **options, output_hidden_states=True).hidden_states[READ_LAYER]
        return {"states": normalize(states[:, -inputs.mask.shape[1] :]).half()}  # without an image's class token

    def translate(inputs: MaskedInputs) -> MaskedInputs:
        states = torch.zeros(*inputs.mask.shape, width, dtype=torch.half)
        for rows in batches_by_length(inputs.lengths):
            part = inputs.take(rows, backbone.device)
            key = fingerprint(identity, READ_LAYER, part.tensors)
            found = cache.remember_states(key, partial(encode, part))["states"]
            states[rows, : found.shape[1]] = found
        real = {key: part for key, part in inputs.tensors.items() if key == "attention_mask"}
        return MaskedInputs({"states": states, **real}, inputs.mask)

    make = partial(PretrainedStudent, width, teacher.model.config.num_labels)
    return StudentKind(name, make, translate, LEARNING_RATE, identity)
