"""`ConceptTrainer`."""

import copy
import logging
import weakref
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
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

from ..concepts.discovery.context import context_advice
from ..data.labelling import require_labels
from ..errors import DivergenceError, InputError
from ..inference.batching import batches_by_length
from ..inference.frozen_cache import CACHE_FOLDER, remove_cache_file
from ..inference.reader import ModelReader
from ..inference.tokenized import TokenizedTexts
from ..judging.local_judge import LocalJudge
from ..judging.protocol import Judge
from ..metrics.task import task_metrics
from ..models.configuration_concept import head_settings
from ..models.modeling_concept import ConceptPreTrainedModel, task_loss
from ..storage.training_rows import known_rows, record_rows
from . import checkpoints
from .arguments import ConceptTrainingArguments
from .enhancement.comprehension import trained_parameters
from .enhancement.progress import Round
from .enhancement.rounds import Enhancement
from .finishing import describe_gaps, finish_training, record_metrics
from .freezing import FrozenLayers
from .objective import Objective
from .optimizing import follow_new_head, in_standard_units, parameter_groups, with_coupled_sides
from .processes import GlobalBatch, on_first_process
from .realigning import load_untuned, realign_topics, save_untuned
from .recipes import DEFAULT, PAPER, RECIPES, recipe_of
from .sampling import LengthGroupedSampler
from .sharing import SharingTrainer
from .texts import TrainingTexts

logger = logging.getLogger(__name__)

