"""`leaseproof run`: runs a command in any language, on at most one holder of a lease at a time."""

import logging
import math
import os
import signal
import sys
import threading
from argparse import ArgumentParser, Namespace

import leaseproof
from leaseproof.errors import BadInputError, MayLingerError, is_denial
from leaseproof.lease.lease import record_stop
from leaseproof.ops.cli.options import add_timing_file, milliseconds
from leaseproof.ops.cli.output import Output
from leaseproof.ops.shared_store import add_store, open_shared
from leaseproof.system.guardian import FORWARDED, Guarded
from leaseproof.text import printable

NOT_ACQUIRED, LOST = 75, 124
_BY_SIGNAL = 128
_LONGEST_LOOK_S, _SHORTEST_LOOK_S = 0.25, 0.002
_SHARE_OF_STOP = 0.9  # the rest is for SIGKILL to take effect


class _SignalledError(BaseException):
    pass


class _Signals:
    """One ends the wait for the lease. Once the lease is held, they are the command's."""

    def __init__(self) -> None:
        self.held = False
        self.command: Guarded | None = None
        self.early: list[int] = []
        for number in FORWARDED:
            if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                signal.signal(number, self._on_signal)

    def forward_to(self, command: Guarded) -> None:
        """It has inherited what was ignored or blocked, and is free to listen all the same."""
        self.command = command
        for number in self.early:
            command.send(number)
        for number in FORWARDED:
            signal.signal(number, self._on_signal)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, FORWARDED)

    def _on_signal(self, number: int, _: object) -> None:
        if self.command:
            self.command.send(number)
            return
        self.early.append(number)
        if not self.held and len(self.early) == 1:
            raise _SignalledError


def add_options(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s --store URL --lease NAME [options] -- COMMAND ..."
    parser.epilog = "It exits as the command does, or 75 without the lease, or 124 on losing it."
    parser.set_defaults(format="text", words=[])
    add_store(parser)
    parser.add_argument("--lease", required=True, metavar="NAME")
    parser.add_argument(
        "--wait",
        nargs="?",
        type=milliseconds,
        const=math.inf,
        default=0,
        metavar="DURATION",
        help="wait for the lease, for ever or this long",
    )
    add_timing_file(parser, "--file")


def run(options: Namespace) -> Output:
    if not options.words:
        raise BadInputError("give the command after --, as in: run --lease NAME -- ./job.sh")
    timing = leaseproof.load_timing(options.file, profile=options.profile)
    timing.require_safe()
    assert timing.assumed
    kill_after_ms = _SHARE_OF_STOP * timing.assumed.stop
    logging.basicConfig(format="leaseproof run: %(message)s")
    with open_shared(options.store, options.lease, create=True, lazy=True) as store:
        # After an error here the command may still be running, until its guardian ends it.
        hold = leaseproof.Hold(
            store, options.lease, timing, options.wait, None, releases_after_error=False
        )
        signals = _Signals()
        try:
            with hold as lease:
                signals.held = True
                code = _supervise(options.words, lease, kill_after_ms, signals)
        except _SignalledError:
            code = _BY_SIGNAL + signals.early[0]
        except leaseproof.ExecutionOwnershipError as refusal:
            if is_denial(refusal.__cause__):
                raise BadInputError(f"not run: {refusal}") from None
            code = _complain(f"not run: {refusal}", NOT_ACQUIRED)
        except leaseproof.ExecutionAuthorityLostError as loss:
            code = _complain(f"lost the lease {options.lease!r}: {loss}", LOST)
        except MayLingerError as error:
            code = _complain(f"{error}; the lease is left to expire", LOST)
    return Output([], None, code)


def _supervise(
    words: list[str], lease: leaseproof.Lease, kill_after_ms: float, signals: _Signals
) -> int:
    """Returns only once the command and its descendants have gone."""
    env = os.environ | {"LEASEPROOF_TOKEN": str(lease.token), "LEASEPROOF_LEASE": lease.name}
    command = Guarded(words, None, env, lease.remaining_ms, kill_after_ms, inherits_files=True)
    signals.forward_to(command)
    gone = threading.Event()

    def pass_on_renewals() -> None:
        # More often as the deadline nears, so that a late renewal still gets through in time.
        while not gone.wait(min(_LONGEST_LOOK_S, _SHORTEST_LOOK_S + lease.remaining_ms() / 2000)):
            command.move_deadline()

    threading.Thread(target=pass_on_renewals, name="leaseproof-run", daemon=True).start()
    try:
        return command.wait()
    finally:
        gone.set()
        record_stop(lease, command.gone_ms)


def _complain(message: str, code: int) -> int:
    print(f"leaseproof run: {printable(message)}", file=sys.stderr)
    return code
