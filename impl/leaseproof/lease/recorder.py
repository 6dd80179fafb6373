"""Turns the steps of one hold into events. `docs/reference/event-log.md` defines them."""

import contextlib
import functools
import math
import os
import platform
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from leaseproof.errors import (
    HeartbeatAuthorityLossInfo,
    HeartbeatAuthorityLossReason,
    HeartbeatRenewalFailureKind,
    classify_heartbeat_renewal_error,
)
from leaseproof.events import observers as events
from leaseproof.lease.acquisition import Acquisition, AcquisitionEffect, Won
from leaseproof.lease.heartbeat import Attempt, Effect, Heartbeat
from leaseproof.system.clock import now_ms, wall_ms
from leaseproof.timing.heartbeat import ResolvedHeartbeatTiming


class Recorder:
    """What every kind of hold reports. No method blocks."""

    def __init__(self, now: Callable[[], float], name: str, lease_id: str) -> None:
        self._now = now
        self._is_real = now is now_ms
        self._clock = _boot_clock() if self._is_real else f"simulated/{os.getpid()}"
        self._name = name
        self._lease_id = lease_id
        self._pid = os.getpid()
        self._working = False
        self._started_ms = -math.inf
        self.token: int | None = None
        for observer in events.audience(self._is_real):
            observer.start()

    def emit(self, kind: str, at_ms: float | None = None, **details: object) -> None:
        if os.getpid() != self._pid:  # a forked child: the hold is its parent's
            return
        now = self._now()
        at_ms = now if at_ms is None else at_ms
        event = {
            "event": kind,
            "lease": self._name,
            "hold": self._lease_id,
            "clock": self._clock,
            "at_ms": at_ms,
            "wall_ms": round(wall_ms() - (now - at_ms), 3) if self._is_real else at_ms,
            **details,
        }
        if self.token is not None:
            event["token"] = self.token
        for observer in events.audience(self._is_real):
            observer.offer(event)

    def start(self) -> None:
        self._working, self._started_ms = True, self._now()
        self.emit("start", self._started_ms)

    def stop(self, seen_ms: float | None = None) -> None:
        """`seen_ms` is when a guardian saw the work end, which a frozen process hears of late."""
        if self._working:
            self._working = False
            is_seen = seen_ms is not None and self._is_real
            self.emit("stop", max(seen_ms or 0, self._started_ms) if is_seen else None)

    def released(self, reply: Future[Any]) -> None:
        answered = not (reply.cancelled() or reply.exception())
        self.emit("released", freed=answered and reply.result() is True)

    def write(self, send: Callable[[], Future[Any]]) -> Future[Any]:
        """Send a fenced write, and report its outcome."""
        sent_ms = self._now()
        reply = send()
        reply.add_done_callback(lambda _: self._wrote(sent_ms, reply))
        return reply

    def _wrote(self, sent_ms: float, reply: Future[None]) -> None:
        if reply.cancelled():
            outcome = "unknown"
        elif error := reply.exception():
            kind = classify_heartbeat_renewal_error(error)
            refused = kind is HeartbeatRenewalFailureKind.DEFINITE_OWNERSHIP_LOSS
            outcome = "refused" if refused else "unknown"
        else:
            outcome = "accepted"
        self.emit("write", sent_ms=sent_ms, outcome=outcome)


class HoldRecorder(Recorder):
    """Reads each step off the decision cores, which know nothing of events."""

    def __init__(
        self, now: Callable[[], float], name: str, lease_id: str, timing: ResolvedHeartbeatTiming
    ) -> None:
        super().__init__(now, name, lease_id)
        attempt_ms = timing.attempt_timeout_ms
        self._timing = {
            "lease_ms": timing.lease_duration_ms,
            "margin_ms": timing.renewal_safety_margin_ms,
            "interval_ms": timing.heartbeat_interval_ms,
            "retry_ms": timing.retry_interval_ms,
            "attempt_ms": None if attempt_ms == math.inf else attempt_ms,
            "pace": timing.pace,
        }
        self._sent_ms: float | None = None
        self._unanswered = self._renewals = self._failures = 0

    def acquisition_stepped(
        self, now: float, acquisition: Acquisition, effect: AcquisitionEffect
    ) -> None:
        if isinstance(effect, Attempt):
            self._sent_ms, self._unanswered = now, acquisition.unanswered
            self.emit("acquire", now, timing=self._timing)
        elif isinstance(effect, Won):
            self.token = effect.token
            self._settled("granted", now)
        elif self._sent_ms is not None and self.token is None and not acquisition.attempt:
            if acquisition.unanswered < self._unanswered:
                self._settled("refused", now)
            elif effect or acquisition.wake_ms != math.inf:  # else it was withdrawn
                self._settled("failed", now)

    def heartbeat_stepped(self, now: float, heartbeat: Heartbeat, effect: Effect) -> None:
        if heartbeat.renewal_count != self._renewals:
            self._renewals = heartbeat.renewal_count
            self._settled("renewed", now)
        elif heartbeat.failure_count != self._failures:
            self._failures = heartbeat.failure_count
            self._settled("failed", now)
        if isinstance(effect, Attempt):
            self._sent_ms = now
            self.emit("renew", now, timing=self._timing)
        elif isinstance(effect, HeartbeatAuthorityLossInfo):
            self.emit("lost", now, cause=_cause(effect, heartbeat))

    def _settled(self, kind: str, now: float) -> None:
        sent_ms, self._sent_ms = self._sent_ms, None
        self.emit(kind, now, sent_ms=sent_ms)


def _cause(loss: HeartbeatAuthorityLossInfo, heartbeat: Heartbeat) -> str:
    if loss.reason is HeartbeatAuthorityLossReason.EXECUTION_AUTHORITY_LOST:
        return "refused"
    if loss.at_ms >= heartbeat.hold_ends_ms:
        return "max_hold"
    return "deadline" if loss.detail else "work_ended"


@functools.cache
def _boot_clock() -> str:
    """A name that two processes share only if they read one clock."""
    with contextlib.suppress(OSError):
        boot_id = Path("/proc/sys/kernel/random/boot_id").read_text()
        return f"{platform.node()}/{boot_id[:8]}"
    return f"{platform.node()}/process-{os.urandom(4).hex()}"
