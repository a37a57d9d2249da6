"""Options that several commands share."""

import argparse
from collections.abc import Collection, Iterable
from dataclasses import fields
from pathlib import Path
from typing import Any

from concept_models_cli.options import JUDGES

from ..data.loading import DataOptions
from ..errors import InputError


def data_options(options: argparse.Namespace) -> DataOptions:
    """Only the commands that train have a topic column."""
    return DataOptions(**{field.name: getattr(options, field.name, None) for field in fields(DataOptions)})


def make_judge(options: argparse.Namespace, local_encoder: str | None = None) -> Any:
    kind, _, name = options.judge.partition(":")
    remote = {key: getattr(options, key) for key in ("base_url", "highlight_model", "max_requests", "max_total_tokens")}
    if kind == "openai" and name:
        from ..judging.openai_judge import OpenAIJudge  # the client takes a second to import

        return OpenAIJudge(name, **remote)
    if not (kind == "local" or (kind == "hf" and name) or options.judge in ("phrases", "none")):
        raise InputError(f"--judge must be {JUDGES}, not {options.judge!r}.")
    if given := [key for key, value in remote.items() if value is not None]:
        raise InputError(
            f"--{given[0].replace('_', '-')} is for --judge openai:NAME, but the judge is {options.judge}."
        )
    if kind == "none":
        return None
    from ..judging.local_judge import AUTO, DEFAULT_ENCODER, LocalJudge

    encoder = local_encoder or DEFAULT_ENCODER
    return LocalJudge(name or encoder, AUTO) if kind == "local" else LocalJudge(encoder, writer=name or None)


def described_concepts(given: list[str] | None) -> dict[str, list[str]]:
    """From arguments of the form NAME or NAME=PHRASE;PHRASE."""
    parts = (item.partition("=") for item in given or ())
    return {name.strip(): [phrase for phrase in phrases.split(";") if phrase.strip()] for name, _, phrases in parts}


def check_output_file(target: Path, suffixes: Collection[str], sources: Iterable[str], may_replace: bool) -> None:
    if target.suffix.lower() not in suffixes or target.is_dir():
        raise InputError(f"--output must name a {', '.join(suffixes)} file, not {target}.")
    if target.exists() and any(Path(source).exists() and target.samefile(source) for source in sources):
        raise InputError(f"{target} is a file being read, which stays as it is. Choose another --output.")
    if target.exists() and not may_replace:
        raise InputError(f"{target} exists already. Choose another --output, or pass --overwrite.")
