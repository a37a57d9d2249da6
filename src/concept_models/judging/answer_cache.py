"""A judge's answers on disk, one small JSON file for each item."""

import json
from pathlib import Path
from typing import Any

from ..errors import JudgeError
from ..storage.fingerprints import fingerprint
from ..storage.writing import whole_file

_FORMAT = "v1"


def cache_key(*parts: Any) -> str:
    """A digest of all that an answer depends on."""
    return fingerprint(json.dumps(parts, sort_keys=True).encode())


class AnswerCache:
    """Safe to share between threads and processes. An answer of `None` records that the item has no usable one."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory / _FORMAT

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

    def discard(self, key: str) -> None:
        self._path(key).unlink(missing_ok=True)

    def _path(self, key: str) -> Path:
        return self._directory / key[:2] / f"{key}.json"
