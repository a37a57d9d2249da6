"""The teachers of the simulability benchmark, scaled to two cores. Each is trained once, and kept in `runs/`.

python benchmarks/teachers.py --data DIR imdb
"""

import tempfile
from pathlib import Path

import torch
import transformers
from common import MINILM, MULTILINGUAL, RUNS, parser
from datasets import Dataset
from transformers import (
    AutoImageProcessor,
    AutoModelForImageClassification,
    AutoModelForSequenceClassification,
    AutoTokenizer,
    Trainer,
    TrainingArguments,
)

from concept_models.data.labels import SINGLE_LABEL
from concept_models.training.fitting import fit_linear

TOKENS = 128
PIXELS = 98


def sample(folder: Path, rows: int) -> Dataset:
    return Dataset.from_parquet(str(folder / "train.parquet")).shuffle(seed=0).take(rows)


def fine_tune(encoder: str, rows: Dataset, columns: list[str], label: str, names: list[str], layers: int):
    """One epoch of the stock classifier, with only its top `layers` trainable."""
    tokenizer = AutoTokenizer.from_pretrained(encoder, model_max_length=TOKENS)
    model = AutoModelForSequenceClassification.from_pretrained(encoder, id2label=dict(enumerate(names)))
    for frozen in (model.base_model.embeddings, model.base_model.encoder.layer[:-layers]):
        frozen.requires_grad_(False)
    for module in model.base_model.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0.0  # one epoch cannot overfit, and dropout is slow on a CPU
    rows = rows.map(
        lambda batch: {**tokenizer(*(batch[name] for name in columns), truncation=True), "labels": batch[label]},
        batched=True,
        remove_columns=rows.column_names,
    )
    with tempfile.TemporaryDirectory() as folder:
        args = TrainingArguments(
            folder, num_train_epochs=1, learning_rate=3e-4, warmup_steps=0.1, per_device_train_batch_size=16,
            train_sampling_strategy="group_by_length", save_strategy="no", logging_steps=0.1, disable_tqdm=True,
        )  # fmt: skip
        Trainer(model, args, train_dataset=rows, processing_class=tokenizer).train()
    return model, tokenizer


def imdb(folder: Path):
    return fine_tune(MINILM, sample(folder, 3200), ["text"], "label", ["negative", "positive"], layers=3)


def mlqe_pe(folder: Path):
    return fine_tune(MULTILINGUAL, sample(folder, 2400), ["source", "translation"], "score", ["quality"], layers=3)


def cifar100(folder: Path):
    """A linear probe on DINOv2."""
    name, rows = "facebook/dinov2-small", sample(folder, 2000)
    size = {"size": {"shortest_edge": PIXELS}, "crop_size": {"height": PIXELS, "width": PIXELS}}
    processor = AutoImageProcessor.from_pretrained(name, **size)
    names = rows.features["label"].names
    model = AutoModelForImageClassification.from_pretrained(name, id2label=dict(enumerate(names)))
    features = []
    with model.classifier.register_forward_pre_hook(lambda _, given: features.append(given[0])), torch.no_grad():
        for batch in rows.iter(32):
            model(**processor(batch["image"], return_tensors="pt"))
    probe = fit_linear(torch.cat(features), torch.tensor(rows["label"][:]), len(names), SINGLE_LABEL, 0.01)
    model.classifier.load_state_dict(probe.state_dict())
    return model, processor


TEACHERS = {"imdb": imdb, "mlqe_pe": mlqe_pe, "cifar100": cifar100}


def teacher_folder(data: Path, name: str) -> Path:
    folder = RUNS / f"teacher_{name}"
    if not (folder / "config.json").exists():
        transformers.set_seed(0)
        model, processor = TEACHERS[name](data / name)
        processor.save_pretrained(folder)
        model.save_pretrained(folder)
    return folder


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("sets", nargs="+", choices=TEACHERS)
    options = arguments.parse_args()
    for name in options.sets:
        print(teacher_folder(options.data, name))
