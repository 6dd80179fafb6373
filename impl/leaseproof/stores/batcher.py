"""A thread that takes blocking store calls off the holders, and does them in batches."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any

from leaseproof.errors import StoreError
from leaseproof.futures import Reply
from leaseproof.stores.base import answer
from leaseproof.stores.requests import Request

_Batch = list[tuple[Request[Any], Future[Any]]]

_LARGEST_BATCH = 1000
_LINGER_S = 1.0


class Batcher:
    """Requests run in the order submitted. The thread exits when it has been idle for a while."""

    def __init__(
        self,
        execute: Callable[[Sequence[Request[Any]]], list[object]],
        is_ready: Callable[[], bool] = bool,
    ) -> None:
        """`is_ready` says whether `execute` would now keep to its requests' timeouts."""
        self._execute = execute
        self._is_ready = is_ready
        self._lock = threading.Lock()
        self._arrived = threading.Condition(self._lock)
        self._queue: _Batch = []
        self._has_thread = False
        self._turn: int | None = None
        """The thread that is running a batch, or about to."""

    def submit[T](self, request: Request[T]) -> Future[T]:
        future: Future[T] = Reply()
        with self._lock:
            self._queue.append((request, future))
            stranded = self._wake() if self._turn is None and len(self._queue) == 1 else None
        if stranded:
            _fail(stranded, "no thread can be started")
        return future

    def drive[T](self, start: Callable[[], Future[T]]) -> T:
        """For a thread that would only wait: if the store is idle, it does what `start` submits
        itself, which saves two thread switches."""
        me = threading.get_ident()
        if self._turn == me:
            raise StoreError("a signal handler or callback cannot wait for the store it interrupts")
        batch: _Batch = []
        try:
            if self._turn is None and self._is_ready():
                with self._lock:
                    if self._turn is None and not self._queue:
                        self._turn = me
            future = start()
            if self._turn == me:
                with self._lock:
                    batch, self._queue = self._queue, []
                self._perform(batch)
                batch = []
        finally:
            if self._turn == me:
                with self._lock:
                    self._turn = None
                    batch += self._wake() if self._queue else ()
                _fail(batch, "the thread that was sending the request was interrupted")
        return future.result()

    def _wake(self) -> _Batch:
        """Returns what nobody will send."""
        if self._has_thread:
            self._arrived.notify()
            return []
        try:
            threading.Thread(target=self._run, name="leaseproof-store", daemon=True).start()
        except RuntimeError:  # out of threads, or the interpreter is exiting
            stranded, self._queue = self._queue, []
            return stranded
        self._has_thread = True
        return []

    def _run(self) -> None:
        while taken := self._take():
            self._perform(taken)

    def _perform(self, taken: _Batch) -> None:
        batch = [each for each in taken if each[1].set_running_or_notify_cancel()]
        try:
            replies = self._execute([request for request, _ in batch]) if batch else []
        except Exception as error:
            replies = [error] * len(batch)
        for (_, future), reply in zip(batch, replies, strict=True):
            answer(future, reply)

    def _take(self) -> _Batch:
        me = threading.get_ident()
        with self._lock:
            if self._turn == me:
                self._turn = None
            if not self._arrived.wait_for(lambda: self._queue and self._turn is None, _LINGER_S):
                self._has_thread = False
                return []
            self._turn = me
            taken = self._queue[:_LARGEST_BATCH]
            del self._queue[:_LARGEST_BATCH]
            return taken


def _fail(batch: _Batch, why: str) -> None:
    for _, future in batch:
        if not future.done():
            future.set_exception(StoreError(why))
