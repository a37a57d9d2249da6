"""A judge that is a chat model, at OpenAI or on any compatible server."""

import logging
import math
import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from ..errors import InputError
from . import prompts
from .answer_cache import AnswersInMemory, AnswersOnDisk
from .answers import read_choice, read_heading, read_highlights, read_names, read_verdict
from .asking import BATCH_CHARACTERS, Asker
from .budget import Budget
from .chat import Chat
from .endpoint import Endpoint
from .protocol import Case, ConceptEvidence, Exemplar, Naming, Span
from .quizzes import QUIZ_CLAUSES

logger = logging.getLogger(__name__)

T = TypeVar("T")

SHOWN_PHRASES = 20
TRIED_PHRASES = 3
SHOWN_CLAUSES = 10  # of each side
SHOWN_NEAR_MISSES = 4
QUIZZES = 5  # for its score, and for a topic's heading and three remarks, or a lone concept's four candidate names


class OpenAIJudge:
    """Names and highlights concepts with a chat model, and keeps every answer so that none is paid twice.

    An item that gets no usable answer is `None`. A fault that would cost every item raises `JudgeError`.

    Args:
        model: The chat model, such as `"gpt-4o"`.
        highlight_model: A model for verdicts and highlights, which are most of the cost. By default, `model`.
        base_url: The address of a compatible server. By default `OPENAI_BASE_URL`, or else OpenAI's.
        api_key: By default `OPENAI_API_KEY`, but only for OpenAI or the server in `OPENAI_BASE_URL`.
        task_description: What the model predicts, in a sentence. It replaces the `task` given to each method.
        cache_dir: Where to keep the answers, which may quote your texts, for later runs. By default, only in memory.
        max_requests: The most requests that this judge may ever send, retries included.
        max_total_tokens: The most tokens that this judge may ever spend, on prompts and answers together.
        max_concurrency: The most requests under way at once.
        timeout: The seconds to wait for one answer.
    """

    def __init__(
        self,
        model: str,
        *,
        highlight_model: str | None = None,
        base_url: str | None = None,
        api_key: str | None = None,
        task_description: str | None = None,
        cache_dir: str | os.PathLike[str] | None = None,
        max_requests: int | None = None,
        max_total_tokens: int | None = None,
        max_concurrency: int = 8,
        timeout: float = 120.0,
    ) -> None:
        if not model.strip():
            raise InputError("The OpenAI judge needs the name of a model, such as gpt-4o.")
        if max_concurrency < 1 or timeout <= 0:
            raise InputError("The judge's max_concurrency and timeout must be positive.")
        if min(max_requests or 0, max_total_tokens or 0) < 0:
            raise InputError("The judge's max_requests and max_total_tokens cannot be negative.")
        self._task_description = task_description
        self._budget = Budget(max_requests, max_total_tokens)
        endpoint = Endpoint(base_url, api_key, timeout, self._budget.count_request)
        self._chat = self._highlight_chat = Chat(endpoint, model, self._budget)
        if highlight_model and highlight_model != model:
            self._highlight_chat = Chat(endpoint, highlight_model, self._budget)
        cache = AnswersOnDisk(Path(cache_dir).expanduser()) if cache_dir else AnswersInMemory()
        asker = partial(Asker, cache=cache, max_concurrency=max_concurrency)
        self._names = asker(prompts.NAME, self._chat)
        self._headings = asker(prompts.HEAD, self._chat)
        self._highlights = asker(prompts.HIGHLIGHT, self._highlight_chat)
        self._verdicts = asker(prompts.DESCRIBE, self._highlight_chat)
        self._comparisons = asker(prompts.COMPARE, self._chat)
        self._intruders = asker(prompts.FIND_INTRUDER, self._chat)
        self._simulations = asker(prompts.SIMULATE, self._chat)

    def __repr__(self) -> str:
        return self.description

    @property
    def description(self) -> str:
        """The judge and its models. It leaves out the server's address, since it may be published with a model."""
        highlighter = "" if self._highlight_chat is self._chat else f", highlighting with {self._highlight_chat.model}"
        return f"OpenAIJudge({self._chat.model}{highlighter})"

    def announce(self, concepts: int, passages: int, characters: int, rounds: int) -> None:
        """Log the expected cost of `rounds` rounds, and the budget.

        One round names `concepts` concepts, and judges `passages` clauses of `characters` characters in all.
        """
        requests, tokens = _round_cost(concepts, passages, characters)
        logger.warning(
            f"{self.description} at {self._chat.endpoint.address} expects about {requests:,} requests and {tokens:,} "
            f"tokens a round, and {requests * rounds:,} requests and {tokens * rounds:,} tokens if all {rounds} are "
            f"needed. Cached answers cost nothing; retries and hidden reasoning cost more. Budget: {self._budget}."
        )

    def name_concepts(self, concepts: Sequence[ConceptEvidence], task: str) -> list[Naming | None]:
        """Name each concept in at most ten words."""
        answers = self._ask_about(concepts, task, self._names, _quote_concept, read_names)
        return [None if names is None else Naming(names[0] if names else None) for names in answers]

    def write_names(self, concepts: Sequence[ConceptEvidence], task: str) -> list[Naming | None]:
        """A heading for each whole topic, and a remark for each of its sides."""
        topics = [concept for concept in concepts if concept.is_topic]
        answers = iter(self._ask_about(topics, task, self._headings, _quote_topic, read_heading))
        return [next(answers) if concept.is_topic else None for concept in concepts]

    def propose_names(self, concepts: Sequence[ConceptEvidence], task: str) -> list[list[str] | None]:
        """Up to three names of the model's own for each concept, and its best key phrase.

        A whole topic is proposed for only when its written heading has failed, and so gets key phrases alone.
        """
        asked = [concept for concept in concepts if not concept.is_topic]
        answers = iter(self._ask_about(asked, task, self._names, _quote_concept, read_names))

        def proposals(concept: ConceptEvidence) -> list[str] | None:
            if concept.is_topic:
                return list(concept.phrases[:TRIED_PHRASES]) or None
            names = next(answers)
            return names and [*names, *concept.phrases[:1]]

        return list(map(proposals, concepts))

    def _ask_about(
        self, concepts: Sequence[ConceptEvidence], task: str, asker: Asker,
        quote: Callable[[ConceptEvidence, slice], Any], read: Callable[[Any], T | None],
    ) -> list[T | None]:  # fmt: skip
        """A content filter refuses a request for one text in it, so a concept is asked about again with fewer."""
        answers: list[T | None] = [None] * len(concepts)
        earlier: list[Any] = [None] * len(concepts)
        for shown in (slice(None), slice(0, None, 2), slice(0)):
            quoted = [quote(concept, shown) for concept in concepts]
            asked = [at for at, answer in enumerate(answers) if answer is None and quoted[at] != earlier[at]]
            questions = [(self._context(task), quoted[at], read) for at in asked]
            for at, answer in zip(asked, asker.ask(questions), strict=True):
                answers[at] = answer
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
    # The words' shares are left out: their order says enough, and their last digits would defeat the cache.
    return {
        "phrases": concept.phrases[:SHOWN_PHRASES],
        "words": [word for word, _ in concept.words],
        "exemplars": [_quote_exemplar(exemplar) for exemplar in concept.exemplars[shown]],
    }


