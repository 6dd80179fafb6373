from .beating import HeartbeatTelemetry
from .clock import now_ms
from .errors import (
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
from .events import Observer, log_events, observe
from .heartbeat import ExecutionHeartbeat, ExecutionHeartbeatDeps
from .hold import Hold
from .lease import Lease
from .safety import UnsafeTimingError
from .stores.base import LeaseStore
from .stores.connect import connect
from .stores.requests import LeaseStatus
from .supervisor.attendance import Loop, LoopAttendance
from .supervisor.beats import (
    LoopError,
    LoopSupervisorOptions,
    SupervisorBeatSummary,
    run_loop_supervisor,
    run_loop_supervisor_async,
    run_supervisor_beat,
    run_supervisor_beat_async,
)
from .supervisor.registry import (
    LoopRegistryError,
    UnreadableLoop,
    add_loop,
    list_loops,
    read_loop,
    remove_loop,
    update_loop,
)
from .supervisor.stamps import (
    ExecutorHeartbeat,
    loop_attendance,
    loop_executor_heartbeat_path,
    read_executor_heartbeat,
    stamp_executor_heartbeat,
)
from .supervisor.timing import (
    DEFAULT_SUPERVISOR_INTERVAL_MS,
    DEFAULT_SUPERVISOR_LEASE_MS,
    DEFAULT_UNATTENDED_TICKS,
    TICK_TIMEOUT_FRACTION,
)
from .timers import HeartbeatScheduler, HeartbeatTimer, default_heartbeat_scheduler
from .timing import (
    HeartbeatTimingInput,
    ResolvedHeartbeatTiming,
    resolve_heartbeat_timing,
)
from .timing_file import load_supervisor_timing, load_timing, load_turn_lock_timing
from .timing_file.problems import TimingFileError
from .turn_lock.lock import Turn, TurnLock
from .turn_lock.policy import (
    StaleTurnLockSandboxProbeResult,
    StaleTurnLockSessionProbeResult,
)
from .turn_lock.reconcile import (
    ReconcileStaleTurnLockOptions,
    ReconcileStaleTurnLockResult,
    ReleaseFence,
    reconcile_stale_turn_lock,
    reconcile_stale_turn_lock_async,
)
from .turn_lock.timing import (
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
