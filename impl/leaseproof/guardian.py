"""Runs a command so that it and all its descendants end in time, whatever happens to its parent.

The guardian is this file, run as a script in a process session of its own. It ends the command
when the deadline passes or its parent's socket closes, so a killed or frozen parent leaves nothing
running. It imports only the standard library, to start quickly.
"""

import contextlib
import os
import select
import signal
import struct
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence

FORWARDED = (
    signal.SIGTERM,
    signal.SIGINT,
    signal.SIGHUP,
    signal.SIGQUIT,
    signal.SIGUSR1,
    signal.SIGUSR2,
)
_CLOCK = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)
_PR_SET_CHILD_SUBREAPER = 36
_ORDER = struct.Struct("?d")
_ALL_GONE = b"."
_LONGEST_WAIT_MS = 100  # a timed wait stands still during a suspend
_TIMED_OUT, _CANNOT_RUN, _BY_SIGNAL = 124, 127, 128


def _now_ms() -> float:
    return time.clock_gettime(_CLOCK) * 1000


class Guarded:
    """The parent's side. The command gets SIGTERM at the deadline, and SIGKILL after that."""

    def __init__(
        self,
        command: Sequence[str],
        folder: str | None,
        env: Mapping[str, str],
        remaining_ms: Callable[[], float],
        kill_after_ms: float,
        stdin: int | None = subprocess.DEVNULL,
    ) -> None:
        import socket  # the guardian itself starts sooner without it

        self._remaining_ms = remaining_ms
        self._orders, theirs = socket.socketpair()
        self._orders.setblocking(False)
        timing = [str(theirs.fileno()), str(self._deadline_ms()), str(kill_after_ms)]
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", __file__, *timing, *command],
                stdin=stdin,
                pass_fds=[theirs.fileno()],
                cwd=folder,
                env=env,
                start_new_session=True,
            )
        except BaseException:
            self._orders.close()
            raise
        finally:
            theirs.close()

    def send(self, number: int = signal.SIGTERM) -> None:
        """To the command's process group. It does not move the deadline."""
        self._order("signal", number)

    def move_deadline(self) -> None:
        """To what `remaining_ms` now says, unless it has passed."""
        self._order("deadline", self._deadline_ms())

    def wait(self) -> int:
        """The exit code, as a shell gives it, once no descendant is left."""
        from leaseproof.errors import MayLingerError

        all_gone = False
        with self._orders:
            code = self._process.wait()
            with contextlib.suppress(OSError):
                all_gone = self._orders.recv(1) == _ALL_GONE
        if not all_gone or sys.platform != "linux":
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
        if not all_gone:
            raise MayLingerError(f"the command's guardian died, with exit code {_as_shell(code)}")
        return code

    def _deadline_ms(self) -> float:
        return _now_ms() + self._remaining_ms()  # in this order, a pause cannot stretch it

    def _order(self, kind: str, value: float) -> None:
        with contextlib.suppress(OSError, ValueError):  # it has ended
            self._orders.send(_ORDER.pack(kind == "signal", value))


def _as_shell(code: int) -> int:
    return code if code >= 0 else _BY_SIGNAL - code


def _guard(orders: int, deadline_ms: float, kill_after_ms: float, command: Sequence[str]) -> int:
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, *FORWARDED):
        signal.signal(number, lambda *_: None)
    if _now_ms() >= deadline_ms:
        return _TIMED_OUT
    try:
        child = subprocess.Popen(command)
    except OSError as error:
        print(f"cannot run {command[0]}: {error.strerror}", file=sys.stderr)
        return _CANNOT_RUN
    watched, told = select.poll(), False
    for descriptor in (woken, orders):
        watched.register(descriptor, select.POLLIN)
    while child.poll() is None and (now := _now_ms()) < deadline_ms + kill_after_ms:
        if now >= deadline_ms and not told:
            told = True
            _signal(child.pid, signal.SIGTERM)
        ready = dict(watched.poll(min(_LONGEST_WAIT_MS, deadline_ms + kill_after_ms * told - now)))
        if woken in ready:
            os.read(woken, 256)
        if orders in ready:
            if not (order := os.read(orders, _ORDER.size)):  # the parent has died
                watched.unregister(orders)
                order = _ORDER.pack(False, min(deadline_ms, _now_ms()))
            is_signal, value = _ORDER.unpack(order)
            if is_signal:
                _signal(child.pid, int(value))
            elif not told:
                deadline_ms = value
    if child.returncode is None:
        with contextlib.suppress(PermissionError):
            child.kill()
    return _as_shell(child.wait())


def _signal(pid: int, number: int) -> None:
    """To our process group, and to the command's if it has made one of its own."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        for group in {os.getpgid(0), os.getpgid(pid)}:
            os.killpg(group, number)


def _kill_descendants() -> None:
    """Orphans become our children, so none is left once we have no child."""
    with contextlib.suppress(ChildProcessError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0]:
                continue
            for pid in _children():
                with contextlib.suppress(PermissionError):  # then wait for it
                    os.kill(pid, signal.SIGKILL)
            time.sleep(0.001)


def _children() -> Iterator[int]:
    for name in filter(str.isdecimal, os.listdir("/proc")):  # noqa: PTH208
        try:
            with open(f"/proc/{name}/stat", "rb") as stat:  # noqa: PTH123  (pathlib is slow to load)
                parent = int(stat.read().rpartition(b")")[2].split()[1])
        except OSError, IndexError:  # it has just ended
            continue
        if parent == os.getpid():
            yield int(name)


def _main(orders: int, deadline_ms: float, kill_after_ms: float, command: Sequence[str]) -> int:
    try:
        return _guard(orders, deadline_ms, kill_after_ms, command)
    finally:
        _kill_descendants()
        with contextlib.suppress(OSError):  # the parent has died
            os.write(orders, _ALL_GONE)


if __name__ == "__main__":
    sys.exit(_main(int(sys.argv[1]), float(sys.argv[2]), float(sys.argv[3]), sys.argv[4:]))
