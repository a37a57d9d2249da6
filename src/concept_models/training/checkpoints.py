"""What a checkpoint needs, besides Trainer's own files, for a run to resume exactly."""

import dataclasses
import hashlib
import json
import os
from pathlib import Path

from safetensors import safe_open
from safetensors.torch import save_file

from ..errors import InputError
from ..models.configuration_concept import ConceptHeadConfig
from ..models.modeling_concept import ConceptPreTrainedModel
from .examples import Examples
from .seeding import Anchors

ANCHORS_NAME = "anchors.safetensors"
ANCHORS_FORMAT_VERSION = 1


def last_complete_checkpoint(output_dir: str | os.PathLike) -> str | None:
    """The newest checkpoint that was written to its end. Trainer writes its state last."""
    folders = [folder for folder in Path(output_dir).glob("checkpoint-*") if folder.name[11:].isdecimal()]
    for folder in sorted(folders, key=lambda folder: -int(folder.name[11:])):
        try:
            json.loads((folder / "trainer_state.json").read_bytes())
        except (OSError, ValueError):
            continue
        return str(folder)
    return None


def data_fingerprint(examples: Examples) -> str:
    digest = hashlib.sha256(examples.tokens["input_ids"].data)
    digest.update(examples.lengths.tobytes() + (b"" if examples.labels is None else examples.labels.numpy().tobytes()))
    return digest.hexdigest()


def save_anchors(folder: Path, anchors: Anchors | None, examples: Examples) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    metadata = {"format_version": str(ANCHORS_FORMAT_VERSION), "data": data_fingerprint(examples)}
    save_file(vars(anchors) if anchors else {}, folder / ANCHORS_NAME, metadata)


def load_anchors(folder: Path, examples: Examples) -> Anchors | None:
    if not (folder / ANCHORS_NAME).is_file():
        raise InputError(f"{folder} is not a checkpoint of ConceptTrainer: it has no {ANCHORS_NAME}.")
    with safe_open(folder / ANCHORS_NAME, "pt") as file:
        if int(file.metadata()["format_version"]) > ANCHORS_FORMAT_VERSION:
            raise InputError(f"{folder} was written by a later release. Upgrade concept-models.")
        if file.metadata()["data"] != data_fingerprint(examples):
            raise InputError(f"{folder} was trained on other data, so this run cannot resume from it.")
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    return Anchors(**tensors) if tensors else None


def restore_head_config(model: ConceptPreTrainedModel, folder: str | os.PathLike) -> None:
    """Trainer restores weights only, but seeding also settled the head's size and part of its configuration."""
    saved = json.loads((Path(folder) / "config.json").read_bytes())
    if saved["num_concepts"] != model.config.num_concepts:
        model.config.num_concepts = saved["num_concepts"]
        model._reset_head()
    for field in dataclasses.fields(ConceptHeadConfig):
        if field.name in ConceptHeadConfig.__annotations__:
            setattr(model.config, field.name, saved.get(field.name, field.default))
