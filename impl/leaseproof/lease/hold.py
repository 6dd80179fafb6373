"""`with store.hold(...)` and `async with store.hold(...)`: a lease scoped to the work."""

import asyncio
import contextlib
import functools
import inspect
import math
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from traceback import walk_tb
from types import MethodType, TracebackType
from typing import Any, cast

from leaseproof.errors import ExecutionAuthorityLostError, HeartbeatAuthorityLossInfo
from leaseproof.lease.lease import Lease, LossSignal
from leaseproof.lease.owner import Owner, Submit
from leaseproof.lease.requests import valid_name
from leaseproof.lease.store import Store
from leaseproof.system.futures import call_surely, mailbox_of, running_loop
from leaseproof.system.leftovers import ASKING, Leftovers
from leaseproof.timing.heartbeat import ResolvedHeartbeatTiming, whole_ms


class _WayOut:
    def __init__(self, method: Callable[..., object]) -> None:
        self._method = method

    def __get__(self, manager: Any, _: object = None) -> Callable[..., object]:
        if manager is None:
            return self._method
        bound = MethodType(self._method, manager)
        manager.statement = weakref.ref(bound)
        return bound


def way_out[F: Callable[..., object]](method: F) -> F:
    """For `__exit__` and `__aexit__`: sets `statement`, a weak reference to the bound method.

    A `with` statement keeps that method for exactly as long as its block is open. Nothing else can
    tell that the block has ended when a signal handler raises before the method's first line.
    """
    return cast(F, _WayOut(method))


class _Canceller:
    """Cancels the task that is in the block. That is the one that entered it or, once that has
    ended, the one that was waiting for it, as under `gather`."""

    cancelled: asyncio.Task[object] | None = None

    def __init__(self, task: asyncio.Task[object]) -> None:
        self.loop = task.get_loop()
        self.is_armed = False
        self._earlier_cancels = {task: task.cancelling()}
        # What `asyncio.capture_call_graph` reads, at a tenth of its cost.
        while waiters := getattr(task, "_asyncio_awaited_by", None):
            task, *others = waiters
            if others or not isinstance(task, asyncio.Task) or task in self._earlier_cancels:
                break
            self._earlier_cancels[task] = task.cancelling()

    def cancel_soon(self) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed, and the task with it
            call_surely(self.loop, self._cancel)

    def take_back(self) -> bool:
        """Whether ours was the only cancellation. As in `asyncio.timeout`, others pass through."""
        self.is_armed, task = False, self.cancelled
        return task is not None and task.uncancel() <= self._earlier_cancels[task]

    def _cancel(self) -> None:
        if self.is_armed and not self.cancelled:
            self.cancelled = next((task for task in self._earlier_cancels if task.cancel()), None)


