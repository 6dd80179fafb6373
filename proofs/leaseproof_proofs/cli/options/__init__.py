"""The commands and their options."""

import argparse
import re
from collections.abc import Sequence
from typing import NoReturn

from leaseproof.passwords import redacted
from leaseproof_proofs.cli.options import checking, exporting, importing, operating, testing
from leaseproof_proofs.cli.options.common import CI_FORMATS

__all__ = ["CI_FORMATS", "parse"]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        # It repeats the words that it cannot use, and a URL among them may hold a password.
        super().error(re.sub(r"\S*(://|@)\S*", "URL", redacted(message)))


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    words = list(arguments)
    # What follows `--` is a command, whose own options are none of ours.
    split = words.index("--") if "--" in words and words[0] in ("loops", "run") else len(words)
    options = _parser().parse_args(words[:split])
    options.words = words[split + 1 :]
    return options


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="leaseproof",
        description="Check lease timings, prove them safe, and test the runtime against its model.",
        epilog="Exit codes: 0 safe, 1 violated, 2 bad input, 3 unknown.",
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for group in (checking, importing, exporting, testing, operating):
        group.add_commands(commands)
    return parser
