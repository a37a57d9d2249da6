"""The second phase of ECO-Concept: a judge names the concepts, and they are trained to match their names."""

import json
import logging
from collections.abc import Callable

import torch

from ...concepts.namer import Namer
from ...data.labelling import describe_task
from ...errors import JudgeError
from ...inference.reader import ModelReader
from ...inference.tokenized import TokenizedTexts
from ...judging.protocol import Announcing, Judge
from ...metrics.task import HEADLINE, task_metrics
from ...models.configuration_concept import VERDICT_TOPIC
from ...models.modeling_concept import ConceptPreTrainedModel
from ...storage.fingerprints import fingerprint, model_fingerprint
from ..arguments import ConceptTrainingArguments
from ..checkpoints import data_fingerprint
from ..optimizing import in_standard_units
from .claims import ask_for_claims
from .comprehension import Lesson, judged_tokens, train_to_targets, trained_parameters
from .progress import Progress, ProgressFile, Round
from .targets import ask_for_targets

logger = logging.getLogger(__name__)

JUDGED_CLAUSES = 256  # for each concept and round
NEAREST_STRAYS = 96  # the same, where the sides share topics
PAID_CLAUSES = 64  # either, from a judge that costs something
CHANCE_TEXTS = 2.5
RETREATS = 2


def _may_move(model: ConceptPreTrainedModel, lead: int) -> bool:
    """The user's rows or phrases define a given topic better than its name does. Bare praise has no subject to name."""
    config = model.config
    if not config.shares_topics:
        return True
    is_given = model.topics.is_given[config.concept_prototypes[lead] or []].any()
    return not is_given and config.topic_names[config.concept_topics[lead]] != VERDICT_TOPIC


