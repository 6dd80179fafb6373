"""Small things that threads and asyncio both need."""

import _thread
import asyncio
import logging
import os
import sys
import threading
from collections import deque
from collections.abc import Awaitable, Callable
from concurrent.futures import CancelledError, Future
from typing import Any
from weakref import WeakKeyDictionary

_PENDING, _RUNNING, _CANCELLED, _FINISHED = "PENDING", "RUNNING", "CANCELLED", "FINISHED"


class Reply[T](Future[T]):
    """A `Future` at a fifth of the cost, since it makes no condition variable. Its first outcome
    stands. It cannot be given to `concurrent.futures.wait`."""

    _result: Any = None
    _exception: BaseException | None = None

    def __init__(self, state: str = _PENDING) -> None:
        self._lock = _thread.RLock()
        self._state = state
        self._callbacks: list[Callable[[Future[T]], object]] | None = []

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
        with self._lock:
            if self._state is _PENDING:
                self._state = _RUNNING
            return self._state is _RUNNING

    def set_result(self, result: T) -> None:
        self._end(_FINISHED, result, None)

    def set_exception(self, exception: BaseException | None) -> None:
        self._end(_FINISHED, None, exception)

    def add_done_callback(self, fn: Callable[[Future[T]], object]) -> None:
        with self._lock:
            if self._callbacks is not None:
                self._callbacks.append(fn)
                return
        fn(self)

    def exception(self, timeout: float | None = None) -> BaseException | None:
        if self._callbacks is not None:
            gate = threading.Lock()
            gate.acquire()
            self.add_done_callback(lambda _: gate.release())
            if not gate.acquire(timeout=-1 if timeout is None else max(0, timeout)):
                raise TimeoutError
        if self._state is _CANCELLED:
            raise CancelledError
        return self._exception

    def result(self, timeout: float | None = None) -> T:
        if error := self.exception(timeout):
            raise error
        result: T = self._result
        return result

    def _end(self, state: str, result: object, error: BaseException | None) -> None:
        with self._lock:
            callbacks = self._callbacks
            if callbacks is None or (state is _CANCELLED and self._state is _RUNNING):
                return
            self._result, self._exception, self._state = result, error, state
            self._callbacks = None
        for callback in callbacks:
            try:
                callback(self)
            except Exception:  # the other replies of its batch are still due
                logging.getLogger("leaseproof").exception("a reply's callback failed")


def uncancellable() -> Future[Any]:
    """A future that outlives the cancellation of a task that awaits it."""
    return Reply(_RUNNING)


def resolve(future: Future[None]) -> None:
    """For an `uncancellable` one, whose reply and timeout may race."""
    future.set_result(None)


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
                self._is_flagged = True
                try:
                    loop.call_soon_threadsafe(self._empty)
                except RuntimeError:  # the loop has closed
                    self._woken.clear()

        future.add_done_callback(post)
        return waiter

    def _empty(self) -> None:
        self._is_flagged = False
        while self._woken:
            waiter = self._woken.popleft()
            if not waiter.done():
                waiter.set_result(None)


_MAILBOXES: WeakKeyDictionary[asyncio.AbstractEventLoop, Mailbox] = WeakKeyDictionary()
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_MAILBOXES.clear)


def mailbox_of(loop: asyncio.AbstractEventLoop) -> Mailbox:
    return _MAILBOXES.get(loop) or _MAILBOXES.setdefault(loop, Mailbox())


async def awaited(awaitable: Awaitable[object]) -> object:
    return await awaitable


def running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None
