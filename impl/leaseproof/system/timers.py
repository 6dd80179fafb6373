"""Timers on the lease clock. One thread serves them all."""

import _thread
import contextlib
import heapq
import itertools
import logging
import math
import os
import sys
import threading
from collections import deque
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import Protocol

from leaseproof.system.clock import now_ms

# The OS's timed waits stand still during a suspend, so look at the clock at least this often.
# It also keeps a very long delay from overflowing the wait.
_LONGEST_WAIT_MS = 100
_LINGER_MS = 1000
_GRAIN_MS, _SHORTEST_GRAINED_MS = 4, 500
_NEVER = math.inf

log = logging.getLogger("leaseproof")


class HeartbeatTimer(Protocol):
    """A pending timer, as a `HeartbeatScheduler` returns it."""

    def clear(self) -> None:
        """Cancel the timer. Harmless if it has fired."""


HeartbeatScheduler = Callable[[Callable[[], None], float], HeartbeatTimer]
"""`schedule(callback, delay_ms)`. Give `ExecutionHeartbeat` your own to run it on virtual time."""


class Alarm(Protocol):
    """One timer that is moved as its due time changes. Its user supplies the locking."""

    def set(self, due_ms: float, now: float) -> None:
        """Ring at `due_ms`, or never if that is infinite. It may also ring when nothing is due."""

    def clear(self) -> None:
        """Never ring again."""


class _ThreadAlarm:
    """Moving it later costs one assignment: the thread finds that out at the earlier time."""

    __slots__ = ("due_ms", "is_grained", "queued_ms", "ring", "thread")

    def __init__(self, thread: TimerThread, ring: Callable[[], None], is_grained: bool) -> None:
        self.thread = thread
        self.ring: Callable[[], None] | None = ring
        self.is_grained = is_grained
        self.due_ms = self.queued_ms = _NEVER

    def set(self, due_ms: float, now: float) -> None:
        if self.is_grained and _SHORTEST_GRAINED_MS < due_ms - now < _NEVER:
            due_ms += -due_ms % _GRAIN_MS
        self.due_ms = due_ms
        if due_ms < self.queued_ms:
            thread = self.thread
            thread.moved.append(self)
            if due_ms < thread.looks_by_ms:
                thread.wake()

    def clear(self) -> None:
        self.due_ms, self.ring = _NEVER, None


