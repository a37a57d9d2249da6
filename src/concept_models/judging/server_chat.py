"""One exchange with a chat model on a server: its cost, and what each kind of failure means."""

import json
import re
import threading
from typing import Any

import openai

from ..errors import JudgeError
from .asking import Failure, keeps_failing
from .budget import Budget
from .endpoint import ATTEMPTS, Endpoint
from .prompts import Prompt

_MAX_FAILURES_IN_A_ROW = 12
_REASONING_TOKENS = 8000
_SHORT_ANSWER_TOKENS = 2000  # a higher limit may itself be what overflows a context

# Servers agree on neither status nor code for these faults, so their messages are read.
_ABOUT_THE_TEXT = re.compile(r"content.?(filter|policy|management)|flagged", re.I)
_ABOUT_THE_CONTEXT = re.compile(r"context.(length|size|window)|max_model_len", re.I)
_ABOUT_THE_OUTPUT_LIMIT = re.compile(r"output limit was reached|could not finish the message", re.I)
_ABOUT_THE_KEY = re.compile(r"(invalid|incorrect).api.?key|api.?key.(not.valid|invalid)", re.I)
_ABOUT_THE_MODEL = re.compile(r"model.not.found|(invalid|unknown) model|is pinned to", re.I)


class ServerChat:
    """Talks to one model, from any number of threads, and learns which request fields it takes."""

    def __init__(self, endpoint: Endpoint, model: str, budget: Budget) -> None:
        self.endpoint, self.model = endpoint, model
        self._budget = budget
        self._rejected_fields: set[str] = set()
        self._reasons = False
        self._small_context = False  # it has no room for a long answer, or for the allowance for reasoning
        self._failures = 0
        self._lock = threading.Lock()

    def __str__(self) -> str:
        return f"{self.model} at {self.endpoint.address}"

    def reply(self, prompt: Prompt, message: str, answer_tokens: int, stop: threading.Event) -> str | Failure:
        """The model's reply. Raises `JudgeError` for a fault that no other request would escape either."""
        messages = [{"role": "system", "content": prompt.instructions}, {"role": "user", "content": message}]
        while not stop.is_set():
            fields = self._fields(answer_tokens)
            outcome = self._send(messages, fields, self._limit(answer_tokens))
            # A failure may have taught how to ask this model.
            if not isinstance(outcome, Failure) or fields == self._fields(answer_tokens):
                return self._counted(outcome)
        return Failure("the run was stopped")

    def _limit(self, answer_tokens: int) -> int:
        """Hidden reasoning counts against the limit. It is tight until one is reached, since small models ramble."""
        return answer_tokens + (_REASONING_TOKENS if self._reasons else 0)

    def _fields(self, answer_tokens: int) -> dict[str, Any]:
        fields: dict[str, Any] = {"temperature": 0, "seed": 0, "response_format": {"type": "json_object"}}
        if not self._small_context:  # with no limit, a server gives what room it has
            # The older name comes first: a server that wants the newer one says so, but some ignore the newer silently.
            limit_field = "max_completion_tokens" if "max_tokens" in self._rejected_fields else "max_tokens"
            fields[limit_field] = self._limit(answer_tokens)
        return {name: value for name, value in fields.items() if name not in self._rejected_fields}

    def _send(self, messages: list[Any], fields: dict[str, Any], limit: int) -> str | Failure:
        """The client waits and retries as the server asks."""
        # Three bytes a token overestimates most text, which is the safe side for a budget.
        reserved = limit + sum(len(message["content"].encode()) for message in messages) // 3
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
            used = ATTEMPTS * reserved
            return Failure("no answer came in time")
        except openai.APIConnectionError:
            address = self.endpoint.address
            raise JudgeError(f"Cannot reach {address}. Check the address, and that the server runs.") from None
        except openai.APIStatusError as error:
            response = error.response
        finally:
            self._budget.settle(reserved, used)
        # Outside the handler, so that no error is chained to the client's, which may hold the echoed key.
        return self._read_error(response.status_code, response.text, fields, limit)

    def _read_completion(self, body: str) -> tuple[str | Failure, int]:
        """The reply, and the tokens that the server reports for it (0 if it does not)."""
        try:
            completion = json.loads(body)
            choice, usage = completion["choices"][0], completion.get("usage") or {}
            message, finish = choice.get("message") or {}, choice.get("finish_reason")
            content = message.get("content") or ""
            if isinstance(content, list):
                content = "".join(part["text"] for part in content if part.get("type") in ("text", "output_text"))
            content = self.endpoint.redact(content)
            thinks = "<think>" in content or message.get("reasoning_content") or message.get("reasoning")
            thinks = thinks or (usage.get("completion_tokens_details") or {}).get("reasoning_tokens")
            tokens = int(usage.get("total_tokens") or 0)
        except (ValueError, LookupError, TypeError, AttributeError):
            return Failure(f"the reply is not a chat completion: {self.endpoint.excerpt(body)}"), 0
        if thinks or finish == "length":  # a server may hide the reasoning, and show only the answer's first tokens
            self._reasons = True
        if message.get("refusal") or finish == "content_filter":
            return Failure("the model or its content filter refused", lasting=True), tokens
        if finish == "length":
            return Failure("the answer was cut off", lasting=True, start=content), tokens
        return content, tokens

    def _read_error(self, status: int, body: str, fields: dict[str, Any], limit: int) -> Failure:
        reason = f"HTTP {status}: {self.endpoint.excerpt(body)}"
        if status == 402 or "insufficient_quota" in body:
            raise JudgeError(f"The account for {self} has no credit left ({reason}).")
        if status in (408, 409, 429) or status >= 500:
            return Failure(reason)
        if status == 401 or _ABOUT_THE_KEY.search(body):
            raise self.endpoint.refusal(status)
        if status == 404 or _ABOUT_THE_MODEL.search(body):
            raise JudgeError(
                f"{self.endpoint.address} has no model {self.model!r}. Check the name, and the base URL, which "
                f"usually ends in /v1 ({reason})."
            )
        if _ABOUT_THE_OUTPUT_LIMIT.search(body):
            self._reasons = True
            return Failure("the answer was cut off", lasting=True)
        if _ABOUT_THE_CONTEXT.search(body):
            self._small_context |= limit > _SHORT_ANSWER_TOKENS
            return Failure(reason, lasting=True, too_long=True)
        if status == 413 or "too long" in body.lower():
            return Failure(reason, lasting=True, too_long=True)
        if _ABOUT_THE_TEXT.search(body):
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
