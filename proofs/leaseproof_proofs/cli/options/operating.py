"""The commands that hold leases, run loops and look after a store."""

import argparse
import math
import os

from leaseproof_proofs.cli.options.common import (
    FILE_HELP,
    PROFILE_HELP,
    Commands,
    between,
    command,
    milliseconds,
)


def add_commands(commands: Commands) -> None:
    supervise = command(commands, "supervise", "tick the registered loops; SIGTERM drains")
    _add_root(supervise, _default_root())
    _add_optional_store(supervise, None)
    supervise.add_argument("--max", type=between(1, 10**9), metavar="N", help="stop after N beats")
    supervise.add_argument("--holder", type=_name, metavar="NAME", help="default: HOST:PID")
    _add_loops(commands)
    _add_lease_commands(commands)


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


def _add_loops(commands: Commands) -> None:
    def add_common(parser: argparse.ArgumentParser, root: str, file: object, form: str) -> None:
        _add_root(parser, root)
        _add_optional_store(parser, file)
        parser.add_argument("--file", default=file, metavar="FILE", help=FILE_HELP)
        parser.add_argument("--profile", default=file, metavar="NAME", help=PROFILE_HELP)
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
                type=milliseconds,
                metavar="DURATION",
                help="a period of its own for attendance (default: follow the file's tick_period)",
            )
            action.add_argument("--paused", action="store_true")


def _add_lease_commands(commands: Commands) -> None:
    def on_store(name: str, summary: str, epilog: str | None = None) -> argparse.ArgumentParser:
        sub: argparse.ArgumentParser = commands.add_parser(
            name, help=summary, description=summary, epilog=epilog
        )
        store = os.environ.get("LEASEPROOF_STORE") or None
        where = "postgresql://, redis://, etcd:// or sqlite:// (default: $LEASEPROOF_STORE)"
        sub.add_argument("--store", default=store, required=not store, metavar="URL", help=where)
        if name in ("run", "break"):
            sub.add_argument("--lease", required=True, metavar="NAME")
        if name != "run":
            sub.add_argument("--format", choices=["text", "json"], default="text")
        return sub

    run = on_store(
        "run",
        "run a command while holding a lease: run --store URL --lease NAME -- COMMAND ...",
        epilog="It exits as the command does, or 75 without the lease, or 124 on losing it.",
    )
    run.set_defaults(format="text")
    run.add_argument(
        "--wait",
        nargs="?",
        type=milliseconds,
        const=math.inf,
        default=0,
        metavar="DURATION",
        help="wait for the lease, for ever or this long",
    )
    run.add_argument("--file", metavar="FILE", help=FILE_HELP)
    run.add_argument("--profile", metavar="NAME", help=PROFILE_HELP)
    summary = "explain a store's settings, and measure it and this host against [assume]"
    doctor = on_store("doctor", summary)
    doctor.add_argument("file", nargs="?", metavar="FILE", help=FILE_HELP)
    doctor.add_argument("--profile", metavar="NAME", help=PROFILE_HELP)
    doctor.add_argument(
        "--duration",
        type=milliseconds,
        default=2000,
        metavar="DURATION",
        help="how long to measure (default: 2s)",
    )
    prepare = on_store("prepare", "set up a store, and record its URL's max_lease in it")
    prepare.add_argument(
        "--new",
        action="store_true",
        help="it has never been used, so grants need not wait; run this once, by hand",
    )
    on_store("status", "list the leases that are taken")
    revoke = on_store(
        "break", "end one grant of a lease; nobody else gets it until it would have expired"
    )
    revoke.add_argument("--token", type=between(1, 2**63 - 1), required=True, metavar="N")
