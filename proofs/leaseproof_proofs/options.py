"""The commands and their options."""

import argparse
import math
import os
import re
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from leaseproof_proofs.budget import Budget

CI_FORMATS = ("junit", "markdown", "github")
_MOST_OWNERS = 12
_PROFILE_HELP = "one of the file's [profiles.NAME]"
_FILE_HELP = "default: leaseproof.toml, else pyproject.toml"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        # It repeats the words that it cannot use, and a URL among them may hold a password.
        super().error(re.sub(r"\S*(://|@)\S*", "URL", message))


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    words = list(arguments)
    # What follows `--` is a command, whose own options are none of ours.
    split = words.index("--") if "--" in words and words[0] in ("loops", "run") else len(words)
    options = _parser().parse_args(words[:split])
    options.words = words[split + 1 :]
    return options


def _between(least: int, most: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if not (text.isdecimal() and len(text) < 20 and least <= int(text) <= most):
            raise argparse.ArgumentTypeError(f"give a whole number from {least} to {most}")
        return int(text)

    return whole_number


def _seconds(text: str) -> float:
    return _milliseconds(text) / 1000


def _milliseconds(text: str) -> int:
    from leaseproof.timing_file.quantities import BadValueError, duration_ms

    try:
        return duration_ms(text)
    except BadValueError as error:
        raise argparse.ArgumentTypeError(f"{error.problem}; {error.repair}") from None


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="leaseproof",
        description="Check lease timings, prove them safe, and test the runtime against its model.",
        epilog="Exit codes: 0 safe, 1 violated, 2 bad input, 3 unknown.",
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(
        name: str,
        summary: str,
        *,
        budgeted: bool = False,
        reads_file: bool = True,
        formats: Sequence[str] = ("text", "json"),
    ) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary)
        if reads_file:
            sub.add_argument("file", nargs="?", metavar="FILE", help=_FILE_HELP)
        if name != "init" and (reads_file or budgeted):
            sub.add_argument("--profile", metavar="NAME", help=_PROFILE_HELP)
        sub.add_argument("--format", choices=formats, default="text" if "text" in formats else None)
        if budgeted:
            sub.add_argument(
                "--timeout",
                type=_seconds,
                default=Budget.seconds,
                metavar="DURATION",
                help='answer "unknown" after this long (default: %(default)ss)',
            )
            sub.add_argument(
                "--max-memory",
                type=_between(1, 2**30),
                default=Budget.memory_mb,
                metavar="MB",
                help='answer "unknown" if a search needs more (default: %(default)s)',
            )
        return sub

    for_ci = ("text", "json", *CI_FORMATS)
    command("init", "write a commented timing file")
    check = command(
        "check", "give a verdict on each property of a timing file", budgeted=True, formats=for_ci
    )
    check.add_argument(
        "--owners",
        type=_between(2, _MOST_OWNERS),
        default=2,
        metavar="N",
        help="how many owners compete in the search (default: %(default)s)",
    )
    check.add_argument("--save-trace", metavar="TRACE", help="save any counterexamples, as JSON")
    command("limits", "show how far each setting and assumption can move", budgeted=True)
    suggest = command("suggest", "print safe timings with the least store traffic", budgeted=True)
    earlier = suggest.add_mutually_exclusive_group()
    earlier.add_argument("--base", metavar="GIT_REF", help="keep this revision's safety margins")
    earlier.add_argument("--old", metavar="FILE", help="keep this file's safety margins")
    summary = "show what a change does; exit 1 if it is a regression"
    diff = command("diff", summary, budgeted=True, reads_file=False, formats=for_ci)
    diff.add_argument("files", nargs="*", metavar="FILE", help="OLD NEW, or one FILE with --base")
    diff.add_argument("--base", metavar="GIT_REF", help="compare with the file at this revision")
    diff.add_argument(
        "--tolerance",
        type=_milliseconds,
        default=0,
        metavar="DURATION",
        help="how much a safety margin may shrink (default: not at all)",
    )
    summary = "write a page for a design review, or Markdown for a pull request"
    report = command("report", summary, budgeted=True, formats=("html", "markdown", "json"))
    report.add_argument(
        "-o",
        "--output",
        metavar="PATH",
        help="default: standard output, or leaseproof-report.html on a terminal",
    )
    replay = command("replay", "run saved counterexamples on the real runtime", reads_file=False)
    replay.add_argument("trace", metavar="TRACE", help="from `check --save-trace`")
    replay.add_argument("--pytest", metavar="PATH", help="also write them as a pytest module")
    replay.add_argument("--file", metavar="FILE", help=f"for that test to check; {_FILE_HELP}")
    prove = command("prove", "prove the theorems for all timings, with Z3", budgeted=True)
    prove.add_argument("-v", "--verbose", action="store_true", help="name every obligation")
    conform = command("conform", "test the real runtime against the model, on virtual time")
    conform.add_argument("--runs", type=_between(1, 10**9), default=200, metavar="N")
    conform.add_argument("--seed", type=_between(0, 2**62), default=0, metavar="N")
    conform.add_argument(
        "--flaw", metavar="NAME", help="put a flaw into the runtime, to see the test fail"
    )
    conform.add_argument(
        "--store", metavar="URL", help="test this store instead, touching only keys of its own"
    )
    summary = "list the flaws that a design can have, or show how one goes wrong"
    flaws = command("flaws", summary, reads_file=False)
    flaws.add_argument("name", nargs="?", metavar="NAME")
    supervise = command("supervise", "tick the registered loops; SIGTERM drains")
    _add_root(supervise, _default_root())
    _add_optional_store(supervise, None)
    supervise.add_argument("--max", type=_between(1, 10**9), metavar="N", help="stop after N beats")
    supervise.add_argument("--holder", type=_name, metavar="NAME", help="default: HOST:PID")
    _add_loops(commands)
    _add_lease_commands(commands)
    summary = "check event logs against the model and the assumed bounds"
    audit = command("audit", summary, reads_file=False)
    audit.add_argument("logs", nargs="+", metavar="LOG", help="JSON Lines; - is standard input")
    audit.add_argument("--file", metavar="FILE", help=_FILE_HELP)
    audit.add_argument("--profile", metavar="NAME", help=_PROFILE_HELP)
    summary = "inject real faults into real processes and a server of their own, and audit them"
    torture = command("torture", summary, reads_file=False)
    torture.add_argument(
        "--store",
        type=str.lower,
        choices=["sqlite", "postgresql", "redis", "etcd"],
        default="sqlite",
        help="the kind of server to start (default: %(default)s)",
    )
    torture.add_argument("--faults", type=_between(1, 10**6), default=30, metavar="N")
    torture.add_argument("--seed", type=_between(0, 2**62), default=0, metavar="N")
    torture.add_argument("--flaw", metavar="NAME", help="break the runtime, to see it caught")
    torture.add_argument("--keep", metavar="FOLDER", help="keep the logs there")
    return parser