# A batch with more tokens than this, padding included, is trained on in parts.
MAX_STEP_TOKENS = 16_384
FOR_A_NEW_MODEL = ("seed_concepts", "topic_column", "keep")
STEPS_BETWEEN_CHECKS = 25  # of whether the loss is finite, each of which makes a GPU wait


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
        self._terms: dict[str, list[torch.Tensor]] = defaultdict(list)
        self._given_tokenizer = self.processing_class
        self._adopt(self.model)
        self._ready = True

    def _adopt(self, model: ConceptPreTrainedModel) -> None:
        if not hasattr(model.config, "concept_names"):
            raise InputError(f"ConceptTrainer trains concept models, not {type(model).__name__}.")
        self.model, args, given = model, self.args, self._given_tokenizer
        self._reader = ModelReader(model, self.is_local_process_zero() and not args.disable_tqdm, self.accelerator)
        self._frozen = FrozenLayers(self._reader, args.trainable_layers, self.accelerator)
        is_new = not (model.config.is_trained or model.has_topics)
        self._texts = TrainingTexts(model, given, args, self.train_dataset, self._eval_datasets(), is_new)
        self.processing_class = self._texts.tokenizer
        if given.pad_token is None and getattr(self.data_collator, "tokenizer", None) is given:
            self.data_collator = DataCollatorWithPadding(self.processing_class)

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

    def _get_dataloader(
        self, dataset: Any, description: str, batch_size: int, sampler_fn: Any = None, is_training: bool = False,
        **options: Any,
    ) -> Any:  # fmt: skip
        if not is_training:
            # Trainer would group these by length too, and so return predictions in another order than the rows.
            sampler_fn = SequentialSampler
        elif self.args.train_sampling_strategy == "group_by_length":
            sampler_fn = self._length_grouped_sampler
        examples = self._texts.of(dataset)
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
        self._texts.use(self.train_dataset, self._eval_datasets())
        self._restore_head()
        if self.args.n_gpu > 1:
            logger.warning("This run uses one of the GPUs. Start it with torchrun to use them all.")
        with ExitStack() as self._gradient_hooks:
            output = super().train(resume_from_checkpoint, *args, **kwargs)
        # The last loss was taken before the last step.
        self._require_finite([self._reader.predict(self._texts.train, [0]).logits])
        if self._frozen.untuned is not None:
            realign_topics(self._reader, self._texts.train, self._frozen.untuned, self.args.seed)
            self._frozen.untuned = None
        self.concept_exemplars = finish_training(self._reader, self._texts, self.args)
        if self.is_world_process_zero():
            for advice in filter(None, [self._advice, describe_gaps(self.model, self._texts.validation)]):
                logger.warning(advice)
        self._release_cache()
        return output

    def _restore_head(self) -> None:
        """Give the model the shape of the checkpoint's, before Trainer loads the weights."""
        if self._checkpoint is not None:
            checkpoints.check_data(self._checkpoint, self._texts.train)
            checkpoints.restore_head_config(self.model, self._checkpoint)

    def _complete_checkpoint(self, folder: Path) -> None:
        self._require_finite(self._terms["task_loss"])
        if self._frozen.untuned is not None:
            save_untuned(self._frozen.untuned, folder)
        checkpoints.record_data(folder, self._texts.train)

    def _cache_frozen_layers(self) -> None:
        if self.args.cache_frozen_layers and not self.args.neftune_noise_alpha:  # noise differs at each step
            folder = self.args.frozen_cache_dir or Path(self.args.output_dir, CACHE_FOLDER)
            self._frozen.cache([self._texts.train, *self._texts.evaluation], Path(folder))

    def _release_cache(self) -> None:
        """An interrupted run keeps its cache for the resumed one. A finished one keeps it while this trainer lives."""
        if self.is_local_process_zero() and self.args.frozen_cache_dir is None:
            for path in self._frozen.cache_files:
                weakref.finalize(self, remove_cache_file, path)

    def _hp_search_setup(self, trial: Any) -> None:
        """`Trainer.train` calls this before its loop. Only then are the model and a search's arguments settled."""
        super()._hp_search_setup(trial)
        self._reader.forget_samples()
        self._advice = self._settle_head()
        model, train = self.model, self._texts.train
        if model.config.shares_topics:
            for fitted_afterwards in (model.topics.wording, model.topics.relevance):
                fitted_afterwards.zero_()
        model.config.recipe = asdict(recipe := recipe_of(model))
        self._frozen.freeze()
        for part in recipe.unused(model):
            part.requires_grad_(False)
        if self.optimizer is not None:
            follow_new_head(self.optimizer, model)
        assert train.labels is not None
        batch = GlobalBatch(self.accelerator)
        self._objective = Objective(self._reader, self._frozen, train.labels, self.args, self._label_loss, batch)
        self._gradient_hooks.enter_context(in_standard_units(model, train))
        self._gradient_hooks.enter_context(with_coupled_sides(model))

    def _settle_head(self) -> str | None:
        """Find a new model's concepts, and cache the frozen layers. Returns any advice for the user."""
        config, args = self.model.config, self.args
        self._frozen.untuned = None if self._checkpoint is None else load_untuned(self._checkpoint)
        if self._checkpoint is not None:
            self._load_from_checkpoint(str(self._checkpoint))  # so that the cache is of the checkpoint's layers
        elif config.is_trained and (given := [name for name in FOR_A_NEW_MODEL if getattr(args, name)]):
            raise InputError(f"This model has its concepts already; {given[0]} is for a new one.")
        elif not config.has_labels:
            return DEFAULT.start(self._reader, self._texts, args, self._frozen.depth, self._cache_frozen_layers)
        elif not (config.is_trained or self.model.has_topics):
            return self._start_new_model()
        if args.recipe == PAPER.name and config.gated:
            logger.warning("This model was made by the default recipe, so it goes on by that one.")
        self._cache_frozen_layers()
        return context_advice(config.context or "text", None, self._texts.train.pairs is not None)

    def _start_new_model(self) -> str | None:
        if self.is_world_process_zero():
            self._texts.announce_unread()
        recipe, depth = RECIPES[self.args.recipe], self._frozen.depth
        advice = recipe.start(self._reader, self._texts, self.args, depth, self._cache_frozen_layers)
        self._frozen.release_topic_layers()
        return advice

    def create_optimizer(self, model: nn.Module | None = None) -> torch.optim.Optimizer:
        if self.optimizer is None:
            args = copy.copy(self.args)
            args.learning_rate = recipe_of(self.model).encoder_learning_rate(self.model, args)
            chosen = self.optimizer_cls_and_kwargs or self.get_optimizer_cls_and_kwargs(args, self.model)
            optimizer_class, options = chosen
            decayed = set(self.get_decay_parameter_names(self.model))
            groups = parameter_groups(self.model, self._texts.train, args, decayed)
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
        if self.state.global_step % STEPS_BETWEEN_CHECKS == 0:
            self._require_finite(self._terms["task_loss"][-STEPS_BETWEEN_CHECKS:])
        mask = inputs["attention_mask"].bool()
        if mask.numel() <= MAX_STEP_TOKENS or self.args.world_size > 1:  # processes must take the same steps
            return super().training_step(model, inputs)
        losses = []
        for rows in batches_by_length(mask.sum(1).tolist(), MAX_STEP_TOKENS):
            part, columns = {name: values[rows] for name, values in inputs.items()}, mask[rows].any(0)
            part |= {name: values[:, columns] for name, values in part.items() if name != "labels"}
            losses.append(super().training_step(model, part, len(mask)))
        return torch.stack(losses).sum()

    def compute_loss(
        self, model: nn.Module, inputs: dict[str, Any], return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        """In training, the weighted sum of all the losses; in evaluation, the task's alone.

        Where `inputs` are only a part of a batch, `num_items_in_batch` counts the texts of the whole.
        """
        if isinstance(model, nn.DataParallel):  # its replicas would split the top k
            model = model.module
        texts, labels = {name: values for name, values in inputs.items() if name != "labels"}, inputs["labels"]
        if model.training and self.is_in_train:
            terms, output = self._objective(model, texts, labels)
            for name, (_, term) in terms.items():
                self._terms[name].append(term.detach())
            share = len(labels) / (num_items_in_batch or len(labels))
            loss = share * sum(weight * term for weight, term in terms.values())
        else:
            output = model(**texts, frozen_states=self._reader.frozen_states, return_dict=True)
            loss = self._label_loss(output, labels)
        return (loss, output) if return_outputs else loss

    def _require_finite(self, values: Sequence[torch.Tensor]) -> None:
        if values and not torch.stack(list(values)).isfinite().all():
            rate = recipe_of(self.model).encoder_learning_rate(self.model, self.args)
            raise DivergenceError(
                f"Training stopped at step {self.state.global_step + 1}, because the loss is no longer finite. "
                f"Is the learning rate of {rate:g} too high? Usual ones are from 2e-5 to 6e-4."
            )

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        if "loss" in logs or "train_loss" in logs:
            self._require_finite(self._terms["task_loss"])
            logs |= {name: float(torch.stack(values).mean()) for name, values in self._terms.items() if values}
            self._terms.clear()
        super().log(logs, start_time)

    def enhance(self, judge: Judge | None = None, task_description: str | None = None) -> list[Round]:
        """Let a judge name the concepts, and train them to match their names (section 3.4 of the paper).

        An interrupted call resumes at the round that it was in. If the judge fails, the model is as the last finished
        round left it.

        Args:
            judge: `LocalJudge()` by default, which may download a chat model of 6 GB.
            task_description: What the model predicts, in a sentence. By default it is made from the label names.
        """
        require_labels(self.model, "Enhancing")
        if not self.model.config.is_trained or self.train_dataset is None:
            raise InputError("enhance needs a trained model and a train_dataset. Call train() first.")
        self._texts.use(self.train_dataset, self._eval_datasets())
        model, train = self.model, self._texts.train
        enhancement = Enhancement(self._reader, train, self._texts.validation, task_description, self.args, self.log)

        def run() -> tuple:
            rounds = enhancement.run(judge or LocalJudge())
            head = {name: part.detach().cpu() for name, part in trained_parameters(model).items()}
            exemplars = {concept: found.exemplars for concept, found in enhancement.namer.evidence.items()}
            return rounds, exemplars, head, head_settings(model.config)

        rounds, self.concept_exemplars, head, settings = on_first_process(self.accelerator, run)
        model.load_state_dict(head, strict=False)
        model.config.update(settings)
        if any(done.kept for done in rounds):
            record_rows(model, known_rows(model), train.texts, train.pairs)
        record_metrics(self._reader, self._texts, self.args.topic_column)
        return rounds