class Enhancement:
    """One call of `ConceptTrainer.enhance`. The encoder stays as it is, so its states are computed once."""

    def __init__(
        self, reader: ModelReader, train: TokenizedTexts, validation: TokenizedTexts | None,
        task_description: str | None, args: ConceptTrainingArguments, log: Callable[[dict[str, float]], None],
    ) -> None:  # fmt: skip
        self._reader, self._model, self._train, self._args, self._log = reader, reader.model, train, args, log
        self.namer = Namer(reader, train, args.seed, task_description or describe_task(reader.model))
        if validation is None:
            logger.warning("There is no labelled eval_dataset, so each round is checked on the training data.")
        self._validation = train if validation is None else validation
        self._validation_states = reader.sample_states(self._validation, args.seed, "Validating")

    def run(self, judge: Judge) -> list[Round]:
        """The rounds train only the head, so one process is enough for them."""
        self._judge, namer = judge, self.namer
        inputs = fingerprint(model_fingerprint(self._model), data_fingerprint(self._validation))
        file = ProgressFile(self._model, self._args.output_dir, self._fingerprint(), inputs)
        if progress := file.resume():
            logger.info(f"Resuming enhancement after round {len(progress.rounds)}.")
        namer.read()
        if isinstance(judge, Announcing):
            lengths = [len(clause.text) for clause in namer.clauses.clauses]
            clauses = len(namer.leads) * self._judged_clauses
            characters = clauses * sum(lengths) // max(1, len(lengths))
            judge.announce(len(namer.leads), clauses, characters, self._args.enhancement_rounds)
        progress = progress or self._begin()
        while True:
            namer.record(judge, progress.names, progress.remarks)
            file.write(progress)
            was_undone = bool(progress.rounds) and not progress.rounds[-1].kept
            if was_undone or len(progress.rounds) >= self._args.enhancement_rounds:
                break
            frozen = self._rename(progress) if progress.rounds else []
            if set(frozen) == set(namer.leads):
                break
            progress.rounds.append(self._round(progress, frozen))
        has_others = self._validation is not self._train
        namer.score(judge, self._reader.read(self._validation, self._validation_states).values() if has_others else ())
        file.path.unlink()
        if meaningless := [concept for concept, name in progress.names.items() if name is None]:
            logger.warning(f"The judge found no shared meaning in concepts {meaningless}; key phrases name them.")
        return progress.rounds

    def _begin(self) -> Progress:
        choice = self.namer.choose(self._judge, {})
        if not choice.names:
            raise JudgeError(f"{self._judge.description} gave no usable answer for any concept.")
        score = self._score()
        joined = self.namer.join_twins(choice, lambda: self._score() >= score - self._tolerance)
        return Progress(score, choice.names, remarks=choice.remarks, joined=joined)

    @property
    def _judged_clauses(self) -> int:
        if isinstance(self._judge, Announcing):
            return PAID_CLAUSES
        return NEAREST_STRAYS if self._model.config.shares_topics else JUDGED_CLAUSES

    def _round(self, progress: Progress, frozen: list[int]) -> Round:
        model, number = self._model, len(progress.rounds) + 1
        free = [concept for concept in self.namer.leads if concept not in frozen and _may_move(model, concept)]
        names = {concept: progress.names[concept] for concept in free if concept in progress.names}
        lesson = self._ask_for_lesson(names)
        before = {name: parameter.detach().clone() for name, parameter in trained_parameters(model).items()}
        kept = False
        try:
            with in_standard_units(model, self._train):
                losses = train_to_targets(
                    self._reader, self._train, self.namer.states, lesson, free, self._args, number
                )
            score = self._retreat(before, progress.first_score - self._tolerance)
            self._log({**losses, "enhancement_round": number, "validation_score": score})
            kept = score >= progress.first_score - self._tolerance
        finally:
            if not kept:
                model.load_state_dict(before, strict=False)
        if kept:
            self.namer.read()
        else:
            logger.warning(f"Round {number} is undone: validation fell from {progress.first_score:.3f} to {score:.3f}.")
        return Round(score, kept, frozen)

    def _ask_for_lesson(self, names: dict[int, str | None]) -> Lesson | None:
        model, namer, count = self._model, self.namer, self._judged_clauses
        if model.config.shares_topics:
            return ask_for_claims(model, self._judge, names, namer, count)
        by_word = not model.has_topics  # slots take a text word by word, and topics clause by clause
        targets = ask_for_targets(self._judge, names, namer.by_topic, namer.readings, count, by_word, namer.task)
        return judged_tokens(model, self._train, namer.states, targets)

    def _retreat(self, before: dict[str, torch.Tensor], least_score: float) -> float:
        """While a round costs too much, go halfway back to the weights `before` it. Returns the score that is left."""
        score = self._score()
        for _ in range(RETREATS):
            if score < least_score:
                for name, parameter in trained_parameters(self._model).items():
                    parameter.data.lerp_(before[name], 0.5)
                score = self._score()
        return score

    @property
    def _tolerance(self) -> float:
        """With little validation data, a text or two would decide, and that is chance."""
        return max(self._args.max_accuracy_drop, CHANCE_TEXTS / len(self._validation_states))

    def _score(self) -> float:
        assert self._validation.labels is not None
        logits = self._reader.predict(self._validation, self._validation_states).logits
        labels, problem_type = self._validation.labels[sorted(self._validation_states)], self._model.problem_type
        return task_metrics(logits.numpy(), labels.numpy(), problem_type)[HEADLINE[problem_type]]

    def _rename(self, progress: Progress) -> list[int]:
        """Name the trained concepts again, and return those whose meaning has held. They keep their names."""
        old = progress.names
        choice = self.namer.choose(
            self._judge, {concept: name for concept in progress.rounds[-1].frozen if (name := old.get(concept))}
        )
        new = choice.names
        progress.remarks |= choice.remarks
        pairs = {concept: (before, after) for concept, after in new.items() if after and (before := old.get(concept))}
        asked = [concept for concept, (before, after) in pairs.items() if before.casefold() != after.casefold()]
        answers = self._judge.same_meaning([pairs[concept] for concept in asked], self.namer.task) if asked else []
        held = pairs.keys() - {concept for concept, same in zip(asked, answers, strict=True) if not same}
        progress.names |= {concept: name for concept, name in new.items() if concept not in held}
        logger.info(f"After round {len(progress.rounds)}, {len(held)} of {len(self.namer.leads)} concepts are stable.")
        return sorted(held)

    def _fingerprint(self) -> str:
        """What must be the same for an interrupted call to resume: the model it began with, the data and the judge."""
        names = ("seed", "comprehensibility_weight", "enhancement_steps", "max_accuracy_drop", "head_learning_rate")
        settings = [
            data_fingerprint(self._train),
            self._judge.description,
            self.namer.task,
            [getattr(self._args, n) for n in names],
        ]
        weights = (*trained_parameters(self._model).values(), *list(self._model.base_model.parameters())[-4:])
        described = json.dumps([*settings, self._model.config.live_concepts]).encode()
        return fingerprint(described, *(tensor.detach().float().cpu().numpy().tobytes() for tensor in weights))
