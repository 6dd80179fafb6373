"""`leaseproof supervise`: ticks the registered loops until it is told to stop."""

import json
import logging
import signal
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from dataclasses import asdict

from leaseproof import SupervisorBeatSummary, load_supervisor_timing, run_loop_supervisor
from leaseproof.ops.cli.options import between
from leaseproof.ops.cli.output import Output
from leaseproof.ops.loop_root import add_loop_options, open_if_given, require_root
from leaseproof.supervisor.root import open_store
from leaseproof.text import printable
from leaseproof.timing.file.reader import optional_file
from leaseproof.timing.supervisor import SupervisorTimingInput, resolve_supervisor_timing


class _Drain:
    """A flag, since a signal handler must take no lock."""

    asked = False

    def is_set(self) -> bool:
        return self.asked

    def on_signal(self, number: int, _: object) -> None:
        self.asked = True
        signal.signal(number, signal.SIG_DFL)  # a second one ends the process at once


def add_options(parser: ArgumentParser) -> None:
    parser.epilog = "SIGTERM lets the beat under way finish; a second one ends it at once."
    add_loop_options(parser, "file")
    parser.add_argument("--max", type=between(1, 10**9), metavar="N", help="stop after N beats")
    parser.add_argument("--holder", type=_name, metavar="NAME", help="default: HOST:PID")


def _name(text: str) -> str:
    if not (text.isprintable() and 0 < len(text) <= 200):
        raise ArgumentTypeError("give from 1 to 200 printable characters")
    return text


def run(options: Namespace) -> Output:
    file, timing = optional_file(options.file, options.profile), SupervisorTimingInput()
    if file and (file.supervisor or options.file):
        timing = load_supervisor_timing(options.file, profile=options.profile)
    # An unsafe timing is refused before anything is touched.
    timeout_ms = resolve_supervisor_timing(timing).tick_timeout_ms
    require_root(options.root)
    if options.store is None:
        open_store(options.root).close()  # a bad root is an error now, not in each beat
    logging.basicConfig(format="%(levelname)s: %(message)s")
    drain = _Drain()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, drain.on_signal)

    def report(summary: SupervisorBeatSummary) -> None:
        lines = _beat_text(summary)
        if options.format == "json":
            errors = [each._asdict() for each in summary.errored]
            lines = [json.dumps(asdict(summary) | {"errored": errors})]
        print(*lines, sep="\n", flush=True)

    with open_if_given(options.store, timeout_ms, create=True) as store:
        beats = run_loop_supervisor(
            options.root,
            **timing,
            store=store,
            signal=drain,
            max=options.max,
            holder=options.holder,
            on_beat=report,
        )
    print(f"stopped after {beats} beat{'s' * (beats != 1)}", file=sys.stderr)
    return Output([], None)


def _beat_text(summary: SupervisorBeatSummary) -> list[str]:
    if summary.frozen:
        return ["beat: frozen by H2A_LOOP_AUTOTICK_OFF"]
    counts = (
        f"beat: {len(summary.ticked)} ticked, {len(summary.skipped_locked)} left to another "
        f"supervisor, {len(summary.errored)} failed"
    )
    return [counts, *(f"  {printable(id)}: {printable(error)}" for id, error in summary.errored)]
