"""The second phase of ECO-Concept: a judge names the concepts, and they are trained to match their names."""

import copy
import json
import logging
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import save_file

from ...concepts.choosing import Choice, Chooser
from ...concepts.editing import merge_topics_in_place
from ...concepts.evidence import gather_evidence, topic_evidence
from ...concepts.naming import record_descriptions
from ...data.labelling import describe_task
from ...errors import JudgeError
from ...inference.clause_table import find_clauses
from ...inference.reader import Runner
from ...inference.reading import Reading
from ...inference.tokenized import TokenizedTexts
from ...inference.topics import kept_topic_names, leads_of, topic_importances
from ...judging.protocol import Announcing, ConceptEvidence, Judge
from ...judging.quizzes import score_names
from ...metrics.task import HEADLINE, task_metrics
from ...models.configuration_concept import VERDICT_TOPIC
from ...models.modeling_concept import ConceptPreTrainedModel
from ...storage.fingerprints import fingerprint, model_fingerprint
from ...storage.writing import whole_file
from ..arguments import ConceptTrainingArguments
from ..checkpoints import data_fingerprint
from ..optimizing import in_standard_units
from .claims import ask_for_claims
from .comprehension import Lesson, judged_tokens, train_to_targets, trained_parameters
from .targets import ask_for_targets

logger = logging.getLogger(__name__)

MOST_CONCEPTS = 60  # the judge's work grows with each; the less important ones are named by key phrases
JUDGED_CLAUSES = 256  # for each concept and round
NEAREST_STRAYS = 96  # the same, where the sides share topics
PAID_CLAUSES = 64  # either, from a judge that costs something
HELD_OUT_EVERY = 4  # one training text in this many is kept for scoring the names, since validation data can be scarce
CHANCE_TEXTS = 2.5
RETREATS = 2
CHANGED_BY_A_JOIN = (
    "merged_concepts", "concept_topics", "concept_names", "concept_remarks", "concept_words", "concept_importances",
    "concept_shares",
)  # fmt: skip
STATE_NAME = "_enhancement.safetensors"
STATE_FORMAT_VERSION = 1


@dataclass(frozen=True)
class Round:
    """What one round of enhancement did."""

    score: float  # on the validation data, after the round's training: accuracy, micro F1 or Pearson's r
    kept: bool  # false if it cost too much, and was undone
    frozen: list[int]  # the concepts whose meaning had held, and which it left as they were


