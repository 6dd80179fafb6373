"""`ExecutionHeartbeat`: a `Heartbeat` for a lease that the user acquires and renews."""

import asyncio
import contextlib
import inspect
import math
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import Future
from typing import Any, NotRequired, TypedDict

from leaseproof.errors import ExecutionAuthorityLostError, HeartbeatAuthorityLossInfo
from leaseproof.lease.heartbeat import Attempt, Effect, Heartbeat
from leaseproof.lease.shell import HeartbeatShell
from leaseproof.system.clock import now_ms, wall_ms
from leaseproof.system.futures import Reply, awaited, running_loop
from leaseproof.system.interrupts import is_from_signal
from leaseproof.system.timers import (
    HeartbeatScheduler,
    ScheduledAlarm,
    default_heartbeat_scheduler,
    log,
)
from leaseproof.timing.heartbeat import ResolvedHeartbeatTiming, finite_ms, whole_ms

Renew = Callable[[float], object]
OnAuthorityLost = Callable[[HeartbeatAuthorityLossInfo], object]
_AnyFuture = Future[Any] | asyncio.Future[Any]

_DAY_MS = 86_400_000
_DECADE_MS = 3650 * _DAY_MS
_UNITS_MS = {"seconds": 1e3, "milliseconds": 1, "microseconds": 1e-3, "nanoseconds": 1e-6}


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


