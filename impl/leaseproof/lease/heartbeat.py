"""The heartbeat's decisions. Time and replies come in, effects go out, and nothing else happens.

An active heartbeat is either waiting for its next attempt or has one attempt in flight, and
`wake_ms` is when that ends. Apart from both runs `deadline_ms`: the lease's end less the margin.
Every event looks at the deadline first. One that has stopped or lost its lease never starts again.
"""

import math
from dataclasses import dataclass

from leaseproof.errors import (
    ExecutionOwnershipError,
    HeartbeatAuthorityLossInfo,
    HeartbeatRenewalFailureKind,
    classify_heartbeat_renewal_error,
    describe,
)
from leaseproof.errors import HeartbeatAuthorityLossReason as Reason
from leaseproof.timing.heartbeat import ResolvedHeartbeatTiming


@dataclass(eq=False, slots=True)
class Attempt:
    """The effect "send a renewal". Its reply comes back together with this very object."""

    sent_ms: float


Effect = Attempt | HeartbeatAuthorityLossInfo | None


class Heartbeat:
    def __init__(self, timing: ResolvedHeartbeatTiming, lease_id: str, fencing_token: int) -> None:
        self.timing = timing
        self.lease_id = lease_id
        self.fencing_token = fencing_token
        self.active = False
        self.ended = False
        self.attempt: Attempt | None = None
        self.wake_ms = math.inf
        self.deadline_ms = math.inf
        self.expires_at_ms: float = 0
        self.hold_ends_ms = math.inf
        self.last_renewal_at: float | None = None
        self.renewal_count = 0
        self.failure_count = 0
        self.last_error: str | None = None
        self.loss: HeartbeatAuthorityLossInfo | None = None

    def start(self, now: float, expires_at_ms: float, max_hold_ms: float) -> None:
        self.hold_ends_ms = now + max_hold_ms
        self._extend(now, expires_at_ms)
        granted_ms = self.expires_at_ms - self.timing.lease_duration_ms
        self.wake_ms = granted_ms + self.timing.heartbeat_interval_ms
        self.active = True

    def stop(self) -> None:
        self.active = False
        self.ended = True
        self.attempt = None
        self.wake_ms = self.deadline_ms = math.inf

    def on_time(self, now: float) -> Effect:
        """Act on whatever is due."""
        if now >= self.deadline_ms:
            return self._run_out(now)
        if now < self.wake_ms:
            return None
        if self.attempt:
            silence = f"no reply within {self.timing.attempt_timeout_ms} ms"
            return self.on_error(now, self.attempt, TimeoutError(silence))
        self.attempt = Attempt(now)
        self.wake_ms = now + self.timing.attempt_timeout_ms
        return self.attempt

    def on_renewed(self, now: float, attempt: Attempt, expires_at_ms: float) -> Effect:
        if attempt is not self.attempt:
            return None
        if now >= self.deadline_ms:
            return self._run_out(now)
        self._extend(attempt.sent_ms, expires_at_ms)
        self.last_renewal_at = attempt.sent_ms
        self.renewal_count += 1
        self.last_error = None
        return self._wait(now, attempt, self.timing.heartbeat_interval_ms)

    def on_error(self, now: float, attempt: Attempt, error: BaseException) -> Effect:
        if attempt is not self.attempt:
            return None
        kind = classify_heartbeat_renewal_error(error)
        if kind is HeartbeatRenewalFailureKind.DEFINITE_OWNERSHIP_LOSS:
            assert isinstance(error, ExecutionOwnershipError)
            return self.lose(
                now,
                Reason.EXECUTION_AUTHORITY_LOST,
                f"the store refused to renew the lease: {error}",
                lease_id=self.lease_id,
                fencing_token=self.fencing_token,
                error_code=error.code,
            )
        self.failure_count += 1
        self.last_error = describe(error)
        if self.expires_at_ms - now <= self.timing.renewal_safety_margin_ms:
            return self.lose(
                now,
                Reason.HEARTBEAT_RENEWAL_FAILED,
                f"a renewal failed inside the safety margin: {self.last_error}",
                remaining_ms=self.expires_at_ms - now,
                last_error=self.last_error,
            )
        return self._wait(now, attempt, self.timing.retry_interval_ms)

    def lose(self, now: float, reason: Reason, message: str, **detail: object) -> Effect:
        if not self.active:
            return None
        self.loss = HeartbeatAuthorityLossInfo(reason, message, now, detail)
        self.stop()
        return self.loss

    def _extend(self, sent_ms: float, expires_at_ms: float) -> None:
        # The store counts from some moment after `sent_ms`, so counting from there is safe.
        self.expires_at_ms = min(sent_ms + self.timing.lease_duration_ms, expires_at_ms)
        give_up_ms = self.expires_at_ms - self.timing.renewal_safety_margin_ms
        self.deadline_ms = min(give_up_ms, self.hold_ends_ms)

    def _wait(self, now: float, settled: Attempt, wait_ms: int) -> Effect:
        self.attempt = None
        self.wake_ms = (settled.sent_ms if self.timing.pace == "sent" else now) + wait_ms
        # An attempt that is already due leaves now: a timer would add one more pause.
        return self.on_time(now)

    def _run_out(self, now: float) -> Effect:
        if self.deadline_ms == self.hold_ends_ms:
            message = "the maximum hold is over"
        else:
            message = "no renewal was confirmed before the safety margin"
            message += f" (last error: {self.last_error})" if self.last_error else ""
        return self.lose(
            now,
            Reason.HEARTBEAT_LEASE_EXPIRING,
            message,
            remaining_ms=self.expires_at_ms - now,
            expires_at_ms=self.expires_at_ms,
        )
