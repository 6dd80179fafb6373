"""One lease, its store, and owners that acquire it, renew it, work and release it.

A request, its effect at the store and its reply are separate steps. Any of them may fail, or never
come. A pause is an owner acting late on a timer. Drift is a timer that ends anywhere in its `Span`.
"""

from enum import Enum, auto
from typing import ClassVar, NamedTuple

from leaseproof_model import Clock, Due, Span, action, deadline, has_passed, invariant, require, tag
from leaseproof_model.protocols.lease import GONE, Abandoned, Call, Caller, RemoteLease, owner_names


class Bounds(NamedTuple):
    """The timings, in real milliseconds."""

    interval: Span
    retry: Span
    attempt: Span
    give_up: Span  # from sending the last confirmed request to the deadline: lease - margin
    expiry: Span  # from the store's grant or renewal to the lease's end
    pause: float
    stop: float
    latency: float
    outage: float
    skew: float
    takeover: float


class Hold(Enum):
    NONE = auto()
    ACQUIRING = auto()
    WAITING = auto()  # between two attempts to acquire
    RENEWING = auto()
    ENDING = auto()  # the heartbeat is over, and the release waits for the work
    RELEASING = auto()


class Work(Enum):
    NONE = auto()
    RUNNING = auto()
    STOPPING = auto()


class Owner(Caller):
    hold: Hold = Hold.NONE
    work: Work = Work.NONE
    retrying: bool = False
    asked: Clock = 0  # since the last request left, or since the wait for the next one began
    age: Clock = 0  # since the last confirmed request left
    told: Clock = 0  # since the work was told to stop


