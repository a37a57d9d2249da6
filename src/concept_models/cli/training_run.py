"""What `train`, `enhance`, `mimic` and `demo` share: a run from a model and its data to a finished folder."""

import argparse
import json
import logging
import sys
from collections.abc import Mapping
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any

from transformers import PrinterCallback, ProgressCallback, TrainerCallback, set_seed

from ..concepts.evidence import write_exemplars
from ..data.columns import require_column
from ..data.encoded import EncodedDataset
from ..errors import DivergenceError, JudgeError
from ..metrics.basis import publish
from ..metrics.evaluation import Survey, measure
from ..progress import progress_bar
from ..reporting.overview import make_overview
from ..reporting.report import write_report
from ..reporting.summary import build_report
from ..reporting.terminal import print_metrics, print_model
from ..storage.fingerprints import fingerprint, model_fingerprint
from ..storage.folders import EXEMPLARS_NAME, REPORT_NAME
from ..storage.training_rows import write_rows
from ..training.arguments import ConceptTrainingArguments
from ..training.checkpoints import last_complete_checkpoint
from ..training.processes import on_first_process
from ..training.trainer import ConceptTrainer
from .models import Loaded, load_trained
from .options import make_judge
from .output_folder import TRAINED_NAME, OutputFolder

logger = logging.getLogger(__name__)

# These do not change the result, so a run may resume with other values for them.
NOT_IDENTITY = ("output", "overwrite", "judge", "base_url", "task_description", "highlight_model", "max_requests",
                "max_total_tokens", "hub_", "push_to_hub", "resume_", "logging_", "disable_tqdm", "json")  # fmt: skip
# Later than the first release, whose unfinished runs must resume.
LATER_OPTIONS = ("context", "sheet", "ignore", "num_topics", "topic_column", "keep")
BATCH_ROWS = 1000


class _OneBar(TrainerCallback):
    """In place of Trainer's bars, and of the dictionaries that it prints."""

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        hidden = args.disable_tqdm or not state.is_world_process_zero
        self._bar = progress_bar("Training", total=state.max_steps, initial=state.global_step, disable=hidden)

    def on_step_end(self, *_: Any, **__: Any) -> None:
        self._bar.update()

    def on_train_end(self, *_: Any, **__: Any) -> None:
        self._bar.close()


def _settings(options: argparse.Namespace, train: EncodedDataset) -> list[Any]:
    settings = {key: value for key, value in vars(options).items() if not key.startswith(NOT_IDENTITY)}
    settings = {key: value for key, value in settings.items() if value is not None or key not in LATER_OPTIONS}
    # The rounds come after training, and know their own state. This was the first release's default.
    if settings["enhancement_rounds"] == ConceptTrainingArguments.enhancement_rounds:
        settings["enhancement_rounds"] = 3
    starts = range(0, len(train), BATCH_ROWS)
    batches = ({name: cells[at : at + BATCH_ROWS] for name, cells in train.columns.items()} for at in starts)
    categories = (
        [train.table.columns[require_column(train.table, options.topic_column)]] if options.topic_column else []
    )
    return [settings, fingerprint(*(json.dumps(batch).encode() for batch in batches), *categories)]


