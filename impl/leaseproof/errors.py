"""The errors that stores and heartbeats raise, and which of them prove that a lease is gone."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

from leaseproof.passwords import redacted


class RedactedError(Exception):
    """An error that repeats what it was given, less any password."""

    def __init__(self, *args: object) -> None:
        super().__init__(*(redacted(each) if isinstance(each, str) else each for each in args))


class HeartbeatRenewalFailureKind(StrEnum):
    """What a failed renewal proves: that the lease is gone, or nothing, so that it is retried."""

    DEFINITE_OWNERSHIP_LOSS = "DEFINITE_OWNERSHIP_LOSS"
    TRANSIENT_RENEWAL_FAILURE = "TRANSIENT_RENEWAL_FAILURE"


class HeartbeatAuthorityLossReason(StrEnum):
    """Why a holder stopped counting on its lease."""

    EXECUTION_AUTHORITY_LOST = "EXECUTION_AUTHORITY_LOST"
    """The store refused a renewal, or this process no longer holds the lease."""
    HEARTBEAT_LEASE_EXPIRING = "HEARTBEAT_LEASE_EXPIRING"
    """The deadline came, or renewal was given up."""
    HEARTBEAT_RENEWAL_FAILED = "HEARTBEAT_RENEWAL_FAILED"
    """A renewal failed inside the safety margin."""


@dataclass(frozen=True)
class HeartbeatAuthorityLossInfo:
    """Why and when a lease was lost. `on_authority_lost` is given one."""

    reason: HeartbeatAuthorityLossReason
    message: str
    at_ms: float
    """On the heartbeat's clock, which by default is `now_ms`."""
    detail: Mapping[str, object] | None = None
    """Further facts, such as the store's `error_code` or the `last_error`."""


class ExecutionOwnershipError(Exception):
    """A store's answer that it did not do what was asked."""

    def __init__(self, code: str, message: str = "") -> None:
        super().__init__(code, message)
        self.code = code
        """`STALE_EXECUTION_OWNER`, `LEASE_NOT_FOUND` and `LEASE_EXPIRED` prove that the lease is
        gone. `MISSION_OWNED` and `LOCK_TIMEOUT` say that it could not be acquired."""
        self.message = message

    def __str__(self) -> str:
        return self.message or self.code


class LeaseHeldError(ExecutionOwnershipError):
    """Somebody else holds the lease. Its code is `MISSION_OWNED`."""


class LeaseInDoubtError(LeaseHeldError):
    """Probably nobody holds the lease, but only waiting can prove that. `hold` waits it out."""


class ExecutionAuthorityLostError(Exception):
    """The holder's own decision to stop, because it can no longer prove that it owns the lease."""

    code = "EXECUTION_AUTHORITY_LOST"

    def __init__(self, info: HeartbeatAuthorityLossInfo) -> None:
        super().__init__(info)
        self.info = info
        """The `HeartbeatAuthorityLossInfo`. Its `reason` and `detail` are attributes here too."""
        self.reason = info.reason
        self.detail = info.detail

    def __str__(self) -> str:
        return self.info.message


class MayLingerError(ChildProcessError):
    """A command's guardian died, so some of the command may be running. Do not release for it."""


class BadInputError(Exception):
    """A mistake in what a command was given. The message says how to repair it."""

    def as_json(self) -> dict[str, object]:
        return {"problem": str(self)}


class StoreError(RedactedError):
    """A store cannot be opened or read. It says nothing about who owns a lease."""


class UnsafeStoreError(StoreError):
    """As it is set up, the store cannot promise one owner at a time. Asking again is no use."""


def describe(error: BaseException) -> str:
    return redacted(str(error)) or type(error).__name__


# The servers' own words: libpq gives no code for an error of connecting.
_DENIALS = (
    "authentication (failed|required|is not enabled)",
    "permission denied|certificate verify failed",
    r"(database|role) \S+ does not exist|no such database|no password supplied",  # PostgreSQL
    r"no pg_hba\.conf entry|pg_hba\.conf rejects|not permitted to log in|no schema has been",
    "wrongpass|noauth|noperm|invalid (username-)?password|no permissions",  # Redis
    "without any password configured|already authenticated|db index is out of range",
    "user name is empty",  # etcd
    "readonly database",  # SQLite
)


def is_denial(error: BaseException | None) -> bool:
    """Whether the store turns this client away, as for a wrong password. Waiting cannot mend it."""
    return isinstance(error, StoreError) and bool(re.search("|".join(_DENIALS), str(error).lower()))


_DEFINITE_CODES = ("STALE_EXECUTION_OWNER", "LEASE_NOT_FOUND", "LEASE_EXPIRED")


def classify_heartbeat_renewal_error(error: object) -> HeartbeatRenewalFailureKind:
    """Whether an error from a renewal proves that the lease is gone.

    Only an `ExecutionOwnershipError` with the code `STALE_EXECUTION_OWNER`, `LEASE_NOT_FOUND` or
    `LEASE_EXPIRED` does. Anything else is retried while time remains.
    """
    if isinstance(error, ExecutionOwnershipError) and error.code in _DEFINITE_CODES:
        return HeartbeatRenewalFailureKind.DEFINITE_OWNERSHIP_LOSS
    return HeartbeatRenewalFailureKind.TRANSIENT_RENEWAL_FAILURE
