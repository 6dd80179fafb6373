"""The rules of a lease, for every store: a row and a time in, a row and a reply out.

A row outlives its lease, so that tokens grow across releases.
"""

from typing import Any, NamedTuple

from leaseproof.errors import ExecutionOwnershipError, LeaseHeldError
from leaseproof.lease.requests import (
    REVOKED,
    Acquire,
    Break,
    LeaseStatus,
    Release,
    Renew,
    Request,
    Revoke,
    Transact,
    WhileLocked,
    Write,
)


class Row(NamedTuple):
    lease_id: str | None = None
    token: int = 0
    renewed_ms: float = 0
    expires_ms: float = 0
    value: str | None = None
    granted_ms: float = 0
    keep_ms: int = 0
    kept_for: str | None = None
    breakable: bool = False

    def is_live(self, now: float) -> bool:
        # The clock starts again at boot, so a lease from its future belongs to an earlier boot.
        return self.lease_id is not None and self.renewed_ms <= now < self.expires_ms

    def is_kept(self, now: float) -> bool:
        return bool(self.keep_ms) and _since(self.renewed_ms, now) < self.keep_ms

    def is_taken(self, now: float) -> bool:
        return self.lease_id is not None and (self.is_live(now) or self.is_kept(now))

    def extended(self, now: float, lease_ms: int) -> Row:
        return Row(self.lease_id, self.token, now, now + lease_ms, *self[4:])

    def freed(self) -> Row:
        return Row(token=self.token, value=self.value)

    def status(self, now: float) -> LeaseStatus:
        age_ms = _since(self.granted_ms, now) if self.is_taken(now) else None
        if self.is_live(now):
            return LeaseStatus(self.lease_id, self.token, self.expires_ms - now, self.value, age_ms)
        return LeaseStatus(None, self.token, 0, self.value, age_ms)


def _since(then: float, now: float) -> float:
    """At least this long has passed, even if `then` was in an earlier boot."""
    return now - then if then <= now else now


def apply(request: Request[Any], row: Row, now: float) -> tuple[Row, object]:
    """The row after `request`, and its reply. A refusal is returned, not raised."""
    live = row.is_live(now)
    match request:
        case Acquire():
            return _acquire(request, row, now)
        case Renew():
            if live and (row.lease_id, row.token) == (request.lease_id, request.token):
                return row.extended(now, request.lease_ms), None
            return row, _refusal(request, row, live)
        case Write():
            if live and row.token == request.token:
                return row._replace(value=request.value), None
            return row, _refusal(request, row, live)
        case Transact():
            if live and row.token == request.token:
                return row._replace(), None
            return row, _refusal(request, row, live)
        case Release():
            return _release(request, row, now)
        case Break():
            if row.is_taken(now) and row.token == request.token and (row.breakable or not live):
                return row.freed(), True
            return row, False
        case Revoke():
            if live and row.token == request.token and row.lease_id != REVOKED:
                return row._replace(lease_id=REVOKED, token=row.token + 1), True
            return row, False
        case WhileLocked():
            try:
                return row, request.act(row.status(now))
            except Exception as error:  # the other requests of its batch stand
                return row, error
    return row, row.status(now)


def _acquire(request: Acquire, row: Row, now: float) -> tuple[Row, object]:
    if row.is_live(now) and row.lease_id == request.lease_id:
        return row.extended(now, request.lease_ms), row.token
    if row.is_taken(now) or (row.is_kept(now) and row.kept_for != request.party):
        message = f"the lease {request.name!r} is held, with token {row.token}"
        return row, LeaseHeldError("MISSION_OWNED", message)
    token, keep_ms, expires_ms = row.token + 1, request.keep_ms, now + request.lease_ms
    granted = Row(
        request.lease_id, token, now, expires_ms, row.value, now, keep_ms, None, request.breakable
    )
    return granted, token


def _release(request: Release, row: Row, now: float) -> tuple[Row, bool]:
    if row.lease_id != request.lease_id:
        return row, False
    if not row.is_live(now):
        return row.freed(), row.is_kept(now)
    if request.last_act:
        request.last_act()
    freed, party = row.freed(), request.reserve_for
    if request.reserve_ms:
        freed = freed._replace(renewed_ms=now, keep_ms=request.reserve_ms, kept_for=party)
    return freed, True


def _refusal(request: Renew | Write | Transact, row: Row, live: bool) -> ExecutionOwnershipError:
    if live or request.token < row.token:
        code, why = "STALE_EXECUTION_OWNER", f"has passed to another holder, with token {row.token}"
    elif row.lease_id is None:
        code, why = "LEASE_NOT_FOUND", "is not held"
    else:
        code, why = "LEASE_EXPIRED", "has expired"
    return ExecutionOwnershipError(code, f"the lease {request.name!r} {why}")
