"""How `ConceptTrainer` saves and uploads: the model's own files, and nothing else unless asked."""

import json
from abc import abstractmethod
from dataclasses import asdict
from pathlib import Path
from typing import Any

from huggingface_hub import HfApi
from transformers import Trainer
from transformers.trainer_utils import PREFIX_CHECKPOINT_DIR, HubStrategy
from transformers.utils.hub import PushInProgress

from ..judging.protocol import Exemplar
from ..models.model_card import render_model_card

EXEMPLARS_NAME = "exemplars.json"
EXEMPLARS_FORMAT_VERSION = 1
REPORT_NAME = "report.html"
CARD_FIELDS = {"language": "language", "license": "license", "finetuned_from": "base_model", "dataset_tags": "datasets"}


class SharingTrainer(Trainer):
    """`Trainer` uploads all of `output_dir`, reports and pickled arguments included. This uploads a list of files."""

    concept_exemplars: dict[int, tuple[Exemplar, ...]]
    _model_files: list[str]

    @abstractmethod
    def _complete_checkpoint(self, folder: Path) -> None:
        """Add what a resumed run needs, before Trainer writes the state that marks the checkpoint as whole."""

    def _save(self, output_dir: str | None = None, state_dict: dict | None = None) -> None:
        # No training_args.bin: it is a pickle, and it would hold hub_token.
        if not self.args.should_save:
            return
        folder = Path(output_dir or self.args.output_dir)
        self._model_files = self.accelerator.unwrap_model(self.model).save_files(folder, state_dict=state_dict)
        if self.is_in_train and folder.name.startswith(f"{PREFIX_CHECKPOINT_DIR}-"):
            self._complete_checkpoint(folder)
        if self.concept_exemplars:
            exemplars = {concept: list(map(asdict, found)) for concept, found in self.concept_exemplars.items()}
            content = {"format_version": EXEMPLARS_FORMAT_VERSION, "exemplars": exemplars}
            partial = folder / f"_{EXEMPLARS_NAME}"
            partial.write_text(json.dumps(content, ensure_ascii=False), encoding="utf-8")
            partial.replace(folder / EXEMPLARS_NAME)

    def create_model_card(self, tags: str | list[str] | None = None, **details: Any) -> None:
        """Write README.md. `language`, `license`, `finetuned_from` and `dataset_tags` go into its metadata."""
        if not self.is_world_process_zero():
            return
        self.model.add_model_tags(tags or [])
        if self.model.config.training_summary is not None:
            given = {CARD_FIELDS[key]: value for key, value in details.items() if key in CARD_FIELDS and value}
            self.model.config.training_summary["card"] |= given
        Path(self.args.output_dir).mkdir(parents=True, exist_ok=True)
        Path(self.args.output_dir, "README.md").write_text(render_model_card(self.model), encoding="utf-8")

    def _upload(self, folder: str, message: str | None, **options: Any) -> Any:
        options = {"token": self.args.hub_token, "revision": self.args.hub_revision} | {
            name: value for name, value in options.items() if value is not None
        }
        return HfApi().upload_folder(repo_id=self.hub_model_id, folder_path=folder, commit_message=message, **options)

    def _upload_model(self, message: str | None, **options: Any) -> Any:
        texts = [EXEMPLARS_NAME, REPORT_NAME] if self.args.hub_push_training_texts else []
        return self._upload(self.args.output_dir, message, allow_patterns=[*self._model_files, *texts], **options)

    def push_to_hub(
        self,
        commit_message: str | None = "End of training",
        blocking: bool = True,
        token: str | None = None,
        revision: str | None = None,
        private: bool | None = None,
        **card_details: Any,
    ) -> Any:
        """As `Trainer.push_to_hub`. No training text is uploaded unless `hub_push_training_texts` is set."""
        self.callback_handler.on_push_begin(self.args, self.state, self.control)
        if self.hub_model_id is None:
            self.init_hf_repo(token=token, private=private)
        self._finish_current_push()
        self.create_model_card(**card_details)
        self.save_model(_internal_call=True)
        if not self.is_world_process_zero():
            return None
        return self._upload_model(commit_message, token=token, revision=revision, run_as_future=not blocking)

    def _push_from_checkpoint(self, checkpoint_folder: str) -> None:
        strategy = self.args.hub_strategy
        busy = self.push_in_progress is not None and not self.push_in_progress.is_done()
        if not self.is_world_process_zero() or strategy == HubStrategy.END or (busy and not self.args.hub_always_push):
            return
        self._finish_current_push()
        self.callback_handler.on_push_begin(self.args, self.state, self.control)
        self._save()
        message = f"Training in progress, step {self.state.global_step}"
        jobs = [self._upload_model(message, run_as_future=True)]
        if strategy in (HubStrategy.CHECKPOINT, HubStrategy.ALL_CHECKPOINTS):
            path = "last-checkpoint" if strategy == HubStrategy.CHECKPOINT else Path(checkpoint_folder).name
            jobs.append(
                self._upload(checkpoint_folder, f"{message}, checkpoint", path_in_repo=path, run_as_future=True)
            )
        self.push_in_progress: PushInProgress | None = PushInProgress(jobs)
