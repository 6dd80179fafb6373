"""Fenced leases, a loop supervisor and a turn lock, for threads and asyncio."""

# Each name loads on first use, so that a check never waits for asyncio.
lazy from leaseproof.errors import (
    ExecutionAuthorityLostError,
    ExecutionOwnershipError,
    HeartbeatAuthorityLossInfo,
    HeartbeatAuthorityLossReason,
    HeartbeatRenewalFailureKind,
    LeaseHeldError,
    LeaseInDoubtError,
    StoreError,
    UnsafeStoreError,
    classify_heartbeat_renewal_error,
)
lazy from leaseproof.events.observers import Observer, log_events, observe
lazy from leaseproof.lease.execution_heartbeat import ExecutionHeartbeat, ExecutionHeartbeatDeps
lazy from leaseproof.lease.hold import Hold
lazy from leaseproof.lease.lease import Lease
lazy from leaseproof.lease.requests import LeaseStatus
lazy from leaseproof.lease.shell import HeartbeatTelemetry
lazy from leaseproof.stores.base import LeaseStore
lazy from leaseproof.stores.connect import connect
lazy from leaseproof.supervisor.attendance import Loop, LoopAttendance
lazy from leaseproof.supervisor.beats import (
    LoopError,
    LoopSupervisorOptions,
    SupervisorBeatSummary,
    run_loop_supervisor,
    run_loop_supervisor_async,
    run_supervisor_beat,
    run_supervisor_beat_async,
)
lazy from leaseproof.supervisor.registry import (
    LoopRegistryError,
    UnreadableLoop,
    add_loop,
    list_loops,
    read_loop,
    remove_loop,
    update_loop,
)
lazy from leaseproof.supervisor.stamps import (
    ExecutorHeartbeat,
    loop_attendance,
    loop_executor_heartbeat_path,
    read_executor_heartbeat,
    stamp_executor_heartbeat,
)
lazy from leaseproof.system.clock import now_ms
lazy from leaseproof.system.timers import (
    HeartbeatScheduler,
    HeartbeatTimer,
    default_heartbeat_scheduler,
)
lazy from leaseproof.timing.file import load_supervisor_timing, load_timing, load_turn_lock_timing
lazy from leaseproof.timing.file.problems import TimingFileError
lazy from leaseproof.timing.heartbeat import (
    HeartbeatTimingInput,
    ResolvedHeartbeatTiming,
    resolve_heartbeat_timing,
)
lazy from leaseproof.timing.safety import UnsafeTimingError
lazy from leaseproof.timing.supervisor import (
    DEFAULT_SUPERVISOR_INTERVAL_MS,
    DEFAULT_SUPERVISOR_LEASE_MS,
    DEFAULT_UNATTENDED_TICKS,
    TICK_TIMEOUT_FRACTION,
)
lazy from leaseproof.timing.turn_lock import (
    DEFAULT_STALE_TURN_LOCK_GRACE_MS,
    DEFAULT_TERMINAL_TURN_LOCK_GRACE_MS,
    DEFAULT_TURN_LOCK_TTL_MS,
    TurnLockTiming,
)
lazy from leaseproof.turn_lock.lock import Turn, TurnLock
lazy from leaseproof.turn_lock.policy import (
    StaleTurnLockSandboxProbeResult,
    StaleTurnLockSessionProbeResult,
)
lazy from leaseproof.turn_lock.reconcile import (
    ReconcileStaleTurnLockOptions,
    ReconcileStaleTurnLockResult,
    ReleaseFence,
    reconcile_stale_turn_lock,
    reconcile_stale_turn_lock_async,
)

__all__ = [
    "DEFAULT_STALE_TURN_LOCK_GRACE_MS",
    "DEFAULT_SUPERVISOR_INTERVAL_MS",
    "DEFAULT_SUPERVISOR_LEASE_MS",
    "DEFAULT_TERMINAL_TURN_LOCK_GRACE_MS",
    "DEFAULT_TURN_LOCK_TTL_MS",
    "DEFAULT_UNATTENDED_TICKS",
    "TICK_TIMEOUT_FRACTION",
    "ExecutionAuthorityLostError",
    "ExecutionHeartbeat",
    "ExecutionHeartbeatDeps",
    "ExecutionOwnershipError",
    "ExecutorHeartbeat",
    "HeartbeatAuthorityLossInfo",
    "HeartbeatAuthorityLossReason",
    "HeartbeatRenewalFailureKind",
    "HeartbeatScheduler",
    "HeartbeatTelemetry",
    "HeartbeatTimer",
    "HeartbeatTimingInput",
    "Hold",
    "Lease",
    "LeaseHeldError",
    "LeaseInDoubtError",
    "LeaseStatus",
    "LeaseStore",
    "Loop",
    "LoopAttendance",
    "LoopError",
    "LoopRegistryError",
    "LoopSupervisorOptions",
    "Observer",
    "ReconcileStaleTurnLockOptions",
    "ReconcileStaleTurnLockResult",
    "ReleaseFence",
    "ResolvedHeartbeatTiming",
    "StaleTurnLockSandboxProbeResult",
    "StaleTurnLockSessionProbeResult",
    "StoreError",
    "SupervisorBeatSummary",
    "TimingFileError",
    "Turn",
    "TurnLock",
    "TurnLockTiming",
    "UnreadableLoop",
    "UnsafeStoreError",
    "UnsafeTimingError",
    "add_loop",
    "classify_heartbeat_renewal_error",
    "connect",
    "default_heartbeat_scheduler",
    "list_loops",
    "load_supervisor_timing",
    "load_timing",
    "load_turn_lock_timing",
    "log_events",
    "loop_attendance",
    "loop_executor_heartbeat_path",
    "now_ms",
    "observe",
    "read_executor_heartbeat",
    "read_loop",
    "reconcile_stale_turn_lock",
    "reconcile_stale_turn_lock_async",
    "remove_loop",
    "resolve_heartbeat_timing",
    "run_loop_supervisor",
    "run_loop_supervisor_async",
    "run_supervisor_beat",
    "run_supervisor_beat_async",
    "stamp_executor_heartbeat",
    "update_loop",
]
