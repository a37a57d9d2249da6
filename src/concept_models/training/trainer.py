"""`ConceptTrainer`."""

import copy
import logging
import weakref
from collections import defaultdict
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.utils.data import SequentialSampler
from transformers import DataCollatorWithPadding, EvalPrediction, PreTrainedTokenizerBase, default_data_collator
from transformers.trainer_optimizer import is_optimizer_factory
from transformers.trainer_utils import TrainOutput

from ..concepts.discovery.asides import Aside, announce, find_asides
from ..concepts.discovery.categories import measure_categories
from ..concepts.discovery.context import context_advice
from ..concepts.discovery.sides import label_matrix, name_sides, side_weights
from ..concepts.discovery.starting import start_concepts
from ..concepts.evidence import gather_evidence
from ..concepts.naming import prune, record_descriptions
from ..concepts.relevance import fit_relevance
from ..concepts.wording import fit_wording
from ..data.encoded import EncodedDataset
from ..data.labelling import DatasetEncoder, task_of
from ..data.labels import SINGLE_LABEL, unmeasured_labels
from ..data.loading import DataOptions
from ..data.tables import listing
from ..errors import DivergenceError, InputError
from ..inference.clause_table import find_clauses
from ..inference.frozen_cache import CACHE_FOLDER, remove_cache_file
from ..inference.ignoring import as_trained, ignored_share
from ..inference.present_code import use_present_code
from ..inference.reader import Runner
from ..inference.reading import batches_by_length
from ..inference.tokenized import LengthGroupedSampler, TokenizedTexts, require_start_token
from ..judging.local_judge import LocalJudge
from ..judging.protocol import Judge
from ..metrics.basis import find_basis, publish
from ..metrics.task import task_metrics
from ..models.modeling_concept import ConceptPreTrainedModel, task_loss
from ..storage.training_rows import known_rows, record_rows
from . import checkpoints
from .arguments import ConceptTrainingArguments
from .enhancement.comprehension import trained_parameters
from .enhancement.rounds import Enhancement, Round
from .objective import Objective
from .optimizing import (
    encoder_learning_rate,
    follow_new_head,
    freeze_unused,
    in_standard_units,
    parameter_groups,
    with_coupled_sides,
)
from .processes import GlobalBatch, on_first_process
from .recipes import PAPER, RECIPES
from .sharing import SharingTrainer

logger = logging.getLogger(__name__)

# A batch with more tokens than this, padding included, is trained on in parts.
MAX_STEP_TOKENS = 16_384
# What enhance changes in the configuration.
DESCRIPTIONS = (
    "concept_names", "concept_name_scores", "concept_words", "concept_importances", "concept_thresholds",
    "concept_shares", "topic_names", "training_summary", "concept_remarks", "concept_topics", "merged_concepts",
)  # fmt: skip


