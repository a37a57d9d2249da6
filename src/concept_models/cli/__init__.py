"""The `concept-models` command. Results go to standard output; progress and warnings to standard error."""

import argparse
import importlib
import io
import logging
import os
import sys
from collections.abc import Sequence

import datasets
import transformers
from huggingface_hub.errors import HfHubHTTPError

from .. import __version__
from ..errors import InputError, JudgeError
from ..storage.writing import is_full_disk

# Each is the module of that name, with `build_parser()` and `run(options)`.
COMMANDS = {
    "demo": "train on the bundled sample, and show its concepts",
    "train": "train a concept classifier on labelled texts",
    "enhance": "let a judge name a trained model's concepts, and train them to match",
    "explain": "predict, and show the concepts and words behind each prediction",
    "evaluate": "measure a model's predictions and concepts",
    "report": "write a self-contained HTML page about a model",
    "edit": "rename, disable, merge, split or add concepts",
    "themes": "count the texts that hold each concept",
    "compare": "split a change between two sets of texts over the concepts",
    "mimic": "train a concept model as a stand-in for a classifier that you have",
    "export": "write a model as ONNX",
    "simulate": "measure an explainer by how well it teaches a student",
    "scaffold": "learn the explainer that teaches best",
}


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # an encoding such as Windows-1252 lacks most characters
    parser = argparse.ArgumentParser(
        prog="concept-models",
        description="Text classifiers that discover their own concepts and predict from them alone.",
        epilog="commands:\n" + "".join(f"  {name:10}{summary}\n" for name, summary in COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=__version__)
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND")
    parser.add_argument("rest", nargs=argparse.REMAINDER, metavar="...", help="see concept-models COMMAND --help")
    chosen = parser.parse_args(arguments)
    command = importlib.import_module(f".{chosen.command}", __name__)
    parser = command.build_parser()
    parser.prog, parser.description = f"concept-models {chosen.command}", COMMANDS[chosen.command].capitalize() + "."
    options = parser.parse_intermixed_args(chosen.rest)

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    datasets.disable_progress_bars()
    logger, handler = logging.getLogger("concept_models"), logging.StreamHandler()
    logger.setLevel(logging.INFO if os.environ.get("RANK", "0") == "0" else logging.ERROR)  # torchrun sets RANK
    logger.addHandler(handler)
    try:
        command.run(options)
    except BrokenPipeError:  # as under `| head`; Python would otherwise fail again while flushing
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (InputError, JudgeError, HfHubHTTPError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    except Exception as error:
        if not is_full_disk(error):
            raise
        print("Error: The disk is full. Make room, and run the same command again.", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted. A long run resumes if you run the same command again.", file=sys.stderr)
        return 130
    finally:
        logger.removeHandler(handler)
    return 0
