"""A judge that is a chat model, wherever that runs."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

from ..data.codebook import Entry
from . import prompts
from .answer_cache import AnswerCache
from .answers import (
    find_numbered,
    quotes_a_clause,
    read_choice,
    read_entries,
    read_highlights,
    read_naming,
    read_remarks,
    read_rewritten,
    read_topic,
    read_verdict,
)
from .asking import Asker, Chat
from .protocol import Case, ConceptEvidence, Dispute, Exemplar, Group, Naming, Span

logger = logging.getLogger(__name__)

SHOWN_PHRASES = 20
SHOWN_CLAUSES = 10
SHOWN_EXAMPLES = 2  # of each topic, in every request to read
TRIAL_CLAUSES = 12
TRIAL_PASS = 2 / 3
# The clauses shown at each attempt. The last two share none, so one that is refused is missing from one of them.
ATTEMPTS = (slice(None), slice(0, None, 3), slice(1, 2))


class ChatJudge:
    """Puts each of a judge's questions to `chat`, and those that are asked of many clauses to `reading_chat`."""

    def __init__(
        self, chat: Chat, reading_chat: Chat, cache: AnswerCache, max_concurrency: int = 1,
        task_description: str | None = None,
    ) -> None:  # fmt: skip
        self._chat, self._reading_chat = chat, reading_chat
        self._task_description = task_description
        self._can_read: bool | None = None  # until it has been tried
        asker = partial(Asker, cache=cache, max_concurrency=max_concurrency)
        self._codebooks = asker(prompts.WRITE_CODEBOOK, chat)
        self._readings = asker(prompts.READ, reading_chat)
        self._rewritings = asker(prompts.REWRITE, chat)
        self._remarks = asker(prompts.REMARK, chat)
        self._names = asker(prompts.NAME, chat)
        self._highlights = asker(prompts.HIGHLIGHT, reading_chat)
        self._verdicts = asker(prompts.DESCRIBE, reading_chat)
        self._comparisons = asker(prompts.COMPARE, chat)
        self._intruders = asker(prompts.FIND_INTRUDER, chat)
        self._simulations = asker(prompts.SIMULATE, chat)

    def write_codebook(self, groups: Sequence[Group], count: int, given: Sequence[Entry], task: str) -> list[Entry]:
        """At most `count` topics besides the `given` ones and "other". Empty if there is no usable answer."""
        if not groups or count < 1:
            return []
        context = self._context(task, most_topics=count, given=[_quote_entry(entry) for entry in given])
        versions = [{**context, "groups": prompts.quote_groups(groups, shown)} for shown in ATTEMPTS]
        clauses = [clause for group in groups for clause in group.clauses]
        read = partial(read_entries, count=count, given=given, clauses=clauses)
        return self._codebooks.ask_whole(versions, count, read) or []

    def read(self, codebook: Sequence[Entry], clauses: Sequence[str], task: str) -> list[str | None]:
        """For each clause, the exact name of its topic, or "other". All are `None` if the model cannot read."""
        if codebook and clauses and self._can_read is None:
            self._can_read = self._passes_trial(codebook, task)
        if not codebook or self._can_read is False:
            return [None] * len(clauses)
        context = self._context(task, codebook=_quote_codebook(codebook))
        read = partial(read_topic, codebook=codebook)
        return self._readings.ask([(context, clause, read) for clause in clauses])

    def _passes_trial(self, codebook: Sequence[Entry], task: str) -> bool | None:
        """Whether the model can sort the codebook's own words. `None` if the server failed, and not the model."""
        # Backwards, so that a model which merely lists the topics fails.
        tried = codebook[::-1][:TRIAL_CLAUSES]
        definitions = [entry.definition or entry.name for entry in tried]
        examples = [entry.examples[-1] if entry.examples else definitions[at] for at, entry in enumerate(tried)]
        versions = [
            self._context(task, codebook=_quote_codebook(codebook, shown), clauses=prompts.number(clauses))
            for shown, clauses in ((SHOWN_EXAMPLES, examples), (0, definitions))
        ]

        def share_right(reply: str) -> float | None:
            topics = [read_topic(answer, codebook) for answer in find_numbered(reply, len(tried))]
            right = sum(topic == read_topic(entry.name, codebook) for topic, entry in zip(topics, tried, strict=True))
            return right / len(tried) if any(topics) else None

        share = self._readings.ask_whole(versions, len(tried), share_right, warns=False)
        failure = self._readings.last_failure
        if share is None and not failure.lasting:
            return None
        if share is not None and share >= TRIAL_PASS:
            return True
        reason = failure.reason if share is None else f"it sorted only {share:.0%} of the codebook's own words rightly"
        logger.warning(f"{self._reading_chat} cannot read by a codebook ({reason}), so it is given no clauses.")
        return False

    def rewrite(self, codebook: Sequence[Entry], disputes: Mapping[str, Dispute], task: str) -> dict[str, Entry]:
        """By its present name, a clearer definition for each disputed topic, and a better name if it needs one."""
        if not disputes:
            return {}
        context = self._context(task, codebook=_quote_codebook(codebook, 0))
        versions = [
            {**context, "disputes": {name: _quote_dispute(dispute, shown) for name, dispute in disputes.items()}}
            for shown in ATTEMPTS
        ]
        clauses = [clause for each in disputes.values() for clause in (*each.agreed, *each.missed, *each.added)]
        read = partial(read_rewritten, codebook=codebook, disputed=disputes.keys(), clauses=clauses)
        return self._rewritings.ask_whole(versions, len(disputes), read) or {}

    def write_remarks(self, concepts: Sequence[tuple[str, Sequence[str]]], task: str) -> list[str | None]:
        """For each topic's name with some clauses of one of its sides, what they say of it, such as "too short"."""
        if not concepts:
            return []
        versions = []
        for shown in ATTEMPTS:
            sides = [{"topic": name, "clauses": list(clauses[:SHOWN_CLAUSES][shown])} for name, clauses in concepts]
            versions.append(self._context(task, sides=prompts.number(sides)))
        remarks = self._remarks.ask_whole(versions, len(concepts), partial(read_remarks, concepts=concepts))
        return remarks or [None] * len(concepts)

    def name_concepts(self, concepts: Sequence[ConceptEvidence], task: str) -> list[Naming | None]:
        """Name each concept in at most ten words."""
        answers: list[Naming | None] = [None] * len(concepts)
        earlier: list[Any] = [None] * len(concepts)
        # A content filter refuses a request for one text in it, and a small model may copy one as the name. So a
        # concept is asked about again with fewer.
        for shown in (slice(None), slice(0, None, 2), slice(0)):
            quoted = [_quote_concept(concept, shown) for concept in concepts]
            asked = [at for at, answer in enumerate(answers) if answer is None and quoted[at] != earlier[at]]
            questions = [(self._context(task), quoted[at], read_naming) for at in asked]
            for at, answer in zip(asked, self._names.ask(questions), strict=True):
                texts = [*concepts[at].clauses, *(exemplar.text for exemplar in concepts[at].exemplars)]
                answers[at] = None if answer and quotes_a_clause(answer.name or "", texts) else answer
            earlier = quoted
        return answers

    def verdicts(self, items: Sequence[tuple[str, str]], task: str) -> list[float | None]:
        """For each (name, text), 1 if the name is true of the text, and 0 if it is not."""
        answers = self._verdicts.ask([(self._context(task, name=name), text, read_verdict) for name, text in items])
        return [None if answer is None else float(answer) for answer in answers]

    def highlight(self, items: Sequence[tuple[str, str]], task: str) -> list[list[Span] | None]:
        """For each (name, text), the words of the text that express the name, each with a weight of 1."""
        return self._highlights.ask(
            [(self._context(task, name=name), text, partial(read_highlights, text=text)) for name, text in items]
        )

    def same_meaning(self, pairs: Sequence[tuple[str, str]], task: str) -> list[bool | None]:
        """For each pair of names, in either order, whether they mean the same."""
        return self._comparisons.ask([(self._context(task), sorted(pair), read_verdict) for pair in pairs])

    def find_intruders(self, groups: Sequence[Sequence[Exemplar]], task: str) -> list[int | None]:
        """For each group, the index of the exemplar whose highlighted words do not belong with the others."""
        questions = []
        for group in groups:
            quoted = [{"id": number, **_quote_exemplar(exemplar)} for number, exemplar in enumerate(group, 1)]
            ids = [str(exemplar["id"]) for exemplar in quoted]
            questions.append((self._context(task), quoted, partial(read_choice, options=ids)))
        return self._intruders.ask(questions)

    def simulate(self, cases: Sequence[Case], taught: Sequence[tuple[Case, str]], task: str) -> list[str | None]:
        """Guess the model's label for each case, among the labels of the `taught` cases."""
        if not taught:
            return [None] * len(cases)
        labels = sorted({label for _, label in taught})
        examples = [{**_quote_case(case), "label": label} for case, label in taught]
        context = self._context(task, labels=labels, examples=examples)
        read = partial(read_choice, options=labels)
        choices = self._simulations.ask([(context, _quote_case(case), read) for case in cases])
        return [None if choice is None else labels[choice] for choice in choices]

    def _context(self, task: str, **shared: Any) -> dict[str, Any]:
        return {"task": self._task_description or task, **shared}


