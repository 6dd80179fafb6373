"""What is remembered of a hold that got a token, to compare it with its rivals."""

import math

from msgspec import Struct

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
    stopped: bool = False
    outlives_log: bool = False
    last_write: Moment | None = None
    """When the last accepted write was sent. If any write is stale, that one is."""
    freed: bool = False
    leased_until_ms: float = -math.inf
    """The store owed it the lease until then."""
    overdue_ms: float | None = None
    """Work after this exceeds `pause` or `stop`. None if the log does not tell."""