class Hold:
    """What `LeaseStore.hold` returns. Enter it once, by `with` or `async with`, to get a `Lease`.

    When the lease is lost, `lease.lost` is set, and under `async with` the task is cancelled. A
    block that ends without having noticed a loss raises `ExecutionAuthorityLostError`.
    """

    def __init__(
        self,
        store: Store,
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
        self._canceller: _Canceller | None = None
        self.statement: Callable[[], object] | None = None

    def __enter__(self) -> Lease:
        task = asyncio.current_task() if running_loop() else None
        owner = self._prepare(threading.current_thread().is_alive, task)
        try:
            try:
                ASKING[threading.get_ident()] = self._leftovers.lease
                self._host.drive(owner.begin)
            finally:
                ASKING.pop(threading.get_ident(), None)
            return self._admit()
        except BaseException:
            self._host.wait(owner.end())
            raise

    @way_out
    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        try:
            loss = self._unseen_loss()
            self._host.drive(functools.partial(self._leave, error))
        except BaseException:
            self._abandon()
            raise
        if loss and error is None:
            raise loss

    async def __aenter__(self) -> Lease:
        loop = asyncio.get_running_loop()
        task = asyncio.current_task(loop)
        if task is None:
            raise RuntimeError("hold a lease from inside a task, so that a loss can cancel it")
        canceller = _Canceller(task)
        owner = self._prepare(lambda: not task.done(), task, canceller)
        try:
            await mailbox_of(loop).when_done(owner.begin(), loop)
            owner.acquired.result()
            lease = self._admit()
            self._canceller = canceller
            canceller.is_armed = True
        except BaseException as error:
            await _wait_for(owner.end(), error)
            raise
        return lease

    @way_out
    async def __aexit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        canceller = self._canceller
        assert canceller
        try:
            interrupted = canceller.take_back() and isinstance(error, asyncio.CancelledError)
            if interrupted:
                self._owner.loss_was_raised = False
            loss = self._unseen_loss()
            # After a loss the lease is about to expire, and an awaited thread may need that time.
            ended = self._leave(error, not canceller.cancelled)
        except BaseException:
            canceller.is_armed = False
            self._abandon()
            raise
        await _wait_for(ended, error)
        if loss and (interrupted or error is None):
            raise loss from error

    def _prepare(
        self,
        entrant_is_alive: Callable[[], bool],
        task: asyncio.Task[object] | None = None,
        canceller: _Canceller | None = None,
    ) -> Owner:
        if self._entered:
            raise RuntimeError("a hold can be entered only once; call store.hold() again")
        self._entered = True
        self._leftovers = Leftovers(task, (id(self._store), self._name))
        statement = self.statement if self.statement and self.statement() else None
        self._is_in_a_statement = statement is not None
        hold = weakref.ref(self)  # neither function below may keep the hold alive

        def block_is_open() -> bool:
            if canceller and canceller.loop.is_closed():
                return False
            return bool(statement() if statement else hold() or entrant_is_alive())

        def tell_to_stop(_: HeartbeatAuthorityLossInfo) -> None:
            lost.set()
            if canceller and block_is_open():
                canceller.cancel_soon()

        self._owner = Owner(
            host=self._host,
            submit=self._submit,
            name=self._name,
            timing=self._timing,
            wait_ms=self._wait_ms,
            max_hold_ms=self._max_hold_ms,
            work_is_alive=block_is_open,
            on_loss=tell_to_stop,
        )
        lost = self._lost = LossSignal(self._leftovers, self._owner.pid)
        return self._owner

    def _admit(self) -> Lease:
        self._owner.check()  # the caller may have been paused since the grant
        self._leftovers.note_start()
        if recorder := self._owner.recorder:
            recorder.start()
        return Lease(self._owner, self._lost, self._store)

    def _leave(self, error: BaseException | None, may_release: bool = True) -> Future[None]:
        self._end_work(error)
        owner, leftovers = self._owner, self._leftovers
        if not (may_release and self._may_release(error)):
            return owner.end(release=False)
        if self._host.still_runs(leftovers):
            return owner.end_after(functools.partial(self._host.still_runs, leftovers))
        return owner.end()

    def _abandon(self) -> None:
        """Leaving was interrupted. Renewal must not outlive the block, so the lease expires."""
        self._end_work(None)
        if not self._owner.has_ended:
            self._owner.end(release=False)

    def _end_work(self, error: BaseException | None) -> None:
        self._lost.set()
        self._leftovers.note_end(error)
        if recorder := self._owner.recorder:
            recorder.stop()

    def _may_release(self, error: BaseException | None) -> bool:
        if error is not None and not self._releases_after_error:
            return False
        return self._releases_after_loss or not self._owner.telemetry().authority_lost

    def _unseen_loss(self) -> ExecutionAuthorityLostError | None:
        """A block that lost its lease and never heard of it must not look like a success."""
        if self._owner.loss_was_raised:
            return None
        try:
            self._owner.check()
        except ExecutionAuthorityLostError as loss:
            # A statement lets go of its way out as it calls it, and a renewal may see that first.
            is_own_end = self._is_in_a_statement and self._owner.saw_work_end
            is_stranded = self._canceller and self._canceller.loop.is_closed()
            return None if is_own_end and not is_stranded else loss
        return None


async def _wait_for(ended: Future[None], error: BaseException | None) -> None:
    if isinstance(error, GeneratorExit):
        flags = [frame.f_code.co_flags for frame, _ in walk_tb(error.__traceback__)]
        if not (flags and flags[-1] & inspect.CO_ASYNC_GENERATOR):
            return  # a coroutine that is being closed may not wait
    if not ended.done():
        loop = asyncio.get_running_loop()
        await mailbox_of(loop).when_done(ended, loop)
