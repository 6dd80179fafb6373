"""What a holder needs from its process: a clock, timers, threads and a way to block."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Protocol

from leaseproof.system.clock import now_ms
from leaseproof.system.leftovers import Leftovers
from leaseproof.system.timers import TIMERS, Alarm, HeartbeatScheduler


class Host(Protocol):
    """Conformance tests put virtual time in its place."""

    @property
    def schedule(self) -> HeartbeatScheduler: ...

    def alarm(self, ring: Callable[[], None], is_grained: bool = False) -> Alarm: ...

    def now_ms(self) -> float: ...

    def wait[T](self, future: Future[T]) -> T: ...

    def drive[T](self, start: Callable[[], Future[T]]) -> T:
        """Wait for what `start` begins. Meanwhile the thread may do the store's work."""

    def spawn(self, function: Callable[[], None]) -> None: ...

    def still_runs(self, leftovers: Leftovers) -> bool: ...


class ThisProcess:
    schedule = TIMERS.schedule
    alarm = staticmethod(TIMERS.alarm)
    now_ms = staticmethod(now_ms)
    still_runs = staticmethod(Leftovers.are_running)

    def wait[T](self, future: Future[T]) -> T:
        return future.result()

    def drive[T](self, start: Callable[[], Future[T]]) -> T:
        return start().result()

    def spawn(self, function: Callable[[], None]) -> None:
        threading.Thread(target=function, name="leaseproof-job", daemon=True).start()
