"""Timers on the lease clock. One thread serves them all."""

import contextlib
import heapq
import itertools
import logging
import math
import os
import sys
import threading
from collections.abc import Callable
from typing import Protocol

from leaseproof.clock import now_ms

# The OS's timed waits stand still during a suspend, so look at the clock at least this often.
# It also keeps a very long delay from overflowing the wait.
_LONGEST_WAIT_MS = 100
_LINGER_MS = 1000

log = logging.getLogger("leaseproof")


class HeartbeatTimer(Protocol):
    def clear(self) -> None:
        """Cancel the timer. Harmless if it has fired."""


HeartbeatScheduler = Callable[[Callable[[], None], float], HeartbeatTimer]


class _Timer:
    __slots__ = ("callback",)

    def __init__(self, callback: Callable[[], None]) -> None:
        self.callback: Callable[[], None] | None = callback

    def clear(self) -> None:
        self.callback = None


class TimerThread:
    """Runs callbacks one after another, so they must not block. It exits when it has none."""

    def __init__(self) -> None:
        self._reset()

    def _reset(self) -> None:
        self._changed = threading.Condition(threading.Lock())
        self._heap: list[tuple[float, int, _Timer]] = []
        self._order = itertools.count()
        self._sweep_at = 64
        self._running = False

    def schedule(self, callback: Callable[[], None], delay_ms: float) -> HeartbeatTimer:
        timer = _Timer(callback)
        with self._changed:
            if not self._running:
                threading.Thread(target=self._run, name="leaseproof-timers", daemon=True).start()
                self._running = True
            if len(self._heap) >= self._sweep_at:
                self._heap = [entry for entry in self._heap if entry[2].callback]
                heapq.heapify(self._heap)
                self._sweep_at = 2 * len(self._heap) + 64
            heapq.heappush(self._heap, (now_ms() + delay_ms, next(self._order), timer))
            if delay_ms < _LONGEST_WAIT_MS:
                self._changed.notify()
        return timer

    def _run(self) -> None:
        while callback := self._next_due():
            try:
                callback()
            except BaseException:  # other leases' deadlines depend on this thread
                log.exception("a timer callback failed")

    def _next_due(self) -> Callable[[], None] | None:
        with self._changed:
            busy_ms = now_ms()
            while (now := now_ms()) < busy_ms + _LINGER_MS or self._heap:
                wait_ms: float = _LONGEST_WAIT_MS
                if self._heap:
                    busy_ms = now
                    due_ms, _, timer = self._heap[0]
                    callback = timer.callback
                    if callback is None or due_ms <= now:
                        heapq.heappop(self._heap)
                        if callback:
                            return callback
                        continue
                    wait_ms = min(wait_ms, due_ms - now)
                self._changed.wait(wait_ms / 1000)
            self._running = False
            return None


TIMERS = TimerThread()
if sys.platform != "win32":
    # A child has none of its parent's threads, and must not renew its parent's leases.
    os.register_at_fork(after_in_child=TIMERS._reset)


def default_heartbeat_scheduler(fn: Callable[[], None], delay_ms: float) -> HeartbeatTimer:
    """Run `fn` after `delay_ms` on a thread of its own, where it may block."""

    def start() -> None:
        with contextlib.suppress(RuntimeError):
            return threading.Thread(target=fn, name="leaseproof-heartbeat", daemon=True).start()
        return fn()  # out of threads: a deadline must fire all the same

    return TIMERS.schedule(start, delay_ms)


class Alarm:
    """One timer that is moved as its due time changes. Its user supplies the locking."""

    def __init__(
        self, now: Callable[[], float], schedule: HeartbeatScheduler, ring: Callable[[], None]
    ) -> None:
        self._now = now
        self._schedule = schedule
        self._ring = ring
        self._timer: HeartbeatTimer | None = None
        self._due_ms: float | None = None

    def set(self, due_ms: float) -> None:
        """Ring at `due_ms`, or never if that is infinite."""
        if due_ms == self._due_ms:
            return
        self._due_ms = due_ms
        while True:
            if self._timer:
                self._timer.clear()
            if due_ms == math.inf:
                self._timer = None
                return
            now = self._now()
            self._timer = self._schedule(self._fire, max(0, due_ms - now))
            # A delay counts from the call, so a pause just before it would make the timer late
            # by that pause as well as by the next. The proofs allow one.
            if due_ms <= now or self._now() - now < 1:
                return

    def _fire(self) -> None:
        self._due_ms = None  # a timer that fires early is then set again
        self._ring()