class TrainingRun:
    """Everything is checked when it is made, before any long work. The folder changes only at the end."""

    def __init__(
        self, options: argparse.Namespace, args: ConceptTrainingArguments, loaded: Loaded,
        splits: Mapping[str, EncodedDataset], lacks_labels: bool = False,
    ) -> None:  # fmt: skip
        model, tokenizer = loaded
        self._lacks_labels = lacks_labels
        self._options, self._args = options, args
        self._held_out_name = "test" if "test" in splits else "validation"
        self.held_out = splits[self._held_out_name]
        inputs = fingerprint(
            model_fingerprint(model if model.config.training_summary else model.base_model),
            tokenizer.backend_tokenizer.to_str(), splits["validation"].columns, splits["train"].probabilities,
        )  # fmt: skip
        settings = _settings(options, splits["train"])
        self._folder = folder = OutputFolder(options.output_dir, options.overwrite, settings, inputs, options.model)
        try:
            self.judge = make_judge(options)
        except JudgeError as error:
            raise JudgeError(f"{error}\nWith --judge none, the concepts are named from their key phrases.") from error
        if folder.trained_model:
            logger.info(f"The model for {folder.path} is trained already; going on from there.")
            model, tokenizer = load_trained(str(folder.trained_model))
        set_seed(args.seed)
        datasets = {"train_dataset": splits["train"], "eval_dataset": splits["validation"]}
        self.trainer = trainer = ConceptTrainer(model, args, processing_class=tokenizer, **datasets)
        if self._are_default("logging_strategy", "logging_steps", "eval_strategy"):
            trainer.remove_callback(PrinterCallback)
            trainer.remove_callback(ProgressCallback)
            trainer.add_callback(_OneBar())
        trainer.accelerator.wait_for_everyone()  # every process has seen the folder as it was
        on_first_process(trainer.accelerator, folder.start)

    def _are_default(self, *names: str) -> bool:
        return all(getattr(self._args, name) == getattr(ConceptTrainingArguments, name) for name in names)

    def train(self) -> None:
        trainer, folder = self.trainer, self._folder
        if folder.trained_model:
            return
        checkpoint = self._args.resume_from_checkpoint
        if checkpoint := checkpoint or (last_complete_checkpoint(folder.path) if folder.resumes else None):
            logger.info(f"Resuming from {checkpoint}.")
        try:
            with redirect_stdout(sys.stderr):  # Trainer prints its logs
                trainer.train(checkpoint)
        except DivergenceError:
            on_first_process(trainer.accelerator, folder.abandon)
            raise
        if self.judge is not None:
            trainer.save_model(str(folder.path / TRAINED_NAME), _internal_call=True)

    def finish(self) -> Survey | None:
        """Enhance the model, measure it, and put it in the folder with its report. Only one process gets its survey."""
        self._enhance()
        trainer, folder, model = self.trainer, self._folder, self.trainer.model
        trainer.accelerator.wait_for_everyone()
        if not trainer.is_world_process_zero():
            return None
        if self._lacks_labels:  # its own predictions stood in, and say nothing of its quality
            model.config.forget_results()
            self.held_out = replace(self.held_out, labels=None)
        found, metrics = measure(model, trainer.processing_class, self.held_out.columns, self.held_out.imitates)
        assert found.basis is not None
        publish(model, self._held_out_name, metrics, found.basis)
        model.config.training_summary["overview"] = make_overview(model, found, self.held_out.labels)
        report = build_report(model, found, self.held_out.labels, metrics, folder.path.absolute().name)
        with folder.replacing() as draft:
            self._write_model(draft)
            write_report(report, draft / REPORT_NAME)
        if self._args.push_to_hub:
            trainer.push_to_hub()
        # Checkpoints that nobody asked for were for resuming.
        folder.finish(keep_checkpoints=not self._are_default("save_strategy", "save_steps", "save_total_limit"))
        logger.info(f"Saved the model in {folder.path}. Open {folder.path / REPORT_NAME} to see its concepts at work.")
        return found

    def _enhance(self) -> None:
        if self.judge is None:
            return
        try:
            with redirect_stdout(sys.stderr):
                self.trainer.enhance(self.judge, self._options.task_description)
        except JudgeError as error:
            if self.trainer.is_world_process_zero():
                with self._folder.replacing() as draft:
                    self._write_model(draft)
            raise JudgeError(
                f"{error}\nThe model in {self._folder.path} is trained and usable, though its names are unchecked. "
                "Run the command again to go on from here."
            ) from error

    def _write_model(self, folder: Path) -> None:
        self.trainer.model.write_files(folder)
        write_rows(self.trainer.model, folder)
        if self.trainer.concept_exemplars:
            write_exemplars(self.trainer.concept_exemplars, folder / EXEMPLARS_NAME)

    def print_results(self) -> None:
        model = self.trainer.model
        print_model(model)
        print()
        print_metrics(model.config.training_summary["metrics"])