class Heartbeat(RemoteLease[Owner]):
    timings: ClassVar[tuple[str, ...]] = ("expiry", "bounds")

    def __init__(self, owners: int, bounds: Bounds, *, pace: str, writes: bool = False) -> None:
        super().__init__(bounds.expiry, writes=writes)
        self.owners = Owner.named(owner_names(owners))
        self.bounds = bounds
        self.pace = pace

    # ---- An owner's timers and replies

    @action
    def acquire(self, o: Owner) -> str:
        require(o.hold in (Hold.NONE, Hold.WAITING))
        o.hold, o.call, o.asked = Hold.ACQUIRING, Call.SENT, 0
        return "asks for the lease"

    @action
    def hear_grant(self, o: Owner) -> str:
        require(o.hold is Hold.ACQUIRING and o.call is Call.ACCEPTED)
        if has_passed(self, o.asked, self.bounds.give_up):
            return self._fail(o, "hears of the grant too late to use it")
        return self._start_work(o)

    @action
    def give_up(self, o: Owner) -> str:
        require(self._watchdog_runs(o) and o.age >= self.bounds.give_up.earliest)
        return self._lose(o, "reaches its deadline")

    @action
    def renew(self, o: Owner) -> str:
        require(o.hold is Hold.RENEWING and o.call is Call.NONE)
        require(o.asked >= self._next_wait(o).earliest)
        if self._is_past_deadline(o):
            return self._lose(o, "finds its deadline past")
        return self._send_renewal(o)

    @action
    def hear_renewal(self, o: Owner) -> str:
        require(o.hold is Hold.RENEWING and o.call is Call.ACCEPTED)
        if self._is_past_deadline(o):
            return self._lose(o, "hears of the renewal after its deadline")
        self._confirm(o)
        if self.pace == "settled":
            o.asked = 0
        return "hears that the lease is renewed" + self._wait(o)

    @action
    def hear_refusal(self, o: Owner) -> str:
        require(self._awaits_reply(o) and o.call is Call.REFUSED)
        if o.hold is Hold.ACQUIRING:
            return self._fail(o, "hears that the lease is taken")
        return self._lose(o, "hears that the renewal was refused")

    @action
    def time_out(self, o: Owner) -> str:
        require(self._attempt_timer_runs(o) and o.asked >= self.bounds.attempt.earliest)
        return self._fail(o, "gets no reply in time")

    @action
    def hear_error(self, o: Owner) -> str:
        require(self._awaits_reply(o) and o.call is Call.FAILED)
        return self._fail(o, "hears of the error")

    # ---- The work, and the end of a hold

    @action
    def finish(self, o: Owner) -> str:
        require(o.work is not Work.NONE)
        self._release(o)
        return "has stopped, and sends a release"

    @action
    def withdraw(self, o: Owner) -> str:
        require(o.hold in (Hold.ACQUIRING, Hold.WAITING))
        self._release(o)
        return "stops asking, and sends a release"

    @action
    def leave(self, o: Owner) -> str:
        require(o.hold is Hold.RELEASING and o.work is Work.NONE)
        self._end_hold(o)
        return "is done"

    @action
    def crash(self, o: Owner) -> str:
        require(o.hold is not Hold.NONE)
        self._end_hold(o)
        return "crashes"

    @action
    def work_dies(self, o: Owner) -> str:
        require(o.work is not Work.NONE)
        self._end_work(o)
        if o.hold is Hold.ENDING:
            self._end_hold(o)
        return "its work dies, and its process lives on"

    @action
    def reach_max_hold(self, o: Owner) -> str:
        require(o.hold is Hold.RENEWING)
        return self._tell_to_stop(o, "reaches its maximum hold")

    @action
    def leave_work_behind(self, o: Owner) -> str:
        """The release waits until the thread is seen to stop, or for the whole of `stop`."""
        require(o.hold is Hold.RENEWING and o.work is Work.RUNNING)
        return self._tell_to_stop(o, "leaves its block while a thread works on")

    # ---- The store

    @action(by="store")
    def land(self, o: Owner) -> str:
        require(o.call is Call.SENT)
        if o.hold is Hold.RELEASING:
            return self._land_release(o)
        return self._land_renewal(o) if o.hold is Hold.RENEWING else self._land_acquire(o)

    @action(by="store")
    def answer_with_error(self, o: Owner) -> str:
        self._spoil_call(o, Call.FAILED)
        return f"answers {o} with an error"

    @action(by="store")
    def land_late(self, o: Owner) -> str:
        """An acquire. A late renewal can do no more than that: extend the hold's live lease."""
        require(o.hold is not Hold.NONE and self.abandoned is not Abandoned.NONE)
        require(self._try_acquire(o))
        return f"accepts an abandoned request from {o}, with token {self.token}"

    # ---- What must happen in time

    @deadline("give_up")
    def watchdog_fires(self, o: Owner) -> Due:
        b = self.bounds
        return (o.age, b.give_up.latest + b.pause) if self._watchdog_runs(o) else None

    @deadline("time_out")
    def attempt_ends(self, o: Owner) -> Due:
        b = self.bounds
        return (o.asked, b.attempt.latest + b.pause) if self._attempt_timer_runs(o) else None

    @deadline("renew")
    def renewal_leaves(self, o: Owner) -> Due:
        waiting = o.hold is Hold.RENEWING and o.call is Call.NONE
        return (o.asked, self._next_wait(o).latest + self.bounds.pause) if waiting else None

    @deadline("finish")
    def work_stops(self, o: Owner) -> Due:
        return (o.told, self.bounds.stop) if o.work is Work.STOPPING else None

    # ---- What is claimed

    @invariant
    def no_two_live_owners(self, a: Owner, b: Owner) -> bool:
        return a.work is Work.NONE or b.work is Work.NONE

    # ---- The steps, in detail

    def _is_working(self, o: Owner) -> bool:
        return o.work is not Work.NONE

    def _awaits_reply(self, o: Owner) -> bool:
        return o.hold in (Hold.ACQUIRING, Hold.RENEWING) and o.call is not Call.NONE

    def _attempt_timer_runs(self, o: Owner) -> bool:
        return self._awaits_reply(o)

    def _watchdog_runs(self, o: Owner) -> bool:
        return o.hold is Hold.RENEWING

    def _is_past_deadline(self, o: Owner) -> bool:
        return has_passed(self, o.age, self.bounds.give_up)

    def _sees_work_dead(self, o: Owner) -> bool:
        return o.work is Work.NONE

    def _next_wait(self, o: Owner) -> Span:
        return self.bounds.retry if o.retrying else self.bounds.interval

    def _start_work(self, o: Owner) -> str:
        o.hold, o.work = Hold.RENEWING, Work.RUNNING
        self._confirm(o)
        return f"starts work with token {o.token}" + self._wait(o)

    def _confirm(self, o: Owner) -> None:
        o.age, o.call = o.asked, Call.NONE

    def _wait(self, o: Owner) -> str:
        """Wait for the next attempt, or make it in this same step if it is already due."""
        is_due = has_passed(self, o.asked, self._next_wait(o))
        return ", and " + self._send_renewal(o) if is_due else ""

    def _send_renewal(self, o: Owner) -> str:
        if self._sees_work_dead(o):
            self._end_hold(o)
            return "sees that its work has died"
        o.call, o.asked, o.retrying = Call.SENT, 0, False
        tag("sends_renewal")
        return "sends a renewal"

    def _fail(self, o: Owner, story: str) -> str:
        self._abandon_call(o)
        if o.hold is Hold.ACQUIRING:
            o.hold, o.token = Hold.WAITING, 0
            return story
        if self._is_past_deadline(o):
            return self._lose(o, f"{story} and finds its deadline past")
        o.retrying = True
        if self.pace == "settled":
            o.asked = 0
        return story + self._wait(o)

    def _lose(self, o: Owner, story: str) -> str:
        return self._tell_to_stop(o, story)

    def _tell_to_stop(self, o: Owner, story: str) -> str:
        if o.work is Work.NONE:
            self._end_hold(o)
            return story
        self._abandon_call(o)
        o.hold, o.work, o.told = Hold.ENDING, Work.STOPPING, 0
        tag("stops_work")
        return f"{story}, and tells the work to stop"

    def _end_work(self, o: Owner) -> None:
        o.work = Work.NONE

    def _release(self, o: Owner) -> None:
        self._end_work(o)
        self._abandon_call(o)
        o.hold, o.token, o.call, o.asked = Hold.RELEASING, 0, Call.SENT, 0

    def _end_hold(self, o: Owner) -> None:
        self._end_work(o)
        self._abandon_call(o)
        o.hold, o.token = Hold.NONE, 0
        if self.abandoned is Abandoned.BY_LIVE_HOLDS:
            self.abandoned = Abandoned.BY_ANY_HOLD
        if self.holder is o:
            self.holder = GONE

    def _abandon_call(self, o: Owner) -> None:
        if self.abandoned is Abandoned.NONE and o.call is Call.SENT:
            self.abandoned = Abandoned.BY_LIVE_HOLDS
        o.call, o.retrying = Call.NONE, False

    def _spoil_call(self, o: Owner, outcome: Call) -> None:
        require(self._awaits_reply(o) and o.call in (Call.SENT, Call.ACCEPTED, Call.REFUSED))
        o.call = outcome
        if o.hold is Hold.ACQUIRING:
            o.token = 0
