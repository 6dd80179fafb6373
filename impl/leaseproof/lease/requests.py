"""What can be asked of a store. Each request is generic in what its reply carries."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from leaseproof.passwords import refuse_password
from leaseproof.timing.heartbeat import whole_ms

REVOKED = "(revoked)"
"""The lease id that stands in for a holder whose lease was revoked."""
MAX_NAME_BYTES = 1024
MAX_VALUE_BYTES = 1024 * 1024
DEFAULT_TIMEOUT_MS = 5000


def valid_text(what: str, text: str, least: int, most: int) -> str:
    if not isinstance(text, str):
        raise TypeError(f"{what} must be a str, not a {type(text).__name__}")
    size = len(text) if text.isascii() or len(text) > most else len(text.encode())
    if not least <= size <= most:
        raise ValueError(f"{what} must have from {least} to {most} bytes of UTF-8")
    return text


def new_lease_id() -> str:
    return f"{os.getpid()}-{os.urandom(12).hex()}"


def valid_name(name: str) -> str:
    if not (type(name) is str and name.isascii() and 0 < len(name) <= MAX_NAME_BYTES):
        valid_text("a lease's name", name, 1, MAX_NAME_BYTES)
    if "@" in name or "=" in name:
        refuse_password("a lease's name", name)
    return name


def _valid_fence(request: Renew | Write | Transact) -> None:
    """Else a token from the environment, still text, would fail the request's whole batch."""
    valid_name(request.name)
    if not isinstance(request.token, int):
        raise TypeError(f"a token must be an int, not a {type(request.token).__name__}")


@dataclass(frozen=True)
class LeaseStatus:
    """What a store knows of one name. `LeaseStore.read` returns it."""

    lease_id: str | None
    """The live holder, or None if the lease is free."""
    token: int
    """The highest token granted so far; 0 if none."""
    expires_in_ms: float
    """How long the lease has left; 0 if it is free."""
    value: str | None
    """What the last accepted fenced write stored."""
    age_ms: float | None = None
    """Since the grant, while the lease is live or its name is kept (see `Acquire`)."""
    stamp: str | None = None
    """What the last `Release` with a stamp left, on a remote store."""


@dataclass
class Request[T]:
    name: str
    timeout_ms: float = field(default=DEFAULT_TIMEOUT_MS, kw_only=True, compare=False, repr=False)
    """How long its sender waits. A store then gives up on the connection."""
    usable_ms: float = field(default=math.inf, kw_only=True, compare=False, repr=False)
    """How long after an acquire or renewal its sender counts on the lease."""

    def __post_init__(self) -> None:
        valid_name(self.name)


@dataclass
class Acquire(Request[int]):
    """Replies with the token. Asking again with the live holder's id renews its lease."""

    lease_id: str
    lease_ms: int
    keep_ms: int = 0
    """For this long after each renewal the name stays taken, even if the lease is dead."""
    breakable: bool = False
    """Whether `Break` may end the lease while it is live."""
    party: str | None = None
    """Who asks, for a name that a `Release` has reserved."""

    def __post_init__(self) -> None:
        valid_name(self.name)
        valid_text("a lease id", self.lease_id, 1, MAX_NAME_BYTES)
        whole_ms("lease_ms", self.lease_ms)


@dataclass
class Renew(Request[None]):
    lease_id: str
    token: int
    lease_ms: int

    def __post_init__(self) -> None:
        _valid_fence(self)
        whole_ms("lease_ms", self.lease_ms)


@dataclass
class Release(Request[bool]):
    """Replies whether it freed the lease. By id, since a lost grant's token is not known."""

    lease_id: str
    last_act: Callable[[], None] | None = None
    """Runs in the same step, and only if the lease is live. It must not raise."""
    reserve_for: str | None = None
    reserve_ms: int = 0
    """If the lease is live, only the party `reserve_for` can acquire it for this long."""
    stamp: str | None = None
    """A remote store, which can run no `last_act`, keeps this instead if the lease is live."""


@dataclass
class Break(Request[bool]):
    """Replies whether it freed the name: never for another token, nor under a live guard."""

    token: int


@dataclass
class Revoke(Request[bool]):
    """Replies whether `token` was live. Its holder can then neither renew nor write, but may be
    working until its deadline, so the name stays taken until the lease would have expired."""

    token: int


@dataclass
class WhileLocked[T](Request[T]):
    """Runs `act` while no other request can run. Only for a store on this host."""

    act: Callable[[LeaseStatus], T]


@dataclass
class Write(Request[None]):
    token: int
    value: str

    def __post_init__(self) -> None:
        _valid_fence(self)
        valid_text("a fenced value", self.value, 0, MAX_VALUE_BYTES)


@dataclass
class Transact(Request[Any]):
    """The user's own writes to a remote store, which land only while `token` is live."""

    token: int
    operations: object

    def __post_init__(self) -> None:
        _valid_fence(self)


@dataclass
class Read(Request[LeaseStatus]):
    keep_ms: int = 0
    """That of the name's acquires. A store that has lost data then shows a lock for so long."""


EXTENDING = Acquire, Renew
"""Those that make a lease last longer."""
FENCED = Write, Transact
