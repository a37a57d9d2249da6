"""The arguments of `ConceptTrainer`. Their help texts are also the command line's."""

import os
from dataclasses import dataclass, field
from typing import Any

import torch
from transformers import TrainingArguments

from ..errors import InputError
from .asides import kinds_to_keep

RECIPE_NAMES = ("default", "paper")
SIDES = ("auto", "on", "off")
GIVEN_TOPICS = ("codebook", "examples", "seed_concepts", "topic_column")


def option(default: Any, help: str, **metadata: Any) -> Any:
    return field(default=default, metadata={"help": help, **metadata})


@dataclass
class ConceptTrainingArguments(TrainingArguments):
    """`TrainingArguments` with defaults that suit a concept model, and the settings of its recipe and losses."""

    # Inherited fields with other defaults.
    per_device_train_batch_size: int = option(32, "Texts in a training batch, on each device.")
    per_device_eval_batch_size: int = option(16, "Texts in an evaluation batch, on each device.")
    learning_rate: float | None = option(
        None, "The encoder's peak learning rate. By default, chosen from its width and trainable_layers."
    )
    warmup_steps: float = option(0.06, "Steps of warm-up, or their share of all steps if below 1.")
    weight_decay: float = option(0.01, "Weight decay of AdamW.")
    logging_steps: float = option(0.1, "Steps between logs, or their share of all steps if below 1.")
    save_total_limit: int | None = option(1, "Checkpoints to keep, besides the best one.")
    train_sampling_strategy: str = option("group_by_length", "How batches are drawn; as in TrainingArguments.")

    recipe: str = option(
        "default",
        "'default' makes each concept one topic on one side; 'paper' is ECO-Concept as its authors train it.",
        choices=RECIPE_NAMES,
    )
    sides: str = option(
        "auto",
        "Whether a topic has a concept for each label that it can speak for. 'auto' is off where labels are subjects.",
        choices=SIDES,
    )
    trainable_layers: int | str = option(1, "How many of the encoder's top layers to train, or 'all'.")
    cache_frozen_layers: bool = option(True, "Compute the frozen layers once, into a cache on disk, if it fits.")
    frozen_cache_dir: str | None = option(
        None, "Keep that cache here, for later runs. By default it lies in output_dir until the program ends."
    )
    head_learning_rate: float = option(1e-3, "The prototypes' peak learning rate; the rest of the head's follows.")
    consistency_weight: float = option(0.1, "Weight of the consistency loss (lambda_con).")
    distinctiveness_weight: float = option(0.01, "Weight of the distinctiveness loss (minus lambda_dist).")
    comprehensibility_weight: float = option(1.0, "Weight of the comprehensibility loss (lambda_com).")
    features_top_k: int | None = option(
        None, "Texts per concept and batch in the paper's recipe (k). By default an eighth of the batch, 2 to 10."
    )
    codebook: str | None = option(
        None, "A YAML file with each topic's name, and perhaps its definition and examples; or a list of those."
    )
    examples: str | None = option(None, "Sorted clauses or texts: any data with the columns text and topic.")
    seed_concepts: dict[str, list[str]] | None = option(
        None, "Topics to look for: each name with a few example phrases, or with none if it describes itself."
    )
    enhancement_rounds: int = option(1, "The most rounds that enhance runs.")
    enhancement_steps: int = option(100, "Training steps in one round of enhance.")
    max_accuracy_drop: float = option(
        0.005, "A round of enhance is undone if it leaves the validation score more than this below the start."
    )
    text_column: str | None = option(None, "The column of texts. By default, found from its name.")
    text_pair_column: str | None = option(None, "The column of second texts, for pairs.")
    label_column: str | None = option(None, "The column of labels. By default, found from its name.")
    hub_push_training_texts: bool = option(
        False, "Also upload the exemplars and the report, which quote the training data."
    )
    ignore: list[str] | None = option(
        None, "Regular expressions. What they match has no effect, in training or in any later prediction."
    )
    keep: list[str] | None = option(
        None, "Kinds of text to read that would be set aside: handles, links, markup, capitals or all."
    )
    topic_column: str | None = option(
        None, "A column with your own categories for some rows. Each becomes a topic, and the rest are discovered."
    )

    def __post_init__(self) -> None:
        if self.recipe not in RECIPE_NAMES:
            raise InputError(f"recipe must be one of {', '.join(RECIPE_NAMES)}, not {self.recipe!r}.")
        self.sides = {True: "on", False: "off"}.get(self.sides, self.sides)  # type: ignore[call-overload]
        if self.sides not in SIDES:
            raise InputError(f"sides must be one of {', '.join(SIDES)}, not {self.sides!r}.")
        if self.trainable_layers != "all":
            if not str(self.trainable_layers).isdecimal():
                raise InputError(f"trainable_layers must be 0 or more, or 'all', not {self.trainable_layers!r}.")
            self.trainable_layers = int(self.trainable_layers)
        weights = [name for name in vars(self) if name.endswith("_weight")]
        for name in (*weights, "learning_rate", "head_learning_rate", "enhancement_rounds", "max_accuracy_drop"):
            if not (getattr(self, name) or 0) >= 0:
                raise InputError(f"{name} must be 0 or more, not {getattr(self, name)}.")
        for name in ("per_device_train_batch_size", "num_train_epochs", "features_top_k", "enhancement_steps"):
            if getattr(self, name) is not None and not getattr(self, name) > 0:
                raise InputError(f"{name} must be more than 0, not {getattr(self, name)}.")
        if isinstance(self.ignore, str):
            self.ignore = [self.ignore]
        if self.keep is not None:
            self.keep = kinds_to_keep(self.keep)
        given = [name for name in GIVEN_TOPICS if getattr(self, name) is not None]
        given += ["sides"] if self.sides != "auto" else []
        if given and self.recipe == "paper":
            raise InputError(f"The paper's recipe has no topics. Use {given[0]} with the default recipe.")
        if isinstance(self.seed_concepts, str):
            self.seed_concepts = {self.seed_concepts: []}
        elif isinstance(self.seed_concepts, dict):
            self.seed_concepts = {
                name: [some] if isinstance(some, str) else some for name, some in self.seed_concepts.items()
            }
        elif self.seed_concepts is not None:
            self.seed_concepts = {name: [] for name in self.seed_concepts}
        # Otherwise each of torchrun's CPU processes would train alone, into the same folder.
        if int(os.environ.get("WORLD_SIZE", 1)) > 1 and not torch.accelerator.is_available():
            self.use_cpu = True
        if not torch.accelerator.is_available():
            self.dataloader_pin_memory = False  # there is no device to pin for, and torch warns of it
        self._refuse_unsupported()
        super().__post_init__()

    def _refuse_unsupported(self) -> None:
        """Discovery and naming read the whole model in each process, which a sharded one does not allow."""
        for name in ("fsdp", "deepspeed"):
            if getattr(self, name, None) or os.environ.get(f"ACCELERATE_USE_{name.upper()}", "").lower() == "true":
                raise InputError(f"ConceptTrainer does not support {name}. For several GPUs, start it with torchrun.")

    @property
    def n_gpu(self) -> int:
        """A process uses one GPU, since `DataParallel` would split the top k. Trainer multiplies the batch by this."""
        return min(super().n_gpu, 1)

    @property
    def unused_gpus(self) -> int:
        """Those that torchrun would put to work."""
        return super().n_gpu - self.n_gpu

    def to_dict(self) -> dict[str, Any]:
        """Loggers send this to other services, so it holds none of the user's examples."""
        inline = [name for name in ("codebook", "examples") if not isinstance(getattr(self, name), str | None)]
        return super().to_dict() | dict.fromkeys(inline, "given in Python")

    @property
    def top_k(self) -> int:
        """The paper takes 10 of 256 texts; 10 of 32 would select almost nothing."""
        return self.features_top_k or min(10, max(2, self.per_device_train_batch_size * self.world_size // 8))
