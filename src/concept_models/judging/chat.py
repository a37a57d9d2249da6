"""One exchange with a chat model: its retries, its cost, and what each kind of failure means."""

import json
import re
import threading
from dataclasses import dataclass
from typing import Any

import openai

from ..errors import JudgeError
from .budget import Budget
from .endpoint import Endpoint

_ATTEMPTS = 4
_FIRST_WAIT_SECONDS = 0.5
_LONGEST_WAIT_SECONDS = 60.0
_MAX_FAILURES_IN_A_ROW = 12
_REASONING_TOKENS = 8000

# Servers agree on neither status nor code for these faults, so their messages are read.
_ABOUT_THE_TEXT = re.compile(r"content.?(filter|policy|management)|flagged|context.(length|size|window)|too long", re.I)
_ABOUT_THE_KEY = re.compile(r"(invalid|incorrect).api.?key|api.?key.(not.valid|invalid)", re.I)
_ABOUT_THE_MODEL = re.compile(r"model.not.found|(invalid|unknown) model|is pinned to", re.I)


@dataclass(frozen=True)
class Failure:
    """Why a request brought no answer."""

    reason: str
    lasting: bool = False  # the text caused it, so asking again would only pay for the same
    retry: bool = False
    wait: float | None = None  # the seconds that the server asks for before a retry


_UNREACHABLE = Failure("the server cannot be reached", retry=True)


class Chat:
    """Talks to one model, from any number of threads, and learns which request fields it takes."""

    def __init__(self, endpoint: Endpoint, model: str, budget: Budget) -> None:
        self.endpoint, self.model = endpoint, model
        self._budget = budget
        self._rejected_fields: set[str] = set()
        self._reasons = False
        self._failures = 0
        self._lock = threading.Lock()

    def __str__(self) -> str:
        return f"{self.model} at {self.endpoint.address}"

    def reply(self, instructions: str, message: str, answer_tokens: int, stop: threading.Event) -> str | Failure:
        """The model's reply. Raises `JudgeError` for a fault that no other request would escape either."""
        messages = [{"role": "system", "content": instructions}, {"role": "user", "content": message}]
        attempts = 0
        while not stop.is_set():
            fields = self._fields(answer_tokens)
            outcome = self._send(messages, fields)
            if not isinstance(outcome, Failure):
                return self._counted(outcome)
            if fields != self._fields(answer_tokens):
                continue  # the failure taught how to ask this model
            attempts += 1
            if outcome is _UNREACHABLE and attempts == _ATTEMPTS:
                raise JudgeError(f"Cannot reach {self.endpoint.address}. Check the address, and that the server runs.")
            if not outcome.retry or attempts == _ATTEMPTS:
                return self._counted(outcome)
            stop.wait(_FIRST_WAIT_SECONDS * 3 ** (attempts - 1) if outcome.wait is None else outcome.wait)
        return Failure("the run was stopped")

    def _fields(self, answer_tokens: int) -> dict[str, Any]:
        # Hidden reasoning counts against the limit. Other models keep a tight one, since small ones ramble.
        limit = answer_tokens + (_REASONING_TOKENS if self._reasons else 0)
        limit_field = "max_tokens" if "max_completion_tokens" in self._rejected_fields else "max_completion_tokens"
        fields = {limit_field: limit, "temperature": 0, "seed": 0, "response_format": {"type": "json_object"}}
        return {name: value for name, value in fields.items() if name not in self._rejected_fields}

    def _send(self, messages: list[Any], fields: dict[str, Any]) -> str | Failure:
        # Three bytes a token overestimates most text, which is the safe side for a budget.
        reserved = sum(len(message["content"].encode()) for message in messages) // 3
        reserved += fields.get("max_completion_tokens") or fields.get("max_tokens", 0)
        self._budget.reserve(reserved)
        used = 0
        try:
            # The raw body, because the client's own parsing trusts a server to keep to the schema.
            create = self.endpoint.client.chat.completions.with_raw_response.create
            body = create(model=self.model, messages=messages, **fields).http_response.text
            outcome, reported = self._read_completion(body)
            used = reported or reserved
            return outcome
        except openai.APITimeoutError:
            used = reserved
            return Failure("no answer came in time")
        except openai.APIConnectionError:
            return _UNREACHABLE
        except openai.APIStatusError as error:
            response = error.response
        finally:
            self._budget.settle(reserved, used)
        # Outside the handler, so that no error is chained to the client's, which may hold the echoed key.
        return self._read_error(response.status_code, response.text, response.headers.get("retry-after", ""), fields)

    def _read_completion(self, body: str) -> tuple[str | Failure, int]:
        """The reply, and the tokens that the server reports for it (0 if it does not)."""
        try:
            completion = json.loads(body)
            choice, usage = completion["choices"][0], completion.get("usage") or {}
            message, finish = choice.get("message") or {}, choice.get("finish_reason")
            content = self.endpoint.redact(message.get("content") or "")
            thinks = "<think>" in content or message.get("reasoning_content") or message.get("reasoning")
            thinks = thinks or (usage.get("completion_tokens_details") or {}).get("reasoning_tokens")
            tokens = int(usage.get("total_tokens") or 0)
        except (ValueError, LookupError, TypeError, AttributeError):
            return Failure(f"the reply is not a chat completion: {self.endpoint.excerpt(body)}", retry=True), 0
        if thinks or (finish == "length" and not content.strip()):
            self._reasons = True
        if message.get("refusal") or finish == "content_filter":
            return Failure("the model or its content filter refused", lasting=True), tokens
        if finish == "length":
            return Failure("the answer was cut off", lasting=True), tokens
        return content, tokens

    def _read_error(self, status: int, body: str, retry_after: str, fields: dict[str, Any]) -> Failure:
        reason = f"HTTP {status}: {self.endpoint.excerpt(body)}"
        if status == 402 or "insufficient_quota" in body:
            raise JudgeError(f"The account for {self} has no credit left ({reason}).")
        if status in (408, 409, 429) or status >= 500:
            wait = min(float(retry_after), _LONGEST_WAIT_SECONDS) if re.fullmatch(r"\d+\.?\d*", retry_after) else None
            return Failure(reason, retry=True, wait=wait)
        if status == 401 or _ABOUT_THE_KEY.search(body):
            raise JudgeError(f"{self.endpoint.address} rejects the API key (HTTP {status}). Check OPENAI_API_KEY.")
        if status == 404 or _ABOUT_THE_MODEL.search(body):
            raise JudgeError(
                f"{self.endpoint.address} has no model {self.model!r}. Check the name, and the base URL, which "
                f"usually ends in /v1 ({reason})."
            )
        if status == 413 or _ABOUT_THE_TEXT.search(body):
            return Failure(reason, lasting=True)
        if status not in (400, 422):
            raise JudgeError(f"Requests for {self} are turned away ({reason}).")
        self._rejected_fields.update(name for name in fields if re.search(rf"\b{name}\b", body))
        return Failure(reason)

    def _counted(self, outcome: str | Failure) -> str | Failure:
        """Pass `outcome` on, unless the server has failed so often in a row that it must be down."""
        with self._lock:
            if not isinstance(outcome, Failure) or outcome.lasting:
                self._failures = 0
                return outcome
            self._failures += 1
            if self._failures >= _MAX_FAILURES_IN_A_ROW:
                raise keeps_failing(self, outcome)
            return outcome


def keeps_failing(chat: Chat, last: Failure) -> JudgeError:
    return JudgeError(f"The judge {chat} keeps failing: {last.reason}. Its usable answers so far are cached.")
