"""`ConceptTrainer`."""

import copy
import logging
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.utils.data import SequentialSampler
from transformers import DataCollatorWithPadding, EvalPrediction, PreTrainedTokenizerBase, default_data_collator
from transformers.trainer_optimizer import is_optimizer_factory
from transformers.trainer_utils import TrainOutput

from ..concepts.fitting import task_scale
from ..concepts.notes import Notes
from ..data.labelling import describe_task, require_labels
from ..errors import DivergenceError, InputError
from ..inference.batching import batches_by_length
from ..inference.reader import ModelReader
from ..inference.tokenized import TokenizedTexts
from ..judging.local_judge import LocalJudge
from ..judging.protocol import Judge
from ..metrics.task import task_metrics
from ..models.modeling_concept import ConceptPreTrainedModel, task_loss
from ..models.placement import on_cpu
from . import checkpoints
from .arguments import ConceptTrainingArguments
from .enhancement.enhancing import Enhancer
from .enhancement.progress import Round
from .finishing import advice
from .freezing import FrozenLayers
from .optimizing import follow_new_head, in_standard_units, parameter_groups, with_coupled_sides
from .processes import GlobalBatch, SharedJudge
from .recipes import Recipe, recipe_of
from .sampling import LengthGroupedSampler
from .sharing import SharingTrainer
from .texts import TrainingTexts

logger = logging.getLogger(__name__)

# A batch with more tokens than this, padding included, is trained on in parts.
MAX_STEP_TOKENS = 16_384
FOR_A_NEW_MODEL = ("codebook", "seed_concepts", "topic_column", "keep")
ENHANCING_SPEED = 0.3  # of the first training's rates, since the model has little left to learn
STEPS_BETWEEN_CHECKS = 25  # of whether the loss is finite, each of which makes a GPU wait


def _checked(judge: Judge | None) -> Judge | None:
    if not isinstance(judge, Judge | None):
        raise InputError(f"A judge must be a subclass of concept_models.Judge, which {type(judge).__name__} is not.")
    return judge


