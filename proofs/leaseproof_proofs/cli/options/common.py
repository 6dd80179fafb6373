"""What the options of several commands share."""

import argparse
from collections.abc import Callable, Sequence
from typing import Any

from leaseproof_proofs.budget import Budget
lazy from leaseproof.timing.file.quantities import BadValueError, duration_ms

type Commands = argparse._SubParsersAction[Any]

CI_FORMATS = ("junit", "markdown", "github")
_MOST_OWNERS = 12
PROFILE_HELP = "one of the file's [profiles.NAME]"
FILE_HELP = "default: leaseproof.toml, else pyproject.toml"


def between(least: int, most: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if not (text.isdecimal() and len(text) < 20 and least <= int(text) <= most):
            raise argparse.ArgumentTypeError(f"give a whole number from {least} to {most}")
        return int(text)

    return whole_number


def _seconds(text: str) -> float:
    return milliseconds(text) / 1000


def milliseconds(text: str) -> int:
    try:
        return duration_ms(text)
    except BadValueError as error:
        raise argparse.ArgumentTypeError(f"{error.problem}; {error.repair}") from None


def command(
    commands: Commands,
    name: str,
    summary: str,
    *,
    budgeted: bool = False,
    searches: bool = True,
    reads_file: bool = True,
    formats: Sequence[str] = ("text", "json"),
) -> argparse.ArgumentParser:
    sub: argparse.ArgumentParser = commands.add_parser(name, help=summary, description=summary)
    if reads_file:
        sub.add_argument("file", nargs="?", metavar="FILE", help=FILE_HELP)
    if name != "init" and (reads_file or budgeted):
        sub.add_argument("--profile", metavar="NAME", help=PROFILE_HELP)
    sub.add_argument("--format", choices=formats, default="text" if "text" in formats else None)
    if budgeted:
        sub.add_argument(
            "--timeout",
            type=_seconds,
            default=Budget.seconds,
            metavar="DURATION",
            help='answer "unknown" after this long (default: %(default)ss)',
        )
    if budgeted and searches:
        sub.add_argument(
            "--max-memory",
            type=between(1, 2**30),
            default=Budget.memory_mb,
            metavar="MB",
            help='answer "unknown" if a search needs more (default: %(default)s)',
        )
        sub.add_argument(
            "--max-states",
            type=between(1, 2**30),
            default=Budget.states,
            metavar="N",
            help="the same for the states that a search stores (default: %(default)s)",
        )
        sub.add_argument(
            "--threads",
            type=between(1, 256),
            default=Budget.threads,
            metavar="N",
            help="for each search; no result depends on it (default: %(default)s)",
        )
        sub.add_argument(
            "--no-symmetry",
            dest="symmetry",
            action="store_false",
            help="search every order of interchangeable members",
        )
    return sub


def add_owners(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--owners",
        type=between(2, _MOST_OWNERS),
        default=2,
        metavar="N",
        help="how many owners compete in the search (default: %(default)s)",
    )


def add_set(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="a setting of your own model, if FILE is a .py file; may be repeated",
    )
