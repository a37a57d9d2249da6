"""Explaining a whole file, a chunk at a time, so that memory stays flat and an interrupted run goes on."""

import json
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from accelerate import PartialState
from tqdm.auto import tqdm

from ..digests import digest
from .writers import WRITERS

Chunk = Mapping[str, list[Any]]


def explain_to_file(
    chunks: Iterable[Chunk], explain: Callable[[Chunk], Iterable[Mapping[str, Any]]], identity: str, target: Path,
    concepts: Mapping[int, str], processes: PartialState,
) -> None:  # fmt: skip
    """Each chunk's explanations go to a file of their own, named after the model's `identity` and the chunk's texts.

    Processes take chunks in turn. When all are there, the first process joins them into `target`.
    """
    folder = target.with_name(f"{target.name}.parts")
    folder.mkdir(parents=True, exist_ok=True)
    names = []
    with tqdm(desc="Explaining", unit="row", leave=False, disable=not processes.is_main_process) as bar:
        for number, chunk in enumerate(chunks):
            names.append(f"{number}-{digest(identity, chunk)[:24]}")
            if number % processes.num_processes == processes.process_index and not (folder / names[-1]).exists():
                draft = folder / f"{names[-1]}.draft"
                draft.write_text("".join(f"{json.dumps(each)}\n" for each in explain(chunk)), encoding="utf-8")
                draft.replace(folder / names[-1])
            bar.update(len(next(iter(chunk.values()))))
    processes.wait_for_everyone()
    if processes.is_main_process:

        def lines() -> Iterator[list[str]]:
            return ((folder / name).read_text(encoding="utf-8").splitlines() for name in names)

        WRITERS[target.suffix.lower()](lines, draft := folder / "joined", concepts)
        draft.replace(target)
        shutil.rmtree(folder)
