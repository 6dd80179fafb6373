"""Small things that threads and asyncio both need."""

import _thread
import asyncio
import logging
import os
import sys
from collections import deque
from collections.abc import Awaitable, Callable
from concurrent.futures import CancelledError, Future
from queue import Empty, SimpleQueue
from typing import Any
from weakref import WeakKeyDictionary

from leaseproof.system.interrupts import is_from_signal

# As `concurrent.futures.wait` reads them.
_PENDING, _RUNNING, _FINISHED = "PENDING", "RUNNING", "FINISHED"
_CANCELLED = "CANCELLED_AND_NOTIFIED"


class Reply[T](Future[T]):
    """A `Future` whose first outcome stands, and whose lock no signal handler can leave taken.

    It costs a fifth as much, since its `_condition` is a bare lock. That, `_state` and `_waiters`
    are what `concurrent.futures.wait` and `as_completed` use.
    """

    _condition: Any

    def __init__(self, state: str = _PENDING) -> None:
        self._condition = _thread.RLock()
        self._state = state
        self._result: Any = None
        self._exception: BaseException | None = None
        self._waiters = []
        self._callbacks: list[Callable[[Future[T]], object]] | None = []

    @classmethod
    def of(cls, outcome: object) -> Reply[T]:
        """One that is done already. An exception is its error."""
        reply = cls(_FINISHED)
        reply._callbacks = None
        if isinstance(outcome, Exception):
            reply._exception = outcome
        else:
            reply._result = outcome
        return reply

    def __repr__(self) -> str:
        return f"<Reply {self._state.lower()}>"

    def done(self) -> bool:
        return self._callbacks is None

    def running(self) -> bool:
        return self._state is _RUNNING

    def cancelled(self) -> bool:
        return self._state is _CANCELLED

    def cancel(self) -> bool:
        if self._state is _PENDING:
            self._end(_CANCELLED, None, None)
        return self._state is _CANCELLED

    def set_running_or_notify_cancel(self) -> bool:
        with self._condition:
            if self._state is _PENDING:
                self._state = _RUNNING
            return self._state is _RUNNING

    def set_result(self, result: T) -> None:
        self._end(_FINISHED, result, None)

    def set_exception(self, exception: BaseException | None) -> None:
        self._end(_FINISHED, None, exception)

    def add_done_callback(self, fn: Callable[[Future[T]], object]) -> None:
        with self._condition:
            if self._callbacks is not None:
                self._callbacks.append(fn)
                return
        fn(self)

    def exception(self, timeout: float | None = None) -> BaseException | None:
        if self._callbacks is not None:
            gate: SimpleQueue[object] = SimpleQueue()
            self.add_done_callback(gate.put)
            try:
                gate.get(timeout=timeout and max(0, timeout))
            except Empty:
                raise TimeoutError from None
        if self._state is _CANCELLED:
            raise CancelledError
        return self._exception

    def result(self, timeout: float | None = None) -> T:
        is_success = self._state is _FINISHED and self._exception is None
        if not is_success and (error := self.exception(timeout)):
            raise error
        result: T = self._result
        return result

    def _end(self, state: str, result: object, error: BaseException | None) -> None:
        due = None
        try:
            with self._condition:
                if self._callbacks is None or (state is _CANCELLED and self._state is _RUNNING):
                    return
                self._result, self._exception, self._state = result, error, state
                due, self._callbacks = self._callbacks, None
                if self._waiters:
                    self._tell_waiters()
            if due:
                self._call(due)
        except BaseException:
            if due:  # a signal handler broke in, and other threads may be waiting
                self._call(due)
            raise

    def _tell_waiters(self) -> None:
        for waiter in self._waiters:
            if self._state is _CANCELLED:
                waiter.add_cancelled(self)
            elif self._exception is not None:
                waiter.add_exception(self)
            else:
                waiter.add_result(self)

    def _call(self, due: list[Callable[[Future[T]], object]]) -> None:
        """A callback that is interrupted stays due."""
        while due:
            try:
                due[0](self)
            except Exception as error:  # the other replies of its batch are still due
                if is_from_signal(error):
                    raise
                logging.getLogger("leaseproof").exception("a reply's callback failed")
            del due[0]


def uncancellable() -> Future[Any]:
    """A future that outlives the cancellation of a task that awaits it."""
    return Reply(_RUNNING)


def resolve(future: Future[None]) -> None:
    """For an `uncancellable` one, whose reply and timeout may race."""
    future.set_result(None)


def call_surely(loop: asyncio.AbstractEventLoop, idempotent: Callable[[], None]) -> None:
    """A loop drops a callback that a signal handler breaks into, so this one is given twice."""
    loop.call_soon_threadsafe(idempotent)
    loop.call_soon_threadsafe(idempotent)


class Mailbox:
    """Wakes an event loop once for a whole batch of replies. `asyncio.wrap_future` would write to
    its socket for each."""

    def __init__(self) -> None:
        self._woken: deque[asyncio.Future[None]] = deque()
        self._is_flagged = False

    def when_done(self, future: Future[Any], loop: asyncio.AbstractEventLoop) -> Awaitable[None]:
        waiter: asyncio.Future[None] = loop.create_future()

        def post(_: object) -> None:
            self._woken.append(waiter)
            if not self._is_flagged:
                try:
                    self._is_flagged = True
                    call_surely(loop, self._empty)
                except BaseException:
                    self._is_flagged = False
                    if not loop.is_closed():
                        raise
                    self._woken.clear()

        future.add_done_callback(post)
        return waiter

    def _empty(self) -> None:
        self._is_flagged = False
        while self._woken:
            if not self._woken[0].done():
                self._woken[0].set_result(None)
            self._woken.popleft()


_MAILBOXES: WeakKeyDictionary[asyncio.AbstractEventLoop, Mailbox] = WeakKeyDictionary()
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_MAILBOXES.clear)


def mailbox_of(loop: asyncio.AbstractEventLoop) -> Mailbox:
    return _MAILBOXES.get(loop) or _MAILBOXES.setdefault(loop, Mailbox())


async def awaited(awaitable: Awaitable[object]) -> object:
    return await awaitable


def running_loop() -> asyncio.AbstractEventLoop | None:
    return asyncio._get_running_loop()
