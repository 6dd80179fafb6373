"""Supervisors that take turns at one loop: acquire its lease, tick, stamp, release and rest.

Each owner is one supervisor's try at the loop in one beat, again and again. A supervisor whose
overdue tick runs on beside its next beat is two owners, and so is one that has stopped waiting for
a stamp that lands later.

A tick includes any thread that it gave up waiting for. The runtime keeps the lease for that thread
for up to lease - tick_timeout, which is longer than `stop` wherever no two ticks can overlap.
"""

from enum import Enum, auto
from typing import ClassVar, NamedTuple

from leaseproof_model import (
    Clock,
    Due,
    Span,
    action,
    close_call,
    deadline,
    has_passed,
    invariant,
    require,
    tag,
    witness,
)
from leaseproof_model.protocols import lease
from leaseproof_model.protocols.lease import GONE, Abandoned, Call, Contender, Holder


class Bounds(NamedTuple):
    """The timings, in real milliseconds."""

    interval: Span
    tick: Span
    """From sending the acquire to the tick's deadline. It is also each request's timeout."""
    patience: Span
    """From sending the acquire until the reply to the release is no longer awaited."""
    expiry: Span
    reserve: Span
    """For how long the store keeps a loop for the supervisor that has just ticked it."""
    fresh: Span
    """From a stamp until it reads as too old."""
    early: float
    """For how long a stamp can read as being from the future."""
    pause: float
    stop: float
    latency: float
    notice: float
    """The bound within which a loop that nobody ticks must read unattended."""


class Phase(Enum):
    IDLE = auto()
    ASKING = auto()
    TICKING = auto()
    STOPPING = auto()
    STAMPING = auto()
    """One request stamps, releases and reserves."""
    RELEASING = auto()
    AWAITING_OTHERS = auto()
    RESTING = auto()


class Runner(lease.Caller):
    phase: Phase = Phase.IDLE
    age: Clock = 0  # since the acquire left
    since: Clock = 0  # since the phase began


