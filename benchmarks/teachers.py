"""The teachers of the simulability benchmark, scaled to two cores. Each is trained once, and kept in `runs/`.

As in the paper, a teacher predicts from a learned mix of all its layers. "imdb-concepts" is a concept model instead.
"""

import tempfile
from pathlib import Path

import torch
import transformers
from common import MINILM, MULTILINGUAL, RUNS, make_trainer
from datasets import Dataset, DatasetDict
from torch import nn
from transformers import (
    AutoImageProcessor,
    AutoTokenizer,
    BertModel,
    BertPreTrainedModel,
    Dinov2Model,
    Dinov2PreTrainedModel,
    Trainer,
    TrainingArguments,
)
from transformers import initialization as init
from transformers.modeling_outputs import SequenceClassifierOutput

from concept_models.data.labels import SINGLE_LABEL, Task
from concept_models.models.modeling_concept import task_loss
from concept_models.workflows.loading import load_trained

TOKENS = 96
PIXELS = 98
IMAGE_CLASSES = 20  # every fifth of the hundred
CONCEPT_TEACHER = "imdb-concepts"
CALIBRATION_ROWS = 200
TEACHER_ROWS = {"imdb": 2400, CONCEPT_TEACHER: 2400, "mlqe_pe": 2000, "cifar100": 1000}
TRAINED_LAYERS = 3


class LayerMix(nn.Module):
    """A linear head on a weighted mean of the first token's states."""

    def __init__(self, config) -> None:
        super().__init__()
        self.shares = nn.Parameter(torch.zeros(config.num_hidden_layers))
        self.linear = nn.Linear(config.hidden_size, config.num_labels)
        self._problem_type = "regression" if config.num_labels == 1 else None

    def forward(self, output, labels: torch.Tensor | None) -> SequenceClassifierOutput:
        firsts = torch.stack([states[:, 0] for states in output.hidden_states[1:]], 1)  # (batch, layers, hidden)
        logits = self.linear(self.shares.softmax(0) @ nn.functional.layer_norm(firsts, firsts.shape[-1:]))
        loss = None if labels is None else task_loss(logits, labels, self._problem_type)
        return SequenceClassifierOutput(loss=loss, logits=logits, attentions=output.attentions)


class _WithLayerMix:
    accepts_loss_kwargs = False

    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, LayerMix):
            init.zeros_(module.shares)
        else:
            super()._init_weights(module)

    def get_input_embeddings(self) -> nn.Module:
        return self.base_model.get_input_embeddings()


class MixedBertForSequenceClassification(_WithLayerMix, BertPreTrainedModel):
    def __init__(self, config) -> None:
        super().__init__(config)
        self.bert, self.mix = BertModel(config, add_pooling_layer=False), LayerMix(config)
        self.post_init()

    def forward(self, input_ids, attention_mask=None, token_type_ids=None, labels=None, output_attentions=None, **_):
        options = {"output_hidden_states": True, "output_attentions": output_attentions}
        return self.mix(self.bert(input_ids, attention_mask, token_type_ids, **options), labels)


class MixedDinov2ForImageClassification(_WithLayerMix, Dinov2PreTrainedModel):
    def __init__(self, config) -> None:
        super().__init__(config)
        self.dinov2, self.mix = Dinov2Model(config), LayerMix(config)
        self.post_init()

    def forward(self, pixel_values, labels=None, output_attentions=None, **_):
        options = {"output_hidden_states": True, "output_attentions": output_attentions}
        return self.mix(self.dinov2(pixel_values, **options), labels)


