"""A turn lock's timing and its defaults."""

from dataclasses import dataclass, field

from leaseproof.timing.heartbeat import ResolvedHeartbeatTiming, resolve_heartbeat_timing, whole_ms
from leaseproof.timing.safety import Assumed

DEFAULT_STALE_TURN_LOCK_GRACE_MS = 300_000
"""The default of `TurnLockTiming.grace_ms`."""
DEFAULT_TERMINAL_TURN_LOCK_GRACE_MS = 60_000
"""The default of `TurnLockTiming.terminal_grace_ms`."""
DEFAULT_TURN_LOCK_TTL_MS = 1_800_000
"""The default of `TurnLockTiming.ttl_ms`."""
DEFAULT_PROBE_TIMEOUT_MS = 10_000
_DEFAULT_GUARD = resolve_heartbeat_timing(30_000, pace="sent")


@dataclass(frozen=True, kw_only=True)
class TurnLockTiming:
    """A turn lock's timing. `load_turn_lock_timing` reads one from the timing file."""

    guard: ResolvedHeartbeatTiming | None = _DEFAULT_GUARD
    """The heartbeat that renews the lock. None makes it a plain TTL lock."""
    ttl_ms: int = DEFAULT_TURN_LOCK_TTL_MS
    """How long after its last renewal the lock frees itself."""
    grace_ms: int = DEFAULT_STALE_TURN_LOCK_GRACE_MS
    """How old a lock must be before it is released because its session cannot be reached."""
    terminal_grace_ms: int = DEFAULT_TERMINAL_TURN_LOCK_GRACE_MS
    """How old a lock must be before it is released because its session has ended."""
    turn_outlives_holder: bool = True
    """If so, a block that ends by an error or a cancellation leaves the lock to be reconciled."""
    probe_timeout_ms: int = DEFAULT_PROBE_TIMEOUT_MS
    """After this long with no answer, a probe has failed."""
    request_timeout_ms: int = 5000
    """For the requests that the guard does not time. A timing file raises it for a slow store."""
    assumed: Assumed | None = field(default=None, compare=False, repr=False)

    def __post_init__(self) -> None:
        whole_ms("ttl", self.ttl_ms, least=2)
        whole_ms("grace", self.grace_ms, least=0)
        whole_ms("terminal_grace", self.terminal_grace_ms, least=0)
        whole_ms("probe_timeout", self.probe_timeout_ms)
        whole_ms("request_timeout", self.request_timeout_ms)
        if not isinstance(self.turn_outlives_holder, bool):
            raise TypeError("turn_outlives_holder must be True or False")

    def require_safe(self) -> None:
        """Raise `UnsafeTimingError` unless the guard or the graces keep turns apart."""
        if not self.assumed:
            return
        kept_ms = max(self.ttl_ms, self.guard.lease_duration_ms if self.guard else 0)
        reason = self.assumed.early_release(kept_ms, self.grace_ms, self.terminal_grace_ms)
        if reason and self.guard and not self.turn_outlives_holder:
            reason = self.guard.overrun_under(self.assumed)
        self.assumed.refuse("turn_lock.no-two-turns", reason)
