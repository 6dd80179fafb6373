"""`leaseproof loops`: adds, lists, pauses and removes loops, and shows their attendance."""

import dataclasses
import os
import shlex
from argparse import SUPPRESS, ArgumentParser, Namespace
from typing import Any

import leaseproof
from leaseproof import LeaseStore, Loop, UnreadableLoop
from leaseproof.errors import BadInputError
from leaseproof.ops.cli.options import milliseconds
from leaseproof.ops.cli.output import Output
from leaseproof.ops.loop_root import add_loop_options, open_if_given, require_root
from leaseproof.stores.requests import DEFAULT_TIMEOUT_MS
from leaseproof.supervisor.stamps import period_ms
from leaseproof.text import printable, table
from leaseproof.timing.file.reader import optional_file
from leaseproof.timing.file.schema import Supervisor

_UNATTENDED = 1
_ACTIONS = {
    "list": "show each loop's attendance (the default)",
    "add": "register a loop: add ID -- COMMAND ..., or add ID --call MODULE:FUNCTION",
    "pause": "stop ticking a loop",
    "resume": "tick it again",
    "remove": "forget a loop",
}


def add_options(parser: ArgumentParser) -> None:
    parser.epilog = "Listing exits 1 if a loop is unattended."
    parser.set_defaults(words=[])
    add_loop_options(parser, "--file")
    actions = parser.add_subparsers(dest="action", metavar="ACTION")
    for name, what in _ACTIONS.items():
        action = actions.add_parser(name, help=what, description=what)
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
        # These go before or after the action, so here they must have no defaults.
        action.argument_default = SUPPRESS
        add_loop_options(action, "--file")


def run(options: Namespace) -> Output:
    try:
        if options.action in (None, "list"):
            file = optional_file(options.file, options.profile)
            settings = file.supervisor if file else None
            with open_if_given(options.store, _timeout_ms(settings)) as store:
                return _list(options.root, settings, store)
        _change(options)
    except leaseproof.TimingFileError:
        raise
    except (ValueError, OSError) as error:
        raise BadInputError(str(error)) from error
    done = {"add": "added", "pause": "paused", "resume": "resumed", "remove": "removed"}
    return Output([f"{done[options.action]} {printable(options.id)}"], {"id": options.id})


def _timeout_ms(settings: Supervisor | None) -> float:
    return float(settings.in_force()["tick_timeout"] if settings else DEFAULT_TIMEOUT_MS)


def _change(options: Namespace) -> None:
    if options.action == "add":
        if bool(options.words) == bool(options.call):
            raise BadInputError("give either `-- COMMAND ...` or --call MODULE:FUNCTION")
        leaseproof.add_loop(
            options.root,
            options.id,
            command=options.words,
            call=options.call,
            tick_ms=options.period,
            auto_tick=not options.paused,
        )
    elif options.action == "remove":
        leaseproof.remove_loop(options.root, options.id)
    else:
        leaseproof.update_loop(options.root, options.id, auto_tick=options.action == "resume")


def _list(root: str, settings: Supervisor | None, store: LeaseStore | None) -> Output:
    require_root(root)
    rows = [_row(root, loop, settings, store) for loop in leaseproof.list_loops(root)]
    cells = [
        (r["id"], r["attendance"], r["state"], r["last_tick"] or "never", r["runs"]) for r in rows
    ]
    text = table([("LOOP", "ATTENDANCE", "STATE", "LAST TICK", "RUNS"), *cells])
    unattended = sum(row["attendance"] == "unattended" for row in rows)
    text.append(f"{len(rows)} loops, {unattended} unattended")
    return Output(text, {"loops": rows, "unattended": unattended}, _UNATTENDED * bool(unattended))


def _row(
    root: str, loop: Loop | UnreadableLoop, settings: Supervisor | None, store: LeaseStore | None
) -> dict[str, Any]:
    if isinstance(loop, UnreadableLoop):
        facts = {"attendance": "unattended", "state": "unreadable", "last_tick": None}
        return {"id": loop.id, **facts, "runs": loop.error}
    timeout_ms = _timeout_ms(settings)
    stamp = leaseproof.read_executor_heartbeat(root, loop.id, store=store, timeout_ms=timeout_ms)
    k = float(settings.unattended_ticks) if settings else None
    if settings and not loop.tick_ms:  # the file may have changed since the stamp
        loop = dataclasses.replace(loop, tick_ms=settings.tick_period)
    return {
        "id": loop.id,
        "attendance": leaseproof.loop_attendance(
            root, loop, os.environ, k=k, store=store, timeout_ms=timeout_ms
        ),
        "state": loop.status if loop.auto_tick else "paused",
        "last_tick": stamp.at if stamp else None,
        "runs": loop.call or shlex.join(loop.command),
        "tick_ms": period_ms(loop, stamp),
        "holder": stamp.holder if stamp else None,
        "fencing_token": stamp.fencing_token if stamp else None,
    }
