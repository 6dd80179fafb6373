"""What every shell around a `Heartbeat` has: its lock, two alarms, and what the work may ask."""

import math
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

from leaseproof.errors import (
    ExecutionAuthorityLostError,
    HeartbeatAuthorityLossInfo,
    HeartbeatAuthorityLossReason,
)
from leaseproof.lease.heartbeat import Effect, Heartbeat
from leaseproof.lease.recorder import HoldRecorder
from leaseproof.system.timers import Alarm


@dataclass(frozen=True)
class HeartbeatTelemetry:
    """A snapshot of one heartbeat. Times are on its clock, which by default is `now_ms`."""

    heartbeat_active: bool
    heartbeat_interval_ms: int
    last_renewal_at: float | None
    """When the last confirmed renewal was sent."""
    lease_expires_at: float
    """The earliest that the lease can end. The work is told to stop one margin before."""
    renewal_count: int
    renewal_failure_count: int
    last_renewal_error: str | None
    """None again once a renewal succeeds."""
    authority_lost: bool
    authority_lost_at: float | None
    authority_lost_reason: HeartbeatAuthorityLossReason | None


class HeartbeatShell(ABC):
    def __init__(
        self,
        name: str,
        heartbeat: Heartbeat,
        now: Callable[[], float],
        deadline: Alarm,
        wake: Alarm,
    ) -> None:
        self.name = name
        self._heartbeat = heartbeat
        self._now = now
        self._deadline_alarm = deadline
        self._wake_alarm = wake
        self.pid = os.getpid()
        self._lock = threading.RLock()
        self.recorder: HoldRecorder | None = None

    @property
    def mission_id(self) -> str:
        """The name of what the lease protects."""
        return self.name

    @property
    def lease_id(self) -> str:
        """The id by which the store knows this hold."""
        return self._heartbeat.lease_id

    @property
    def fencing_token(self) -> int:
        """The token that came with the grant."""
        return self._heartbeat.fencing_token

    def give_up(self, message: str) -> None:
        """End renewal and call `on_authority_lost`, as if the lease were running out."""
        reason = HeartbeatAuthorityLossReason.HEARTBEAT_LEASE_EXPIRING
        self._step(self._heartbeat.lose, reason, message)

    def poll(self) -> None:
        """Act now on whatever is due, without waiting for its timer."""
        self._step(self._heartbeat.on_time)

    def remaining_ms(self) -> float:
        """How long the work may go on without another renewal; 0 unless the heartbeat runs."""
        deadline_ms = self._heartbeat.deadline_ms
        if deadline_ms == math.inf or os.getpid() != self.pid:
            return 0
        left_ms = deadline_ms - self._now()
        return left_ms if left_ms > 0 else 0

    def check(self) -> None:
        """Raise `ExecutionAuthorityLostError` if ownership cannot be proven.

        It reads the clock, so a late timer cannot fool it.
        """
        if self.remaining_ms() > 0:
            return
        forked = os.getpid() != self.pid  # a child cannot see its parent renew or release
        if not forked:
            self.poll()
        if self._heartbeat.loss:
            raise ExecutionAuthorityLostError(self._heartbeat.loss)
        if forked or not self._heartbeat.active:
            reason = HeartbeatAuthorityLossReason.EXECUTION_AUTHORITY_LOST
            message = "the lease is not held by this process"
            raise ExecutionAuthorityLostError(
                HeartbeatAuthorityLossInfo(reason, message, self._now())
            )

    def telemetry(self) -> HeartbeatTelemetry:
        """The counts of renewals and failures, the last error, and any loss."""
        with self._lock:
            heartbeat = self._heartbeat
            return HeartbeatTelemetry(
                heartbeat_active=heartbeat.active,
                heartbeat_interval_ms=heartbeat.timing.heartbeat_interval_ms,
                last_renewal_at=heartbeat.last_renewal_at,
                lease_expires_at=heartbeat.expires_at_ms,
                renewal_count=heartbeat.renewal_count,
                renewal_failure_count=heartbeat.failure_count,
                last_renewal_error=heartbeat.last_error,
                authority_lost=heartbeat.loss is not None,
                authority_lost_at=heartbeat.loss.at_ms if heartbeat.loss else None,
                authority_lost_reason=heartbeat.loss.reason if heartbeat.loss else None,
            )

    def _step(self, decide: Callable[..., Effect], *arguments: object) -> None:
        """Decide and set the timers under the lock; call other code outside it."""
        try:
            with self._lock:
                now, heartbeat = self._now(), self._heartbeat
                effect = decide(now, *arguments)
                self._deadline_alarm.set(heartbeat.deadline_ms, now)
                self._wake_alarm.set(heartbeat.wake_ms, now)
                if self.recorder:
                    self.recorder.heartbeat_stepped(now, heartbeat, effect)
            self._perform(effect)
        except BaseException:
            self._resume()
            raise

    def _resume(self) -> None:
        """Finish a step that a signal handler broke into. An attempt that it had not yet sent
        times out, like one that was lost."""
        with self._lock:
            now, heartbeat = self._now(), self._heartbeat
            if heartbeat.loss:
                heartbeat.stop()
            self._deadline_alarm.set(heartbeat.deadline_ms, now)
            self._wake_alarm.set(heartbeat.wake_ms, now)
        self._perform(heartbeat.loss)

    @abstractmethod
    def _perform(self, effect: Effect) -> None:
        """Also withdraw any request that is no longer waited for. A loss may come twice."""
