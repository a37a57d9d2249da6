"""Asking about many items: from the cache where possible, otherwise in concurrent batches."""

import logging
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from ..errors import JudgeError
from .answer_cache import AnswerCache, cache_key
from .answers import find_numbered, find_object, without_reasoning
from .prompts import Prompt, quote

logger = logging.getLogger(__name__)

T = TypeVar("T")

_FRAME_TOKENS = 16  # braces and a code fence around the answers
_MAX_FRUITLESS_REQUESTS = 8  # in a row for one batch; isolating a bad item among 64 takes up to 7
_MARGIN = 0.75  # a batch that is nearly as long as one that did not fit is not tried
_MAX_LOST_BATCHES = 8
_MAX_LOST_BATCHES_WITHOUT_ANSWER = 3


@dataclass(frozen=True)
class Failure:
    """Why a request brought no whole answer."""

    reason: str
    lasting: bool = False  # the text caused it, so asking again would only pay for the same
    too_long: bool = False  # for the model's context
    start: str = ""  # of an answer that was cut off


_MALFORMED = Failure("the answer is not in the form that was asked for", lasting=True)


class Chat(Protocol):
    """A chat model. Its `str` says which, in messages and in the keys of the cache."""

    def reply(self, prompt: Prompt, message: str, answer_tokens: int, stop: threading.Event) -> str | Failure:
        """The model's reply. Raises `JudgeError` for a fault that no other request would escape either."""


def keeps_failing(chat: Chat, last: Failure) -> JudgeError:
    return JudgeError(f"The judge {chat} keeps failing: {last.reason}. It has kept its usable answers.")


@dataclass(frozen=True)
class _Item:
    key: str
    context: dict[str, Any]
    data: Any
    read: Callable[[Any], Any]


def _characters(items: Sequence[_Item]) -> int:
    return sum(len(quote(item.data)) for item in items)


