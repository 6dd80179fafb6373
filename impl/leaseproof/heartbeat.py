"""`ExecutionHeartbeat`: the shell that gives a `Beat` its timers, its store and its callback."""

import asyncio
import contextlib
import inspect
import math
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import Future
from typing import Any, NotRequired, TypedDict

from leaseproof.beat import Attempt, Beat, Effect
from leaseproof.beating import Beating
from leaseproof.clock import now_ms
from leaseproof.errors import (
    ExecutionAuthorityLostError,
    HeartbeatAuthorityLossInfo,
)
from leaseproof.futures import awaited, running_loop
from leaseproof.timers import HeartbeatScheduler, ScheduledAlarm, default_heartbeat_scheduler, log
from leaseproof.timing import ResolvedHeartbeatTiming, finite_ms, whole_ms

Renew = Callable[[float], object]
OnAuthorityLost = Callable[[HeartbeatAuthorityLossInfo], object]
_Reply = Future[Any] | asyncio.Future[Any]


class ExecutionHeartbeatDeps(TypedDict):
    """The keyword arguments of `ExecutionHeartbeat`."""

    mission_id: str
    lease_id: str
    fencing_token: int
    timing: ResolvedHeartbeatTiming
    renew: Renew
    on_authority_lost: OnAuthorityLost
    now: NotRequired[Callable[[], float]]
    schedule: NotRequired[HeartbeatScheduler]
    max_hold_ms: NotRequired[int | None]


class ExecutionHeartbeat(Beating):
    """Renews one lease for one execution, and says once when ownership cannot be proven.

    `renew(now)` gives the new expiry on the `now` clock, as a number or as `expires_at_ms` of a
    mapping or object. It may block, return a future, or be a coroutine function. Coroutines run on
    the event loop that called `start`, and `on_authority_lost` is then called on that loop too.
    """

    def __init__(
        self,
        *,
        mission_id: str,
        lease_id: str,
        fencing_token: int,
        timing: ResolvedHeartbeatTiming,
        renew: Renew,
        on_authority_lost: OnAuthorityLost,
        now: Callable[[], float] = now_ms,
        schedule: HeartbeatScheduler = default_heartbeat_scheduler,
        max_hold_ms: int | None = None,
    ) -> None:
        timing.require_safe()
        beat = Beat(timing, lease_id, fencing_token)
        deadline, wake = (ScheduledAlarm(now, schedule, self.poll) for _ in range(2))
        super().__init__(mission_id, beat, now, deadline, wake)
        self._renew = renew
        self._on_authority_lost = on_authority_lost
        self._max_hold_ms = math.inf if max_hold_ms is None else whole_ms("max_hold", max_hold_ms)
        self._awaited: dict[Attempt, _Reply] = {}
        self._loop: asyncio.AbstractEventLoop | None = None
        self._is_async = any(map(inspect.iscoroutinefunction, (renew, on_authority_lost)))

    def start(self, initial_expires_at_ms: float) -> None:
        """Begin renewing a confirmed lease. Does nothing if the heartbeat is already running."""
        expires_at_ms = _expiry(initial_expires_at_ms)

        def begin(now: float) -> None:
            if self._beat.loss:
                raise ExecutionAuthorityLostError(self._beat.loss)
            if self._beat.ended:
                raise RuntimeError("this heartbeat has stopped; make a new one for a new execution")
            if not self._beat.active:
                self._loop = running_loop()
                self._beat.start(now, expires_at_ms, self._max_hold_ms)

        self._step(begin)

    def stop(self) -> None:
        """End renewal without calling `on_authority_lost`. May be called any number of times."""
        self._step(lambda _: self._beat.stop())

    def _perform(self, effect: Effect) -> None:
        with self._lock:
            abandoned = [each for each in self._awaited if each is not self._beat.attempt]
            replies = [self._awaited.pop(each) for each in abandoned]
        if isinstance(effect, HeartbeatAuthorityLossInfo):
            self._on_loop(lambda: self._report(effect))
        for reply in replies:
            self._on_loop(reply.cancel)
        if isinstance(effect, Attempt):
            self._send(effect)

    def _send(self, attempt: Attempt) -> None:
        reply: _Reply
        try:
            result = self._renew(attempt.sent_ms)
            if isinstance(result, Future):
                reply = result
            elif inspect.isawaitable(result):
                self._is_async = True
                reply = self._spawn(result)
            else:
                reply = Future()
                reply.set_result(result)
        except Exception as error:
            reply = Future()
            reply.set_exception(error)
        with self._lock:
            self._awaited[attempt] = reply
        reply.add_done_callback(lambda _: self._settle(attempt, reply))

    def _settle(self, attempt: Attempt, reply: _Reply) -> None:
        try:
            expires_at_ms = _expiry(reply.result())
        except (Exception, asyncio.CancelledError) as error:
            failure = error
            self._step(lambda now: self._beat.on_error(now, attempt, failure))
        else:
            self._step(lambda now: self._beat.on_renewed(now, attempt, expires_at_ms))

    def _report(self, loss: HeartbeatAuthorityLossInfo) -> None:
        try:
            result = self._on_authority_lost(loss)
            if inspect.isawaitable(result):
                self._spawn(result)
        except Exception:
            log.exception("on_authority_lost failed for %r", self._mission_id)

    def _spawn(self, awaitable: Awaitable[object]) -> _Reply:
        if running_loop():
            return asyncio.ensure_future(awaitable)
        if self._loop:
            return asyncio.run_coroutine_threadsafe(awaited(awaitable), self._loop)
        reply: Future[object] = Future()
        reply.set_result(asyncio.run(awaited(awaitable)))
        return reply

    def _on_loop(self, call: Callable[[], object]) -> None:
        """Call where the user's coroutines run, since tasks are not thread-safe."""
        if self._is_async and self._loop and self._loop is not running_loop():
            with contextlib.suppress(RuntimeError):  # the loop has closed
                self._loop.call_soon_threadsafe(call)
                return
        call()


def _expiry(reply: object) -> float:
    if isinstance(reply, Mapping):
        value = reply.get("expires_at_ms")
    else:
        value = getattr(reply, "expires_at_ms", reply)
    return finite_ms("a lease's expiry", value)
