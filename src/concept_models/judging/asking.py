"""Asking about many items: from the cache where possible, otherwise in concurrent batches."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from typing import Any, TypeVar

from .answer_cache import AnswerCache, cache_key
from .answers import find_object
from .chat import Chat, Failure, keeps_failing
from .prompts import Prompt, quote

logger = logging.getLogger(__name__)

T = TypeVar("T")

BATCH_CHARACTERS = 8000
_FRAME_TOKENS = 16  # braces and a code fence around the answers
_MAX_FRUITLESS_REQUESTS = 8  # in a row for one batch; isolating a bad item among 64 takes up to 7
_MAX_LOST_BATCHES = 8
_MAX_LOST_BATCHES_WITHOUT_ANSWER = 3
_MALFORMED = Failure("the answer is not in the form that was asked for", lasting=True)


@dataclass(frozen=True)
class _Item:
    key: str
    context: dict[str, Any]
    data: Any
    read: Callable[[Any], Any]


class Asker:
    """Puts one kind of question to one model, and stops when that model proves unable to answer it."""

    def __init__(self, prompt: Prompt, chat: Chat, cache: AnswerCache, max_concurrency: int) -> None:
        self._prompt, self._chat, self._cache = prompt, chat, cache
        self._max_concurrency = max_concurrency
        self._answered = 0
        self._lost_batches = 0  # those that brought no answer at all
        self._failed: list[str] = []  # the keys of the items that got none
        self._last_failure = _MALFORMED

    def ask(self, questions: Sequence[tuple[dict[str, Any], Any, Callable[[Any], T | None]]]) -> list[T | None]:
        """Answer each (context, data, reader). Items with equal contexts may share a request."""
        source = (self._chat.endpoint.address, self._chat.model, self._prompt.instructions)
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
            raise keeps_failing(self._chat, self._last_failure)
        if lost := len(items) - len(answers):
            reason = self._last_failure.reason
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
                if batch and (len(batch) == self._prompt.batch_size or characters + length > BATCH_CHARACTERS):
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
                self._last_failure = failure
            if len(part) == 1:
                self._give_up(rest, failure.lasting)
            else:
                middle = len(rest) // 2
                parts += [half for half in (rest[middle:], rest[:middle]) if half]
        for part in parts:
            self._give_up(part, all(failure.lasting for failure in fruitless))
        return answers

    def _request(self, items: list[_Item], stop: threading.Event) -> tuple[dict[str, Any], Failure]:
        """The usable answers by key, and why any others are missing."""
        prompt = self._prompt
        message = prompt.message(items[0].context, [item.data for item in items])
        reply = self._chat.reply(prompt.instructions, message, _FRAME_TOKENS + prompt.answer_tokens * len(items), stop)
        if isinstance(reply, Failure):
            return {}, reply
        given = find_object(reply) if prompt.numbered else {"1": find_object(reply)}
        if "0" in given:
            return {}, _MALFORMED  # counted from 0, so every answer would go to the wrong item
        answers = {}
        for number, item in enumerate(items, 1):
            if (answer := item.read(given.get(str(number)))) is not None:
                self._cache[item.key] = given[str(number)]
                answers[item.key] = answer
        return answers, _MALFORMED

    def _give_up(self, items: list[_Item], lasting: bool) -> None:
        for item in items:
            self._failed.append(item.key)
            if lasting:
                self._cache[item.key] = None
