"""Who last ticked a loop, and when: a file, or a remote store's record.

Without a `format` key a stamp has format 1.
"""

import json
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from leaseproof.errors import ExecutionOwnershipError
from leaseproof.lease.requests import DEFAULT_TIMEOUT_MS, LeaseStatus, Read
from leaseproof.passwords import redacted
from leaseproof.stores.base import LeaseStore
from leaseproof.supervisor.attendance import Loop, LoopAttendance, attendance
from leaseproof.supervisor.records import as_loop
from leaseproof.supervisor.root import (
    Root,
    lease_name,
    loop_folder,
    read_text,
    replace_text,
    while_locked,
)
from leaseproof.system.clock import wall_ms
from leaseproof.timing.heartbeat import epoch_ms
from leaseproof.timing.supervisor import (
    DEFAULT_TICK_PERIOD_MS,
    DEFAULT_UNATTENDED_TICKS,
    is_positive,
)

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MS = timedelta(milliseconds=1)
_LARGEST_STAMP = 64 * 1024
_WINDOW_KEYS = {"tickPeriodMs": "tick_period_ms", "unattendedTicks": "unattended_ticks"}


@dataclass(frozen=True)
class ExecutorHeartbeat:
    """A loop's stamp: who last ticked it successfully, and when."""

    at: str
    """In ISO 8601, with its time zone."""
    holder: str
    fencing_token: int
    tick_period_ms: float = field(default=DEFAULT_TICK_PERIOD_MS, repr=False)
    unattended_ticks: float = field(default=DEFAULT_UNATTENDED_TICKS, repr=False)
    """This and `tick_period_ms` are its supervisor's, so that a reader needs no timing file."""

    @classmethod
    def of(cls, at_ms: float, holder: str, fencing_token: int) -> ExecutorHeartbeat:
        """A stamp for a time in milliseconds since 1970."""
        at = (_EPOCH + math.floor(epoch_ms("a stamp's time", at_ms)) * _MS).isoformat(
            timespec="milliseconds"
        )
        return cls(at.replace("+00:00", "Z"), holder, fencing_token)

    @property
    def at_ms(self) -> float:
        """`at`, in milliseconds since 1970."""
        return (datetime.fromisoformat(self.at) - _EPOCH) / _MS

    def text(self) -> str:
        """The JSON that is stored."""
        fields = {"at": self.at, "holder": self.holder, "fencingToken": self.fencing_token}
        for key, name in _WINDOW_KEYS.items():
            if getattr(self, name) != getattr(ExecutorHeartbeat, name):
                fields[key] = getattr(self, name)
        return json.dumps(fields)


def loop_executor_heartbeat_path(root: Root, loop_id: str) -> Path:
    """The file that has the loop's stamp, unless its supervisors share a remote store."""
    return loop_folder(root, loop_id) / "executor.heartbeat"


def read_executor_heartbeat(
    root: Root,
    loop_id: str,
    *,
    store: LeaseStore | None = None,
    timeout_ms: float = DEFAULT_TIMEOUT_MS,
) -> ExecutorHeartbeat | None:
    """The loop's stamp, or None if it is missing or malformed. A time with no zone is malformed.

    Give the supervisors' `store`, if they have one. If that is silent for `timeout_ms`, it raises.
    """
    path = loop_executor_heartbeat_path(root, loop_id)
    kept = None
    if store and store.is_remote:
        request = Read(lease_name(loop_id), timeout_ms=timeout_ms)
        kept = store.host.drive(lambda: store.submit(request)).stamp or ""
    try:
        match json.loads(read_text(path, _LARGEST_STAMP) if kept is None else kept):
            case {"at": str(at), "holder": str(holder), "fencingToken": token, **rest}:
                window: dict[str, Any] = {
                    name: rest[key] for key, name in _WINDOW_KEYS.items() if key in rest
                }
                is_number = type(token) in (int, float) and abs(token) < math.inf
                has_window = all(map(is_positive, window.values()))
                if is_number and has_window and datetime.fromisoformat(at).tzinfo:
                    return ExecutorHeartbeat(at, holder, token, **window)
    except OSError, ValueError, RecursionError:
        pass
    return None


def write_stamp(root: Root, loop_id: str, stamp: ExecutorHeartbeat) -> None:
    """Call it under the store's lock. It is not synced: a lost stamp only reads unattended."""
    replace_text(loop_executor_heartbeat_path(root, loop_id), stamp.text(), durable=False)


def stamp_executor_heartbeat(
    root: Root, loop_id: str, *, holder: str, fencing_token: int, at: float | None = None
) -> None:
    """Record a tick that was made outside a supervisor.

    A token that the root's store granted must still be live. Any other must be at least the last
    stamp's. Otherwise it raises `ExecutionOwnershipError`.
    """
    stamp = ExecutorHeartbeat.of(wall_ms() if at is None else at, holder, fencing_token)

    def write(lease: LeaseStatus) -> None:
        if lease.token and fencing_token <= lease.token:
            current = lease.lease_id is not None and fencing_token == lease.token
        else:
            last = read_executor_heartbeat(root, loop_id)
            current = last is None or last.fencing_token <= fencing_token
        if not current:
            message = f"token {fencing_token} is too old to stamp the loop {loop_id!r}"
            raise ExecutionOwnershipError("STALE_EXECUTION_OWNER", message)
        write_stamp(root, loop_id, stamp)

    while_locked(root, loop_id, write)


def loop_attendance(
    root: Root,
    loop: Loop | Mapping[str, Any],
    env: Mapping[str, str] | None = None,
    now: float | None = None,
    k: float | None = None,
    *,
    store: LeaseStore | None = None,
    timeout_ms: float = DEFAULT_TIMEOUT_MS,
) -> LoopAttendance:
    """Whether an eligible loop was ticked within `k` of its periods. It needs no supervisor.

    Where the loop has no period, or no `k` is given, it takes those that its stamp records.
    """
    if k is not None and k != 0 and not is_positive(k):
        raise ValueError(f"k must be a number of zero or more, not {redacted(repr(k))}")
    loop = as_loop(loop)
    before = wall_ms() if now is None else epoch_ms("now", now)
    stamp = read_executor_heartbeat(root, loop.id, store=store, timeout_ms=timeout_ms)
    after = wall_ms() if now is None else now
    stamped_at = stamp.at_ms if stamp else None
    # The stamp was read at some time in between. A pause here must raise no alarm.
    read_at = min(max(before, stamped_at or before), after)
    if k is None:
        k = stamp.unattended_ticks if stamp else DEFAULT_UNATTENDED_TICKS
    env = os.environ if env is None else env
    return attendance(loop, env, stamped_at, read_at, period_ms(loop, stamp), k)


def period_ms(loop: Loop, stamp: ExecutorHeartbeat | None) -> float:
    return loop.tick_ms or (stamp.tick_period_ms if stamp else DEFAULT_TICK_PERIOD_MS)
