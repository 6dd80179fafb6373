"""Fenced leases, a loop supervisor and a turn lock, for threads and asyncio."""

from leaseproof.beating import HeartbeatTelemetry
from leaseproof.clock import now_ms
from leaseproof.errors import (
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
from leaseproof.events import Observer, log_events, observe
from leaseproof.heartbeat import ExecutionHeartbeat, ExecutionHeartbeatDeps
from leaseproof.hold import Hold
from leaseproof.lease import Lease
from leaseproof.safety import UnsafeTimingError
from leaseproof.stores.base import LeaseStore
from leaseproof.stores.connect import connect
from leaseproof.stores.requests import LeaseStatus
from leaseproof.supervisor.attendance import Loop, LoopAttendance
from leaseproof.supervisor.beats import (
    LoopError,
    LoopSupervisorOptions,
    SupervisorBeatSummary,
    run_loop_supervisor,
    run_loop_supervisor_async,
    run_supervisor_beat,
    run_supervisor_beat_async,
)
from leaseproof.supervisor.registry import (
    LoopRegistryError,
    UnreadableLoop,
    add_loop,
    list_loops,
    read_loop,
    remove_loop,
    update_loop,
)
from leaseproof.supervisor.stamps import (
    ExecutorHeartbeat,
    loop_attendance,
    loop_executor_heartbeat_path,
    read_executor_heartbeat,
    stamp_executor_heartbeat,
)
from leaseproof.supervisor.timing import (
    DEFAULT_SUPERVISOR_INTERVAL_MS,
    DEFAULT_SUPERVISOR_LEASE_MS,
    DEFAULT_UNATTENDED_TICKS,
    TICK_TIMEOUT_FRACTION,
)
from leaseproof.timers import HeartbeatScheduler, HeartbeatTimer, default_heartbeat_scheduler
from leaseproof.timing import (
    HeartbeatTimingInput,
    ResolvedHeartbeatTiming,
    resolve_heartbeat_timing,
)
from leaseproof.timing_file import load_supervisor_timing, load_timing, load_turn_lock_timing
from leaseproof.timing_file.problems import TimingFileError
from leaseproof.turn_lock.lock import Turn, TurnLock
from leaseproof.turn_lock.policy import (
    StaleTurnLockSandboxProbeResult,
    StaleTurnLockSessionProbeResult,
)
from leaseproof.turn_lock.reconcile import (
    ReconcileStaleTurnLockOptions,
    ReconcileStaleTurnLockResult,
    ReleaseFence,
    reconcile_stale_turn_lock,
    reconcile_stale_turn_lock_async,
)
from leaseproof.turn_lock.timing import (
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
