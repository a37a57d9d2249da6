"""What the workflows that make a model share: their options, and a run from its data to a finished folder."""

import logging
import sys
from collections.abc import Mapping
from contextlib import redirect_stdout
from dataclasses import dataclass, fields, replace
from typing import Any

import torch
from transformers import PrinterCallback, ProgressCallback, TrainerCallback, set_seed

from ..concepts.evidence import read_exemplars
from ..data.codebook import read_codebook, read_examples
from ..data.columns import require_column
from ..data.encoded import EncodedDataset
from ..data.labelling import label_settings
from ..data.labels import Task, category_names
from ..data.loading import DataOptions
from ..devices import usual_device
from ..errors import DivergenceError, JudgeError
from ..metrics.basis import publish
from ..metrics.evaluation import Survey, measure
from ..progress import progress_bar
from ..reporting.overview import make_overview
from ..reporting.summary import build_report
from ..storage.fingerprints import fingerprint, model_fingerprint
from ..storage.folders import EXEMPLARS_NAME, REPORT_NAME
from ..training.arguments import ConceptTrainingArguments
from ..training.checkpoints import last_complete_checkpoint
from ..training.new_model import choose_encoder
from ..training.processes import on_first_process
from ..training.recipes import recipe_of
from ..training.trainer import ConceptTrainer
from .loading import Loaded, load_trained, load_untrained
from .options import JudgeOptions, Name, described_concepts, sort_options
from .output_folder import TRAINED_NAME, OutputFolder

logger = logging.getLogger(__name__)

# A run may resume with other values for the options that begin so. The last two count by what they hold.
NOT_IDENTITY = (
    *(field.name for field in fields(JudgeOptions)),
    *("hub_", "push_to_hub", "resume_", "logging_", "disable_tqdm", "codebook", "examples"),
)


@dataclass(frozen=True)
class ModelOptions:
    num_concepts: int | None = None
    num_topics: int | None = None
    context: str | None = None
    max_length: int | None = None


class RunOptions:
    """A workflow's keywords, checked and sorted. `source` is the encoder or the model that the run starts from."""

    def __init__(self, source: Name | None, output: Name, overwrite: bool, options: dict[str, Any]) -> None:
        self._source, self._overwrite = source, overwrite
        # Those at their defaults are left out, so that a run is the same one whether or not they are spelled out.
        self._settings = {
            name: value
            for name, value in options.items()
            if not name.startswith(NOT_IDENTITY) and value != getattr(ConceptTrainingArguments, name, None)
        }
        settled = {"output_dir": output, "disable_tqdm": False} | options
        settled["seed_concepts"] = described_concepts(options.get("seed_concepts")) or None
        if options.get("bf16") is None:
            has_bf16 = usual_device().type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
            settled["bf16"] = has_bf16 and not options.get("fp16")
        kinds = DataOptions, JudgeOptions, ModelOptions, ConceptTrainingArguments
        self.data, self.judging, self._model, self.args = sort_options(settled, *kinds)

    def new_model(self, rows: EncodedDataset, task: Task, **settings: Any) -> Loaded:
        """On the encoder that was named, or else on one for the language of these rows."""
        set_seed(self.args.seed)
        settings |= vars(self._model) | label_settings(task)
        settings["window_length"] = settings.pop("max_length")
        return load_untrained(choose_encoder(self._source, rows.inputs["text"]), **settings)

    def open_folder(self, loaded: Loaded, rows: EncodedDataset, *other_inputs: Any) -> OutputFolder:
        """The output folder, which resumes only a run that had the same options, model, rows and given topics."""
        (model, tokenizer), args = loaded, self.args
        if args.topic_column:
            rows = rows.with_categories(require_column(rows.table, args.topic_column))
        self._read_given_topics([*model.config.topic_names, *category_names(rows.categories or ())])
        settings = [self._settings, model.problem_type, fingerprint(rows.columns, rows.categories)]
        start = model_fingerprint(model if model.config.is_trained else model.base_model)
        inputs = fingerprint(start, tokenizer.backend_tokenizer.to_str(), args.codebook, args.examples, *other_inputs)
        return OutputFolder(args.output_dir, self._overwrite, settings, inputs, self._source)

    def _read_given_topics(self, other_names: list[str]) -> None:
        """Put what the files hold in the place of their names.

        A mistake in them then shows before any long work, and they may lie in the folder that the run replaces.
        """
        args = self.args
        if args.codebook is not None:
            args.codebook = read_codebook(args.codebook)
        if args.examples is not None:
            names = [*(entry.name for entry in args.codebook or ()), *(args.seed_concepts or ()), *other_names]
            args.examples = read_examples(args.examples, names)


class _OneBar(TrainerCallback):
    """In place of Trainer's bars, and of the dictionaries that it prints."""

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        hidden = args.disable_tqdm or not state.is_world_process_zero
        self._bar = progress_bar("Training", total=state.max_steps, initial=state.global_step, disable=hidden)

    def on_step_end(self, *_: Any, **__: Any) -> None:
        self._bar.update()

    def on_train_end(self, *_: Any, **__: Any) -> None:
        self._bar.close()


class TrainingRun:
    """Everything is checked when it is made, before any long work. The folder changes only at the end."""

    def __init__(
        self, options: RunOptions, loaded: Loaded, splits: Mapping[str, EncodedDataset], lacks_labels: bool = False
    ) -> None:
        (model, tokenizer), args = loaded, options.args
        self._args, self._lacks_labels = args, lacks_labels
        self._held_out_name = "test" if "test" in splits else "validation"
        self.held_out = splits[self._held_out_name]
        train, validation = splits["train"], splits["validation"]
        self._folder = folder = options.open_folder(loaded, train, train.probabilities, validation.columns)
        try:
            self.judge = options.judging.make(output=folder.path)
        except JudgeError as error:
            raise JudgeError(f"{error}\nWith --judge none, the encoder names the topics.") from error
        if folder.trained_model:
            logger.info(f"The model for {folder.path} is trained already; going on from there.")
            model, tokenizer = load_trained(str(folder.trained_model))
        set_seed(args.seed)
        self.trainer = trainer = ConceptTrainer(
            model, args, train_dataset=train, eval_dataset=validation, processing_class=tokenizer, judge=self.judge,
            task_description=options.judging.task_description,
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
        trainer, folder, model = self.trainer, self._folder, self.trainer.model
        awaits_judge = self.judge is not None and recipe_of(model, self._args).judges_afterwards
        if enhances or awaits_judge:
            self._enhance()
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
        report = build_report(model, found, self.held_out.labels, metrics, folder.name)
        folder.save(model, trainer.concept_exemplars, trainer.notes, report)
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
                self._folder.save(self.trainer.model, self.trainer.concept_exemplars, self.trainer.notes)
            raise JudgeError(
                f"{error}\nThe model in {self._folder.path} is trained and usable, though its names are unchecked. "
                "Run the command again to go on from here."
            ) from error