def _name(text: str) -> str:
    if not (text.isprintable() and 0 < len(text) <= 200):
        raise argparse.ArgumentTypeError("give from 1 to 200 printable characters")
    return text


def _default_root() -> str:
    return os.environ.get("LEASEPROOF_ROOT") or ".leaseproof"


def _add_root(parser: argparse.ArgumentParser, default: str) -> None:
    where = "where the loops and leases are kept (default: $LEASEPROOF_ROOT, else .leaseproof)"
    parser.add_argument("--root", default=default, metavar="FOLDER", help=where)


def _add_optional_store(parser: argparse.ArgumentParser, default: object) -> None:
    parser.add_argument(
        "--store",
        nargs="?",
        const=os.environ.get("LEASEPROOF_STORE", ""),
        default=default,
        metavar="URL",
        help="keep leases and stamps there, for several hosts; with no URL, in $LEASEPROOF_STORE",
    )


def _add_loops(commands: Any) -> None:
    def add_common(parser: argparse.ArgumentParser, root: str, file: object, form: str) -> None:
        _add_root(parser, root)
        _add_optional_store(parser, file)
        parser.add_argument("--file", default=file, metavar="FILE", help=_FILE_HELP)
        parser.add_argument("--profile", default=file, metavar="NAME", help=_PROFILE_HELP)
        parser.add_argument("--format", choices=["text", "json"], default=form)

    summary = "add, list, pause and remove loops; listing exits 1 if one is unattended"
    loops = commands.add_parser("loops", help=summary, description=summary)
    add_common(loops, _default_root(), None, "text")
    actions = loops.add_subparsers(dest="action", metavar="ACTION")
    for name, what in {
        "list": "show each loop's attendance (the default)",
        "add": "register a loop: add ID -- COMMAND ..., or add ID --call MODULE:FUNCTION",
        "pause": "stop ticking a loop",
        "resume": "tick it again",
        "remove": "forget a loop",
    }.items():
        action = actions.add_parser(name, help=what, description=what)
        add_common(action, *[argparse.SUPPRESS] * 3)  # before or after the action
        if name != "list":
            action.add_argument("id", metavar="ID")
        if name == "add":
            action.add_argument("--call", metavar="MODULE:FUNCTION")
            action.add_argument(
                "--period",
                type=_milliseconds,
                metavar="DURATION",
                help="the unit of its attendance (default: the file's tick_period, else 1m)",
            )
            action.add_argument("--paused", action="store_true")


