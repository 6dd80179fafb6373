"""A program that can be frozen and killed with all its children, and cannot outlive us."""

import contextlib
import math
import os
import signal
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import psutil

from leaseproof.system.guardian import Guarded

_RECORD_PID_AND_RUN = 'echo $$ >"$1"; log=$2; shift 2; exec "$@" >>"$log" 2>&1'
_POLL_S = 0.002
_PATIENCE_S = 30


class Process:
    def __init__(
        self, command: Sequence[str], log: Path, env: Mapping[str, str] | None = None
    ) -> None:
        with tempfile.NamedTemporaryFile("r") as pid_file:
            self._guarded: Guarded | None = Guarded(
                ["/bin/sh", "-c", _RECORD_PID_AND_RUN, "sh", pid_file.name, str(log), *command],
                folder=str(log.parent),
                env=env or {"PATH": os.defpath, "LC_ALL": "C"},
                remaining_ms=lambda: math.inf,
                kill_after_ms=0,
            )
            give_up = time.monotonic() + _PATIENCE_S
            while not (pid := pid_file.read()):
                if time.monotonic() > give_up:
                    self._guarded.send(signal.SIGKILL)
                    raise TimeoutError(f"{command[0]} did not start")
                time.sleep(_POLL_S)
        self.pid = int(pid)
        self._main: psutil.Process | None = None
        with contextlib.suppress(psutil.NoSuchProcess):
            self._main = psutil.Process(self.pid)

    def is_running(self) -> bool:
        return self._main is not None and self._main.is_running()

    def freeze(self) -> None:
        # The parent goes first, so that it starts no child after they have been listed.
        self.send(signal.SIGSTOP)
        self._send_to_children(signal.SIGSTOP)

    def thaw(self) -> None:
        self._send_to_children(signal.SIGCONT)
        self.send(signal.SIGCONT)

    def kill(self) -> None:
        """As `kill -9`. It returns when no descendant is left."""
        self.send(signal.SIGKILL)
        if guarded := self._guarded:
            self._guarded = None
            guarded.wait()

    def send(self, number: int) -> None:
        """To the program alone, and never to a later process with its id."""
        with contextlib.suppress(psutil.NoSuchProcess):
            if self._main:
                self._main.send_signal(number)

    def wait(self, timeout_s: float) -> None:
        with contextlib.suppress(psutil.TimeoutExpired):
            if self._main:
                self._main.wait(timeout_s)

    def _send_to_children(self, number: int) -> None:
        with contextlib.suppress(psutil.NoSuchProcess):
            for child in self._main.children(recursive=True) if self._main else ():
                with contextlib.suppress(psutil.NoSuchProcess):
                    child.send_signal(number)