def _halves(items: list[_Item]) -> list[list[_Item]]:
    """The first half comes last, to be popped first."""
    return [items[len(items) // 2 :], items[: len(items) // 2]]


class Asker:
    """Puts one kind of question to one model, and stops when that model proves unable to answer it."""

    def __init__(self, prompt: Prompt, chat: Chat, cache: AnswerCache, max_concurrency: int) -> None:
        self._prompt, self._chat, self._cache = prompt, chat, cache
        self._max_concurrency = max_concurrency
        self._answered = 0
        self._lost_batches = 0  # those that brought no answer at all
        self._failed: list[str] = []  # the keys of the items that got none
        self._too_long = math.inf  # the characters of the shortest batch that did not fit the model's context
        self.last_failure = _MALFORMED

    def ask_whole(
        self, versions: Sequence[dict[str, Any]], answers: int, read: Callable[[str], T | None], warns: bool = True
    ) -> T | None:
        """Ask a question that cannot be halved. If it is refused or too long, the next version is asked instead."""
        messages = list(dict.fromkeys(map(quote, versions)))
        key = cache_key(str(self._chat), self._prompt.instructions, messages)
        with suppress(KeyError):
            if (answer := read(str(self._cache[key]))) is not None:
                return answer
        for message in messages:
            reply, self.last_failure = self._reply(message, answers, threading.Event())
            if (answer := read(reply)) is not None:
                self._cache[key] = reply
                return answer
            # Less text helps neither a server that is down, nor a model that tried and could not.
            if not self.last_failure.lasting or "{" in reply:
                break
        if warns:
            logger.warning("%s gave no usable answer: %s.", self._chat, self.last_failure.reason)
        return None

    def ask(self, questions: Sequence[tuple[dict[str, Any], Any, Callable[[Any], T | None]]]) -> list[T | None]:
        """Answer each (context, data, reader). Items with equal contexts may share a request."""
        source = (str(self._chat), self._prompt.instructions)
        items = [_Item(cache_key(source, context, data), context, data, read) for context, data, read in questions]
        answers: dict[str, Any] = {}
        missing = []
        for item in {item.key: item for item in items}.values():
            try:
                answers[item.key] = self._recall(item)
            except KeyError:
                missing.append(item)
        self._answered += sum(answer is not None for answer in answers.values())
        if missing:
            answers |= self._ask_concurrently(missing)
        return [answers.get(item.key) for item in items]

    def _recall(self, item: _Item) -> Any:
        stored = self._cache[item.key]
        answer = item.read(stored)
        if answer is None and stored is not None:
            raise KeyError(item.key)  # damaged, though still JSON
        return answer

    def _ask_concurrently(self, items: list[_Item]) -> dict[str, Any]:
        answers: dict[str, Any] = {}
        stop = threading.Event()
        hopeless = False
        pool = ThreadPoolExecutor(self._max_concurrency)
        try:
            for future in as_completed([pool.submit(self._ask_batch, batch, stop) for batch in self._batches(items)]):
                found = future.result()
                answers |= found
                self._answered += len(found)
                self._lost_batches += not found and not stop.is_set()
                # Some concepts may be refused wholesale, so only a majority of failures condemns the judge.
                if hopeless := self._lost_batches >= _MAX_LOST_BATCHES and len(self._failed) > self._answered:
                    break
        finally:
            stop.set()
            pool.shutdown(cancel_futures=True)  # waits for the requests under way, whose answers are paid for
        if hopeless or (not self._answered and self._lost_batches >= _MAX_LOST_BATCHES_WITHOUT_ANSWER):
            # The fault lies with the judge and not with these items, so they are asked again once it is mended.
            for key in self._failed:
                self._cache.discard(key)
            self._failed, self._lost_batches = [], 0
            raise keeps_failing(self._chat, self.last_failure)
        if lost := len(items) - len(answers):
            reason = self.last_failure.reason
            logger.warning("%s gave no usable answer for %d of %d items: %s.", self._chat, lost, len(items), reason)
        return answers

    def _batches(self, items: list[_Item]) -> Iterator[list[_Item]]:
        groups: dict[str, list[_Item]] = {}
        for item in items:
            groups.setdefault(quote(item.context), []).append(item)
        for group in groups.values():
            batch: list[_Item] = []
            characters = 0
            for item in group:
                length = len(quote(item.data))
                if batch and (
                    len(batch) == self._prompt.batch_size or characters + length > self._prompt.batch_characters
                ):
                    yield batch
                    batch, characters = [], 0
                batch.append(item)
                characters += length
            yield batch

    def _ask_batch(self, batch: list[_Item], stop: threading.Event) -> dict[str, Any]:
        """The usable answers by key. What fails is asked again in halves, so a bad item spares its neighbours."""
        answers: dict[str, Any] = {}
        parts = [batch]
        fruitless: list[Failure] = []
        while parts and len(fruitless) < _MAX_FRUITLESS_REQUESTS:
            part = parts.pop()
            if len(part) > self._prompt.smallest_batch and _characters(part) > _MARGIN * self._too_long:
                parts += _halves(part)
                continue
            try:
                found, failure = self._request(part, stop)
            except BaseException:
                stop.set()  # at once, or this thread would go on to the next batch
                raise
            answers |= found
            if stop.is_set():
                return answers
            rest = [item for item in part if item.key not in found]
            fruitless = [] if found else [*fruitless, failure]
            if rest:
                self.last_failure = failure
            if len(part) <= self._prompt.smallest_batch:
                self._give_up(rest, failure.lasting)
            elif len(rest) > self._prompt.smallest_batch:
                parts += _halves(rest)
            elif rest:
                parts.append(rest)
        for part in parts:
            self._give_up(part, all(failure.lasting for failure in fruitless))
        return answers

    def _request(self, items: list[_Item], stop: threading.Event) -> tuple[dict[str, Any], Failure]:
        """The usable answers by key, and why any others are missing."""
        prompt = self._prompt
        message = prompt.message(items[0].context, [item.data for item in items])
        reply, failure = self._reply(message, len(items), stop)
        if failure.too_long and len(items) > 1:
            self._too_long = min(self._too_long, _characters(items))
        given = find_numbered(reply, len(items)) if prompt.numbered else [find_object(reply)]
        answers = {}
        for item, raw in zip(items, given, strict=True):
            if (answer := item.read(raw)) is not None:
                self._cache[item.key] = raw
                answers[item.key] = answer
        return answers, failure

    def _reply(self, message: str, answers: int, stop: threading.Event) -> tuple[str, Failure]:
        """As much of a reply as there is, and what to blame if it is of no use."""
        tokens = _FRAME_TOKENS + self._prompt.answer_tokens * answers
        reply = self._chat.reply(self._prompt, message, tokens, stop)
        text, failure = (reply.start, reply) if isinstance(reply, Failure) else (reply, _MALFORMED)
        return without_reasoning(text), failure

    def _give_up(self, items: list[_Item], lasting: bool) -> None:
        for item in items:
            self._failed.append(item.key)
            if lasting:
                self._cache[item.key] = None