@dataclass
class _Progress:
    first_score: float
    # By concept: its name, or `None` if it is meaningless. A concept that the judge gave no answer for is absent.
    names: dict[int, str | None]
    rounds: list[Round] = field(default_factory=list)
    remarks: dict[int, str] = field(default_factory=dict)
    joined: list[list[int]] = field(default_factory=list)  # groups of topics, which a resumed call joins again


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
        self, runner: Runner, train: TokenizedTexts, validation: TokenizedTexts | None, task_description: str | None,
        args: ConceptTrainingArguments, log: Callable[[dict[str, float]], None],
    ) -> None:  # fmt: skip
        self._runner, self._model, self._train = runner, runner.model, train
        self._args, self._log, self._task = args, log, task_description or describe_task(runner.model)
        self._states = runner.sample_states(train, args.seed, "Reading for the judge")
        if validation is None or validation.labels is None:
            logger.warning("There is no labelled eval_dataset, so each round is checked on the training data.")
            self._validation, self._validation_states = train, self._states
        else:
            self._validation, self._validation_states = (
                validation,
                runner.sample_states(validation, args.seed, "Validating"),
            )
        self._state_file = Path(args.output_dir, STATE_NAME)
        self._readings: dict[int, Reading] = {}
        self.evidence: dict[int, ConceptEvidence] = {}

    def run(self, judge: Judge) -> list[Round]:
        """The rounds train only the head, so one process is enough for them."""
        self._judge = judge
        self._identity = self._fingerprint()
        self._inputs = fingerprint(model_fingerprint(self._model), data_fingerprint(self._validation))
        unpaid = NEAREST_STRAYS if self._model.config.shares_topics else JUDGED_CLAUSES
        self._judged_clauses = PAID_CLAUSES if isinstance(judge, Announcing) else unpaid
        importances = topic_importances(self._model.config)
        with_topic = set(importances) - set(self._model.config.other_concepts)
        self._chosen = concepts = sorted(with_topic, key=lambda lead: (-importances[lead], lead))[:MOST_CONCEPTS]
        progress = self._resume()
        self._read()
        if isinstance(judge, Announcing):
            lengths = [len(clause.text) for clause in self._clauses.clauses]
            clauses = len(concepts) * self._judged_clauses
            characters = clauses * sum(lengths) // max(1, len(lengths))
            judge.announce(len(concepts), clauses, characters, self._args.enhancement_rounds)
        if progress is None:
            choice = self._name({})
            if not choice.names:
                raise JudgeError(f"{judge.description} gave no usable answer for any concept.")
            progress = _Progress(self._score(), choice.names, remarks=choice.remarks)
            self._join(choice.twins, progress)
        self._finish_round(progress)
        while len(progress.rounds) < self._args.enhancement_rounds:
            frozen = self._rename(progress) if progress.rounds and progress.rounds[-1].kept else []
            if set(frozen) == set(self._concepts) or (progress.rounds and not progress.rounds[-1].kept):
                break
            progress.rounds.append(self._round(progress, frozen))
            self._finish_round(progress)
        self._score_names()
        self._state_file.unlink()
        if meaningless := [concept for concept, name in progress.names.items() if name is None]:
            logger.warning(f"The judge found no shared meaning in concepts {meaningless}; key phrases name them.")
        return progress.rounds

    @property
    def _concepts(self) -> list[int]:
        """The leading concepts of the topics that the judge works on."""
        return sorted(leads_of(self._model.config).keys() & self._chosen)

    def _round(self, progress: _Progress, frozen: list[int]) -> Round:
        model, number = self._model, len(progress.rounds) + 1
        free = [concept for concept in self._concepts if concept not in frozen and _may_move(model, concept)]
        names = {concept: progress.names[concept] for concept in free if concept in progress.names}
        lesson = self._ask_for_lesson(names)
        before = {name: parameter.detach().clone() for name, parameter in trained_parameters(model).items()}
        kept = False
        try:
            with in_standard_units(model, self._train):
                losses = train_to_targets(model, self._train, self._states, lesson, free, self._args, number)
            score = self._retreat(before, progress.first_score - self._tolerance)
            self._log({**losses, "enhancement_round": number, "validation_score": score})
            kept = score >= progress.first_score - self._tolerance
        finally:
            if not kept:
                model.load_state_dict(before, strict=False)
        if kept:
            self._read()
        else:
            logger.warning(f"Round {number} is undone: validation fell from {progress.first_score:.3f} to {score:.3f}.")
        return Round(score, kept, frozen)

    def _ask_for_lesson(self, names: dict[int, str | None]) -> Lesson | None:
        model, table, count = self._model, self._by_topic, self._judged_clauses
        if model.config.shares_topics:
            return ask_for_claims(model, self._judge, names, table, self._readings, self._states, count, self._task)
        by_word = not model.has_topics  # slots take a text word by word, and topics clause by clause
        targets = ask_for_targets(self._judge, names, table, self._readings, count, by_word, self._task)
        return judged_tokens(model, self._train, self._states, targets)

    def _join(self, twins: dict[int, int], progress: _Progress) -> None:
        """Topics that the writer could only call the same become one, unless the predictions need them apart."""
        model, config = self._model, self._model.config
        for winner in sorted(set(twins.values())) if config.shares_topics else ():
            leads = sorted([winner, *(lead for lead in twins if twins[lead] == winner)])  # the first goes on leading
            topics = [config.concept_topics[lead] for lead in leads]
            settings = copy.deepcopy({name: getattr(config, name) for name in CHANGED_BY_A_JOIN})
            weights = copy.deepcopy(model.classifier.state_dict())
            merge_topics_in_place(model, topics)
            if self._score() < progress.first_score - self._tolerance:
                config.update(settings)
                model.classifier.load_state_dict(weights)
                continue
            name = progress.names[winner]
            logger.info(f"Joined topics {topics}, since the judge calls each of them {name!r}.")
            progress.names = {lead: each for lead, each in progress.names.items() if lead not in leads}
            progress.names[leads[0]] = name
            progress.joined.append(topics)
        if progress.joined:
            self._read()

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

    def _read(self) -> None:
        self._readings = self._runner.read(self._train, self._states.items())
        shown = {row: self._readings[row] for at, row in enumerate(self._readings, 1) if at % HELD_OUT_EVERY}
        self._clauses = find_clauses(self._model, self._train.tokenizer, shown)
        self._by_topic = self._clauses.by_topic(self._model.config)
        self.evidence = gather_evidence(shown, self._by_topic, self._model.config.live_concepts)

    def _score(self) -> float:
        assert self._validation.labels is not None
        logits = self._runner.logits(self._validation, self._validation_states.items())
        labels, problem_type = self._validation.labels[sorted(self._validation_states)], self._model.problem_type
        return task_metrics(logits.numpy(), labels.numpy(), problem_type)[HEADLINE[problem_type]]

    def _name(self, settled: dict[int, str]) -> Choice:
        config = self._model.config
        fixed = {lead: name for lead, name in kept_topic_names(config).items() if lead in self._concepts}
        of_topics = topic_evidence(self.evidence, config)
        evidence = {lead: of_topics[lead] for lead in self._concepts}
        return Chooser(self._model, evidence, self._clauses, settled | fixed, self._judge, self._task).choose()

    def _rename(self, progress: _Progress) -> list[int]:
        """Name the trained concepts again, and return those whose meaning has held. They keep their names."""
        old = progress.names
        choice = self._name({concept: name for concept in progress.rounds[-1].frozen if (name := old.get(concept))})
        new = choice.names
        progress.remarks |= choice.remarks
        pairs = {concept: (before, after) for concept, after in new.items() if after and (before := old.get(concept))}
        asked = [concept for concept, (before, after) in pairs.items() if before.casefold() != after.casefold()]
        answers = self._judge.same_meaning([pairs[concept] for concept in asked], self._task) if asked else []
        held = pairs.keys() - {concept for concept, same in zip(asked, answers, strict=True) if not same}
        progress.names |= {concept: name for concept, name in new.items() if concept not in held}
        logger.info(f"After round {len(progress.rounds)}, {len(held)} of {len(self._concepts)} concepts are stable.")
        return sorted(held)

    def _score_names(self) -> None:
        """On clauses that the judge has not seen: those of the validation data and of the held-out training texts."""
        readings = list(self._readings.values())[HELD_OUT_EVERY - 1 :: HELD_OUT_EVERY]
        if self._validation is not self._train:
            readings += self._runner.read(self._validation, self._validation_states.items()).values()
        unseen = find_clauses(self._model, self._train.tokenizer, dict(enumerate(readings))).without(self._clauses)
        leads = leads_of(self._model.config)
        score_names(
            self._model,
            unseen,
            [concept for lead in self._concepts for concept in leads[lead]],
            self._judge,
            self._task,
        )

    def _fingerprint(self) -> str:
        """What must be the same for an interrupted call to resume: the model it began with, the data and the judge."""
        names = ("seed", "comprehensibility_weight", "enhancement_steps", "max_accuracy_drop", "head_learning_rate")
        settings = [
            data_fingerprint(self._train),
            self._judge.description,
            self._task,
            [getattr(self._args, n) for n in names],
        ]
        weights = (*trained_parameters(self._model).values(), *list(self._model.base_model.parameters())[-4:])
        described = json.dumps([*settings, self._model.config.live_concepts]).encode()
        return fingerprint(described, *(tensor.detach().float().cpu().numpy().tobytes() for tensor in weights))

    def _finish_round(self, progress: _Progress) -> None:
        """Give the model its names, and write down what a resumed call needs."""
        preferred = {concept: name for concept, name in progress.names.items() if name}
        readings = list(self._readings.values())
        record_descriptions(self._model, readings, self._clauses, self.evidence, preferred, remarks=progress.remarks)
        self._model.config.training_summary.pop("overview", None)  # it described the earlier concepts
        self._model.config.training_summary["settings"]["judge"] = self._judge.description
        metadata = {
            "format_version": str(STATE_FORMAT_VERSION),
            "identity": self._identity,
            "inputs": self._inputs,
            "progress": json.dumps(asdict(progress)),
        }
        tensors = {name: tensor.detach().cpu() for name, tensor in trained_parameters(self._model).items()}
        with whole_file(self._state_file) as draft:
            save_file(tensors, draft, metadata)

    def _resume(self) -> _Progress | None:
        if not self._state_file.is_file():
            return None
        with safe_open(self._state_file, "pt") as file:
            metadata = file.metadata()
            if (metadata["format_version"], metadata["identity"]) != (str(STATE_FORMAT_VERSION), self._identity):
                return None
            if metadata.get("inputs", self._inputs) != self._inputs:  # the first release did not record them
                return None
            saved = json.loads(metadata["progress"])
            for topics in saved.get("joined", ()):
                merge_topics_in_place(self._model, topics)
            self._model.load_state_dict(
                {name: file.get_tensor(name) for name in trained_parameters(self._model)}, strict=False
            )
        logger.info(f"Resuming enhancement after round {len(saved['rounds'])}.")
        names = {int(concept): name for concept, name in saved["names"].items()}
        remarks = {int(concept): remark for concept, remark in saved.get("remarks", {}).items()}
        rounds = [Round(**fields) for fields in saved["rounds"]]
        return _Progress(saved["first_score"], names, rounds, remarks, saved.get("joined", []))