def _quote_topic(topic: ConceptEvidence, shown: slice) -> dict[str, Any]:
    sides = [{"marked": side.words, "clauses": side.clauses[:SHOWN_CLAUSES][shown]} for side in topic.sides]
    return {
        "phrases": topic.phrases[:SHOWN_PHRASES],
        "words": [word for word, _ in topic.words],
        **({"sides": sides} if sides else {"clauses": topic.clauses[:SHOWN_CLAUSES][shown], "sides": []}),
        "near_misses": topic.other_clauses[:SHOWN_NEAR_MISSES][shown],
        "taken": topic.taken_names,
    }


def _quote_case(case: Case) -> dict[str, Any]:
    return {"text": case.text, "concepts": [[name, round(float(strength), 2)] for name, strength in case.concepts]}


def _round_cost(concepts: int, passages: int, characters: int) -> tuple[int, int]:
    """Requests and tokens to name each concept, test and compare the names, and judge the clauses."""
    pairs = concepts * (concepts - 1) // 2
    batches = max(passages / prompts.DESCRIBE.batch_size, characters / BATCH_CHARACTERS)
    judgings = concepts * (QUIZZES + math.ceil(batches / max(concepts, 1)))
    requests = concepts + judgings + math.ceil(pairs / prompts.COMPARE.batch_size)
    # Rough sizes: 4 characters a token, 200 tokens of instructions, and 700 tokens of evidence for a name.
    clause_tokens = characters / 4 / max(passages, 1) + 10  # with its number and its verdict
    clauses = passages + concepts * QUIZZES * 2 * QUIZ_CLAUSES
    return requests, int(round(200 * requests + clauses * clause_tokens + 700 * concepts + 20 * pairs, -2))
