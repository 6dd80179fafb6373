"""A process on virtual time: its clock, timers that fire when told to, and captured requests."""

import math
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from leaseproof import HeartbeatTimer, LeaseStore
from leaseproof.stores.requests import Request
from leaseproof.system.leftovers import Leftovers
from leaseproof.system.timers import Alarm, ScheduledAlarm
from leaseproof_proofs.conformance.simulation.threads import SteppedThread


class VirtualTime:
    now_ms: float = 0


@dataclass
class VirtualClock:
    time: VirtualTime
    rate: float = 1
    offset_ms: float = 0

    def __call__(self) -> float:
        return self.offset_ms + self.time.now_ms * self.rate

    def delay_to(self, reading_ms: float) -> float:
        return max(0, reading_ms - self()) / self.rate

    def jump_to(self, reading_ms: float) -> None:
        self.offset_ms += reading_ms - self()
        while self() < reading_ms:  # rounding fell short
            self.offset_ms += math.ulp(reading_ms)


@dataclass(eq=False)
class Timer:
    due_ms: float
    callback: Callable[[], None]
    pending: list[Timer]

    def clear(self) -> None:
        if self in self.pending:
            self.pending.remove(self)


class Message(Future[Any]):
    """A request on the network, and then its reply. It cannot be called back."""

    def __init__(self, request: Request[Any], sender: Process) -> None:
        super().__init__()
        self.set_running_or_notify_cancel()
        self.request = request
        self.sender = sender
        self.sent_ms = sender.clock.time.now_ms
        self.landed = False
        self.lost = False
        self.abandoned = False
        self.reply: object = None

    def cancel(self) -> bool:
        self.abandoned = True
        return False

    def answer(self, reply: object) -> None:
        self.reply = reply
        self.deliver()

    def deliver(self) -> None:
        if isinstance(self.reply, Exception):
            self.set_exception(self.reply)
        else:
            self.set_result(self.reply)
        self.sender.settle()


class Process(LeaseStore):
    """The store and the host that the runtime sees during one hold."""

    def __init__(self, clock: VirtualClock, network: list[Message]) -> None:
        self.host = self
        self.clock = clock
        self.timers: list[Timer] = []
        self.sent: list[Message] = []
        self._threads: list[SteppedThread] = []
        self._network = network
        self._alive = True
        self.has_leftovers = False

    def now_ms(self) -> float:
        return self.clock()

    def schedule(self, callback: Callable[[], None], delay_ms: float) -> HeartbeatTimer:
        timer = Timer(self.clock() + delay_ms, callback, self.timers)
        if self._alive:
            self.timers.append(timer)
        return timer

    def alarm(self, ring: Callable[[], None], is_grained: bool = False) -> Alarm:
        return ScheduledAlarm(self.now_ms, self.schedule, ring)

    def wait[T](self, future: Future[T]) -> T:
        SteppedThread.wait_for(future)
        return future.result()

    def drive[T](self, start: Callable[[], Future[T]]) -> T:
        return self.wait(start())

    def spawn(self, function: Callable[[], object]) -> None:
        self._threads.append(SteppedThread(function))
        self._threads[-1].resume()

    def still_runs(self, leftovers: Leftovers) -> bool:
        return self.has_leftovers

    def settle(self) -> None:
        """Let each thread act on what has happened, until all must wait again."""
        while ready := next((thread for thread in self._threads if thread.is_ready), None):
            ready.resume()
        self._threads = [thread for thread in self._threads if not thread.ended]

    def interrupt(self) -> None:
        for thread in self._threads[::-1]:
            if not thread.ended:
                thread.resume(interrupt=True)

    def submit[T](self, request: Request[T]) -> Future[T]:
        message = Message(request, self)
        if self._alive:
            self.sent.append(message)
            self._network.append(message)
        else:
            message.set_result(None)  # goes nowhere, and lets the dead worker unwind
        return message

    def close(self) -> None:
        """Nothing more leaves the process, and no timer fires."""
        self._alive = False
        self.timers.clear()

    def kill(self) -> None:
        self.close()
        self.interrupt()

    def fire(self, timer: Timer) -> None:
        timer.clear()
        timer.callback()
        self.settle()

    def next_timer(self) -> Timer | None:
        return min(self.timers, key=lambda timer: timer.due_ms, default=None)

    def due_timers(self) -> list[Timer]:
        return [timer for timer in self.timers if timer.due_ms <= self.clock()]
