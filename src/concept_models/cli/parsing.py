"""From a command's options to the arguments that training takes."""

import argparse
import dataclasses
import importlib
from typing import Any

from transformers import HfArgumentParser

from concept_models_cli.fields import Dataclass

from ..errors import InputError
from ..training.arguments import ConceptTrainingArguments
from .options import described_concepts


def exact_parser(dataclass: Dataclass, **settings: Any) -> argparse.ArgumentParser:
    return HfArgumentParser(getattr(importlib.import_module(dataclass.module), dataclass.name), **settings)


def model_settings(options: argparse.Namespace) -> dict[str, Any]:
    named_alike = {name: getattr(options, name) for name in ("num_concepts", "num_topics", "context")}
    return named_alike | {"window_length": options.max_length}


def training_arguments(options: argparse.Namespace) -> ConceptTrainingArguments:
    fields = {
        field.name: getattr(options, field.name) for field in dataclasses.fields(ConceptTrainingArguments) if field.init
    }
    fields["seed_concepts"] = described_concepts(options.seed_concepts) or None
    try:
        return ConceptTrainingArguments(**fields)
    except ValueError as error:
        raise InputError(str(error)) from error
