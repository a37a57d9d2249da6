"""The second phase of ECO-Concept: a judge names the concepts, and they are trained to match their names."""

import logging

from ...concepts.naming import Description, describe_concepts, name_slots
from ...errors import JudgeError
from ...inference.reader import ModelReader
from ...inference.tokenized import TokenizedTexts
from ...judging.protocol import Judge
from ...storage.fingerprints import fingerprint, model_fingerprint
from ..arguments import ConceptTrainingArguments
from ..checkpoints import data_fingerprint
from ..optimizing import in_standard_units
from .comprehension import ask_for_targets, judged_tokens, train_to_targets, trained_weights
from .progress import Progress, ProgressFile, Round, RoundGuard

logger = logging.getLogger(__name__)

# An interrupted call resumes only if these are unchanged.
SETTINGS = ("seed", "comprehensibility_weight", "enhancement_steps", "max_accuracy_drop", "head_learning_rate")


class SlotEnhancement:
    """One call of `ConceptTrainer.enhance` on slots. The encoder stays as it is, so its states are computed once."""

    def __init__(
        self, reader: ModelReader, train: TokenizedTexts, guard: RoundGuard, judge: Judge, task: str,
        args: ConceptTrainingArguments,
    ) -> None:  # fmt: skip
        self._reader, self._model, self._train, self._args = reader, reader.model, train, args
        self._guard, self._judge, self._task = guard, judge, task
        self._states = reader.sample_states(train, args.seed, "Reading for the judge")

    def run(self) -> tuple[list[Round], Description]:
        """The rounds train only the head, so one process is enough for them."""
        model = self._model
        file = ProgressFile(model, self._args.output_dir, self._fingerprint())
        if progress := file.resume():
            logger.info(f"Resuming enhancement after round {len(progress.rounds)}.")
        self._describe()
        progress = progress or Progress(self._name(model.config.live_concepts))
        if not progress.names:
            raise JudgeError(f"{self._judge.description} gave no usable answer for any concept.")
        while True:
            name_slots(model, self._description.evidence, progress.names)
            file.write(progress)
            was_undone = bool(progress.rounds) and not progress.rounds[-1].kept
            if was_undone or len(progress.rounds) >= self._args.enhancement_rounds:
                break
            frozen = self._rename(progress) if progress.rounds else []
            if set(frozen) == set(model.config.live_concepts):
                break
            progress.rounds.append(self._round(progress, frozen))
        file.path.unlink()
        if meaningless := [concept for concept, name in progress.names.items() if name is None]:
            logger.warning(f"The judge found no shared meaning in concepts {meaningless}; key phrases name them.")
        return progress.rounds, self._description

    def _describe(self) -> None:
        self._description = describe_concepts(self._reader, self._train, self._args.seed, with_phrases=True)

    def _name(self, concepts: list[int]) -> dict[int, str | None]:
        """`None` for a concept that has no meaning. One that got no answer is absent, and the user's names stay."""
        config, evidence = self._model.config, self._description.evidence
        fixed = {
            concept: config.concept_names[concept] for concept in concepts if concept in (config.fixed_names or ())
        }
        asked = [concept for concept in concepts if concept not in fixed and evidence[concept].exemplars]
        answers = self._judge.name_concepts([evidence[concept] for concept in asked], self._task)
        return {concept: naming.name for concept, naming in zip(asked, answers, strict=True) if naming} | fixed

    def _round(self, progress: Progress, frozen: list[int]) -> Round:
        model, number = self._model, len(progress.rounds) + 1
        free = [concept for concept in model.config.live_concepts if concept not in frozen]
        names = {concept: progress.names[concept] for concept in free if concept in progress.names}
        targets = ask_for_targets(self._judge, names, self._description, self._task)
        judged = judged_tokens(model, self._train, self._states, targets)
        before = trained_weights(model)

        def train() -> dict[str, float]:
            with in_standard_units(model, self._train):
                return train_to_targets(self._reader, self._train, self._states, judged, free, self._args, number)

        score, kept = self._guard.run(number, train, undo=lambda: model.load_state_dict(before, strict=False))
        if kept:
            self._describe()
        return Round(score, kept, frozen)

    def _rename(self, progress: Progress) -> list[int]:
        """Name the trained concepts again, and return those whose meaning has held. They keep their names."""
        old, settled = progress.names, progress.rounds[-1].frozen
        new = self._name([concept for concept in self._model.config.live_concepts if concept not in settled])
        new |= {concept: old[concept] for concept in settled}
        pairs = {concept: (before, after) for concept, after in new.items() if after and (before := old.get(concept))}
        asked = [concept for concept, (before, after) in pairs.items() if before.casefold() != after.casefold()]
        answers = self._judge.same_meaning([pairs[concept] for concept in asked], self._task)
        held = pairs.keys() - {concept for concept, same in zip(asked, answers, strict=True) if not same}
        progress.names |= {concept: name for concept, name in new.items() if concept not in held}
        logger.info(f"After round {len(progress.rounds)}, {len(held)} of {len(new)} concepts are stable.")
        return sorted(held)

    def _fingerprint(self) -> str:
        """What must be the same for an interrupted call to resume: the model it began with, the data and the judge."""
        data = [data_fingerprint(texts) for texts in (self._train, self._guard.validation)]
        settings = [getattr(self._args, name) for name in SETTINGS]
        return fingerprint(model_fingerprint(self._model), *data, self._judge.description, self._task, settings)
