"""Runs a command so that it and all its descendants end in time, whatever happens to its parent.

The guardian is this file, run as a script in a process session of its own. It ends the command
when the deadline passes or its parent's pipe closes, so a killed or frozen parent leaves nothing
running. It imports only the standard library, to start quickly.
"""

import contextlib
import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence

_CLOCK = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)
_PR_SET_CHILD_SUBREAPER = 36
_LONGEST_WAIT_S = 0.1  # a timed wait stands still during a suspend
_TIMED_OUT, _CANNOT_RUN, _BY_SIGNAL = 124, 127, 128


def _now_ms() -> float:
    return time.clock_gettime(_CLOCK) * 1000


class Guarded:
    """The parent's side."""

    def __init__(
        self,
        command: Sequence[str],
        folder: str | None,
        env: Mapping[str, str],
        remaining_ms: Callable[[], float],
        kill_after_ms: float,
    ) -> None:
        deadline_ms = _now_ms() + remaining_ms()  # in this order, a pause cannot stretch it
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-S", __file__, str(deadline_ms), str(kill_after_ms), *command],
            stdin=subprocess.PIPE,
            bufsize=0,
            cwd=folder,
            env=env,
            start_new_session=True,
        )

    def ask_to_stop(self) -> None:
        """SIGTERM, and no more until the deadline."""
        assert self._process.stdin
        with contextlib.suppress(OSError, ValueError):  # it has ended
            self._process.stdin.write(b"!")

    def wait(self) -> int:
        """The exit code, as a shell gives it, once no descendant is left."""
        assert self._process.stdin
        with self._process.stdin:
            code = self._process.wait()
        if code < 0 or sys.platform != "linux":  # the guardian could not clear up
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
        return _as_shell(code)


def _as_shell(code: int) -> int:
    return code if code >= 0 else _BY_SIGNAL - code


def _guard(deadline_ms: float, kill_after_ms: float, command: Sequence[str]) -> int:
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    if _now_ms() >= deadline_ms:
        return _TIMED_OUT
    try:
        child = subprocess.Popen(command, stdin=subprocess.DEVNULL)
    except OSError as error:
        print(f"cannot run {command[0]}: {error.strerror}", file=sys.stderr)
        return _CANNOT_RUN
    watched, asked = [woken, 0], False
    while child.poll() is None and (now := _now_ms()) < deadline_ms + kill_after_ms:
        next_ms = deadline_ms + kill_after_ms * (now >= deadline_ms)
        wait_s = min(_LONGEST_WAIT_S, (next_ms - now) / 1000)
        ready = select.select(watched, [], [], wait_s)[0]
        for descriptor in ready:
            if not os.read(descriptor, 256):  # the parent has died
                watched.remove(descriptor)
                deadline_ms = min(deadline_ms, _now_ms())
        if not asked and (0 in ready or _now_ms() >= deadline_ms):
            asked = True
            os.killpg(0, signal.SIGTERM)
    code = -signal.SIGKILL if child.returncode is None else child.returncode
    _kill_descendants()
    return _as_shell(code)


def _kill_descendants() -> None:
    """Orphans become our children, so none is left once we have no child."""
    with contextlib.suppress(ChildProcessError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0]:
                continue
            if sys.platform != "linux":
                os.killpg(0, signal.SIGKILL)
            for pid in _children():
                with contextlib.suppress(PermissionError):  # then wait for it
                    os.kill(pid, signal.SIGKILL)
            time.sleep(0.001)


def _children() -> Iterator[int]:
    for name in filter(str.isdecimal, os.listdir("/proc")):  # noqa: PTH208
        try:
            with open(f"/proc/{name}/stat", "rb") as stat:  # noqa: PTH123  (pathlib is slow to load)
                parent = int(stat.read().rpartition(b")")[2].split()[1])
        except (OSError, IndexError):  # it has just ended
            continue
        if parent == os.getpid():
            yield int(name)


if __name__ == "__main__":
    sys.exit(_guard(float(sys.argv[1]), float(sys.argv[2]), sys.argv[3:]))
