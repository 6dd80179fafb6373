"""A held lease as the work sees it, and the signal that tells the work to stop."""

import asyncio
import contextlib
import contextvars
import functools
import math
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any

from leaseproof.beating import HeartbeatTelemetry
from leaseproof.errors import ExecutionAuthorityLostError, HeartbeatAuthorityLossInfo
from leaseproof.stores.requests import Request, Write
from leaseproof.tenure import Tenure

if TYPE_CHECKING:
    from leaseproof.stores.base import LeaseStore


class LossSignal:
    """Tells the work to stop. Its event is made only for work that asks for one."""

    is_set = has_cancelled = False
    task: asyncio.Task[object] | None = None
    """The task to cancel, while it is inside the block."""
    loop: asyncio.AbstractEventLoop | None = None

    def event(self) -> threading.Event:
        event: threading.Event = vars(self).get("_event") or self._new_event()
        if self.is_set:
            event.set()
        return event

    def set(self, _: HeartbeatAuthorityLossInfo) -> None:
        self.is_set = True
        self.event()
        if self.loop:
            with contextlib.suppress(RuntimeError):  # the loop has closed, and the task with it
                self.loop.call_soon_threadsafe(self._cancel_task)

    def _new_event(self) -> Any:
        return vars(self).setdefault("_event", threading.Event())  # two threads may race to it

    def _cancel_task(self) -> None:
        if self.task:
            self.has_cancelled = self.task.cancel()


class Lease:
    """A held lease, as the work sees it."""

    _loss_was_raised = False

    def __init__(self, heartbeat: Tenure, lost: LossSignal, store: LeaseStore) -> None:
        self._heartbeat = heartbeat
        self._lost = lost
        self._store = store
        self.name = heartbeat.mission_id
        self.token = heartbeat.fencing_token
        """The fencing token: higher than that of every earlier grant of this name."""

    @property
    def lost(self) -> threading.Event:
        """Set when the work must stop."""
        return self._lost.event()

    def remaining_ms(self) -> int:
        """How long the work may go on if no further renewal is confirmed."""
        return math.floor(self._heartbeat.remaining_ms())

    def check(self) -> None:
        """Raise `ExecutionAuthorityLostError` once ownership cannot be proven."""
        try:
            self._heartbeat.check()
        except ExecutionAuthorityLostError:
            self._loss_was_raised = True
            raise

    def write(self, value: str) -> None:
        """Store a value beside the lease. The store refuses it unless this token is current."""
        self._store.host.drive(lambda: self._send(Write(self.name, self.token, value)))

    async def write_async(self, value: str) -> None:
        await asyncio.wrap_future(self._send(Write(self.name, self.token, value)))

    def guard(self, connection: Any) -> None:
        """Fence the transaction that is open on your own PostgreSQL or SQLite connection."""
        self.check()
        self._store.guard(connection, self.name, self.token)

    async def guard_async(self, connection: Any) -> None:
        self.check()
        await self._store.guard_async(connection, self.name, self.token)

    def transact(self, operations: Any) -> Any:
        """Make your own Redis or etcd writes in one step, unless this token is stale."""
        request = self._store.transaction(self.name, self.token, operations)
        return self._store.host.drive(lambda: self._send(request))

    async def transact_async(self, operations: Any) -> Any:
        request = self._store.transaction(self.name, self.token, operations)
        return await asyncio.wrap_future(self._send(request))

    async def to_thread[**P, T](
        self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """`asyncio.to_thread`, but a cancellation waits for the thread, and so does the release."""
        call = functools.partial(contextvars.copy_context().run, function, *args, **kwargs)
        thread = asyncio.get_running_loop().run_in_executor(None, call)
        try:
            return await asyncio.shield(thread)
        except asyncio.CancelledError:
            while not thread.done():
                with contextlib.suppress(asyncio.CancelledError):
                    await asyncio.wait([thread])
            raise

    def telemetry(self) -> HeartbeatTelemetry:
        return self._heartbeat.telemetry()

    def _send[T](self, write: Request[T]) -> Future[T]:
        self.check()
        timing = self._heartbeat._beat.timing
        write.timeout_ms = min(timing.attempt_timeout_ms, timing.lease_duration_ms)
        if trail := self._heartbeat.trail:
            return trail.write(lambda: self._store.submit(write))
        return self._store.submit(write)
