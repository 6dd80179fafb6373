"""One hold from its first request to its release, driven by timers and replies alone.

Nothing here blocks: `hold.py` waits on the two futures, from a thread or from a task.
"""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from leaseproof import events
from leaseproof.beat import Attempt
from leaseproof.bid import Bid, BidEffect, Won
from leaseproof.errors import HeartbeatAuthorityLossInfo, LeaseInDoubtError
from leaseproof.futures import resolve, uncancellable
from leaseproof.heartbeat import ExecutionHeartbeat
from leaseproof.host import Host
from leaseproof.stores.requests import Acquire, Release, Renew, Request, new_lease_id
from leaseproof.timers import Alarm, log
from leaseproof.timing import ResolvedHeartbeatTiming
from leaseproof.trail import HoldTrail

Submit = Callable[[Request[Any]], Future[Any]]

_LONGEST_RELEASE_WAIT_MS = 5000


class Tenure:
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
        self._host = host
        self._submit = submit
        self._name = name
        self._timing = timing
        self._usable_ms = timing.lease_duration_ms - timing.renewal_safety_margin_ms
        self._max_hold_ms = max_hold_ms
        self._work_is_alive = work_is_alive
        self._on_loss = on_loss
        self._pid = os.getpid()
        self._lease_id = new_lease_id()
        self._lock = threading.RLock()
        self._bid = Bid(name, timing, host.now_ms(), wait_ms)
        self._alarm = Alarm(host.now_ms, host.schedule, self._on_time)
        self._has_said_why = False
        self._reply: Future[Any] | None = None
        self._heartbeat: ExecutionHeartbeat | None = None
        self.acquired: Future[ExecutionHeartbeat] = uncancellable()
        self.trail = (
            HoldTrail(host.now_ms, name, self._lease_id, timing) if events.are_wanted() else None
        )

    def begin(self) -> Future[ExecutionHeartbeat]:
        self._on_time()
        return self.acquired

    def _on_time(self) -> None:
        self._step(self._bid.on_time)

    def end(self, *, release: bool = True) -> Future[None]:
        """Stop asking or renewing, and release. Call it once, after the work has stopped."""
        ended: Future[None] = uncancellable()
        if os.getpid() != self._pid:  # a forked child: the lease is still its parent's
            resolve(ended)
            return ended
        self._step(lambda _: self._bid.stop())
        if self._heartbeat:
            self._heartbeat.stop()
        releases = release and self._bid.unanswered
        if self.trail:
            self.trail.emit("release" if releases else "leave")
        if not releases:
            resolve(ended)
            return ended

        def settle(reply: Future[Any]) -> None:
            timer.clear()
            if self.trail:
                self.trail.released(reply)
            resolve(ended)
            if error := reply.exception():
                log.warning("could not release %r, so it will expire: %s", self._name, error)

        # After a failed acquire the store is not answering, and the caller's time is up.
        failed = self.acquired.done() and self.acquired.exception()
        wait_ms = 0 if failed else min(self._timing.attempt_timeout_ms, _LONGEST_RELEASE_WAIT_MS)
        timer = self._host.schedule(lambda: resolve(ended), wait_ms)
        timeout_ms = wait_ms or min(self._timing.attempt_timeout_ms, _LONGEST_RELEASE_WAIT_MS)
        self._submit(Release(self._name, self._lease_id, timeout_ms=timeout_ms)).add_done_callback(
            settle
        )
        return ended

    def _step(self, decide: Callable[[float], BidEffect]) -> None:
        # Submitting under the lock keeps every acquire ahead of the release that undoes it.
        with self._lock:
            now = self._host.now_ms()
            effect = decide(now)
            if self.trail:
                self.trail.bid_stepped(now, self._bid, effect)
            self._alarm.set(self._bid.wake_ms)
            if self._reply and not self._bid.attempt:
                abandoned, self._reply = self._reply, None
                abandoned.cancel()
            if isinstance(effect, Attempt):
                lease_ms = self._timing.lease_duration_ms
                request = Acquire(
                    self._name,
                    self._lease_id,
                    lease_ms,
                    timeout_ms=min(self._bid.wake_ms - now, lease_ms),
                    usable_ms=self._usable_ms,
                )
                self._reply = self._submit(request)
                self._reply.add_done_callback(lambda reply: self._settle(effect, reply))
            elif isinstance(effect, Won):
                self.acquired.set_result(self._start_heartbeat(effect))
            elif effect:
                self.acquired.set_exception(effect)

    def _settle(self, attempt: Attempt, reply: Future[int]) -> None:
        if reply.cancelled():
            return
        if error := reply.exception():
            if isinstance(error, LeaseInDoubtError) and not self._has_said_why:
                self._has_said_why = True
                log.warning("waiting, since %s", error)
            self._step(lambda now: self._bid.on_error(now, attempt, error))
        else:
            self._step(lambda now: self._bid.on_granted(now, attempt, reply.result()))

    def _start_heartbeat(self, won: Won) -> ExecutionHeartbeat:
        lease_ms = self._timing.lease_duration_ms
        timeout_ms = min(self._timing.attempt_timeout_ms, lease_ms)

        def renew(sent_ms: float) -> Future[float]:
            expiry: Future[float] = Future()
            if not self._work_is_alive():
                if self.trail:
                    self.trail.stop()
                heartbeat.give_up("the thread or task that took the lease has ended")
                return expiry

            def settle(reply: Future[None]) -> None:
                if reply.cancelled() or not expiry.set_running_or_notify_cancel():
                    return
                if error := reply.exception():
                    expiry.set_exception(error)
                else:
                    expiry.set_result(sent_ms + lease_ms)

            reply = self._submit(
                Renew(
                    self._name,
                    self._lease_id,
                    won.token,
                    lease_ms,
                    timeout_ms=timeout_ms,
                    usable_ms=self._usable_ms,
                )
            )
            expiry.add_done_callback(lambda _: reply.cancel())
            reply.add_done_callback(settle)
            return expiry

        heartbeat = self._heartbeat = ExecutionHeartbeat(
            mission_id=self._name,
            lease_id=self._lease_id,
            fencing_token=won.token,
            timing=self._timing,
            renew=renew,
            on_authority_lost=self._on_loss,
            now=self._host.now_ms,
            schedule=self._host.schedule,
            max_hold_ms=self._max_hold_ms,
        )
        heartbeat.trail = self.trail
        heartbeat.start(won.sent_ms + lease_ms)
        heartbeat.poll()  # after a slow grant, the first renewal is already due
        return heartbeat