def load_rows(data: Path, name: str) -> tuple[Dataset, DatasetDict]:
    """The rows that the teacher learns from, and the splits for its students, which share none of them."""
    folder = data / name.removesuffix("-concepts")
    splits = DatasetDict(
        {s: Dataset.from_parquet(str(folder / f"{s}.parquet")) for s in ("train", "validation", "test")}
    )
    if name == "mlqe_pe":
        splits = splits.rename_columns({"source": "text", "translation": "text_pair", "score": "label"})
    if name == "cifar100":
        step = 100 // IMAGE_CLASSES
        splits = splits.filter(lambda label: label % step == 0, input_columns="label")
        splits = splits.map(lambda label: {"label": label // step}, input_columns="label")
    shuffled = splits["train"].shuffle(seed=0)
    splits["train"] = shuffled.skip(TEACHER_ROWS[name])
    return shuffled.take(TEACHER_ROWS[name]), splits


def fine_tune(model, rows: list[dict], epochs: int, rate: float, processor=None) -> None:
    backbone = model.base_model.requires_grad_(False)
    top = backbone.encoder.layer[-TRAINED_LAYERS:].requires_grad_(True)
    for module in backbone.modules():
        if isinstance(module, nn.Dropout):
            module.p = 0.0  # so few steps cannot overfit, and dropout is slow on a CPU
    groups = [
        {"params": top.parameters(), "lr": rate},
        {"params": model.mix.linear.parameters(), "lr": 2e-3},
        {"params": [model.mix.shares], "lr": 3e-2},
    ]
    with tempfile.TemporaryDirectory() as folder:
        args = TrainingArguments(
            folder, num_train_epochs=epochs, warmup_steps=0.1, per_device_train_batch_size=16, save_strategy="no",
            train_sampling_strategy="group_by_length" if processor else "random", logging_steps=0.2, disable_tqdm=True,
        )  # fmt: skip
        optimizers = (torch.optim.AdamW(groups, fused=True), None)
        Trainer(model, args, train_dataset=rows, processing_class=processor, optimizers=optimizers).train()


def train_concept_teacher(rows: Dataset) -> tuple:
    """By the default recipe, on as much of each review as the other teacher reads."""
    tokenizer = AutoTokenizer.from_pretrained(MINILM, model_max_length=TOKENS)

    def opening(text: str) -> dict[str, str]:
        offsets = tokenizer(text, truncation=True, return_offsets_mapping=True).offset_mapping
        return {"text": text[: max(end for _, end in offsets)]}

    parts = rows.map(opening, input_columns="text").train_test_split(CALIBRATION_ROWS, seed=0)
    task = Task(SINGLE_LABEL, tuple(rows.features["label"].names))
    trainer = make_trainer(DatasetDict(train=parts["train"], validation=parts["test"]), task, MINILM)
    trainer.train()
    return trainer.model, trainer.processing_class


def train_teacher(name: str, rows: Dataset) -> tuple:
    if name == CONCEPT_TEACHER:
        return train_concept_teacher(rows)
    if name == "cifar100":
        size = {"size": {"shortest_edge": PIXELS}, "crop_size": {"height": PIXELS, "width": PIXELS}}
        processor = AutoImageProcessor.from_pretrained("facebook/dinov2-small", **size)
        model = MixedDinov2ForImageClassification.from_pretrained("facebook/dinov2-small", num_labels=IMAGE_CLASSES)
        examples = [
            {"pixel_values": processor(r["image"], return_tensors="pt").pixel_values[0], "labels": r["label"]}
            for r in rows
        ]
        fine_tune(model, examples, epochs=2, rate=1e-4)
        return model, processor
    encoder, labels = (MINILM, 2) if name == "imdb" else (MULTILINGUAL, 1)
    tokenizer = AutoTokenizer.from_pretrained(encoder, model_max_length=TOKENS)
    model = MixedBertForSequenceClassification.from_pretrained(encoder, num_labels=labels)
    examples = [{**tokenizer(r["text"], r.get("text_pair"), truncation=True), "labels": r["label"]} for r in rows]
    fine_tune(model, examples, epochs=1, rate=3e-4, processor=tokenizer)
    return model, tokenizer


def load_teacher(data: Path, name: str) -> tuple:
    """The model, and its tokenizer or image processor."""
    folder = RUNS / f"teacher_{name}"
    if not (folder / "config.json").exists():
        transformers.set_seed(0)
        model, processor = train_teacher(name, load_rows(data, name)[0])
        processor.save_pretrained(folder)
        model.save_pretrained(folder)
    if name == CONCEPT_TEACHER:
        return load_trained(str(folder))
    if name == "cifar100":
        return MixedDinov2ForImageClassification.from_pretrained(folder), AutoImageProcessor.from_pretrained(folder)
    return MixedBertForSequenceClassification.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
