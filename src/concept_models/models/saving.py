"""Saving and uploading a whole model: weights, configuration, tokenizer, code and card."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from transformers import AutoTokenizer, PreTrainedTokenizerBase
from transformers.dynamic_module_utils import custom_object_save
from transformers.utils import logging
from transformers.utils.hub import hf_api

from .model_card import render_model_card

logger = logging.get_logger(__name__)


def find_tokenizer(name: str | os.PathLike, **hub: Any) -> PreTrainedTokenizerBase | None:
    try:
        tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False, **hub)
    except (OSError, ValueError):
        return None
    # From a folder with no tokenizer files, transformers makes a tokenizer that knows nothing but its special tokens.
    return tokenizer if len(tokenizer) > len(tokenizer.all_special_ids) else None


@contextmanager
def staged(target: Path, last: str = "config.json") -> Iterator[Path]:
    """A folder whose files move into `target` once all are written. `last`, which says what a folder is, moves last."""
    target.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="_saving-", dir=target) as staging:
        yield Path(staging)
        for file in sorted(Path(staging).iterdir(), key=lambda file: file.name == last):
            file.replace(target / file.name)


class SavingMixin:
    """`save_pretrained` and `push_to_hub` that leave a model which loads by itself, and never half of one."""

    config: Any
    name_or_path: str
    # `ConceptTrainer` sets this. Without it, the tokenizer is taken from where the model was loaded.
    _tokenizer: PreTrainedTokenizerBase | None = None

    def _write_files(self, folder: Path, **kwargs: Any) -> None:
        module, config_module = (type(part).__module__.rpartition(".")[2] for part in (self, self.config))
        custom_object_save(self, folder)
        self.config.auto_map = {
            "AutoConfig": f"{config_module}.{type(self.config).__name__}",
            "AutoModel": f"{module}.{type(self).__name__}",
            "AutoModelForSequenceClassification": f"{module}.{type(self).__name__}",
        }
        # Under a checkpoint's legacy names (LayerNorm.gamma), resuming would silently skip those weights.
        kwargs["save_original_format"] = False
        super().save_pretrained(folder, **kwargs)  # type: ignore[misc]
        if self._tokenizer is None and self.name_or_path:
            self._tokenizer = find_tokenizer(self.name_or_path)
        if self._tokenizer is None:
            logger.warning("This model came without a tokenizer. Save yours in the same folder.")
        else:
            self._tokenizer.save_pretrained(folder)
        (folder / "README.md").write_text(render_model_card(self), encoding="utf-8")

    def save_files(self, target: Path, **kwargs: Any) -> list[str]:
        """Save the model in `target`, and return the names of its files."""
        with staged(target) as staging:
            self._write_files(staging, **kwargs)
            files = list(staging.iterdir())
        for weights in target.glob("model*.safetensors*"):
            if not kwargs.get("variant") and weights.name not in {file.name for file in files}:
                weights.unlink()  # shards of an earlier save would be loaded in place of the new weights
        return [file.name for file in files]

    def save_pretrained(
        self, save_directory: str | os.PathLike, is_main_process: bool = True, push_to_hub: bool = False, **kwargs: Any
    ) -> None:
        """As `PreTrainedModel.save_pretrained`, with the tokenizer, the model's code and a model card."""
        if not is_main_process:
            return
        target = Path(save_directory)
        hub = {key: kwargs.pop(key) for key in ("token", "private", "commit_message", "create_pr") if key in kwargs}
        repo_id = kwargs.pop("repo_id", target.absolute().name)
        self.save_files(target, **kwargs)
        if push_to_hub:
            self.push_to_hub(repo_id, **hub)

    def push_to_hub(
        self,
        repo_id: str,
        *,
        private: bool | None = None,
        token: bool | str | None = None,
        max_shard_size: int | str = "50GB",
        tags: list[str] | None = None,
        **commit_options: Any,
    ) -> str:
        """Upload what `save_pretrained` writes, and nothing else. No training text is among it.

        `commit_message`, `commit_description`, `revision` and `create_pr` are passed to `HfApi.upload_folder`.
        """
        self.add_model_tags(tags or [])  # type: ignore[attr-defined]
        repo_id = hf_api().create_repo(repo_id, private=private, token=token, exist_ok=True).repo_id
        with tempfile.TemporaryDirectory() as staging:
            self._write_files(Path(staging), max_shard_size=max_shard_size)
            return hf_api().upload_folder(repo_id=repo_id, folder_path=staging, token=token, **commit_options)
