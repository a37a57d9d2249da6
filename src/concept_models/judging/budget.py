"""Limits on what a judge may spend, kept even while requests run concurrently."""

import threading

import openai

from ..errors import JudgeError


class BudgetSpent(JudgeError, openai.OpenAIError):
    """The client lets only its own errors out of a request, and would retry after any other."""


class Budget:
    """Sets aside the most that a request may cost before it is sent, and corrects that once its cost is known."""

    def __init__(self, max_requests: int | None, max_tokens: int | None) -> None:
        self.max_requests, self.max_tokens = max_requests, max_tokens
        self._requests = self._tokens = self._reserved = 0
        self._settled = threading.Condition()

    def __str__(self) -> str:
        limits = {"requests": self.max_requests, "tokens": self.max_tokens}
        return " and ".join(f"{limit:,} {unit}" for unit, limit in limits.items() if limit is not None) or "unlimited"

    def reserve(self, tokens: int) -> None:
        with self._settled:
            # Requests under way usually cost less than was set aside for them, which may leave room for this one.
            self._settled.wait_for(lambda: self._affords(tokens) or not self._reserved)
            if not self._affords(tokens):
                raise self._spent()
            self._reserved += tokens

    def count_request(self) -> None:
        with self._settled:
            if self._requests == self.max_requests:
                raise self._spent()
            self._requests += 1

    def _spent(self) -> BudgetSpent:
        return BudgetSpent(
            f"The judge's budget of {self} allows no further request (spent: {self._requests:,} requests, "
            f"{self._tokens:,} tokens). Another run with the same cache goes on from here."
        )

    def settle(self, reserved: int, used: int) -> None:
        with self._settled:
            self._reserved -= reserved
            self._tokens += used
            self._settled.notify_all()

    def _affords(self, tokens: int) -> bool:
        return self.max_tokens is None or self._tokens + self._reserved + tokens <= self.max_tokens
