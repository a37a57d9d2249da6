"""The two ways to train: all that `ConceptTrainer` does differently for topics and for the paper's slots."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any

from accelerate import Accelerator

from ..concepts.discovery.sides import name_sides, side_weights
from ..concepts.naming import Description, describe_concepts, name_slots, prune_slots
from ..concepts.notes import Notes
from ..inference.frozen_cache import CACHE_FOLDER
from ..judging.protocol import Judge
from ..models.modeling_concept import ConceptPreTrainedModel
from ..models.placement import Inputs
from .arguments import ConceptTrainingArguments
from .enhancement.enhancing import Enhancer
from .enhancement.progress import Round
from .finishing import calibrate, calibrate_with_word_pairs, consult_judge, record_training
from .freezing import FrozenLayers
from .lesson import Lesson, make_lesson
from .losses import ConceptLosses, slot_losses
from .optimizing import DEFAULT_RATES, PAPER_RATES, Rates
from .processes import GlobalBatch
from .starting import continue_topics, describe_sides, start_slots, start_topics
from .texts import TrainingTexts
from .topic_losses import TopicLosses

logger = logging.getLogger(__name__)

Enhanced = tuple[list[Round], Description | None]


class Recipe(ABC):
    """One run: `start`, `go_on` or `resume`; then `prepare`, the steps with their `losses`, and `finish`."""

    name: str
    rates: Rates
    judges_afterwards = False  # whether only `enhance` brings a judge in, and `start` does not

    def __init__(
        self, frozen: FrozenLayers, texts: TrainingTexts, args: ConceptTrainingArguments, accelerator: Accelerator,
        notes: Notes,
    ) -> None:  # fmt: skip
        self.frozen, self.texts, self.args, self.notes = frozen, texts, args, notes
        self.reader, self.model, self.accelerator = frozen.reader, frozen.reader.model, accelerator

    def cache_frozen_layers(self) -> None:
        args = self.args
        if args.cache_frozen_layers and not args.neftune_noise_alpha:  # noise differs at each step
            folder = args.frozen_cache_dir or Path(args.output_dir, CACHE_FOLDER)
            self.frozen.cache([self.texts.train, *self.texts.evaluation], Path(folder))

    @abstractmethod
    def start(self, judge: Judge | None, task: str) -> None:
        """Give a new model its concepts."""

    def go_on(self) -> None:
        """With a model that has its concepts."""
        self.cache_frozen_layers()

    def resume(self, checkpoint: Path) -> None:
        """The model has the checkpoint's weights already."""
        self.go_on()

    @abstractmethod
    def prepare(self, texts_per_step: int) -> None:
        """Freeze what is not to be trained, just before the first step."""

    @abstractmethod
    def drop_dropout(self) -> None:
        """Before each step, since Trainer has called `model.train()`."""

    @abstractmethod
    def losses(self, output: Any, whole: Any, texts: Inputs, step: int) -> ConceptLosses:
        """`output` is the model's for this process's `texts`, and `whole` joins those of all processes."""

    @abstractmethod
    def save(self, checkpoint: Path) -> None:
        """Write what `resume` needs."""

    @abstractmethod
    def finish(self, judge: Judge | None, task: str) -> Description:
        """Calibrate the model, describe its concepts, and record the run."""

    @abstractmethod
    def enhance(self, enhancer: Enhancer, judge: Judge, task: str, take_steps: Callable[[], None]) -> Enhanced:
        """The judge's rounds on a trained model. `take_steps` has the trainer train it a little more."""

    def _record(self) -> None:
        learning_rate = self.rates.encoder(self.model, self.args)
        record_training(self.reader, self.texts, self.args, {"recipe": self.name, "learning_rate": learning_rate})


