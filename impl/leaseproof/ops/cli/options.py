"""The options and kinds of value that several commands take."""

import argparse
from collections.abc import Callable

lazy from leaseproof.timing.file.quantities import BadValueError, duration_ms

FILE_HELP = "default: leaseproof.toml, else pyproject.toml"


def add_timing_file(parser: argparse.ArgumentParser, name: str = "file") -> None:
    """With its profile. `name` is "--file" for a command that is about something else."""
    parser.add_argument(name, nargs="?" if name == "file" else None, metavar="FILE", help=FILE_HELP)
    add_profile(parser)


def add_profile(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--profile", metavar="NAME", help="one of the file's [profiles.NAME]")


def add_format(parser: argparse.ArgumentParser, *others: str) -> None:
    default = parser.argument_default or "text"
    parser.add_argument("--format", choices=["text", "json", *others], default=default)


def between(least: int, most: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if not (text.isdecimal() and len(text) < 20 and least <= int(text) <= most):
            raise argparse.ArgumentTypeError(f"give a whole number from {least} to {most}")
        return int(text)

    return whole_number


def milliseconds(text: str) -> int:
    try:
        return duration_ms(text)
    except BadValueError as error:
        raise argparse.ArgumentTypeError(f"{error.problem}; {error.repair}") from None