class ConceptTrainer(SharingTrainer):
    """A `Trainer` that discovers concepts and names them.

    Data sets may be raw (a text column and a label column) or tokenized. `processing_class`, the tokenizer, is
    required. Without `compute_metrics`, evaluation reports the task's usual metrics.

    Attributes:
        concept_exemplars: After `train` or `enhance`, the ten passages that activate each concept most, by its id.
    """

    args: ConceptTrainingArguments
    compute_metrics: Any
    data_collator: Any
    processing_class: Any

    def __init__(
        self, model: Any = None, args: ConceptTrainingArguments | None = None, *others: Any, **kwargs: Any
    ) -> None:
        if args is not None and not isinstance(args, ConceptTrainingArguments):
            raise InputError(f"ConceptTrainer takes ConceptTrainingArguments, not {type(args).__name__}.")
        if hasattr(model, "peft_config"):
            raise InputError("ConceptTrainer does not train PEFT models. To train few weights, set trainable_layers.")
        self._ready = False
        super().__init__(model, args or ConceptTrainingArguments(), *others, **kwargs)
        if not isinstance(self.processing_class, PreTrainedTokenizerBase):
            raise InputError("ConceptTrainer needs the model's tokenizer as processing_class.")
        self.loss_is_scaled_for_ga = False  # every loss here is a mean
        self.compute_metrics = self.compute_metrics or (None if self.args.batch_eval_metrics else self._task_metrics)
        if self.data_collator is default_data_collator:  # it cannot pad, and the examples here are stored unpadded
            self.data_collator = DataCollatorWithPadding(self.processing_class)
        self.concept_exemplars = {}
        self._checkpoint: Path | None = None  # that the present call of `train` resumes from
        self._context_cost: float | None = None
        self._terms: dict[str, list[torch.Tensor]] = defaultdict(list)
        self._given_tokenizer = self.processing_class
        self._asides: list[Aside] = []
        self._ignored_shares: dict[str, float] = {}
        self._adopt(self.model)
        self._ready = True

    def _adopt(self, model: ConceptPreTrainedModel, may_set_aside: bool = True) -> None:
        """Fit a model to the data's labels, and check the data, before any long work."""
        if not hasattr(model.config, "concept_names"):
            raise InputError(f"ConceptTrainer trains concept models, not {type(model).__name__}.")
        self.model = use_present_code(model)
        show_progress = self.is_local_process_zero() and not self.args.disable_tqdm
        self._runner = Runner(model, self.args.trainable_layers, show_progress, self.accelerator)
        self._known: list[tuple[Any, TokenizedTexts]] = []
        args = self.args
        columns = DataOptions(
            args.text_column, args.text_pair_column, args.label_column, topic_column=args.topic_column
        )
        self._encode = DatasetEncoder(model, columns)
        encoded = None if self.train_dataset is None else self._encode.for_training(self.train_dataset)
        if args.label_smoothing_factor and encoded is not None and model.problem_type != SINGLE_LABEL:
            raise InputError(f"label_smoothing_factor is for a single label, and this task is {model.problem_type}.")
        if patterns := list(dict.fromkeys([*(model.config.ignored_patterns or ()), *(args.ignore or ())])):
            model.config.ignored_patterns = patterns
        is_new = model.config.training_summary is None and not model.has_topics
        if may_set_aside and is_new and patterns:
            model.config.ignores_once = True
            texts = encoded.inputs.get("text") if encoded else None
            self._ignored_shares = {pattern: ignored_share(texts, pattern) for pattern in patterns if texts}
        if may_set_aside and is_new and args.recipe != PAPER.name and encoded and "text" in encoded.inputs:
            self._set_aside(encoded)
        self._adopt_tokenizer(model)
        if encoded is not None:
            if args.ignore and "text" not in encoded.inputs:
                raise InputError("ignore needs raw texts, and this data set is tokenized already.")
            if model.config.frames_texts and "text" not in encoded.inputs:
                require_start_token(encoded, self.processing_class)
            self._known.append((self.train_dataset, TokenizedTexts(encoded, self.processing_class)))
            for dataset in self._eval_datasets():
                self._examples(dataset)

    def _set_aside(self, train: EncodedDataset) -> None:
        config = self.model.config
        targets = label_matrix(torch.tensor(train.labels), config.num_labels, self.model.problem_type).numpy()
        self._asides = asides = find_asides(
            train.inputs["text"], targets, self.args.keep or (), config.ignored_patterns or ()
        )
        config.aside_patterns = [aside.pattern for aside in asides if not aside.is_evidence]

    def _adopt_tokenizer(self, model: ConceptPreTrainedModel) -> None:
        given = self._given_tokenizer
        self.processing_class = as_trained(given, model.config)
        if given.pad_token is None and getattr(self.data_collator, "tokenizer", None) is given:
            self.data_collator = DataCollatorWithPadding(self.processing_class)
        model.adopt_tokenizer(self.processing_class)

    @property
    def _recipe_args(self) -> ConceptTrainingArguments:
        """A model that the paper's recipe made can only go on by it."""
        if self.model.config.training_summary is None or self.model.config.gated:
            return self.args
        args = copy.copy(self.args)
        args.recipe = PAPER.name
        return args

    def call_model_init(self, trial: Any = None) -> nn.Module:
        model = super().call_model_init(trial)
        if self._ready:
            self._adopt(model)
            self._restore_head()
        return model

    def _task_metrics(self, prediction: EvalPrediction) -> dict[str, float]:
        parts = prediction.predictions, prediction.label_ids
        logits, labels = parts if self.args.eval_do_concat_batches else map(np.concatenate, parts)
        return task_metrics(logits, labels, self.model.problem_type)

    # Data

    def _eval_datasets(self) -> list[Any]:
        given = self.eval_dataset
        return list(given.values()) if isinstance(given, dict) else [] if given is None else [given]

    def _validation_examples(self) -> TokenizedTexts | None:
        """The first evaluation data set, if it has labels."""
        first = next(map(self._examples, self._eval_datasets()), None)
        return first if first is not None and first.labels is not None else None

    def _examples(self, dataset: Any) -> TokenizedTexts:
        if found := [examples for known, examples in self._known if known is dataset]:
            return found[0]
        examples = TokenizedTexts(self._encode(dataset), self.processing_class)
        if any(dataset is own for own in (self.train_dataset, *self._eval_datasets())):
            self._known.append((dataset, examples))
        return examples

    def _get_dataloader(
        self, dataset: Any, description: str, batch_size: int, sampler_fn: Any = None, is_training: bool = False,
        **options: Any,
    ) -> Any:  # fmt: skip
        if not is_training:
            # Trainer would group these by length too, and so return predictions in another order than the rows.
            sampler_fn = SequentialSampler
        elif self.args.train_sampling_strategy == "group_by_length":
            sampler_fn = self._length_grouped_sampler
        examples = self._examples(dataset)
        return super()._get_dataloader(examples, description, batch_size, sampler_fn, is_training, **options)

    def _length_grouped_sampler(self, examples: TokenizedTexts) -> LengthGroupedSampler:
        size = self._train_batch_size * self.args.gradient_accumulation_steps * self.args.world_size
        seed = self.args.seed if self.args.data_seed is None else self.args.data_seed
        return LengthGroupedSampler(examples.lengths, size, seed, lambda: int(self.state.epoch or 0))

    # Training

    def train(self, resume_from_checkpoint: str | bool | None = None, *args: Any, **kwargs: Any) -> TrainOutput:
        """Find the concepts, train as `Trainer.train` does, and name the concepts from their key phrases."""
        if self.train_dataset is None:
            raise InputError("Training needs a train_dataset.")
        if resume_from_checkpoint is True:
            resume_from_checkpoint = checkpoints.last_complete_checkpoint(self.args.output_dir)
            if resume_from_checkpoint is None:
                raise InputError(f"{self.args.output_dir} holds no complete checkpoint to resume from.")
        self._checkpoint = Path(resume_from_checkpoint) if resume_from_checkpoint else None
        self.concept_exemplars = {}
        self._restore_head()
        if self.args.n_gpu > 1:
            logger.warning("This run uses one of the GPUs. Start it with torchrun to use them all.")
        output = super().train(resume_from_checkpoint, *args, **kwargs)
        if self.model.config.shares_topics:
            self._finish_head()
        self._describe_concepts()
        self._release_cache()
        return output

    def _restore_head(self) -> None:
        """Give the model the shape of the checkpoint's, before Trainer loads the weights."""
        if self._checkpoint is not None:
            saved = checkpoints.text_settings(self._checkpoint)
            if saved != {name: getattr(self.model.config, name) for name in saved}:  # as from an earlier release
                self.model.config.update(saved)
                self._adopt(self.model, may_set_aside=False)
            checkpoints.check_data(self._checkpoint, self._examples(self.train_dataset))
            checkpoints.restore_head_config(self.model, self._checkpoint)

    def _complete_checkpoint(self, folder: Path) -> None:
        checkpoints.record_data(folder, self._examples(self.train_dataset))

    def _prepare_encoder(self) -> None:
        folder = self.args.frozen_cache_dir or Path(self.args.output_dir, CACHE_FOLDER)
        caching = self.args.cache_frozen_layers and not self.args.neftune_noise_alpha  # noise differs at each step
        datasets = [self._examples(dataset) for dataset in (self.train_dataset, *self._eval_datasets())]
        self._runner.prepare(datasets, Path(folder) if caching else None)

    def _release_cache(self) -> None:
        """An interrupted run keeps its cache for the resumed one. A finished one keeps it while this trainer lives."""
        if self.is_local_process_zero() and self.args.frozen_cache_dir is None:
            for path in self._runner.cache_files:
                weakref.finalize(self, remove_cache_file, path)

    def _inner_training_loop(self, *args: Any, **kwargs: Any) -> TrainOutput:
        """The first place where a search's trial has set the arguments, and the last before the optimizer is made."""
        model, examples = self.model, self._examples(self.train_dataset)
        is_trained = model.config.training_summary is not None
        for name in ("seed_concepts", "topic_column", "keep"):
            if is_trained and getattr(self.args, name) and self._checkpoint is None:
                raise InputError(f"This model has its concepts already; {name} is for a new one.")
        if is_trained or model.has_topics or self._checkpoint is not None:
            self._prepare_encoder()
        else:
            if self.is_world_process_zero():
                for pattern, share in self._ignored_shares.items():
                    logger.info(f"The pattern {pattern!r} takes {share:.1%} of the text away.")
                announce(self._asides)
            shortcuts = [aside.pattern for aside in self._asides if aside.is_shortcut]
            self._context_cost = start_concepts(
                self._runner, examples, self._validation_examples(), shortcuts, self.args, self._prepare_encoder
            )
        if model.config.shares_topics:
            for fitted_afterwards in (model.topics.wording, model.topics.relevance):
                fitted_afterwards.zero_()
        model.config.recipe = asdict(RECIPES[self._recipe_args.recipe])
        freeze_unused(model, self._recipe_args)
        if self.optimizer is not None:
            follow_new_head(self.optimizer, model)
        assert examples.labels is not None
        batch = GlobalBatch(self.accelerator)
        self._objective = Objective(self._runner, examples.labels, self._recipe_args, self._label_loss, batch)
        with in_standard_units(model, examples), with_coupled_sides(model):
            return super()._inner_training_loop(*args, **kwargs)

    def create_optimizer(self, model: nn.Module | None = None) -> torch.optim.Optimizer:
        if self.optimizer is None:
            args = copy.copy(self._recipe_args)
            args.learning_rate = encoder_learning_rate(self.model, args)
            chosen = self.optimizer_cls_and_kwargs or self.get_optimizer_cls_and_kwargs(args, self.model)
            optimizer_class, options = chosen
            decayed = set(self.get_decay_parameter_names(self.model))
            groups = parameter_groups(self.model, self._examples(self.train_dataset), args, decayed)
            # As in Trainer, an optimizer may choose its own parameters.
            options = dict(options)
            own = [options.pop(key) for key in ("params", "model", "optimizer_dict") if key in options]
            if is_optimizer_factory(optimizer_class):
                self.optimizer: Any = optimizer_class()(self.model, **options)
            else:
                self.optimizer = optimizer_class(own[-1] if own else groups, **options)
        return self.optimizer

    def _label_loss(self, output: Any, labels: torch.Tensor) -> torch.Tensor:
        if self.compute_loss_func is not None:
            return self.compute_loss_func(output, labels, num_items_in_batch=len(labels))
        if self.label_smoother is not None:
            return self.label_smoother(output, labels)
        return task_loss(output.logits, labels, self.model.problem_type)

    def training_step(self, model: nn.Module, inputs: dict[str, Any], num_items_in_batch: Any = None) -> torch.Tensor:
        mask = inputs["attention_mask"].bool()
        self._share = 1.0
        if mask.numel() <= MAX_STEP_TOKENS or self.args.world_size > 1:  # processes must take the same steps
            return super().training_step(model, inputs)
        losses = []
        for rows in batches_by_length(mask.sum(1).tolist(), MAX_STEP_TOKENS):
            part, columns = {name: values[rows] for name, values in inputs.items()}, mask[rows].any(0)
            part |= {name: values[:, columns] for name, values in part.items() if name != "labels"}
            self._share = len(rows) / len(mask)
            losses.append(super().training_step(model, part))
        return torch.stack(losses).sum()

    def compute_loss(
        self, model: nn.Module, inputs: dict[str, Any], return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        """In training, the weighted sum of all the losses; in evaluation, the task's alone."""
        if isinstance(model, nn.DataParallel):  # its replicas would share the cache's hooks, and split the top k
            model = model.module
        if model.training and self.is_in_train:
            terms, output = self._objective(model, dict(inputs))
            for name, (_, term) in terms.items():
                self._terms[name].append(term.detach())
            loss = self._share * sum(weight * term for weight, term in terms.values())
            self._require_finite(torch.as_tensor(loss))
        else:
            texts = {name: values for name, values in inputs.items() if name != "labels"}
            with self._runner.caching():
                output = model(**texts, return_dict=True)
            loss = self._label_loss(output, inputs["labels"])
        return (loss, output) if return_outputs else loss

    def _require_finite(self, values: torch.Tensor) -> None:
        if not values.isfinite().all():
            rate = encoder_learning_rate(self.model, self._recipe_args)
            raise DivergenceError(
                f"Training stopped at step {self.state.global_step + 1}, because the loss is no longer finite. "
                f"Is the learning rate of {rate:g} too high? Usual ones are from 2e-5 to 6e-4."
            )

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        if "loss" in logs or "train_loss" in logs:
            logs |= {name: float(torch.stack(values).mean()) for name, values in self._terms.items()}
            self._terms.clear()
        super().log(logs, start_time)

    # After training

    def _finish_head(self) -> None:
        config = self.model.config
        for fit in (fit_wording, fit_relevance):
            fit(self._runner, self._examples(self.train_dataset), self._validation_examples(), self.args.seed)
        if config.training_summary is None:
            config.side_names = name_sides(side_weights(self.model), config.id2label, self.model.problem_type)

    def _describe_concepts(self) -> None:
        model, examples = self.model, self._examples(self.train_dataset)
        states = self._runner.sample_states(examples, self.args.seed, "Naming concepts")
        readings = self._runner.read(examples, states.items())
        self._require_finite(torch.tensor([float(reading.logits.sum()) for reading in readings.values()]))
        args = self._recipe_args
        if prune(model, list(readings.values()), merge_duplicates=args.recipe != PAPER.name):
            readings = self._runner.read(examples, states.items())
        clauses = find_clauses(model, examples.tokenizer, readings)
        evidence = gather_evidence(readings, clauses.by_topic(model.config), model.config.live_concepts)
        record_descriptions(model, list(readings.values()), clauses, evidence)
        self.concept_exemplars = {concept: found.exemplars for concept, found in evidence.items()}
        chosen = {name: getattr(args, name) for name in ("recipe", "trainable_layers", "num_train_epochs", "seed")}
        config, has_pairs = model.config, examples.pairs is not None
        config.context = config.context or "text"
        found = {"context": config.context, "learning_rate": encoder_learning_rate(model, args)}
        earlier_rows = known_rows(model)
        source, earlier = config.name_or_path, config.training_summary or {}
        are_ids = self._encode.numbers_are_ids
        config.training_summary = {
            "settings": {"training_texts": len(examples), **chosen, **found},
            "text_pairs": has_pairs,
            "numbers_are_ids": earlier.get("numbers_are_ids") if are_ids is None else are_ids,
            "card": {"base_model": source} if source and not Path(source).exists() else {},
        }
        record_rows(model, earlier_rows, examples.texts, examples.pairs)
        self._record_metrics()
        if self.is_world_process_zero():
            for advice in filter(None, [context_advice(config.context, self._context_cost, has_pairs), self._gaps()]):
                logger.warning(advice)

    def _gaps(self) -> str | None:
        validation = self._validation_examples()
        if validation is None or validation.labels is None:
            return None
        names = unmeasured_labels(validation.labels.tolist(), task_of(self.model))
        return f"The validation data has no text labelled {listing(names)}, so that is not measured." if names else None

    def _record_metrics(self) -> None:
        self.model.config.training_summary |= {"metrics": {}, "measured_on": {}}
        if (examples := self._validation_examples()) is not None:
            assert examples.labels is not None
            states = self._runner.token_states(examples, range(len(examples)), "Validating")
            logits = self._runner.logits(examples, states)
            is_agreement = self._examples(self.train_dataset).imitates
            basis = find_basis(self.model, len(examples), examples.texts, examples.pairs, is_agreement)
            metrics = basis.metrics(logits.numpy(), examples.labels.numpy(), self.model.problem_type)
            publish(self.model, "validation", metrics, basis)
        if self.args.topic_column and self.model.config.shares_topics:
            train = self._examples(self.train_dataset)
            scores = measure_categories(self._runner, train, examples, self.args.topic_column)
            self.model.config.training_summary["categories"] = scores

    def enhance(self, judge: Judge | None = None, task_description: str | None = None) -> list[Round]:
        """Let a judge name the concepts, and train them to match their names (section 3.4 of the paper).

        An interrupted call resumes at the round that it was in. If the judge fails, the model is as the last finished
        round left it.

        Args:
            judge: `LocalJudge()` by default, which may download a chat model of 6 GB.
            task_description: What the model predicts, in a sentence. By default it is made from the label names.
        """
        if self.model.config.training_summary is None or self.train_dataset is None:
            raise InputError("enhance needs a trained model and a train_dataset. Call train() first.")
        enhancement = Enhancement(
            self._runner, self._examples(self.train_dataset), self._validation_examples(),
            task_description, self._recipe_args, self.log,
        )  # fmt: skip
        config = self.model.config

        def run() -> tuple:
            rounds = enhancement.run(judge or LocalJudge())
            head = {name: part.detach().cpu() for name, part in trained_parameters(self.model).items()}
            exemplars = {concept: found.exemplars for concept, found in enhancement.evidence.items()}
            return rounds, exemplars, head, {name: getattr(config, name) for name in DESCRIPTIONS}

        rounds, self.concept_exemplars, head, descriptions = on_first_process(self.accelerator, run)
        self.model.load_state_dict(head, strict=False)
        config.update(descriptions)
        if any(done.kept for done in rounds):
            train = self._examples(self.train_dataset)
            record_rows(self.model, known_rows(self.model), train.texts, train.pairs)
        self._record_metrics()
        return rounds
