"""A thread that takes blocking store calls off the holders, and does them in batches."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any, TypeVar

from leaseproof.stores.base import answer
from leaseproof.stores.requests import Request

T = TypeVar("T")

_LARGEST_BATCH = 1000
_LINGER_S = 1.0


class Batcher:
    """Requests run in the order submitted. The thread exits when it has been idle for a while."""

    def __init__(self, execute: Callable[[Sequence[Request[Any]]], list[object]]) -> None:
        self._execute = execute
        self._arrived = threading.Condition(threading.Lock())
        self._queue: list[tuple[Request[Any], Future[Any]]] = []
        self._running = False

    def submit(self, request: Request[T]) -> Future[T]:
        future: Future[T] = Future()
        with self._arrived:
            if not self._running:
                try:
                    threading.Thread(target=self._run, name="leaseproof-store", daemon=True).start()
                except RuntimeError as error:  # out of threads, or the interpreter is exiting
                    future.set_exception(error)
                    return future
                self._running = True
            self._queue.append((request, future))
            self._arrived.notify()
        return future

    def _run(self) -> None:
        while taken := self._take():
            batch = [each for each in taken if each[1].set_running_or_notify_cancel()]
            try:
                replies = self._execute([request for request, _ in batch]) if batch else []
            except Exception as error:
                replies = [error] * len(batch)
            for (_, future), reply in zip(batch, replies, strict=True):
                answer(future, reply)

    def _take(self) -> list[tuple[Request[Any], Future[Any]]]:
        with self._arrived:
            if not self._queue:
                self._arrived.wait(_LINGER_S)
            taken = self._queue[:_LARGEST_BATCH]
            del self._queue[:_LARGEST_BATCH]
            self._running = bool(taken)
            return taken
