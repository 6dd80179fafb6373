"""Leases among the threads and tasks of one process."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future

from leaseproof.errors import StoreError
from leaseproof.lease.requests import LeaseStatus, Request
from leaseproof.stores import ledger
from leaseproof.stores.base import LeaseStore
from leaseproof.system.clock import now_ms
from leaseproof.system.futures import Reply


class MemoryStore(LeaseStore):
    def __init__(self, clock: Callable[[], float] = now_ms) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._rows: dict[str, ledger.Row] = {}
        self._pid = os.getpid()
        self._closed = False

    def submit[T](self, request: Request[T]) -> Future[T]:
        return Reply.of(self._execute(request))

    def close(self) -> None:
        self._closed = True

    def holders(self) -> dict[str, LeaseStatus]:
        with self._lock:
            now = self._clock()
            return {
                n: row.status(now) for n, row in sorted(self._rows.items()) if row.is_taken(now)
            }

    def _execute[T](self, request: Request[T]) -> object:
        if self._closed:
            return StoreError("the store is closed")
        if os.getpid() != self._pid:
            return StoreError("a memory store cannot be shared with a forked process; use SQLite")
        with self._lock:
            row = self._rows.get(request.name) or ledger.Row()
            changed, reply = ledger.apply(request, row, self._clock())
            if changed is not row:
                self._rows[request.name] = changed
            return reply
