"""One call of `ConceptTrainer.enhance`, for either head."""

import copy
import logging
from collections.abc import Callable
from typing import Any

from accelerate import Accelerator

from ...concepts.discovery.sample import Sample
from ...concepts.naming import Description, describe_concepts
from ...concepts.notes import Notes
from ...inference.reader import SAMPLE_TOKENS, ModelReader
from ...judging.protocol import Judge
from ...models.configuration_concept import head_settings
from ...storage.training_rows import known_rows, record_rows
from ..arguments import ConceptTrainingArguments
from ..finishing import consult_judge, record_metrics
from ..lesson import Lesson
from ..processes import SharedJudge, on_first_process
from ..texts import TrainingTexts
from .comprehension import trained_parameters
from .progress import Round
from .rereading import free_topics, reread
from .rounds import SlotEnhancement, affordable_drop, headline_score

logger = logging.getLogger(__name__)


class Enhancer:
    def __init__(
        self, reader: ModelReader, texts: TrainingTexts, args: ConceptTrainingArguments, accelerator: Accelerator,
        log: Callable[[dict[str, float]], None],
    ) -> None:  # fmt: skip
        self._reader, self._model, self._texts, self._args, self._log = reader, reader.model, texts, args, log
        self._accelerator = accelerator
        if texts.validation is None:
            logger.warning("There is no labelled eval_dataset, so each round is checked on the training data.")
        self._validation = texts.train if texts.validation is None else texts.validation

    def enhance_slots(self, judge: Judge, task: str) -> tuple[list[Round], Description]:
        model = self._model
        enhancement = SlotEnhancement(
            self._reader, self._texts.train, self._validation, judge, task, self._args, self._log
        )

        def run() -> tuple:
            rounds, description = enhancement.run()
            head = {name: part.detach().cpu() for name, part in trained_parameters(model).items()}
            return rounds, description, head, head_settings(model.config)

        rounds, description, head, settings = on_first_process(self._accelerator, run)
        model.load_state_dict(head, strict=False)
        model.config.update(settings)
        self._finish(rounds, description, Notes(), self._shared(judge), task)
        return rounds, description

    def enhance_topics(
        self, judge: Judge, task: str, notes: Notes, train_on: Callable[[Lesson], None]
    ) -> tuple[list[Round], Description, Notes]:
        """If the judge fails, the model is as the last finished round left it."""
        model, reader, args, judge = self._model, self._reader, self._args, self._shared(judge)
        rows, rounds = self._validation.sample(SAMPLE_TOKENS, args.seed), list[Round]()
        first_score = headline_score(reader, self._validation, rows)
        for number in range(1, args.enhancement_rounds + 1):
            settings, weights = copy.deepcopy((head_settings(model.config), model.state_dict()))
            kept = False
            try:
                lesson, new_notes = reread(Sample(reader, self._texts.train, args.seed), notes, judge, task)
                if lesson is not None:
                    train_on(lesson)
                score = headline_score(reader, self._validation, rows)
                kept = score >= first_score - affordable_drop(args, len(rows))
            finally:
                if not kept:
                    model.config.update(settings)
                    model.reset_head(weights)
            self._log({"enhancement_round": number, "validation_score": score})
            config, free = model.config, free_topics(model)
            rounds.append(Round(score, kept, [c for c in config.live_concepts if config.concept_topics[c] not in free]))
            if not kept:
                logger.warning(f"Round {number} is undone: validation fell from {first_score:.3f} to {score:.3f}.")
                break
            notes = new_notes
        reader.forget_samples()
        description = describe_concepts(reader, self._texts.train, args.seed)
        self._finish(rounds, description, notes, judge, task)
        return rounds, description, notes

    def _shared(self, judge: Judge) -> Any:
        return SharedJudge(judge, self._accelerator)

    def _finish(self, rounds: list[Round], description: Description, notes: Notes, judge: Judge, task: str) -> None:
        model, train = self._model, self._texts.train
        if any(done.kept for done in rounds):
            record_rows(model, known_rows(model), train.texts, train.pairs)
        model.config.summary.pop("overview", None)  # it described the earlier concepts
        model.config.summary.setdefault("settings", {})
        consult_judge(self._reader, self._texts, description, notes, judge, task, self._args.seed)
        record_metrics(self._reader, self._texts, self._args.topic_column)
