"""What `train`, `enhance` and `mimic` share: a run from a model and its data to a finished folder."""

import logging
import sys
from collections.abc import Mapping
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from typing import Any

import torch
from transformers import PrinterCallback, ProgressCallback, TrainerCallback, set_seed

from ..concepts.evidence import read_exemplars
from ..data.encoded import EncodedDataset
from ..data.loading import DataOptions
from ..devices import usual_device
from ..errors import DivergenceError, JudgeError
from ..metrics.basis import publish
from ..metrics.evaluation import Survey, measure
from ..progress import progress_bar
from ..reporting.overview import make_overview
from ..reporting.report import write_report
from ..reporting.summary import build_report
from ..storage.fingerprints import fingerprint, model_fingerprint
from ..storage.folders import EXEMPLARS_NAME, REPORT_NAME
from ..training.arguments import ConceptTrainingArguments
from ..training.checkpoints import last_complete_checkpoint
from ..training.processes import on_first_process
from ..training.sharing import write_model
from ..training.trainer import ConceptTrainer
from .loading import Loaded, load_trained
from .options import JudgeOptions, ModelOptions, Name, described_concepts, sort_options
from .output_folder import TRAINED_NAME, OutputFolder
from .run_identity import chosen_options, given_topics, rows_fingerprint

logger = logging.getLogger(__name__)


class _OneBar(TrainerCallback):
    """In place of Trainer's bars, and of the dictionaries that it prints."""

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        hidden = args.disable_tqdm or not state.is_world_process_zero
        self._bar = progress_bar("Training", total=state.max_steps, initial=state.global_step, disable=hidden)

    def on_step_end(self, *_: Any, **__: Any) -> None:
        self._bar.update()

    def on_train_end(self, *_: Any, **__: Any) -> None:
        self._bar.close()


@dataclass(frozen=True)
class RunOptions:
    given: dict[str, Any]  # every argument of the workflow, by its name
    overwrite: bool
    data: DataOptions
    judging: JudgeOptions
    model: ModelOptions
    args: ConceptTrainingArguments


def run_options(output: Name, overwrite: bool, options: dict[str, Any], **others: Any) -> RunOptions:
    """`others` are the arguments that the workflow takes by itself."""
    device, settled = usual_device(), {"output_dir": output, "disable_tqdm": False} | options
    settled["seed_concepts"] = described_concepts(options.get("seed_concepts")) or None
    if options.get("bf16") is None:
        has_bf16 = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
        settled["bf16"] = has_bf16 and not options.get("fp16")
    kinds = sort_options(settled, DataOptions, JudgeOptions, ModelOptions, ConceptTrainingArguments)
    return RunOptions(options | others, overwrite, *kinds)


class TrainingRun:
    """Everything is checked when it is made, before any long work. The folder changes only at the end."""

    def __init__(
        self, options: RunOptions, loaded: Loaded, splits: Mapping[str, EncodedDataset], lacks_labels: bool = False
    ) -> None:
        (model, tokenizer), args = loaded, options.args
        self._lacks_labels = lacks_labels
        self._options, self._args = options, args
        self._held_out_name = "test" if "test" in splits else "validation"
        self.held_out = splits[self._held_out_name]
        inputs = fingerprint(
            model_fingerprint(model if model.config.is_trained else model.base_model),
            tokenizer.backend_tokenizer.to_str(), splits["validation"].columns, splits["train"].probabilities,
            given_topics(args),
        )  # fmt: skip
        rows, given = rows_fingerprint(splits["train"], args.topic_column), options.given
        self._folder = folder = OutputFolder(
            args.output_dir, options.overwrite, [chosen_options(given), rows], inputs, given["model"]
        )
        try:
            self.judge = options.judging.make(output=folder.path)
        except JudgeError as error:
            raise JudgeError(f"{error}\nWith --judge none, the encoder names the topics.") from error
        if folder.trained_model:
            logger.info(f"The model for {folder.path} is trained already; going on from there.")
            model, tokenizer = load_trained(str(folder.trained_model))
        set_seed(args.seed)
        datasets = {"train_dataset": splits["train"], "eval_dataset": splits["validation"]}
        self.trainer = trainer = ConceptTrainer(
            model, args, processing_class=tokenizer, judge=self.judge,
            task_description=options.judging.task_description, **datasets,
        )  # fmt: skip
        if folder.trained_model:
            trainer.concept_exemplars = read_exemplars(folder.trained_model / EXEMPLARS_NAME)
        if self._are_default("logging_strategy", "logging_steps", "eval_strategy"):
            trainer.remove_callback(PrinterCallback)
            trainer.remove_callback(ProgressCallback)
            trainer.add_callback(_OneBar())
        trainer.accelerator.wait_for_everyone()  # every process has seen the folder as it was
        on_first_process(trainer.accelerator, folder.start)

    def _are_default(self, *names: str) -> bool:
        return all(getattr(self._args, name) == getattr(ConceptTrainingArguments, name) for name in names)

    @property
    def _awaits_judge(self) -> bool:
        """Slots meet their judge after training. Topics have met it before."""
        return self.judge is not None and not self.trainer.model.has_topics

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
        trainer.save_model(str(folder.path / TRAINED_NAME), _internal_call=True)

    def finish(self, enhances: bool = False) -> Survey | None:
        """Measure the model, and put it in the folder with its report. Only one process gets its survey."""
        if enhances or self._awaits_judge:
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
        model.config.summary["overview"] = make_overview(model, found, self.held_out.labels)
        report = build_report(model, found, self.held_out.labels, metrics, folder.path.absolute().name)
        with folder.replacing() as draft:
            write_model(model, trainer.concept_exemplars, trainer.notes, draft)
            write_report(report, draft / REPORT_NAME)
        if self._args.push_to_hub:
            trainer.push_to_hub()
        # Checkpoints that nobody asked for were for resuming.
        folder.finish(keep_checkpoints=not self._are_default("save_strategy", "save_steps", "save_total_limit"))
        logger.info(f"Saved the model in {folder.path}. Open {folder.path / REPORT_NAME} to see its concepts at work.")
        return found

    def _enhance(self) -> None:
        try:
            with redirect_stdout(sys.stderr):
                self.trainer.enhance()
        except JudgeError as error:
            if self.trainer.is_world_process_zero():
                with self._folder.replacing() as draft:
                    write_model(self.trainer.model, self.trainer.concept_exemplars, self.trainer.notes, draft)
            raise JudgeError(
                f"{error}\nThe model in {self._folder.path} is trained and usable, though its names are unchecked. "
                "Run the command again to go on from here."
            ) from error