class DefaultRecipe(Recipe):
    """Each topic is defined in words first, and a lesson holds it to them while the model learns."""

    name, rates = "default", DEFAULT_RATES
    lesson: Lesson

    def start(self, judge: Judge | None, task: str) -> None:
        sample, learned = start_topics(self.reader, self.texts, self.args, judge, task, self.cache_frozen_layers)
        self.lesson, self.notes = make_lesson(sample, learned.known, learned.notes.readings), learned.notes
        self._announce_sides()

    def go_on(self) -> None:
        if self.args.recipe != self.name:
            logger.warning("This model was made by the default recipe, so it goes on by that one.")
        self.cache_frozen_layers()
        self.lesson, self.notes = continue_topics(self.reader, self.texts, self.args, self.notes)
        self._announce_sides()

    def resume(self, checkpoint: Path) -> None:
        self.notes = Notes.read(checkpoint, self.model.config.topic_names)
        if lesson := Lesson.load(checkpoint):
            self.lesson = lesson
            self.cache_frozen_layers()
        else:
            self.go_on()

    def _announce_sides(self) -> None:
        if self.accelerator.is_main_process and not self.model.config.is_trained:
            logger.info(describe_sides(self.model.config, self.args))

    def prepare(self, texts_per_step: int) -> None:
        tokenizer, batch = self.texts.train.tokenizer, GlobalBatch(self.accelerator)
        self._losses = TopicLosses(self.lesson, self.reader, tokenizer, batch, texts_per_step)
        self.frozen.cache_too(self._losses.rehearsed)
        self.frozen.freeze(trains_embeddings=False)

    def drop_dropout(self) -> None:
        self.frozen.drop_dropout(self.args, in_every_layer=True)  # a few layers do as well without, and are faster

    def losses(self, output: Any, whole: Any, texts: Inputs, step: int) -> ConceptLosses:
        return self._losses(output.topic_states, texts, step)

    def save(self, checkpoint: Path) -> None:
        self.lesson.save(checkpoint)

    def finish(self, judge: Judge | None, task: str) -> Description:
        model, config, seed = self.model, self.model.config, self.args.seed
        if config.side_names and not config.is_trained:
            weights = side_weights(model, len(config.side_names))
            config.side_names = name_sides(weights, config.id2label, model.problem_type)
        if config.word_pair_rows:
            calibrate_with_word_pairs(self.reader, self.texts, seed)
        else:
            calibrate(self.reader, self.texts.validation)
        description = describe_concepts(self.reader, self.texts.train, seed)
        self._record()
        if judge is not None:
            consult_judge(self.reader, self.texts, description, self.notes, judge, task, seed)
        return description

    def enhance(self, enhancer: Enhancer, judge: Judge, task: str, take_steps: Callable[[], None]) -> Enhanced:
        if not judge.helps_with_topics:
            logger.warning(
                "Nothing changes: only a chat model can enhance topics, such as --judge hf:NAME or openai:NAME."
            )
            return [], None

        def train_on(lesson: Lesson) -> None:
            self.lesson = lesson
            take_steps()

        self.cache_frozen_layers()
        rounds, description, self.notes = enhancer.enhance_topics(judge, task, self.notes, train_on)
        return rounds, description


class PaperRecipe(Recipe):
    """ECO-Concept as its authors train it. The judge comes afterwards, in `ConceptTrainer.enhance`."""

    name, rates = "paper", PAPER_RATES
    judges_afterwards = True

    def start(self, judge: Judge | None, task: str) -> None:
        start_slots(self.model, self.texts)
        self.cache_frozen_layers()

    def prepare(self, texts_per_step: int) -> None:
        self.frozen.freeze(trains_embeddings=True)
        self.model.head.prototype_gates.requires_grad_(self.model.config.gated)  # only format 1 used them

    def drop_dropout(self) -> None:
        self.frozen.drop_dropout(self.args, in_every_layer=False)

    def losses(self, output: Any, whole: Any, texts: Inputs, step: int) -> ConceptLosses:
        return slot_losses(whole.concept_features[self.model.config.live_concepts])

    def save(self, checkpoint: Path) -> None:
        """Slots need nothing but their weights."""

    def finish(self, judge: Judge | None, task: str) -> Description:
        calibrate(self.reader, self.texts.validation)
        description = describe_concepts(self.reader, self.texts.train, self.args.seed, with_phrases=True)
        if not self.model.config.is_trained:
            prune_slots(self.model)
            name_slots(self.model, description.evidence, {})
        self._record()
        return description

    def enhance(self, enhancer: Enhancer, judge: Judge, task: str, take_steps: Callable[[], None]) -> Enhanced:
        return enhancer.enhance_slots(judge, task)


class GatedSlotsRecipe(PaperRecipe):
    """For a model of format 1, whose default recipe had slots with gates."""

    name, rates = DefaultRecipe.name, DEFAULT_RATES


RECIPES = {recipe.name: recipe for recipe in (DefaultRecipe, PaperRecipe)}


def recipe_of(model: ConceptPreTrainedModel, args: ConceptTrainingArguments) -> type[Recipe]:
    """The one that is asked for, unless the model has a recipe's head already."""
    if model.has_topics:
        return DefaultRecipe
    if not model.config.gated:
        return PaperRecipe
    return GatedSlotsRecipe if model.config.is_trained else RECIPES[args.recipe]
