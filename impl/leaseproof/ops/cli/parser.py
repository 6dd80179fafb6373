"""From the words on the command line to a command's options."""

import argparse
import importlib
import importlib.util
import re
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from typing import NoReturn

from leaseproof.ops.cli.commands import CHECKER, COMMANDS, GROUPS
from leaseproof.ops.cli.output import BAD_INPUT
from leaseproof.passwords import redacted
from leaseproof.version import VERSION

_GET_THE_CHECKER = """\
To add the checker, run one of these:
    pip install .           in the top folder of a clone of leaseproof
    pip install git+URL     with leaseproof's git URL, leaving out #subdirectory=impl
"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        # It repeats the words that it cannot use, and a URL among them may hold a password.
        super().error(re.sub(r"\S*(://|@)\S*", "URL", redacted(message)))


def parse(words: Sequence[str]) -> argparse.Namespace:
    parser, rest = parser_of(_overview().parse_args(words[:1]).command), list(words[1:])
    if parser.get_default("words") is not None and "--" in rest:
        # What follows is another program's command line, whose options are none of ours.
        split = rest.index("--")
        return parser.parse_args(rest[:split], argparse.Namespace(words=rest[split + 1 :]))
    return parser.parse_args(rest)


def parser_of(name: str) -> argparse.ArgumentParser:
    """A command may replace two defaults, with `parser.set_defaults`.

    `time_limit(options)` is the context that it runs in. `formatter(output, options)` gives its
    lines in any format but text and JSON.
    """
    command = COMMANDS[name]
    parser = _Parser(prog=f"leaseproof {name}", description=command.summary)
    if command.package == CHECKER and not _has_checker():
        problem = "this command is part of the checker, and only the runtime is installed"
        parser.exit(BAD_INPUT, f"{parser.prog}: {problem}.\n{_GET_THE_CHECKER}")
    module = importlib.import_module(f"{command.package}.{command.module}")
    parser.set_defaults(command=name, run=module.run, time_limit=nullcontext, formatter=None)
    module.add_options(parser)
    return parser


def _has_checker() -> bool:
    # Python takes a folder that an uninstall left behind for a package, though one with no origin.
    spec = importlib.util.find_spec(CHECKER.partition(".")[0])
    return bool(spec and spec.origin)


def _overview() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="leaseproof",
        usage="%(prog)s [-h] [--version] COMMAND ...",
        description="\n".join(_listing()),
        epilog="`leaseproof COMMAND --help` shows a command's options.\n"
        "Exit codes: 0 safe, 1 violated, 2 bad input, 3 unknown.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        suggest_on_error=True,
    )
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND", help=argparse.SUPPRESS)
    parser.add_argument("--version", action="version", version=f"leaseproof {VERSION}")
    return parser


def _listing() -> Iterator[str]:
    yield "Hold leases, and check that their timings are safe."
    mark = "" if _has_checker() else "*"
    for job, commands in GROUPS.items():
        yield f"\n{job}:"
        for name, command in commands.items():
            yield f"  {name + mark * (command.package == CHECKER):<11}{command.summary}"
    if mark:
        yield f"\n{mark} needs the checker, which is not installed.\n{_GET_THE_CHECKER}"
