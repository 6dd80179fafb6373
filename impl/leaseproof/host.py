"""What a holder needs from its process: a clock, timers and a way to block."""

from concurrent.futures import Future
from typing import Protocol, TypeVar

from leaseproof.clock import now_ms
from leaseproof.timers import TIMERS, HeartbeatScheduler

T = TypeVar("T")


class Host(Protocol):
    """Conformance tests put virtual time in its place."""

    @property
    def schedule(self) -> HeartbeatScheduler: ...

    def now_ms(self) -> float: ...

    def wait(self, future: Future[T]) -> T: ...


class ThisProcess:
    schedule = TIMERS.schedule
    now_ms = staticmethod(now_ms)

    def wait(self, future: Future[T]) -> T:
        return future.result()
