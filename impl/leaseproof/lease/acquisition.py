"""The decisions of one acquisition: when to ask, when to ask again and when to give up.

Every attempt carries the same lease id, so one whose reply was lost does not refuse the next.
"""

import math
from dataclasses import dataclass

from leaseproof.errors import (
    ExecutionOwnershipError,
    LeaseHeldError,
    LeaseInDoubtError,
    UnsafeStoreError,
    is_denial,
)
from leaseproof.lease.heartbeat import Attempt
from leaseproof.timing.heartbeat import ResolvedHeartbeatTiming

_FIRST_POLL_MS = 5
_LONGEST_POLL_MS = 250
_ATTEMPTS_ON_A_FAILING_STORE = 3
_LAST_REPLY_GRACE_MS = 1000


@dataclass(slots=True)
class Won:
    token: int
    sent_ms: float


AcquisitionEffect = Attempt | Won | ExecutionOwnershipError | UnsafeStoreError | None


class Acquisition:
    def __init__(
        self, name: str, timing: ResolvedHeartbeatTiming, now: float, wait_ms: float
    ) -> None:
        self._name = name
        self._timing = timing
        self._wait_ends_ms = now + wait_ms
        # A silent store must not stretch a wait much; without a wait, it gets its attempts.
        grace_ms = min(timing.attempt_timeout_ms, _LAST_REPLY_GRACE_MS)
        self._gives_up_ms = self._wait_ends_ms + grace_ms if wait_ms else math.inf
        self._poll_ms = _FIRST_POLL_MS
        self._failures = 0
        self.attempt: Attempt | None = None
        self.wake_ms = now
        self.trouble: BaseException | None = None
        """Why the last attempt failed, unless the store answered it."""
        self.unanswered = 0
        """Attempts that may have been granted, which a release must then undo."""

    def stop(self) -> None:
        self.attempt = None
        self.wake_ms = math.inf

    def ask_again(self, now: float) -> None:
        self.attempt = None
        self.wake_ms = now

    def on_time(self, now: float) -> AcquisitionEffect:
        if now < self.wake_ms:
            return None
        if self.attempt:
            return self.on_error(now, self.attempt, TimeoutError("the store did not reply"))
        self.attempt = Attempt(now)
        self.unanswered += 1
        self.wake_ms = min(now + self._timing.attempt_timeout_ms, self._gives_up_ms)
        return self.attempt

    def on_granted(self, now: float, attempt: Attempt, token: int) -> AcquisitionEffect:
        if attempt is not self.attempt:
            return None
        if now >= attempt.sent_ms + self._timing.usable_ms:
            return self.on_error(now, attempt, TimeoutError("the grant came too late to use"))
        self.stop()
        return Won(token, attempt.sent_ms)

    def on_error(self, now: float, attempt: Attempt, error: BaseException) -> AcquisitionEffect:
        if attempt is not self.attempt:
            return None
        self.stop()
        if isinstance(error, UnsafeStoreError):
            return error
        if isinstance(error, LeaseInDoubtError):  # else one that tries once could never get it
            self._wait_ends_ms = max(self._wait_ends_ms, now + _LONGEST_POLL_MS)
            self._gives_up_ms = max(self._gives_up_ms, self._wait_ends_ms + _LAST_REPLY_GRACE_MS)
        wait_is_over = now >= self._wait_ends_ms
        self.trouble = None if isinstance(error, LeaseHeldError) else error
        if isinstance(error, LeaseHeldError):
            self.unanswered -= 1
            if wait_is_over:
                return error
        else:
            self._failures += 1
            tried_enough = wait_is_over and self._failures >= _ATTEMPTS_ON_A_FAILING_STORE
            if tried_enough or now >= self._gives_up_ms or is_denial(error):
                message = f"could not acquire the lease {self._name!r}: {error}"
                failure = ExecutionOwnershipError("LOCK_TIMEOUT", message)
                failure.__cause__ = error
                return failure
        self.wake_ms = now + min(self._poll_ms, self._timing.retry_interval_ms)
        if not wait_is_over:
            self.wake_ms = min(self.wake_ms, self._wait_ends_ms)
        self._poll_ms = min(2 * self._poll_ms, _LONGEST_POLL_MS)
        return None
