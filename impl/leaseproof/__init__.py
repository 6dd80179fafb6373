"""Fenced leases with a heartbeat, for threads and asyncio."""

from leaseproof.clock import now_ms
from leaseproof.errors import (
    ExecutionAuthorityLostError,
    ExecutionOwnershipError,
    HeartbeatAuthorityLossInfo,
    HeartbeatAuthorityLossReason,
    HeartbeatRenewalFailureKind,
    LeaseHeldError,
    StoreError,
    classify_heartbeat_renewal_error,
)
from leaseproof.heartbeat import ExecutionHeartbeat, ExecutionHeartbeatDeps, HeartbeatTelemetry
from leaseproof.hold import Hold, Lease
from leaseproof.stores.base import LeaseStore
from leaseproof.stores.connect import connect
from leaseproof.stores.requests import LeaseStatus
from leaseproof.timers import HeartbeatScheduler, HeartbeatTimer, default_heartbeat_scheduler
from leaseproof.timing import (
    HeartbeatTimingInput,
    ResolvedHeartbeatTiming,
    resolve_heartbeat_timing,
)
from leaseproof.timing_file import load_timing
from leaseproof.timing_file.problems import TimingFileError

__all__ = [
    "ExecutionAuthorityLostError",
    "ExecutionHeartbeat",
    "ExecutionHeartbeatDeps",
    "ExecutionOwnershipError",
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
    "LeaseStatus",
    "LeaseStore",
    "ResolvedHeartbeatTiming",
    "StoreError",
    "TimingFileError",
    "classify_heartbeat_renewal_error",
    "connect",
    "default_heartbeat_scheduler",
    "load_timing",
    "now_ms",
    "resolve_heartbeat_timing",
]
