"""A held lease as the work sees it, and the signal that tells the work to stop."""

import asyncio
import contextlib
import contextvars
import functools
import math
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from queue import Empty, SimpleQueue
from typing import Any

from leaseproof.errors import (
    ExecutionAuthorityLostError,
    HeartbeatAuthorityLossInfo,
    HeartbeatAuthorityLossReason,
)
from leaseproof.lease.owner import Owner
from leaseproof.lease.requests import Request, Write
from leaseproof.lease.shell import HeartbeatTelemetry
from leaseproof.lease.store import Store
from leaseproof.system.leftovers import Leftovers


class LossSignal(threading.Event):
    """Tells the work to stop. In a forked child it is set from the start.

    It has no lock, which an exception from a signal handler could leave taken.
    """

    def __init__(self, leftovers: Leftovers, pid: int) -> None:
        self._leftovers = leftovers
        self._pid = pid
        self._flag = False
        self._waiters: set[SimpleQueue[None]] = set()

    def is_set(self) -> bool:
        if self._flag or os.getpid() != self._pid:
            return True
        self._leftovers.note_caller()
        return self._flag

    def set(self) -> None:
        self._flag = True
        if self._waiters:
            for waiter in self._waiters.copy():
                waiter.put(None)

    def clear(self) -> None:
        raise RuntimeError("work that has been told to stop cannot go on; take a new hold")

    def wait(self, timeout: float | None = None) -> bool:
        waiter: SimpleQueue[None] = SimpleQueue()
        try:
            self._waiters.add(waiter)
            if not self.is_set():
                with contextlib.suppress(Empty):
                    waiter.get(timeout=timeout and max(0, timeout))
        finally:
            self._waiters.discard(waiter)
        return self.is_set()


class Lease:
    """A held lease, as the work sees it. Entering a `Hold` or a `Turn` gives one."""

    def __init__(self, owner: Owner, lost: LossSignal, store: Store) -> None:
        self._owner = owner
        self.lost: threading.Event = lost
        """A `threading.Event`, set when the work must stop and once the block has ended."""
        self._store = store
        self.name = owner.name
        """The name that was acquired."""
        self.token = owner.fencing_token
        """The fencing token: higher than that of every earlier grant of this name."""

    def remaining_ms(self) -> int:
        """How long the work may go on if no further renewal is confirmed."""
        return 0 if self.lost.is_set() else math.floor(self._owner.remaining_ms())

    def check(self) -> None:
        """Raise `ExecutionAuthorityLostError` once the work must stop.

        It reads the clock, so a late timer cannot fool it. It sends no request.
        """
        must_stop = self.lost.is_set()  # true in a forked child too
        if not must_stop and self._owner.is_in_time():
            return
        self._check_ownership()
        if must_stop:
            reason = HeartbeatAuthorityLossReason.EXECUTION_AUTHORITY_LOST
            message = "the work was cancelled"
            raise ExecutionAuthorityLostError(
                HeartbeatAuthorityLossInfo(reason, message, self._store.host.now_ms())
            )

    def write(self, value: str) -> None:
        """Store a value beside the lease, for `store.read(name).value`.

        Raises `ExecutionOwnershipError` if the store finds the token stale, and
        `ExecutionAuthorityLostError` if the lease is known to be lost.
        """
        self._store.host.drive(lambda: self._send(Write(self.name, self.token, value)))

    async def write_async(self, value: str) -> None:
        """`write`, from a task."""
        await asyncio.wrap_future(self._send(Write(self.name, self.token, value)))

    def guard(self, connection: Any) -> None:
        """Fence the transaction that is open on your own PostgreSQL or SQLite connection.

        Call it before your writes. It fails the transaction if the token is stale. Otherwise no
        later token is granted until the transaction has ended.
        """
        self._check_ownership()
        self._store.guard(connection, self.name, self.token)

    async def guard_async(self, connection: Any) -> None:
        """`guard`, for a psycopg `AsyncConnection`."""
        self._check_ownership()
        await self._store.guard_async(connection, self.name, self.token)

    def transact(self, operations: Any) -> Any:
        """Make your own Redis or etcd writes in one step, unless this token is stale.

        For Redis give commands, as in `[("SET", "key", "value")]`, and get their replies. For etcd
        give a dict of keys and values, in which None deletes.
        """
        request = self._store.transaction(self.name, self.token, operations)
        return self._store.host.drive(lambda: self._send(request))

    async def transact_async(self, operations: Any) -> Any:
        """`transact`, from a task."""
        request = self._store.transaction(self.name, self.token, operations)
        return await asyncio.wrap_future(self._send(request))

    async def to_thread[**P, T](
        self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """`asyncio.to_thread`, but a cancellation sets `lost` and waits for the thread."""
        call = functools.partial(contextvars.copy_context().run, function, *args, **kwargs)
        thread = asyncio.get_running_loop().run_in_executor(None, call)
        try:
            return await asyncio.shield(thread)
        except asyncio.CancelledError:
            self.lost.set()
            while not thread.done():
                with contextlib.suppress(asyncio.CancelledError):
                    await asyncio.wait([thread])
            raise

    def telemetry(self) -> HeartbeatTelemetry:
        """The counts of renewals and failures, the last error, and any loss."""
        return self._owner.telemetry()

    def _check_ownership(self) -> None:
        """Work that is stopping after a cancellation may still save its progress."""
        try:
            self._owner.check()
        except ExecutionAuthorityLostError:
            self._owner.loss_was_raised = True
            raise

    def _send[T](self, write: Request[T]) -> Future[T]:
        self._check_ownership()
        write.timeout_ms = self._owner.timing.request_timeout_ms
        if recorder := self._owner.recorder:
            return recorder.write(lambda: self._store.submit(write))
        return self._store.submit(write)


def record_stop(lease: Lease, seen_ms: float | None) -> None:
    """For work in another process, whose guardian saw it end before the block did."""
    if recorder := lease._owner.recorder:
        recorder.stop(seen_ms)
