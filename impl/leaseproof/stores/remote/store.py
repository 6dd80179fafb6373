"""A `LeaseStore` on any `Server`: one connection, shared by all of a process's leases."""

import os
import sys
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, cast

from leaseproof.errors import StoreError
from leaseproof.lease.requests import LeaseStatus, Request, Transact
from leaseproof.stores.base import LeaseStore
from leaseproof.stores.batcher import Batcher
from leaseproof.stores.remote.address import Address
from leaseproof.stores.remote.server import Remark, Server
from leaseproof.stores.remote.session import Call, Session
from leaseproof.system.clock import now_ms
from leaseproof.system.host import ThisProcess
from leaseproof.system.threads import beyond_signals

Clock = Callable[[], float]


class _DrivingHost(ThisProcess):
    def __init__(self, batcher: Batcher) -> None:
        self._batcher = batcher

    def drive[T](self, start: Callable[[], Future[T]]) -> T:
        return self._batcher.drive(start)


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
            lambda: kind(address, clock), address, clock or now_ms, create
        )
        self._batcher = Batcher(self._new_session())
        self.host = _DrivingHost(self._batcher)
        self.slack_ms = self._session.server.slack_ms
        _OPEN_STORES.add(self)

    @property
    def _session(self) -> Session:
        return cast(Session, self._batcher.channel)

    @property
    def has_clock(self) -> bool:
        """If not, each client judges for itself when a lease has ended."""
        return self._session.server.has_clock

    def submit[T](self, request: Request[T]) -> Future[T]:
        return self._batcher.submit(request)

    def close(self) -> None:
        beyond_signals(self._batcher.close)

    def open(self) -> None:
        """Connect now, and refuse a server that cannot keep the promise."""
        self.limits()

    def declare_new(self) -> None:
        """Say that no lease was ever granted in this store, so that its first use need not wait.

        Call it once, by hand. Called after a loss of data, it lets a second holder in.
        """
        self.prepare(is_new=True)

    def prepare(self, *, is_new: bool = False) -> None:
        """Make the store if it is not there, and record the URL's `max_lease` in it."""
        self._call(lambda session: session.prepare(is_new=is_new))

    def erase(self) -> None:
        """Delete the namespace, with its leases and values."""

        def act(session: Session) -> None:
            session.server.erase()
            session.disconnect()

        self._call(act)

    def holders(self) -> dict[str, LeaseStatus]:
        def listing() -> dict[str, LeaseStatus]:
            session = self._new_session()  # a long listing must hold up no other request
            try:
                return session.holders()
            finally:
                session.disconnect()

        if self._batcher.is_closed:
            raise StoreError("the store is closed")
        return beyond_signals(listing)

    def remarks(self) -> list[Remark]:
        return self._call(lambda session: session.server.remarks())

    def limits(self) -> tuple[int, float]:
        """The longest lease that it allows, and how long its grants must yet wait, in ms."""
        return self._call(Session.limits)

    def transaction(self, name: str, token: int, operations: Any) -> Transact:
        return Transact(name, token, self._session.server.prepare(operations))

    def _call[T](self, act: Callable[[Session], T]) -> T:
        return self.submit(Call("(the store)", act)).result()


_OPEN_STORES: weakref.WeakSet[RemoteStore] = weakref.WeakSet()


def _after_fork() -> None:
    """A child has neither its parent's connection nor its leases."""
    for store in _OPEN_STORES:
        store._batcher.start_afresh(store._new_session())


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_after_fork)
