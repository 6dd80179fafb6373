"""One hold from its first request to its release, driven by timers and replies alone.

Nothing here blocks: `hold.py` waits on the two futures, from a thread or from a task.
"""

import math
import os
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any

from leaseproof.errors import HeartbeatAuthorityLossInfo, LeaseInDoubtError
from leaseproof.events import observers as events
from leaseproof.lease.acquisition import Acquisition, AcquisitionEffect, Won
from leaseproof.lease.heartbeat import Attempt, Effect, Heartbeat
from leaseproof.lease.recorder import HoldRecorder
from leaseproof.lease.requests import Acquire, Release, Renew, Request, new_lease_id
from leaseproof.lease.shell import HeartbeatShell
from leaseproof.system.futures import resolve, uncancellable
from leaseproof.system.host import Host
from leaseproof.system.timers import Alarm, log
from leaseproof.timing.heartbeat import ResolvedHeartbeatTiming

Submit = Callable[[Request[Any]], Future[Any]]

_FIRST_WARNING_MS, _NEXT_WARNING_MS = 1000, 60_000
_LONGEST_WAIT_FOR_LEFTOVERS_MS = 30


class Owner(HeartbeatShell):
    def __init__(
        self,
        *,
        host: Host,
        submit: Submit,
        name: str,
        timing: ResolvedHeartbeatTiming,
        wait_ms: float,
        max_hold_ms: int | None,
        work_is_alive: Callable[[], bool],
        on_loss: Callable[[HeartbeatAuthorityLossInfo], None],
    ) -> None:
        heartbeat = Heartbeat(timing, new_lease_id(), 0)
        deadline, wake = host.alarm(self.poll), host.alarm(self._on_time, True)
        super().__init__(name, heartbeat, host.now_ms, deadline, wake)
        self.timing = timing
        self.has_ended = self.saw_work_end = False
        self.loss_was_raised = False
        """Whether the work has heard of a loss. If not, the block's end must raise it."""
        self._host = host
        self._submit = submit
        self._max_hold_ms = max_hold_ms or math.inf
        self._work_is_alive = work_is_alive
        self._on_loss = on_loss
        self._acquisition = Acquisition(name, timing, self._now(), wait_ms)
        self._in_flight: tuple[Attempt, Future[Any]] | None = None
        self._has_said_why = False
        self._warns_at_ms = math.inf
        self.acquired: Future[None] = uncancellable()
        if events.are_wanted():
            self.recorder = HoldRecorder(self._now, name, heartbeat.lease_id, timing)

    def begin(self) -> Future[None]:
        self._acquisition_step(self._acquisition.on_time)
        return self.acquired

    def is_in_time(self) -> bool:
        """`remaining_ms() > 0` at half the cost, for a caller that has ruled out a fork."""
        return math.inf > self._heartbeat.deadline_ms > self._now()

    def end(self, release: bool = True) -> Future[None]:
        """Stop asking or renewing, and release. Call it once, after the work has stopped."""
        ended: Future[None] = uncancellable()
        if os.getpid() != self.pid:  # a forked child: the lease is still its parent's
            resolve(ended)
        else:
            self._stop_asking()
            self._let_go(ended, release)
        return ended

    def end_after(self, work_runs: Callable[[], bool]) -> Future[None]:
        """Stop renewing, and release once the work has stopped or has had its time to stop.

        The future waits only briefly for the work, so that the caller's own timeout holds.
        """
        if os.getpid() != self.pid:
            return self.end()
        ended: Future[None] = uncancellable()
        self.give_up("the block has ended")
        self._stop_asking()
        told_ms = self._now()
        stopped_by_ms = told_ms + self.timing.time_to_stop_ms

        def look() -> None:
            now = self._now()
            if now >= stopped_by_ms or not work_runs():
                alarm.clear()
                self._let_go(ended, release=True)
                return
            waited_ms = now - told_ms
            alarm.set(min(now + max(1, waited_ms / 2), stopped_by_ms), now)
            if waited_ms >= _LONGEST_WAIT_FOR_LEFTOVERS_MS:
                resolve(ended)

        alarm = self._host.alarm(look)
        alarm.set(told_ms + 1, told_ms)
        return ended

    def _stop_asking(self) -> None:
        with self._lock:
            self._acquisition.stop()
            self._heartbeat.stop()
            self._deadline_alarm.clear()
            self._wake_alarm.clear()
            self.has_ended = True
        if self._in_flight:
            self._withdraw(self._heartbeat)

    def _let_go(self, ended: Future[None], release: bool) -> None:
        releases = release and self._acquisition.unanswered
        if self.recorder:
            self.recorder.emit("release" if releases else "leave")
        if not releases:
            resolve(ended)
            return
        timeout_ms = self.timing.request_timeout_ms
        reply = self._submit(Release(self.name, self._heartbeat.lease_id, timeout_ms=timeout_ms))
        if reply.done():
            self._on_released(ended, None, reply)
            return
        # After a failed acquire the store is not answering, and the caller's time is up.
        failed = self.acquired.done() and self.acquired.exception()
        alarm, now = self._host.alarm(partial(resolve, ended)), self._now()
        alarm.set(now if failed else now + timeout_ms, now)
        reply.add_done_callback(partial(self._on_released, ended, alarm))

    def _on_released(self, ended: Future[None], alarm: Alarm | None, reply: Future[bool]) -> None:
        if alarm:
            alarm.clear()
        if self.recorder:
            self.recorder.released(reply)
        resolve(ended)
        if error := reply.exception():
            log.warning("could not release %r, so it will expire: %s", self.name, error)

    def _on_time(self) -> None:
        if self._heartbeat.active:
            self.poll()
        else:
            self._acquisition_step(self._acquisition.on_time)

    def _acquisition_step(
        self, decide: Callable[..., AcquisitionEffect], *arguments: object
    ) -> None:
        try:
            # Submitting under the lock keeps every acquire ahead of the release that undoes it.
            with self._lock:
                acquisition, now = self._acquisition, self._now()
                if self._heartbeat.active or self._heartbeat.ended:
                    return
                effect = decide(now, *arguments)
                if self.recorder:
                    self.recorder.acquisition_stepped(now, acquisition, effect)
                if self._in_flight:
                    self._withdraw(acquisition)
                if isinstance(effect, Won):
                    self._step(self._start_heartbeat, effect)
                    resolve(self.acquired)
                    return
                self._wake_alarm.set(acquisition.wake_ms, now)
                if isinstance(effect, Attempt):
                    self._send_acquire(effect, acquisition.wake_ms - now)
                elif effect:
                    self.acquired.set_exception(effect)
                trouble = self._trouble_to_report(now)
            if trouble:
                log.warning("still waiting for %r: %s", self.name, trouble)
        except BaseException:
            self._resume_acquisition()
            raise

    def _resume_acquisition(self) -> None:
        """A signal handler broke into a step, perhaps on a thread that is not this hold's."""
        with self._lock:
            if self._heartbeat.active or self._heartbeat.loss:
                self._resume()
                resolve(self.acquired)
            elif not (self._heartbeat.ended or self.acquired.done()):
                now = self._now()
                self._acquisition.ask_again(now)
                self._wake_alarm.set(now + 1, now)

    def _trouble_to_report(self, now: float) -> BaseException | None:
        """A store that keeps failing is reported after a second, and then once a minute."""
        if not (trouble := self._acquisition.trouble):
            self._warns_at_ms = math.inf
        elif now >= self._warns_at_ms:
            self._warns_at_ms = now + _NEXT_WARNING_MS
            return trouble
        elif self._warns_at_ms == math.inf:
            self._warns_at_ms = now + _FIRST_WARNING_MS
        return None

    def _send_acquire(self, attempt: Attempt, timeout_ms: float) -> None:
        lease_ms = self.timing.lease_duration_ms
        request = Acquire(
            self.name,
            self._heartbeat.lease_id,
            lease_ms,
            timeout_ms=min(timeout_ms, lease_ms),
            usable_ms=self.timing.usable_ms,
        )
        self._send(attempt, request, self._on_acquired)

    def _on_acquired(self, attempt: Attempt, reply: Future[int]) -> None:
        if reply.cancelled():
            return
        if error := reply.exception():
            if isinstance(error, LeaseInDoubtError) and not self._has_said_why:
                self._has_said_why = True
                log.warning("waiting, since %s", error)
            self._acquisition_step(self._acquisition.on_error, attempt, error)
        else:
            self._acquisition_step(self._acquisition.on_granted, attempt, reply.result())

    def _start_heartbeat(self, now: float, won: Won) -> Effect:
        heartbeat = self._heartbeat
        heartbeat.fencing_token = won.token
        heartbeat.start(now, won.sent_ms + heartbeat.timing.lease_duration_ms, self._max_hold_ms)
        return heartbeat.on_time(now)  # after a slow grant, the first renewal is already due

    def _perform(self, effect: Effect) -> None:
        if isinstance(effect, HeartbeatAuthorityLossInfo):
            self._on_loss(effect)
        if self._in_flight:
            self._withdraw(self._heartbeat)
        if not isinstance(effect, Attempt):
            return
        if not self._work_is_alive():
            if self.recorder:
                self.recorder.stop()
            self.saw_work_end = True
            self.give_up("the block that took the lease can no longer be left")
            return
        request = Renew(
            self.name,
            self._heartbeat.lease_id,
            self._heartbeat.fencing_token,
            self.timing.lease_duration_ms,
            timeout_ms=self.timing.request_timeout_ms,
            usable_ms=self.timing.usable_ms,
        )
        self._send(effect, request, self._on_renewed)

    def _on_renewed(self, attempt: Attempt, reply: Future[None]) -> None:
        if reply.cancelled():
            return
        if error := reply.exception():
            self._step(self._heartbeat.on_error, attempt, error)
        else:
            self._step(self._heartbeat.on_renewed, attempt, math.inf)

    def _send(
        self, attempt: Attempt, request: Request[Any], settle: Callable[[Attempt, Any], None]
    ) -> None:
        reply = self._submit(request)
        if reply.done():
            settle(attempt, reply)
        else:
            self._in_flight = attempt, reply
            reply.add_done_callback(partial(settle, attempt))

    def _withdraw(self, core: Acquisition | Heartbeat) -> None:
        """A request that is still queued need not be sent."""
        awaited = self._in_flight
        if awaited and awaited[0] is not core.attempt:
            self._in_flight = None
            awaited[1].cancel()
