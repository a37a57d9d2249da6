"""From the words of a command line to a command and its options."""

import argparse
from collections.abc import Callable, Sequence
from importlib.metadata import version

from .commands import COMMANDS
from .fields import TRAINING

# From a `Dataclass`, and the keywords of `ArgumentParser`, to a parser with a flag for each field.
FieldParser = Callable[..., argparse.ArgumentParser]


def build_parser(name: str, field_parser: FieldParser) -> argparse.ArgumentParser:
    command = COMMANDS[name]
    if command.fields is None:
        parser = argparse.ArgumentParser()
    else:
        parser = field_parser(command.fields, conflict_handler="resolve", allow_abbrev=False)
    parser.prog, parser.description = f"concept-models {name}", f"{command.summary[0].upper()}{command.summary[1:]}."
    command.add_arguments(parser)
    if command.fields is not TRAINING:  # which has this flag. Unless given, it is no option, so older runs resume.
        parser.add_argument(
            "--use-cpu", "--use_cpu", action="store_true", default=argparse.SUPPRESS, help="even if there is a GPU"
        )
    return parser


def parse(arguments: Sequence[str] | None, field_parser: FieldParser) -> tuple[str, argparse.Namespace]:
    """The command's name and options. For help, or a mistake, it prints that and exits."""
    parser = argparse.ArgumentParser(
        prog="concept-models",
        description="Text classifiers that discover their own concepts and predict from them alone.",
        epilog="commands:\n" + "".join(f"  {name:10}{command.summary}\n" for name, command in COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=version("concept-models"))
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND")
    parser.add_argument("rest", nargs=argparse.REMAINDER, metavar="...", help="see concept-models COMMAND --help")
    chosen = parser.parse_args(arguments)
    return chosen.command, build_parser(chosen.command, field_parser).parse_intermixed_args(chosen.rest)