class Supervisor(lease.RemoteLease[Runner]):
    timings = ("expiry", "bounds")
    runner: ClassVar[type[Runner]] = Runner

    reserved_for: Runner | None = None
    stamped: bool = False
    stamp_age: Clock = 0
    untended: Clock = 0  # since a tick last ended

    def __init__(
        self,
        owners: int,
        bounds: Bounds,
        *,
        other_loops: bool = False,
        writes: bool = False,
        stamps: bool = False,
    ) -> None:
        super().__init__(bounds.expiry, writes=writes)
        self.owners = self.runner.named(lease.owner_names(owners))
        self.bounds = bounds
        self.other_loops = other_loops
        self.stamps = stamps

    # ---- A supervisor's timers and replies

    @action
    def begin_beat(self, o: Runner) -> str:
        require(o.phase is Phase.IDLE)
        o.phase, o.call, o.age, o.since = Phase.ASKING, Call.SENT, 0, 0
        return "begins a beat, and asks for the lease"

    @action
    def hear_grant(self, o: Runner) -> str:
        require(o.phase is Phase.ASKING and o.call is Call.ACCEPTED)
        if self._is_overdue(o):
            return self._walk_away(o, "hears of the grant too late to tick")
        o.phase, o.call = Phase.TICKING, Call.NONE
        return f"starts a tick with token {o.token}"

    @action
    def hear_refusal(self, o: Runner) -> str:
        require(o.phase is Phase.ASKING and o.call is Call.REFUSED)
        self._end_shift(o)
        return "hears that the loop is taken"

    @action
    def hear_error(self, o: Runner) -> str:
        require(o.phase is Phase.ASKING and o.call is Call.FAILED)
        return self._walk_away(o, "hears of the error")

    @action
    def time_out(self, o: Runner) -> str:
        require(o.phase is Phase.ASKING and o.age >= self.bounds.tick.earliest)
        return self._walk_away(o, "gets no reply before the tick's deadline")

    @action
    def abort(self, o: Runner) -> str:
        require(o.phase is Phase.TICKING and o.age >= self.bounds.tick.earliest)
        o.phase, o.since = Phase.STOPPING, 0
        return "tells its overdue tick to stop"

    @action
    def hear_release(self, o: Runner) -> str:
        require(self._is_releasing(o) and o.call is not Call.SENT)
        self._end_shift(o)
        return "hears the reply to its release"

    @action
    def lose_patience(self, o: Runner) -> str:
        require(self._is_releasing(o) and o.age >= self.bounds.patience.earliest)
        self._end_shift(o)
        return "stops waiting for the reply to its release"

    # ---- The tick

    @action
    def tick_succeeds(self, o: Runner) -> str:
        require(o.phase is Phase.TICKING)
        return self._end_tick(o, Phase.STAMPING, "ends its tick, and sends a stamp and a release")

    @action
    def tick_fails(self, o: Runner) -> str:
        require(o.phase is Phase.TICKING)
        return self._end_tick(o, Phase.RELEASING, "sees its tick fail, and sends a release")

    @action
    def tick_stops(self, o: Runner) -> str:
        require(o.phase is Phase.STOPPING)
        self.untended = 0
        return self._walk_away(o, "sees its overdue tick stop")

    @action
    def crash(self, o: Runner) -> str:
        require(o.phase is not Phase.IDLE)
        self._end_shift(o)
        return "crashes"

    # ---- The store and the network

    @action(by="store")
    def land(self, o: Runner) -> str:
        require(o.call is Call.SENT)
        return self._land_acquire(o) if o.phase is Phase.ASKING else self._land_release(o)

    @action(by="store")
    def land_renewal(self, o: Runner) -> str:
        require(o.phase is Phase.STOPPING and self.holder is o)
        self.lease_age = 0
        return f"renews the lease for the overdue tick of {o}"

    @action(by="store")
    def end_reservation(self) -> str:
        require(self.reserved_for is not None and self.lease_age >= self.bounds.reserve.earliest)
        self.reserved_for = None
        return "the loop is open to every supervisor again"

    @action(by="store")
    def answer_with_error(self, o: Runner) -> str:
        require(o.call in (Call.SENT, Call.ACCEPTED, Call.REFUSED))
        self._abandon_call(o)
        o.call = Call.FAILED
        if o.phase is Phase.ASKING:
            o.token = 0
        return f"answers {o} with an error"

    # ---- What must happen in time

    @deadline("time_out")
    def acquire_ends(self, o: Runner) -> Due:
        asking = o.phase is Phase.ASKING
        return (o.age, self.bounds.tick.latest + self.bounds.pause) if asking else None

    @deadline("abort", "tick_succeeds")
    def tick_ends(self, o: Runner) -> Due:
        ticking = o.phase is Phase.TICKING
        return (o.age, self.bounds.tick.latest + self.bounds.pause) if ticking else None

    @deadline("tick_stops")
    def work_stops(self, o: Runner) -> Due:
        return (o.since, self.bounds.stop) if o.phase is Phase.STOPPING else None

    @deadline("end_reservation")
    def reservation_ends(self) -> Due:
        return None if self.reserved_for is None else (self.lease_age, self.bounds.reserve.latest)

    # ---- What is claimed

    @invariant
    def no_double_tick(self, a: Runner, b: Runner) -> bool:
        return not (self._is_working(a) and self._is_working(b))

    @witness
    def rival_is_refused(self, a: Runner, b: Runner) -> bool:
        return self._is_working(a) and b.call is Call.REFUSED

    @witness
    def tick_overruns(self, o: Runner) -> bool:
        return self._is_working(o) and o.age >= self.bounds.tick.earliest

    @witness
    def stale_stamp_meets_new_holder(self, a: Runner, b: Runner) -> bool:
        return a.phase is Phase.STAMPING and a.call is Call.SENT and self.holder is b

    @witness
    def may_read_attended(self) -> bool:
        return self.stamped and self.stamp_age <= self.bounds.fresh.latest

    @witness
    def may_read_unattended(self) -> bool:
        return not self.stamped or self.stamp_is_old() or self.stamp_age < self.bounds.early

    @close_call
    def stamp_is_old(self) -> bool:
        return self.stamped and self.stamp_age > self.bounds.fresh.earliest

    @invariant
    def honest_attendance(self) -> bool:
        return not (self.may_read_attended() and self.untended > self.bounds.notice)

    # ---- The steps, in detail

    def _is_working(self, o: Runner) -> bool:
        return o.phase in (Phase.TICKING, Phase.STOPPING)

    def _is_releasing(self, o: Runner) -> bool:
        return o.phase in (Phase.STAMPING, Phase.RELEASING)

    def _is_overdue(self, o: Runner) -> bool:
        return has_passed(self, o.age, self.bounds.tick)

    def _ends_too_late(self, o: Runner) -> bool:
        return self._is_overdue(o)

    def _end_tick(self, o: Runner, phase: Phase, story: str) -> str:
        self.untended = 0
        if self._ends_too_late(o):
            return self._walk_away(o, "sees its tick end after the deadline")
        o.phase, o.call, o.since = phase, Call.SENT, 0
        tag("sends_release", awaited=True)
        return story

    def _walk_away(self, o: Runner, story: str) -> str:
        """It sends a release, and does not wait for the reply."""
        self.abandoned = Abandoned.BY_ANY_HOLD
        self._end_shift(o)
        tag("sends_release", awaited=False)
        return f"{story}, and sends a release"

    def _abandon_call(self, o: Runner) -> None:
        if o.call is Call.SENT or o.phase is Phase.STOPPING:
            self.abandoned = Abandoned.BY_ANY_HOLD

    def _end_shift(self, o: Runner) -> None:
        self._abandon_call(o)
        if self.holder is o:
            self.holder = GONE
        o.phase, o.call, o.token, o.since = Phase.IDLE, Call.NONE, 0, 0

    def _try_acquire(self, o: Contender) -> bool:
        return self._is_free_for(o) and super()._try_acquire(o)  # a beat asks only once

    def _free_for(self, o: Runner, story: str) -> str:
        if o.phase is Phase.STAMPING and self.holder is o:
            tag("stamped")
            story = f"takes the stamp from {o}, and frees the lease"
            self._note_write(o.token)
            self.reserved_for, self.lease_age = o, 0
            if self.stamps:
                self.stamped, self.stamp_age = True, o.since
        return super()._free_for(o, story)

    def _is_free_for(self, holder: Holder) -> bool:
        # An ended hold may be of the supervisor for which the loop is reserved.
        return self.holder is None and (holder == GONE or self.reserved_for in (None, holder))

    def _grant(self, holder: Holder) -> None:
        super()._grant(holder)
        self.reserved_for = None
