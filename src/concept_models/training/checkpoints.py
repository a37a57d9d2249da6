"""What a checkpoint needs, besides Trainer's own files, for a run to resume exactly."""

import json
import os
from pathlib import Path

from ..errors import InputError
from ..inference.tokenized import TokenizedTexts
from ..models.configuration_concept import ConceptHeadConfig, head_settings
from ..models.modeling_concept import ConceptPreTrainedModel
from ..storage.fingerprints import fingerprint
from ..storage.folders import GITIGNORE_NAME, RUN_NAME, read_config
from ..storage.writing import is_draft

STATE_NAME = "trainer_state.json"
RUN_FORMAT_VERSION = 5  # raise it whenever the method changes, since half of each would be neither
HEAD_SHAPE = (
    "num_concepts",
    "concept_sides",
    "side_names",
    "num_prototypes",
    "concept_prototypes",
    "topic_layer",
    "topic_sharpness",
)


def find_checkpoints(output_dir: str | os.PathLike) -> list[Path]:
    """The newest first."""
    folders = [folder for folder in Path(output_dir).glob("checkpoint-*") if folder.name[11:].isdecimal()]
    return sorted(folders, key=lambda folder: -int(folder.name[11:]))


def is_own_checkpoint(folder: Path) -> bool:
    """Whether `ConceptTrainer` wrote it, or had just begun to."""
    names = {path.name for path in folder.glob("*") if path.exists() and not is_draft(path)}
    is_whole = STATE_NAME in names and "concept_format_version" in read_config(folder)
    return folder.is_dir() and (is_whole or RUN_NAME in names or names <= {GITIGNORE_NAME})


def last_complete_checkpoint(output_dir: str | os.PathLike) -> str | None:
    """The newest checkpoint that was written to its end. Trainer writes its state last."""
    for folder in find_checkpoints(output_dir):
        try:
            json.loads((folder / STATE_NAME).read_bytes())
        except (OSError, ValueError):
            continue
        return str(folder)
    return None


def data_fingerprint(examples: TokenizedTexts) -> str:
    labels = b"" if examples.labels is None else examples.labels.numpy().tobytes()
    return fingerprint(examples.tokens["input_ids"].tobytes(), examples.lengths.tobytes(), labels)


def record_data(folder: Path, examples: TokenizedTexts) -> None:
    record = {"format_version": RUN_FORMAT_VERSION, "data": data_fingerprint(examples)}
    (folder / RUN_NAME).write_text(json.dumps(record), encoding="utf-8")


def from_another_release(folder: Path, how_to_restart: str) -> InputError:
    return InputError(
        f"{folder} holds an unfinished run of another release, which this one cannot resume. "
        f"Its checkpoints still open as models. Finish it with that release, or {how_to_restart}."
    )


def check_data(folder: Path, examples: TokenizedTexts) -> None:
    if not (folder / STATE_NAME).is_file() or not is_own_checkpoint(folder):
        raise InputError(f"{folder} is not a whole checkpoint of ConceptTrainer.")
    record = json.loads((folder / RUN_NAME).read_bytes()) if (folder / RUN_NAME).is_file() else {}
    if record.get("format_version") != RUN_FORMAT_VERSION:
        raise from_another_release(folder, "train again without resume_from_checkpoint")
    if record["data"] != data_fingerprint(examples):
        raise InputError(f"{folder} was trained on other data, so this run cannot resume from it.")


def restore_head_config(model: ConceptPreTrainedModel, folder: Path) -> None:
    """Trainer restores weights only, but discovery also settled the head's shape and part of its configuration."""
    saved, config = json.loads((folder / "config.json").read_bytes()), model.config
    settings = {name: saved.get(name, getattr(ConceptHeadConfig, name)) for name in head_settings(config)}
    if any(settings[name] != getattr(config, name) for name in HEAD_SHAPE):
        config.update(settings)
        model.reset_head()
    config.update(settings)
    config.complete()