class TimerThread:
    """Runs callbacks one after another, so they must not block. It exits when it has none.

    Only the thread touches the heap and `queued_ms`. Others write `due_ms`, and leave the alarm in
    `moved`, where most are cleared before the thread looks. Each side writes its own field before
    it reads the other's, so that one of them sees a change.

    Others take no lock, so an exception from a signal handler cannot leave one taken.
    """

    def __init__(self) -> None:
        self._reset()

    def _reset(self) -> None:
        self.moved: deque[_ThreadAlarm] = deque()
        self.looks_by_ms = _NEVER
        self._bell: SimpleQueue[None] = SimpleQueue()
        self._serving = threading.Lock()
        self._heap: list[tuple[float, int, _ThreadAlarm]] = []
        self._order = itertools.count()
        self._sweep_at = 64

    def alarm(self, ring: Callable[[], None], is_grained: bool = False) -> Alarm:
        """A grained one may ring up to 4 ms late, so that neighbours' requests share a batch."""
        return _ThreadAlarm(self, ring, is_grained)

    def schedule(self, callback: Callable[[], None], delay_ms: float) -> HeartbeatTimer:
        def once() -> None:
            alarm.clear()
            callback()

        alarm, now = _ThreadAlarm(self, once, False), now_ms()
        alarm.set(now + delay_ms, now)
        return alarm

    def wake(self) -> None:
        self._bell.put(None)
        if self._serving.locked():
            return
        # `Thread.start` takes locks, so it is called where no signal handler runs.
        started: SimpleQueue[RuntimeError | None] = SimpleQueue()
        _thread.start_new_thread(self._start, (started,))
        if error := started.get():
            raise error

    def _start(self, started: SimpleQueue[RuntimeError | None]) -> None:
        try:
            threading.Thread(
                target=self._run, args=(started,), name="leaseproof-timers", daemon=True
            ).start()
        except RuntimeError as error:  # out of threads
            started.put(error)

    def _run(self, started: SimpleQueue[RuntimeError | None]) -> None:
        """Of two threads that start together, one serves."""
        serves = self._serving.acquire(blocking=False)
        started.put(None)
        while serves:
            try:
                self._serve()
            finally:
                self._serving.release()
            serves = bool(self.moved) and self._serving.acquire(blocking=False)

    def _serve(self) -> None:
        busy_ms = now_ms()
        while True:
            self.looks_by_ms = -_NEVER
            heap = self._take_in()
            now = now_ms()
            if heap:
                busy_ms = now
                if heap[0][0] <= now:
                    self._pop(now)
                    continue
            is_idle = now >= busy_ms + _LINGER_MS
            until_ms = min(now + _LONGEST_WAIT_MS, heap[0][0] if heap else _NEVER)
            self.looks_by_ms = _NEVER if is_idle else until_ms
            if self.moved:
                continue
            if is_idle:
                return
            with contextlib.suppress(Empty):
                self._bell.get(timeout=max(0, until_ms - now_ms()) / 1000)
            for _ in range(self._bell.qsize()):
                self._bell.get()

    def _take_in(self) -> list[tuple[float, int, _ThreadAlarm]]:
        heap, moved = self._heap, self.moved
        for _ in range(len(moved)):
            alarm = moved.popleft()
            if alarm.ring:
                self._queue(alarm)
        if len(heap) >= self._sweep_at:
            heap[:] = [entry for entry in heap if entry[2].ring and entry[0] == entry[2].queued_ms]
            heapq.heapify(heap)
            self._sweep_at = 2 * len(heap) + 64
        while heap and not (heap[0][2].ring and heap[0][0] == heap[0][2].queued_ms):
            heapq.heappop(heap)
        return heap

    def _queue(self, alarm: _ThreadAlarm) -> None:
        if (due_ms := alarm.due_ms) < alarm.queued_ms:
            alarm.queued_ms = due_ms
            heapq.heappush(self._heap, (due_ms, next(self._order), alarm))

    def _pop(self, now: float) -> None:
        alarm = heapq.heappop(self._heap)[2]
        alarm.queued_ms = _NEVER
        if alarm.due_ms > now:
            self._queue(alarm)
        elif ring := alarm.ring:
            try:
                ring()
            except BaseException:  # other leases' deadlines depend on this thread
                log.exception("a timer callback failed")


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


class ScheduledAlarm:
    """An `Alarm` on any clock and scheduler."""

    def __init__(
        self, now: Callable[[], float], schedule: HeartbeatScheduler, ring: Callable[[], None]
    ) -> None:
        self._now = now
        self._schedule = schedule
        self._ring = ring
        self._timer: HeartbeatTimer | None = None
        self._due_ms: float | None = None

    def set(self, due_ms: float, now: float) -> None:
        if due_ms == self._due_ms:
            return
        self._due_ms = None  # until the timer is set, in case a signal handler breaks in
        while True:
            if self._timer:
                self._timer.clear()
            if due_ms == math.inf:
                self._timer = None
                break
            now = self._now()
            self._timer = self._schedule(self._fire, max(0, due_ms - now))
            # A delay counts from the call, so a pause just before it would make the timer late
            # by that pause as well as by the next. The proofs allow one.
            if due_ms <= now or self._now() - now < 1:
                break
        self._due_ms = due_ms

    def clear(self) -> None:
        self.set(math.inf, 0)

    def _fire(self) -> None:
        self._due_ms = None  # a timer that fires early is then set again
        self._ring()
