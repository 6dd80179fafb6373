"""What is remembered of a hold, to compare it with its rivals."""

import math

from msgspec import Struct, field

from leaseproof_proofs.audit.findings import Evidence
from leaseproof_proofs.audit.schema import Step


class Moment(Struct, gc=False):
    at_ms: float
    wall_ms: float
    file: str
    line: int

    @classmethod
    def of(cls, event: Step) -> Moment:
        return cls(event.at_ms, event.wall_ms, event.file, event.line)

    def moved_to(self, at_ms: float) -> Moment:
        return Moment(at_ms, self.wall_ms + (at_ms - self.at_ms), self.file, self.line)

    def shows(self, what: str) -> Evidence:
        return Evidence(self.file, self.line, self.wall_ms, what)


class Grant(Struct, gc=False):
    token: int
    clock: str
    heard: Moment
    """The holder had the token by then."""
    asked_ms: float | None = None
    start: Moment | None = None
    end: Moment | None = None
    """The work ran at least until then."""
    surely_until: Moment | None = None
    """With no `stop`: the hold's own last event. After it, only its process is known to live."""
    last: Moment | None = None
    """Its release or, failing that, the last sign of its holder."""
    lease_ms: int = 0
    is_tick: bool = False
    stopped: bool = False
    has_ended: bool = False
    was_refused_early: bool = False
    """A renewal was refused while the lease was still owed, as after `leaseproof break`."""
    outlives_log: bool = False
    last_write: Moment | None = None
    """When the last accepted write was sent. If any write is stale, that one is."""
    freed: bool = False
    leased_until_ms: float = -math.inf
    """The store owed it the lease until then."""
    expires_ms: float = -math.inf
    """Unless it was released, it lasted at least until then."""
    overdue_ms: float | None = None
    """Work after this exceeds `pause` or `stop`. None if the log does not tell."""


class Refusals(Struct, gc=False):
    """The first and the last time that one hold was told that the lease is taken."""

    first_sent: Moment
    first: Moment
    last_sent: Moment
    last: Moment


class Unheard(Struct, gc=False):
    """One hold's acquires that got no answer. The store may have granted one all the same."""

    first: Moment
    last: Moment
    lease_ms: float
    freed: bool = False
    """Its release found the lease, so one was granted."""


class Contest(Struct):
    """All that is remembered of one lease."""

    grants: list[Grant] = field(default_factory=list)
    refusals: list[Refusals] = field(default_factory=list)
    unheard: list[Unheard] = field(default_factory=list)
    clocks: set[str] = field(default_factory=set)
