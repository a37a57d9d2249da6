"""A judge whose answers are kept in the repository, so that the judged table can be made again with no key.

A chat judge's own cache holds the words that it copied from the texts. Here a highlight is only its offsets.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from concept_models.data.codebook import Entry
from concept_models.judging.protocol import Case, ConceptEvidence, Exemplar, Group, Judge, Naming, Span
from concept_models.storage.fingerprints import fingerprint

DIGEST_LENGTH = 12


def _digest(question: Any) -> str:
    """Numbers are rounded, since their last digits depend on the processor."""
    plain = json.loads(json.dumps(question, default=asdict), parse_float=lambda number: round(float(number), 1))
    return fingerprint(plain)[:DIGEST_LENGTH]


class RecordedJudge(Judge):
    """Answers from `file`, in which each line is a question's digest and its answer. `judge` is asked the others."""

    def __init__(self, file: Path, judge: Judge | None) -> None:
        self.description, self._file, self._judge = file.stem, file, judge
        lines = file.read_text(encoding="utf-8").splitlines() if file.exists() else []
        self._answers: dict[str, Any] = dict(map(json.loads, lines))

    def _answer(self, context: Any, items: Sequence[Any], ask: Callable[[Judge, list], Sequence[Any]]) -> list[Any]:
        """One answer to each item, as JSON has it. `context` is all else that the answers depend on."""
        shared = _digest(context)
        digests = [_digest([shared, item]) for item in items]
        missing = {digest: item for digest, item in zip(digests, items, strict=True) if digest not in self._answers}
        if missing:
            if self._judge is None:
                raise SystemExit(
                    f"{self._file} has no answer to {len(missing)} of {len(items)} questions. The models here differ "
                    "from those that it was recorded with, so give a chat model as the --writer and the --scorer."
                )
            answers = zip(missing, ask(self._judge, list(missing.values())), strict=True)
            lines = [json.dumps(answer, default=asdict, separators=(",", ":")) for answer in answers]
            self._answers |= dict(map(json.loads, lines))
            with self._file.open("a", encoding="utf-8") as file:
                file.write("".join(f"{line}\n" for line in lines))
        return [self._answers[digest] for digest in digests]

    def write_codebook(self, groups: Sequence[Group], count: int, given: Sequence[Entry], task: str) -> list[Entry]:
        def ask(judge: Judge, _: list) -> list[list[Entry]]:
            return [judge.write_codebook(groups, count, given, task)]

        [entries] = self._answer(["codebook", count, given, task], [groups], ask)
        return [Entry(entry["name"], entry["definition"], tuple(entry["examples"])) for entry in entries]

    def read(self, codebook: Sequence[Entry], clauses: Sequence[str], task: str) -> list[str | None]:
        return self._answer(["read", codebook, task], clauses, lambda judge, new: judge.read(codebook, new, task))

    def write_remarks(self, concepts: Sequence[tuple[str, Sequence[str]]], task: str) -> list[str | None]:
        return self._answer(["remark", task], concepts, lambda judge, new: judge.write_remarks(new, task))

    def name_concepts(self, concepts: Sequence[ConceptEvidence], task: str) -> list[Naming | None]:
        answers = self._answer(["name", task], concepts, lambda judge, new: judge.name_concepts(new, task))
        return [answer and Naming(**answer) for answer in answers]

    def highlight(self, items: Sequence[tuple[str, str]], task: str) -> list[list[Span] | None]:
        answers = self._answer(["highlight", task], items, lambda judge, new: judge.highlight(new, task))
        return [answer and [Span(*span) for span in answer] for answer in answers]

    def same_meaning(self, pairs: Sequence[tuple[str, str]], task: str) -> list[bool | None]:
        return self._answer(["same", task], pairs, lambda judge, new: judge.same_meaning(new, task))

    def find_intruders(self, groups: Sequence[Sequence[Exemplar]], task: str) -> list[int | None]:
        return self._answer(["intruder", task], groups, lambda judge, new: judge.find_intruders(new, task))

    def simulate(self, cases: Sequence[Case], taught: Sequence[tuple[Case, str]], task: str) -> list[str | None]:
        return self._answer(["simulate", taught, task], cases, lambda judge, new: judge.simulate(new, taught, task))