def _add_lease_commands(commands: Any) -> None:
    def command(name: str, summary: str, **extra: str) -> argparse.ArgumentParser:
        sub: argparse.ArgumentParser = commands.add_parser(
            name, help=summary, description=summary, **extra
        )
        store = os.environ.get("LEASEPROOF_STORE") or None
        where = "postgresql://, redis://, etcd:// or sqlite:// (default: $LEASEPROOF_STORE)"
        sub.add_argument("--store", default=store, required=not store, metavar="URL", help=where)
        if name in ("run", "break"):
            sub.add_argument("--lease", required=True, metavar="NAME")
        if name != "run":
            sub.add_argument("--format", choices=["text", "json"], default="text")
        return sub

    run = command(
        "run",
        "run a command while holding a lease: run --store URL --lease NAME -- COMMAND ...",
        epilog="It exits as the command does, or 75 without the lease, or 124 on losing it.",
    )
    run.set_defaults(format="text")
    run.add_argument(
        "--wait",
        nargs="?",
        type=_milliseconds,
        const=math.inf,
        default=0,
        metavar="DURATION",
        help="wait for the lease, for ever or this long",
    )
    run.add_argument("--file", metavar="FILE", help=_FILE_HELP)
    run.add_argument("--profile", metavar="NAME", help=_PROFILE_HELP)
    summary = "explain a store's settings, and measure it and this host against [assume]"
    doctor = command("doctor", summary)
    doctor.add_argument("file", nargs="?", metavar="FILE", help=_FILE_HELP)
    doctor.add_argument("--profile", metavar="NAME", help=_PROFILE_HELP)
    doctor.add_argument(
        "--duration",
        type=_milliseconds,
        default=2000,
        metavar="DURATION",
        help="how long to measure (default: 2s)",
    )
    prepare = command("prepare", "set up a store, and record its URL's max_lease in it")
    prepare.add_argument(
        "--new",
        action="store_true",
        help="it has never been used, so grants need not wait; run this once, by hand",
    )
    command("status", "list the leases that are taken")
    revoke = command(
        "break", "end one grant of a lease; nobody else gets it until it would have expired"
    )
    revoke.add_argument("--token", type=_between(1, 2**63 - 1), required=True, metavar="N")
