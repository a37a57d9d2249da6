"""From the words of a command line to a command and its options."""

import argparse
from collections.abc import Callable, Sequence
from importlib.metadata import version

from .commands import COMMANDS, TRAINING

# From a dataclass's name, and the keywords of `ArgumentParser`, to a parser with a flag for each field.
FieldParser = Callable[..., argparse.ArgumentParser]


def build_parser(name: str, field_parser: FieldParser | None) -> argparse.ArgumentParser:
    """Without a `field_parser`, it lacks the flags that are a dataclass's fields."""
    command = COMMANDS[name]
    if command.fields is None or field_parser is None:
        parser = argparse.ArgumentParser(conflict_handler="resolve")
    else:
        parser = field_parser(command.fields, conflict_handler="resolve", allow_abbrev=False)
    parser.prog, parser.description = f"concept-models {name}", f"{command.summary[0].upper()}{command.summary[1:]}."
    command.add_arguments(parser)
    if command.fields != TRAINING:  # which has this flag
        parser.add_argument("--use-cpu", action="store_true", help="even if there is a GPU")
    return parser


def _choose_command(arguments: Sequence[str] | None) -> tuple[str, list[str]]:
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
    return chosen.command, chosen.rest


def answer_at_once() -> None:
    """Print the help, or a mistake that can be told without the library, and exit."""
    name, rest = _choose_command(None)
    if {"-h", "--help"} & set(rest):
        build_parser(name, None).parse_args(["--help"])
    if COMMANDS[name].fields is None:
        build_parser(name, None).parse_intermixed_args(rest)


def parse(arguments: Sequence[str] | None, field_parser: FieldParser) -> tuple[str, argparse.Namespace]:
    """The command's name and options."""
    name, rest = _choose_command(arguments)
    return name, build_parser(name, field_parser).parse_intermixed_args(rest)
