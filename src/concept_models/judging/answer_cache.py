"""A judge's answers in memory, or on disk as one small JSON file for each item."""

import json
import logging
import threading
from pathlib import Path
from typing import Any

from ..errors import JudgeError
from ..storage.fingerprints import fingerprint
from ..storage.writing import whole_file

logger = logging.getLogger(__name__)

_FORMAT = "v1"


def cache_key(*parts: Any) -> str:
    """A digest of all that an answer depends on."""
    return fingerprint(json.dumps(parts, sort_keys=True).encode())


class AnswersInMemory(dict[str, Any]):
    """An answer of `None` records that the item has no usable one."""

    def discard(self, key: str) -> None:
        self.pop(key, None)


class AnswersOnDisk:
    """The same, safe to share between threads and processes."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._first_answer = threading.Lock()  # taken once, by whichever thread comes first

    def __getitem__(self, key: str) -> Any:
        try:
            return json.loads(self._path(key).read_bytes())["answer"]
        except (OSError, ValueError, TypeError):
            raise KeyError(key) from None

    def __setitem__(self, key: str, answer: Any) -> None:
        try:
            with whole_file(self._path(key)) as draft:
                draft.write_text(json.dumps({"answer": answer}), encoding="ascii")
        except OSError as error:
            raise JudgeError(f"Cannot keep the judge's answers in {self._directory}: {error.strerror}.") from error
        if self._first_answer.acquire(blocking=False):
            logger.warning(f"The judge's answers, which may quote your texts, are kept in {self._directory}.")

    def discard(self, key: str) -> None:
        self._path(key).unlink(missing_ok=True)

    def _path(self, key: str) -> Path:
        return self._directory / _FORMAT / key[:2] / f"{key}.json"


AnswerCache = AnswersInMemory | AnswersOnDisk