class ConceptTrainer(SharingTrainer):
    """A `Trainer` that defines topics in words, and trains the model to mean them.

    Data sets may be raw (a text column and a label column) or tokenized. `processing_class`, the tokenizer, is
    required. Without `compute_metrics`, evaluation reports the task's usual metrics.

    Args:
        judge: Writes the codebook and reads clauses by it before the first step, and checks the names after the last.
            Without one, the encoder chooses the headings.
        task_description: What the model predicts, in a sentence, for the judge. By default it is made from the labels.

    Attributes:
        concept_exemplars: After `train` or `enhance`, the ten passages that activate each concept most, by its id.
    """

    args: ConceptTrainingArguments
    compute_metrics: Any
    data_collator: Any
    processing_class: Any

    def __init__(
        self, model: Any = None, args: ConceptTrainingArguments | None = None, *others: Any,
        judge: Judge | None = None, task_description: str | None = None, **kwargs: Any,
    ) -> None:  # fmt: skip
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
        self._given_judge = _checked(judge)
        self._judge = SharedJudge(judge, self.accelerator) if judge and judge.helps_with_topics else None
        self._task_description, self._batch = task_description, GlobalBatch(self.accelerator)
        self._is_enhancing = False
        self._given_tokenizer = self.processing_class
        self._adopt(self.model)
        self._ready = True

    def _adopt(self, model: ConceptPreTrainedModel) -> None:
        if not hasattr(model.config, "concept_names"):
            raise InputError(f"ConceptTrainer trains concept models, not {type(model).__name__}.")
        self.model, args, given = model, self.args, self._given_tokenizer
        self._reader = ModelReader(model, self.is_local_process_zero() and not args.disable_tqdm, self.accelerator)
        self._frozen = FrozenLayers(self._reader, args.trainable_layers, self.accelerator)
        self._texts = TrainingTexts(model, given, args, self.train_dataset, self._eval_datasets())
        self.processing_class = self._texts.tokenizer
        self.notes = Notes.read(Path(model.name_or_path), model.config.topic_names) if model.has_topics else Notes()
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
        examples = self._texts.train if is_training else self._texts.of(dataset)
        return super()._get_dataloader(examples, description, batch_size, sampler_fn, is_training, **options)

    @property
    def _texts_per_step(self) -> int:
        return self._train_batch_size * self.args.gradient_accumulation_steps * self.args.world_size

    def _length_grouped_sampler(self, examples: TokenizedTexts) -> LengthGroupedSampler:
        seed = self.args.seed if self.args.data_seed is None else self.args.data_seed
        return LengthGroupedSampler(examples.lengths, self._texts_per_step, seed, lambda: int(self.state.epoch or 0))

    # Training

    def train(self, resume_from_checkpoint: str | bool | None = None, *args: Any, **kwargs: Any) -> TrainOutput:
        """Find the concepts, train as `Trainer.train` does, and describe the concepts."""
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
        if self.args.unused_gpus:
            logger.warning("This run uses one of the GPUs. Start it with torchrun to use them all.")
        output = self._run_steps(resume_from_checkpoint, *args, **kwargs)
        self.concept_exemplars = self._recipe.finish(self._judge, self._task).exemplars
        if self.is_world_process_zero():
            for sentence in advice(self.model, self._texts.validation):
                logger.warning(sentence)
        self._release_cache()
        return output

    @property
    def _task(self) -> str:
        return self._task_description or describe_task(self.model)

    def _run_steps(self, *args: Any, **kwargs: Any) -> TrainOutput:
        with ExitStack() as self._gradient_hooks:
            output = super().train(*args, **kwargs)
        self._require_finite([self._reader.predict(self._texts.train, [0]).logits])  # no loss has seen the last step
        return output

    def _restore_head(self) -> None:
        """Give the model the shape of the checkpoint's, before Trainer loads the weights."""
        if self._checkpoint is not None:
            checkpoints.check_data(self._checkpoint, self._texts.train)
            checkpoints.restore_head_config(self.model, self._checkpoint)

    def _complete_checkpoint(self, folder: Path) -> None:
        self._require_finite(self._terms["task_loss"])
        self._recipe.save(folder)
        checkpoints.record_data(folder, self._texts.train)

    def _release_cache(self) -> None:
        """An interrupted run keeps its cache for the resumed one. A finished one keeps it while this trainer lives."""
        if self.is_local_process_zero() and self.args.frozen_cache_dir is None:
            self._frozen.remove_cache_with(self)

    def _hp_search_setup(self, trial: Any) -> None:
        """`Trainer.train` calls this before its loop. Only then are the model and a search's arguments settled."""
        super()._hp_search_setup(trial)
        self._reader.forget_samples()
        if not self._is_enhancing:
            self._start()
        self._recipe.prepare(self._texts_per_step)
        model, train = self.model, self._texts.train
        if self.optimizer is not None:
            follow_new_head(self.optimizer, model)
        assert train.labels is not None
        self._task_scale = task_scale(train.labels, model.problem_type)
        self._gradient_hooks.enter_context(in_standard_units(model, train))
        self._gradient_hooks.enter_context(with_coupled_sides(model))

    def _new_recipe(self) -> Recipe:
        return recipe_of(self.model, self.args)(self._frozen, self._texts, self.args, self.accelerator, self.notes)

    def _start(self) -> None:
        """Give a new model its concepts, and cache the frozen layers."""
        self._recipe = recipe = self._new_recipe()
        given = [name for name in FOR_A_NEW_MODEL if getattr(self.args, name) is not None]
        if self._checkpoint is not None:
            self._load_from_checkpoint(str(self._checkpoint))  # so that the cache is of the checkpoint's layers
            recipe.resume(self._checkpoint)
        elif self.model.config.is_trained and given:
            raise InputError(f"This model has its concepts already; {given[0]} is for a new one.")
        elif self.model.has_concepts:
            recipe.go_on()
        else:
            if self.is_world_process_zero():
                self._texts.announce_unread()
            recipe.start(self._judge, self._task)
        self.notes = recipe.notes

    def create_optimizer(self, model: nn.Module | None = None) -> torch.optim.Optimizer:
        if self.optimizer is None:
            args, rates = copy.copy(self.args), recipe_of(self.model, self.args).rates
            args.learning_rate = rates.encoder(self.model, args)
            chosen = self.optimizer_cls_and_kwargs or self.get_optimizer_cls_and_kwargs(args, self.model)
            optimizer_class, options = chosen
            decayed = set(self.get_decay_parameter_names(self.model))
            groups = parameter_groups(self.model, self._texts.train, args, rates, decayed)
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
        parts = []
        for rows in batches_by_length(mask.sum(1).tolist(), MAX_STEP_TOKENS):
            part, columns = {name: values[rows] for name, values in inputs.items()}, mask[rows].any(0)
            part |= {name: values[:, columns] for name, values in part.items() if name != "labels"}
            parts.append(super().training_step(model, part, len(mask)))
        return torch.stack(parts).sum()

    def compute_loss(
        self, model: nn.Module, inputs: dict[str, Any], return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        """Eq. 10 in training, and the task's loss alone in evaluation.

        Where `inputs` are only a part of a batch, `num_items_in_batch` counts the texts of the whole.
        """
        args, frozen_states = self.args, self._reader.frozen_states
        texts, labels = {name: values for name, values in inputs.items() if name != "labels"}, inputs["labels"]
        if not (model.training and self.is_in_train):
            output = model(**texts, frozen_states=frozen_states, return_dict=True)
            loss = self._label_loss(output, labels)
            return (loss, output) if return_outputs else loss

        self._recipe.drop_dropout()
        texts = on_cpu(texts)
        output = model(**texts, features_top_k=args.top_k, frozen_states=frozen_states, return_dict=True)
        whole = self._batch.join_output(output, args.top_k)
        task = self._label_loss(whole, self._batch.join(labels))
        concepts = self._recipe.losses(output, whole, texts, self.state.global_step)
        loss = (
            self._task_scale * task
            + args.consistency_weight * concepts.consistency
            + args.distinctiveness_weight * concepts.distinctiveness
            + args.comprehensibility_weight * concepts.comprehensibility
        )
        for name, term in {"task": task, **concepts._asdict()}.items():
            self._terms[f"{name}_loss"].append(term.detach())
        loss = loss * len(labels) / (num_items_in_batch or len(labels))
        return (loss, output) if return_outputs else loss

    def _require_finite(self, values: Sequence[torch.Tensor]) -> None:
        if values and not torch.stack(list(values)).isfinite().all():
            rate = recipe_of(self.model, self.args).rates.encoder(self.model, self.args)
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
        """One more round with a judge, on a trained model. A round that costs accuracy is undone.

        The judge rewrites the weak definitions and reads the clauses that the model is least sure of, and the model
        trains on that. With the paper's recipe, it names the concepts and highlights their words (section 3.4).

        Args:
            judge: By default the trainer's own, or else `LocalJudge()`, which has something to add only to slots.
            task_description: What the model predicts, in a sentence. By default it is made from the label names.
        """
        require_labels(self.model, "Enhancing")
        if not self.model.config.is_trained or self.train_dataset is None:
            raise InputError("enhance needs a trained model and a train_dataset. Call train() first.")
        self._texts.use(self.train_dataset, self._eval_datasets())
        judge, task = _checked(judge) or self._given_judge or LocalJudge(), task_description or self._task
        self._recipe = self._new_recipe()
        enhancer = Enhancer(self._reader, self._texts, self.args, self.accelerator, self.log)
        rounds, description = self._recipe.enhance(enhancer, judge, task, self._take_more_steps)
        self.notes = self._recipe.notes
        if description is not None:
            self.concept_exemplars = description.exemplars
        self._release_cache()
        return rounds

    def _take_more_steps(self) -> None:
        """`enhancement_steps` more steps, with an optimizer of their own and no checkpoint."""
        args = copy.copy(self.args)
        args.max_steps, args.save_strategy, args.eval_strategy = args.enhancement_steps, "no", "no"
        args.load_best_model_at_end = args.push_to_hub = False
        args.learning_rate = ENHANCING_SPEED * self._recipe.rates.encoder(self.model, args)
        args.head_learning_rate *= ENHANCING_SPEED
        for_now = {"args": args, "_is_enhancing": True, "optimizer": None, "lr_scheduler": None, "model_init": None}
        before = {name: getattr(self, name) for name in for_now}
        self.__dict__.update(for_now)
        try:
            self._run_steps()
        finally:
            self.__dict__.update(before)