class ExecutionHeartbeat(HeartbeatShell):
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
        heartbeat = Heartbeat(timing, lease_id, fencing_token)
        deadline, wake = (ScheduledAlarm(now, schedule, self.poll) for _ in range(2))
        super().__init__(mission_id, heartbeat, now, deadline, wake)
        self._renew = renew
        self._on_authority_lost = on_authority_lost
        self._max_hold_ms = math.inf if max_hold_ms is None else whole_ms("max_hold", max_hold_ms)
        self._in_flight: dict[Attempt, _AnyFuture] = {}
        self._has_reported = False
        self._loop: asyncio.AbstractEventLoop | None = None
        self._is_async = any(map(inspect.iscoroutinefunction, (renew, on_authority_lost)))

    def start(self, initial_expires_at_ms: float) -> None:
        """Begin renewing a confirmed lease. Does nothing if the heartbeat is already running.

        The expiry is in milliseconds on the clock `now`: what that read before the acquire was
        sent, plus the lease. One in another unit or on another clock raises `ValueError`. A
        heartbeat that has stopped or lost its lease cannot start again.
        """
        expires_at_ms = self._expiry(initial_expires_at_ms)
        self._refuse_a_far_past(expires_at_ms)

        def begin(now: float) -> None:
            if self._heartbeat.loss:
                raise ExecutionAuthorityLostError(self._heartbeat.loss)
            if self._heartbeat.ended:
                raise RuntimeError("this heartbeat has stopped; make a new one for a new execution")
            if not self._heartbeat.active:
                self._loop = running_loop()
                self._heartbeat.start(now, expires_at_ms, self._max_hold_ms)

        self._step(begin)

    def stop(self) -> None:
        """End renewal without calling `on_authority_lost`. May be called any number of times."""
        self._step(lambda _: self._heartbeat.stop())

    def _perform(self, effect: Effect) -> None:
        with self._lock:
            abandoned = [each for each in self._in_flight if each is not self._heartbeat.attempt]
            replies = [self._in_flight.pop(each) for each in abandoned]
        if isinstance(effect, HeartbeatAuthorityLossInfo):
            self._on_loop(lambda: self._report(effect))
        for reply in replies:
            self._on_loop(reply.cancel)
        if isinstance(effect, Attempt):
            self._send(effect)

    def _send(self, attempt: Attempt) -> None:
        reply: _AnyFuture
        try:
            result = self._renew(attempt.sent_ms)
            if isinstance(result, Future):
                reply = result
            elif inspect.isawaitable(result):
                self._is_async = True
                reply = self._spawn(result)
            else:
                reply = Reply.of(result)
        except Exception as error:
            if is_from_signal(error):
                raise
            reply = Reply.of(error)
        with self._lock:
            self._in_flight[attempt] = reply
        if reply.done():  # as its callback, a signal handler's error would only be logged
            self._settle(attempt, reply)
        else:
            reply.add_done_callback(lambda _: self._settle(attempt, reply))

    def _settle(self, attempt: Attempt, reply: _AnyFuture) -> None:
        try:
            expires_at_ms = self._expiry(reply.result())
        except (Exception, asyncio.CancelledError) as error:
            if is_from_signal(error):
                raise
            self._step(self._heartbeat.on_error, attempt, error)
        else:
            self._step(self._heartbeat.on_renewed, attempt, expires_at_ms)

    def _report(self, loss: HeartbeatAuthorityLossInfo) -> None:
        with self._lock:
            if self._has_reported:
                return
            self._has_reported = True
        has_returned = False
        try:
            result = self._on_authority_lost(loss)
            has_returned = True
            if inspect.isawaitable(result):
                self._spawn(result)
        except BaseException as error:
            if is_from_signal(error) or not isinstance(error, Exception):
                # Work that may not have been told is told again.
                self._has_reported = has_returned or not is_from_signal(error)
                raise
            log.exception("on_authority_lost failed for %r", self.name)

    def _spawn(self, awaitable: Awaitable[object]) -> _AnyFuture:
        if running_loop():
            return asyncio.ensure_future(awaitable)
        if self._loop:
            return asyncio.run_coroutine_threadsafe(awaited(awaitable), self._loop)
        return Reply.of(asyncio.run(awaited(awaitable)))

    def _on_loop(self, call: Callable[[], object]) -> None:
        """Call where the user's coroutines run, since tasks are not thread-safe."""
        if self._is_async and self._loop and self._loop is not running_loop():
            with contextlib.suppress(RuntimeError):  # the loop has closed
                self._loop.call_soon_threadsafe(call)
                return
        call()

    def _expiry(self, reply: object) -> float:
        """One on another clock would be cut down to a whole lease, even if it had long passed."""
        if isinstance(reply, Mapping):
            value = reply.get("expires_at_ms")
        else:
            value = getattr(reply, "expires_at_ms", reply)
        expiry = finite_ms("a lease's expiry", value)
        overshoot_ms = expiry - self._now() - self._heartbeat.timing.lease_duration_ms
        if overshoot_ms > _DAY_MS and (overshoot_ms > _DECADE_MS or _epoch_unit(expiry)):
            raise self._wrong_clock(expiry)
        return expiry

    def _refuse_a_far_past(self, expiry: float) -> None:
        now, lease_ms = self._now(), self._heartbeat.timing.lease_duration_ms
        is_in_seconds = abs(expiry * 1000 - now) <= 2 * lease_ms
        is_a_duration = lease_ms in (expiry, expiry * 1000)
        is_misread = is_in_seconds or is_a_duration or _epoch_unit(expiry)
        if now - expiry > (2 * lease_ms if is_misread else _DAY_MS):
            raise self._wrong_clock(expiry)

    def _wrong_clock(self, expiry: float) -> ValueError:
        unit = _epoch_unit(expiry)
        looks = (
            f"looks like {unit} since 1970" if unit else "is in another unit or on another clock"
        )
        return ValueError(
            f"the lease's expiry, {expiry!r}, {looks}; it must be in milliseconds on the clock "
            f"`now`, which reads {self._now():.0f}. Add the lease's duration to what that clock "
            "read just before the request"
        )


def _epoch_unit(value: float) -> str | None:
    """The unit in which it is a date of these years, counted from 1970."""
    today_ms = wall_ms()
    return next((u for u, ms in _UNITS_MS.items() if abs(value * ms - today_ms) < _DECADE_MS), None)
