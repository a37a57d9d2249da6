"""The `concept-models` command. Results go to standard output; progress and warnings to standard error."""

import argparse
import importlib
import io
import logging
import os
import sys
from collections.abc import Sequence
from typing import Any

import datasets
import transformers
from huggingface_hub.errors import HfHubHTTPError

from concept_models_cli.parsing import parse

from ..errors import InputError, JudgeError
from ..storage.writing import NO_ROOM, is_full_disk
from . import commands, demo


def field_parser(dataclass: str, **settings: Any) -> argparse.ArgumentParser:
    """With a flag for each field of the package's class of this name."""
    return transformers.HfArgumentParser(getattr(importlib.import_module("concept_models"), dataclass), **settings)


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # an encoding such as Windows-1252 lacks most characters
    name, options = parse(arguments, field_parser)
    command = demo.demo if name == "demo" else getattr(commands, name)

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    datasets.disable_progress_bars()
    logger, handler = logging.getLogger("concept_models"), logging.StreamHandler()
    logger.setLevel(logging.INFO if os.environ.get("RANK", "0") == "0" else logging.ERROR)  # torchrun sets RANK
    logger.addHandler(handler)
    try:
        command(**vars(options))
    except BrokenPipeError:  # as under `| head`; Python would otherwise fail again while flushing
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (InputError, JudgeError, HfHubHTTPError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    except Exception as error:
        if not is_full_disk(error):
            raise
        print(f"Error: {NO_ROOM}. Make room, and run the same command again.", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted. A long run resumes if you run the same command again.", file=sys.stderr)
        return 130
    finally:
        logger.removeHandler(handler)
    return 0
