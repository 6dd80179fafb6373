"""`with store.hold(...)` and `async with store.hold(...)`: a lease scoped to the work."""

import asyncio
import contextlib
import contextvars
import functools
import math
import threading
from collections.abc import Callable
from concurrent.futures import Future
from types import TracebackType
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from leaseproof.errors import ExecutionAuthorityLostError, HeartbeatAuthorityLossInfo
from leaseproof.heartbeat import ExecutionHeartbeat, HeartbeatTelemetry
from leaseproof.stores.requests import Request, Write, valid_name
from leaseproof.tenure import Submit, Tenure
from leaseproof.timing import ResolvedHeartbeatTiming, whole_ms

if TYPE_CHECKING:
    from leaseproof.stores.base import LeaseStore

P = ParamSpec("P")
T = TypeVar("T")


class Lease:
    """A held lease, as the work sees it."""

    def __init__(
        self, heartbeat: ExecutionHeartbeat, lost: threading.Event, store: "LeaseStore"
    ) -> None:
        self._heartbeat = heartbeat
        self._store = store
        self._loss_was_raised = False
        self.name = heartbeat.mission_id
        self.token = heartbeat.fencing_token
        """The fencing token: higher than that of every earlier grant of this name."""
        self.lost = lost
        """Set when the work must stop."""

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

    async def to_thread(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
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

    def _send(self, write: Request[T]) -> Future[T]:
        self.check()
        if trail := self._heartbeat.trail:
            return trail.write(lambda: self._store.submit(write))
        return self._store.submit(write)


class Hold:
    """The context manager that `LeaseStore.hold` returns. It can be entered once."""

    def __init__(
        self,
        store: "LeaseStore",
        name: str,
        timing: ResolvedHeartbeatTiming,
        wait_ms: float,
        max_hold_ms: int | None,
        *,
        submit: Submit | None = None,
        releases_after_loss: bool = True,
        releases_after_error: bool = True,
    ) -> None:
        if not isinstance(timing, ResolvedHeartbeatTiming):
            raise TypeError(
                "timing must come from load_timing() or resolve_heartbeat_timing(), "
                f"not be a {type(timing).__name__}"
            )
        timing.require_safe()
        self._store = store
        self._host = store.host
        self._submit = submit or store.submit
        self._name = valid_name(name)
        self._timing = timing
        self._wait_ms = wait_ms if wait_ms == math.inf else whole_ms("wait_ms", wait_ms, least=0)
        self._max_hold_ms = None if max_hold_ms is None else whole_ms("max_hold_ms", max_hold_ms)
        self._releases_after_loss = releases_after_loss
        self._releases_after_error = releases_after_error
        self._entered = False
        self._lost = threading.Event()
        self._task: asyncio.Task[object] | None = None
        self._cancelled_task = False

    def __enter__(self) -> Lease:
        self._prepare(threading.current_thread().is_alive, lambda: None)
        try:
            return self._admit(self._host.drive(self._tenure.begin))
        except BaseException:
            self._host.wait(self._tenure.end())
            raise

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if trail := self._tenure.trail:
            trail.stop()
        loss = self._unseen_loss()
        self._host.drive(lambda: self._tenure.end(release=self._may_release(error)))
        if loss and error is None:
            raise loss

    async def __aenter__(self) -> Lease:
        loop = asyncio.get_running_loop()
        task = asyncio.current_task()
        if task is None:
            raise RuntimeError("hold a lease from inside a task, so that a loss can cancel it")

        def interrupt() -> None:
            with contextlib.suppress(RuntimeError):  # the loop has closed, and the task with it
                loop.call_soon_threadsafe(self._cancel_task)

        self._prepare(lambda: not task.done() and not loop.is_closed(), interrupt)
        try:
            lease = self._admit(await asyncio.wrap_future(self._tenure.begin()))
        except BaseException:
            await asyncio.wrap_future(self._tenure.end())
            raise
        self._task = task
        self._earlier_cancels = task.cancelling()
        return lease

    async def __aexit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if trail := self._tenure.trail:
            trail.stop()
        task, self._task = self._task, None
        # As in asyncio.timeout: a cancellation from elsewhere passes through as it is.
        only_ours = self._cancelled_task and task and task.uncancel() <= self._earlier_cancels
        interrupted = only_ours and isinstance(error, asyncio.CancelledError)
        if interrupted:
            self._lease._loss_was_raised = False
        loss = self._unseen_loss()
        # Work that the task was awaiting, such as a thread, outlives a cancellation. It was
        # promised the margin to stop in, so the lease is left to expire.
        await asyncio.wrap_future(
            self._tenure.end(release=self._may_release(error) and not self._cancelled_task)
        )
        if loss and (interrupted or error is None):
            raise loss from error

    def _prepare(self, work_is_alive: Callable[[], bool], interrupt: Callable[[], None]) -> None:
        if self._entered:
            raise RuntimeError("a hold can be entered only once; call store.hold() again")
        self._entered = True

        def on_loss(_: HeartbeatAuthorityLossInfo) -> None:
            self._lost.set()
            interrupt()

        self._tenure = Tenure(
            host=self._host,
            submit=self._submit,
            name=self._name,
            timing=self._timing,
            wait_ms=self._wait_ms,
            max_hold_ms=self._max_hold_ms,
            work_is_alive=work_is_alive,
            on_loss=on_loss,
        )

    def _admit(self, heartbeat: ExecutionHeartbeat) -> Lease:
        heartbeat.check()  # the caller may have been paused since the grant
        self._lease = Lease(heartbeat, self._lost, self._store)
        if trail := self._tenure.trail:
            trail.start()
        return self._lease

    def _cancel_task(self) -> None:
        if self._task:
            self._cancelled_task = self._task.cancel()

    def _may_release(self, error: BaseException | None) -> bool:
        if error is not None and not self._releases_after_error:
            return False
        return self._releases_after_loss or not self._lease.telemetry().authority_lost

    def _unseen_loss(self) -> ExecutionAuthorityLostError | None:
        """A block that lost its lease and never heard of it must not look like a success."""
        if self._lease._loss_was_raised:
            return None
        try:
            self._lease.check()
        except ExecutionAuthorityLostError as loss:
            return loss
        return None