def _quote_exemplar(exemplar: Exemplar) -> dict[str, Any]:
    return {"text": exemplar.text, "highlighted": [exemplar.text[start:end] for start, end, _ in exemplar.spans]}


def _quote_concept(concept: ConceptEvidence, shown: slice) -> dict[str, Any]:
    known = {exemplar.text for exemplar in concept.exemplars}
    others = [Exemplar(clause, ()) for clause in concept.clauses if clause not in known]
    exemplars = [*concept.exemplars, *others][: max(SHOWN_CLAUSES, len(concept.exemplars))]
    # The words' shares are left out: their order says enough, and their last digits would defeat the cache.
    return {
        "exemplars": [_quote_exemplar(exemplar) if exemplar.spans else exemplar.text for exemplar in exemplars[shown]],
        "phrases": concept.phrases[:SHOWN_PHRASES],
        "words": [word for word, _ in concept.words],
    }


def _quote_entry(entry: Entry, examples: int = 0) -> dict[str, Any]:
    fields = {"name": entry.name, "definition": entry.definition, "examples": entry.examples[:examples]}
    return {key: value for key, value in fields.items() if value}


def _quote_codebook(codebook: Sequence[Entry], examples: int = SHOWN_EXAMPLES) -> list[dict[str, Any]]:
    return [{"id": number, **_quote_entry(entry, examples)} for number, entry in enumerate(codebook, 1)]


def _quote_dispute(dispute: Dispute, shown: slice) -> dict[str, Any]:
    return {kind: clauses[:SHOWN_CLAUSES][shown] for kind, clauses in asdict(dispute).items()}


def _quote_case(case: Case) -> dict[str, Any]:
    return {"text": case.text, "concepts": [[name, round(float(strength), 2)] for name, strength in case.concepts]}
