"""`with store.hold(...)` and `async with store.hold(...)`: a lease scoped to the work."""

import asyncio
import functools
import math
import threading
from collections.abc import Callable
from types import TracebackType
from typing import TYPE_CHECKING

from leaseproof.errors import ExecutionAuthorityLostError
from leaseproof.futures import mailbox_of
from leaseproof.lease import Lease, LossSignal
from leaseproof.stores.requests import valid_name
from leaseproof.tenure import Submit, Tenure
from leaseproof.timing import ResolvedHeartbeatTiming, whole_ms

if TYPE_CHECKING:
    from leaseproof.stores.base import LeaseStore


class Hold:
    """The context manager that `LeaseStore.hold` returns. It can be entered once."""

    def __init__(
        self,
        store: LeaseStore,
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
        self._lost = LossSignal()

    def __enter__(self) -> Lease:
        tenure = self._prepare(threading.current_thread().is_alive)
        try:
            self._host.drive(tenure.begin)
            return self._admit()
        except BaseException:
            self._host.wait(tenure.end())
            raise

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        try:
            if trail := self._tenure.trail:
                trail.stop()
            loss = self._unseen_loss()
            self._host.drive(functools.partial(self._tenure.end, self._may_release(error)))
        finally:
            if not self._tenure.has_ended:  # interrupted, and renewal must not outlive the block
                self._tenure.end(self._may_release(error))
        if loss and error is None:
            raise loss

    async def __aenter__(self) -> Lease:
        loop = self._lost.loop = asyncio.get_running_loop()
        task = asyncio.current_task(loop)
        if task is None:
            raise RuntimeError("hold a lease from inside a task, so that a loss can cancel it")
        tenure = self._prepare(lambda: not task.done() and not loop.is_closed())
        mailbox = self._mailbox = mailbox_of(loop)
        try:
            await mailbox.when_done(tenure.begin(), loop)
            tenure.acquired.result()
            lease = self._admit()
        except BaseException:
            await mailbox.when_done(tenure.end(), loop)
            raise
        self._lost.task = task
        self._earlier_cancels = task.cancelling()
        return lease

    async def __aexit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if trail := self._tenure.trail:
            trail.stop()
        task, self._lost.task, cancelled = self._lost.task, None, self._lost.has_cancelled
        # As in asyncio.timeout: a cancellation from elsewhere passes through as it is.
        only_ours = cancelled and task and task.uncancel() <= self._earlier_cancels
        interrupted = only_ours and isinstance(error, asyncio.CancelledError)
        if interrupted:
            self._lease._loss_was_raised = False
        loss = self._unseen_loss()
        # Work that the task was awaiting, such as a thread, outlives a cancellation. It was
        # promised the margin to stop in, so the lease is left to expire.
        ended = self._tenure.end(self._may_release(error) and not cancelled)
        assert self._lost.loop
        await self._mailbox.when_done(ended, self._lost.loop)
        if loss and (interrupted or error is None):
            raise loss from error

    def _prepare(self, work_is_alive: Callable[[], bool]) -> Tenure:
        if self._entered:
            raise RuntimeError("a hold can be entered only once; call store.hold() again")
        self._entered = True
        self._tenure = Tenure(
            host=self._host,
            submit=self._submit,
            name=self._name,
            timing=self._timing,
            wait_ms=self._wait_ms,
            max_hold_ms=self._max_hold_ms,
            work_is_alive=work_is_alive,
            on_loss=self._lost.set,
        )
        return self._tenure

    def _admit(self) -> Lease:
        self._tenure.check()  # the caller may have been paused since the grant
        self._lease = Lease(self._tenure, self._lost, self._store)
        if trail := self._tenure.trail:
            trail.start()
        return self._lease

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
