"""Fenced leases, a loop supervisor and a turn lock, for threads and asyncio."""

# Each name loads on first use, so that a check never waits for asyncio.
lazy from .beating import HeartbeatTelemetry
lazy from .clock import now_ms
lazy from .errors import (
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
lazy from .events import Observer, log_events, observe
lazy from .heartbeat import ExecutionHeartbeat, ExecutionHeartbeatDeps
lazy from .hold import Hold
lazy from .lease import Lease
lazy from .safety import UnsafeTimingError
lazy from .stores.base import LeaseStore
lazy from .stores.connect import connect
lazy from .stores.requests import LeaseStatus
lazy from .supervisor.attendance import Loop, LoopAttendance
lazy from .supervisor.beats import (
    LoopError,
    LoopSupervisorOptions,
    SupervisorBeatSummary,
    run_loop_supervisor,
    run_loop_supervisor_async,
    run_supervisor_beat,
    run_supervisor_beat_async,
)
lazy from .supervisor.registry import (
    LoopRegistryError,
    UnreadableLoop,
    add_loop,
    list_loops,
    read_loop,
    remove_loop,
    update_loop,
)
lazy from .supervisor.stamps import (
    ExecutorHeartbeat,
    loop_attendance,
    loop_executor_heartbeat_path,
    read_executor_heartbeat,
    stamp_executor_heartbeat,
)
lazy from .supervisor.timing import (
    DEFAULT_SUPERVISOR_INTERVAL_MS,
    DEFAULT_SUPERVISOR_LEASE_MS,
    DEFAULT_UNATTENDED_TICKS,
    TICK_TIMEOUT_FRACTION,
)
lazy from .timers import HeartbeatScheduler, HeartbeatTimer, default_heartbeat_scheduler
lazy from .timing import (
    HeartbeatTimingInput,
    ResolvedHeartbeatTiming,
    resolve_heartbeat_timing,
)
lazy from .timing_file import load_supervisor_timing, load_timing, load_turn_lock_timing
lazy from .timing_file.problems import TimingFileError
lazy from .turn_lock.lock import Turn, TurnLock
lazy from .turn_lock.policy import (
    StaleTurnLockSandboxProbeResult,
    StaleTurnLockSessionProbeResult,
)
lazy from .turn_lock.reconcile import (
    ReconcileStaleTurnLockOptions,
    ReconcileStaleTurnLockResult,
    ReleaseFence,
    reconcile_stale_turn_lock,
    reconcile_stale_turn_lock_async,
)
lazy from .turn_lock.timing import (
    DEFAULT_STALE_TURN_LOCK_GRACE_MS,
    DEFAULT_TERMINAL_TURN_LOCK_GRACE_MS,
    DEFAULT_TURN_LOCK_TTL_MS,
    TurnLockTiming,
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
