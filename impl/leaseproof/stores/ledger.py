"""The rules of a lease, for stores that run in the holder's process: a row and a time in, a row
and a reply out. A row outlives its lease, so that tokens grow across releases.
"""

from typing import Any, NamedTuple

from leaseproof.errors import ExecutionOwnershipError, LeaseHeldError
from leaseproof.stores.requests import Acquire, LeaseStatus, Release, Renew, Request, Write


class Row(NamedTuple):
    lease_id: str | None = None
    token: int = 0
    renewed_ms: float = 0
    expires_ms: float = 0
    value: str | None = None

    def is_live(self, now: float) -> bool:
        # The clock starts again at boot, so a lease from its future belongs to an earlier boot.
        return self.lease_id is not None and self.renewed_ms <= now < self.expires_ms

    def extended(self, now: float, lease_ms: int) -> "Row":
        return self._replace(renewed_ms=now, expires_ms=now + lease_ms)


def apply(request: Request[Any], row: Row, now: float) -> tuple[Row, object]:
    """The row after `request`, and its reply. A refusal is returned, not raised."""
    live = row.is_live(now)
    match request:
        case Acquire(lease_id=lease_id):
            if live and row.lease_id != lease_id:
                message = f"the lease {request.name!r} is held, with token {row.token}"
                return row, LeaseHeldError("MISSION_OWNED", message)
            if not live:
                row = row._replace(lease_id=lease_id, token=row.token + 1)
            return row.extended(now, request.lease_ms), row.token
        case Renew():
            if live and (row.lease_id, row.token) == (request.lease_id, request.token):
                return row.extended(now, request.lease_ms), None
            return row, _refusal(request, row, live)
        case Write():
            if live and row.token == request.token:
                return row._replace(value=request.value), None
            return row, _refusal(request, row, live)
        case Release():
            if row.lease_id == request.lease_id:
                return row._replace(lease_id=None), live
            return row, False
    if live:
        return row, LeaseStatus(row.lease_id, row.token, row.expires_ms - now, row.value)
    return row, LeaseStatus(None, row.token, 0, row.value)


def _refusal(request: Renew | Write, row: Row, live: bool) -> ExecutionOwnershipError:
    if live or request.token < row.token:
        code, why = "STALE_EXECUTION_OWNER", f"has passed to another holder, with token {row.token}"
    elif row.lease_id is None:
        code, why = "LEASE_NOT_FOUND", "is not held"
    else:
        code, why = "LEASE_EXPIRED", "has expired"
    return ExecutionOwnershipError(code, f"the lease {request.name!r} {why}")
