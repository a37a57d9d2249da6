"""A judge that is a chat model, at OpenAI or on any compatible server."""

import logging
import os
import threading
from pathlib import Path

from ..errors import InputError
from .answer_cache import AnswersInMemory, AnswersOnDisk
from .budget import Budget
from .chat_judge import ChatJudge
from .endpoint import Endpoint
from .server_chat import ServerChat

logger = logging.getLogger(__name__)


class OpenAIJudge(ChatJudge):
    """Writes a codebook and reads by it with a chat model, and keeps every answer so that none is paid twice.

    An item that gets no usable answer is `None`. A fault that would cost every item raises `JudgeError`.

    Args:
        model: The chat model, such as `"gpt-4o"`.
        highlight_model: A model to read clauses and highlight words, which is most of the cost. By default, `model`.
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
        self._budget = Budget(max_requests, max_total_tokens)
        self._first_request = threading.Lock()  # taken once, by whichever thread comes first
        self._endpoint = Endpoint(base_url, api_key, timeout, self._before_request)
        self._model, self._highlight_model = model, highlight_model or model
        chats = {name: ServerChat(self._endpoint, name, self._budget) for name in (model, self._highlight_model)}
        cache = AnswersOnDisk(Path(cache_dir).expanduser()) if cache_dir else AnswersInMemory()
        super().__init__(chats[model], chats[self._highlight_model], cache, max_concurrency, task_description)

    def __repr__(self) -> str:
        return self.description

    @property
    def description(self) -> str:
        """The judge and its models. It leaves out the server's address, since it may be published with a model."""
        highlighter = "" if self._highlight_model == self._model else f", highlighting with {self._highlight_model}"
        return f"OpenAIJudge({self._model}{highlighter})"

    def _before_request(self) -> None:
        self._budget.count_request()
        if self._first_request.acquire(blocking=False):
            address = self._endpoint.address
            logger.warning(f"{self.description} sends parts of your texts to {address}. Budget: {self._budget}.")
