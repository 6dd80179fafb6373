"""A `LeaseStore` on any `Server`: one connection, shared by all of a process's leases."""

import os
import sys
import threading
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any

from leaseproof.clock import now_ms
from leaseproof.errors import StoreError
from leaseproof.host import ThisProcess
from leaseproof.stores.base import LeaseStore
from leaseproof.stores.batcher import Batcher
from leaseproof.stores.remote.address import Address
from leaseproof.stores.remote.server import Remark, Server
from leaseproof.stores.remote.session import Session
from leaseproof.stores.requests import LeaseStatus, Request, Transact

Clock = Callable[[], float]


class _DrivingHost(ThisProcess):
    def __init__(self, batcher: Batcher) -> None:
        vars(self)["drive"] = batcher.drive


class RemoteStore(LeaseStore):
    is_remote = True

    def __init__(
        self,
        kind: Callable[[Address, Clock | None], Server],
        address: Address,
        *,
        create: bool = True,
        clock: Clock | None = None,
    ) -> None:
        """`clock` takes the place of both the server's and ours, for tests on virtual time."""
        self.address = address
        self._new_session: Callable[[], Session] = lambda: Session(
            kind(address, clock), address, clock or now_ms, create
        )
        self._closed = False
        self._begin()
        self.slack_ms = self._session.server.slack_ms
        _OPEN_STORES.add(self)

    def _begin(self) -> None:
        self._lock = threading.Lock()
        self._session = self._new_session()
        self._batcher = Batcher(self._execute, self._is_ready)
        self.host = _DrivingHost(self._batcher)

    @property
    def has_clock(self) -> bool:
        """If not, each client judges for itself when a lease has ended."""
        return self._session.server.has_clock

    def submit[T](self, request: Request[T]) -> Future[T]:
        return self._batcher.submit(request)

    def close(self) -> None:
        self._closed = True
        if not self._lock.locked():  # else the batch that is running disconnects
            with self._lock:
                self._session.disconnect()

    def open(self) -> None:
        """Connect now, and refuse a server that cannot keep the promise."""
        with self._lock, self._open_session().connected():
            self._session.open()

    def declare_new(self) -> None:
        """Say that no lease was ever granted in this store, so that its first use need not wait.

        Call it once, by hand. Called after a loss of data, it lets a second holder in.
        """
        self.prepare(is_new=True)

    def prepare(self, *, is_new: bool = False) -> None:
        """Make the store if it is not there, and record the URL's `max_lease` in it."""
        with self._lock:
            self._open_session().prepare(is_new=is_new)

    def erase(self) -> None:
        """Delete the namespace, with its leases and values."""
        with self._lock, self._open_session().connected() as timeout_s:
            self._session.server.erase(timeout_s)
            self._session.disconnect()

    def holders(self) -> dict[str, LeaseStatus]:
        self._open_session()
        session = self._new_session()  # a long listing must hold up no renewal
        try:
            return session.holders()
        finally:
            session.disconnect()

    def remarks(self) -> list[Remark]:
        with self._lock, self._open_session().connected() as timeout_s:
            return self._session.server.remarks(timeout_s)

    def limits(self) -> tuple[int, float]:
        """The longest lease that it allows, and how long its grants must yet wait, in ms."""
        self.open()
        return self._session.marker.max_lease_ms, self._session.wait_left_ms()

    def transaction(self, name: str, token: int, operations: Any) -> Transact:
        return Transact(name, token, self._session.server.prepare(operations))

    def _open_session(self) -> Session:
        if self._closed:
            raise StoreError("the store is closed")
        return self._session

    def _is_ready(self) -> bool:
        if self._lock.locked():
            return False
        with self._lock:
            return self._session.is_ready()

    def _execute(self, requests: Sequence[Request[Any]]) -> list[object]:
        try:
            with self._lock:
                return self._open_session().execute(requests)
        finally:
            if self._closed:
                self.close()


_OPEN_STORES: weakref.WeakSet[RemoteStore] = weakref.WeakSet()


def _after_fork() -> None:
    """A child has neither its parent's connection nor its leases."""
    for store in _OPEN_STORES:
        store._begin()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_after_fork)
