"""What a command may spend before its answer is "unknown", and how its searches run."""

import contextlib
import os
import signal
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import FrameType

_MOST_THREADS = 16
_MOST_MEMORY_MB = 4096
_RETRY_S = 0.05
_LONGEST_ALARM_S = 10**8
_LONGEST_IMPORT_S = 3


class OutOfTime(BaseException):
    """Not an `Exception`, so that a model cannot swallow it, nor be blamed for it."""


def _cores() -> int:
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(count or 1, _MOST_THREADS)


def _memory_mb() -> int:
    """Half of what the machine or its container has, so that the budget ends a search first."""
    sizes = [2 * _MOST_MEMORY_MB << 20]
    with contextlib.suppress(AttributeError, ValueError):
        sizes.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for limit in ("memory.max", "memory/memory.limit_in_bytes"):
        with contextlib.suppress(OSError, ValueError):
            sizes.append(int(Path("/sys/fs/cgroup", limit).read_text()))
    return min(sizes) >> 21


@dataclass(frozen=True)
class Budget:
    seconds: float = 300
    memory_mb: int = _memory_mb()
    started: float = field(default_factory=time.monotonic)
    on_look: Callable[[], object] = bool
    """Called whenever work looks at the time, which long work does often."""
    states: int = 100_000_000
    threads: int = _cores()
    symmetry: bool = True
    whole: Budget | None = None
    """The budget that this one is a share of."""
    _pauses_s: list[float] = field(default_factory=list, init=False, compare=False)

    def seconds_left(self) -> float:
        self.on_look()
        left = self.seconds + sum(self._pauses_s) - (time.monotonic() - self.started)
        return min(left, self.whole.seconds_left()) if self.whole else left

    def share(self, seconds: float) -> Budget:
        """At most that long, from now."""
        seconds = min(seconds, self.seconds_left())
        return replace(self, seconds=seconds, started=time.monotonic(), whole=self.whole or self)

    @contextlib.contextmanager
    def paused(self) -> Iterator[Budget]:
        """For work that serves every share: it counts only against the whole, which it gives."""
        began = time.monotonic()
        yield self.whole or self
        if self.whole:
            self._pauses_s.append(time.monotonic() - began)

    @contextlib.contextmanager
    def enforced(self) -> Iterator[None]:
        """Raises `OutOfTime` in code that never looks at the time, such as a user's model.

        It takes a signal, so it interrupts only the main thread.
        """
        if (left := self.seconds_left()) <= 0:
            raise OutOfTime
        if threading.current_thread() is not threading.main_thread() or os.name != "posix":
            yield
            return
        began, is_armed, has_fired = time.monotonic(), True, False

        def interrupt(_: int, frame: FrameType | None) -> None:
            nonlocal has_fired
            overdue_s = time.monotonic() - began - left
            if is_armed and (overdue_s > _LONGEST_IMPORT_S or not _is_delicate(frame)):
                has_fired = True
                raise OutOfTime

        outer_s, outer_interval_s = signal.setitimer(signal.ITIMER_REAL, 0)
        outer_handler = signal.signal(signal.SIGALRM, interrupt)
        try:
            signal.setitimer(signal.ITIMER_REAL, min(left, _LONGEST_ALARM_S), _RETRY_S)
            yield
        except Exception as error:
            if has_fired:  # it was turned into another error on its way, as ctypes does
                raise OutOfTime from error
            raise
        finally:
            is_armed = False
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, outer_handler)
            if outer_s:
                outer_s = max(outer_s - (time.monotonic() - began), 1e-6)
                signal.setitimer(signal.ITIMER_REAL, outer_s, outer_interval_s)


def _is_delicate(frame: FrameType | None) -> bool:
    """A library that is half imported stays broken, and a finalizer only prints what it raises."""
    names = {each.f_code.co_name for each, _ in traceback.walk_stack(frame)}
    return not names.isdisjoint({"_find_and_load", "__del__"})
