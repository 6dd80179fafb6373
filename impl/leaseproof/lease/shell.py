"""What every shell around a `Beat` has: its lock, its two alarms, and what the work may ask."""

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
from leaseproof.lease.heartbeat import Beat, Effect
from leaseproof.lease.recorder import HoldTrail
from leaseproof.system.timers import Alarm


@dataclass(frozen=True)
class HeartbeatTelemetry:
    heartbeat_active: bool
    heartbeat_interval_ms: int
    last_renewal_at: float | None
    lease_expires_at: float
    renewal_count: int
    renewal_failure_count: int
    last_renewal_error: str | None
    authority_lost: bool
    authority_lost_at: float | None
    authority_lost_reason: HeartbeatAuthorityLossReason | None


class Beating(ABC):
    trail: HoldTrail | None = None
    """Set by a hold that is observed."""

    def __init__(
        self, name: str, beat: Beat, now: Callable[[], float], deadline: Alarm, wake: Alarm
    ) -> None:
        self._mission_id = name
        self._beat = beat
        self._now = now
        self._deadline_alarm = deadline
        self._wake_alarm = wake
        self._pid = os.getpid()
        self._lock = threading.RLock()

    @property
    def mission_id(self) -> str:
        return self._mission_id

    @property
    def lease_id(self) -> str:
        return self._beat.lease_id

    @property
    def fencing_token(self) -> int:
        return self._beat.fencing_token

    def give_up(self, message: str) -> None:
        """End renewal and call `on_authority_lost`, as if the lease were running out."""
        reason = HeartbeatAuthorityLossReason.HEARTBEAT_LEASE_EXPIRING
        self._step(lambda now: self._beat.lose(now, reason, message))

    def poll(self) -> None:
        """Act now on whatever is due, without waiting for its timer."""
        self._step(self._beat.on_time)

    def remaining_ms(self) -> float:
        """How long the work may go on without another renewal; 0 unless the heartbeat runs."""
        deadline_ms = self._beat.deadline_ms
        if deadline_ms == math.inf or os.getpid() != self._pid:
            return 0
        return max(0, deadline_ms - self._now())

    def check(self) -> None:
        """Raise if ownership cannot be proven. It reads the clock, so a late timer cannot lie."""
        if self.remaining_ms() > 0:
            return
        forked = os.getpid() != self._pid  # a child cannot see its parent renew or release
        if not forked:
            self.poll()
        if self._beat.loss:
            raise ExecutionAuthorityLostError(self._beat.loss)
        if forked or not self._beat.active:
            reason = HeartbeatAuthorityLossReason.EXECUTION_AUTHORITY_LOST
            message = "the lease is not held by this process"
            raise ExecutionAuthorityLostError(
                HeartbeatAuthorityLossInfo(reason, message, self._now())
            )

    def telemetry(self) -> HeartbeatTelemetry:
        with self._lock:
            beat = self._beat
            return HeartbeatTelemetry(
                heartbeat_active=beat.active,
                heartbeat_interval_ms=beat.timing.heartbeat_interval_ms,
                last_renewal_at=beat.last_renewal_at,
                lease_expires_at=beat.expires_at_ms,
                renewal_count=beat.renewal_count,
                renewal_failure_count=beat.failure_count,
                last_renewal_error=beat.last_error,
                authority_lost=beat.loss is not None,
                authority_lost_at=beat.loss.at_ms if beat.loss else None,
                authority_lost_reason=beat.loss.reason if beat.loss else None,
            )

    def _step(self, decide: Callable[..., Effect], *arguments: object) -> None:
        """Decide and set the timers under the lock; call other code outside it."""
        try:
            with self._lock:
                now, beat = self._now(), self._beat
                effect = decide(now, *arguments)
                self._deadline_alarm.set(beat.deadline_ms, now)
                self._wake_alarm.set(beat.wake_ms, now)
                if self.trail:
                    self.trail.beat_stepped(now, beat, effect)
            self._perform(effect)
        except BaseException:
            self._resume()
            raise

    def _resume(self) -> None:
        """Finish a step that a signal handler broke into. An attempt that it had not yet sent
        times out, like one that was lost."""
        with self._lock:
            now, beat = self._now(), self._beat
            if beat.loss:
                beat.stop()
            self._deadline_alarm.set(beat.deadline_ms, now)
            self._wake_alarm.set(beat.wake_ms, now)
        self._perform(beat.loss)

    @abstractmethod
    def _perform(self, effect: Effect) -> None:
        """Also withdraw any request that the beat no longer waits for. A loss may come twice."""
