"""One lease, its store, and owners that acquire it, renew it, work and release it.

A request, its effect at the store and its reply are separate steps. A pause is an owner acting
late on a timer or reply. Drift is a timer that ends anywhere in its `Span`.
"""

from enum import Enum, auto
from typing import ClassVar, NamedTuple

from leaseproof_model import (
    Clock,
    Due,
    Span,
    Token,
    action,
    close_call,
    deadline,
    has_passed,
    invariant,
    lemma,
    require,
    tag,
    witness,
)
from leaseproof_model.protocols.lease import (
    GONE,
    Call,
    Contender,
    Holder,
    Lease,
    Stragglers,
    owner_names,
)


class Bounds(NamedTuple):
    """The timings, in real milliseconds."""

    interval: Span
    retry: Span
    attempt: Span
    give_up: Span
    """From sending the last confirmed request to the holder's deadline: lease - margin."""
    expiry: Span
    """From the store's grant or renewal to the lease's end."""
    pause: float
    stop: float
    latency: float
    outage: float
    skew: float
    takeover: float


class Flaw(Enum):
    NO_WATCHDOG = "no-watchdog"
    LATE_ABORT = "late-abort"
    DEADLINE_FROM_REPLY = "deadline-from-reply"
    RELEASE_BEFORE_STOP = "release-before-stop"
    SILENT_RENEWER = "silent-renewer"
    ORPHAN_RENEWER = "orphan-renewer"
    SINGLE_ATTEMPT = "single-attempt"
    CLIENT_CLOCK_EXPIRY = "client-clock-expiry"
    STORE_FORGETS = "store-forgets"


class Network(Enum):
    HOSTILE = auto()
    """Any request or reply may fail, be lost, or be delayed for ever."""
    TIMELY = auto()
    """The same, but a request that lands does so within the latency."""
    HEALTHY = auto()
    """Every round trip succeeds within the latency, except during one outage."""


class Hold(Enum):
    NONE = auto()
    ACQUIRING = auto()
    WAITING = auto()
    """Between two attempts to acquire."""
    RENEWING = auto()
    ENDING = auto()
    """The heartbeat is over, and the release waits for the work."""
    RELEASING = auto()


class Work(Enum):
    NONE = auto()
    RUNNING = auto()
    STOPPING = auto()


class Outage(Enum):
    AHEAD = auto()
    ON = auto()
    OVER = auto()


class Owner(Contender):
    hold: Hold = Hold.NONE
    work: Work = Work.NONE
    call: Call = Call.NONE
    retrying: bool = False
    token: Token = 0
    asked: Clock = 0  # since the last request left, or since the wait for the next one began
    age: Clock = 0  # since the last confirmed request left
    told: Clock = 0  # since the work was told to stop


class Heartbeat(Lease):
    timings: ClassVar[tuple[str, ...]] = ("expiry", "bounds")

    outage: Outage = Outage.AHEAD
    outage_age: Clock = 0

    # What only the claims look at.
    falsely_lost: bool = False
    deserted: bool = False  # the lease is held, and its work is over
    deserted_age: Clock = 0

    def __init__(
        self,
        owners: int,
        bounds: Bounds,
        network: Network,
        *,
        pace: str,
        flaws: frozenset[Flaw] = frozenset(),
        writes: bool = False,
        max_hold: bool = True,
        fold_retries: bool = False,
        nameless_rivals: bool = False,
        littered: bool = False,
    ) -> None:
        """`fold_retries` lets a retry come at any later time, so that one step stands for a run of
        failed ones. That only adds behaviours, and makes the cost independent of their number.

        `nameless_rivals` lets others take a free lease, extend it and release it at any time, as
        requests from ended holds do. That is all that any number of rivals can do to an owner.

        `littered` has abandoned requests in the network from the start. That only adds behaviours,
        and saves the cost of noting the first one, but its timelines could not be replayed.
        """
        skew = bounds.skew if Flaw.CLIENT_CLOCK_EXPIRY in flaws else 0
        expiry = Span(bounds.expiry.earliest - skew, bounds.expiry.latest + skew)
        super().__init__(expiry, writes=writes)
        self.owners = Owner.named(owner_names(owners))
        self.bounds = bounds
        self.network = network
        self.pace = pace
        self.flaws = flaws
        self.max_hold = max_hold
        self.nameless_rivals = nameless_rivals
        self.littered = littered
        self.fold_retries = fold_retries and Flaw.LATE_ABORT not in flaws
        self.has_outage = network is Network.HEALTHY and bounds.outage != 0
        self.waits_out_failures = bool(flaws & {Flaw.LATE_ABORT, Flaw.SINGLE_ATTEMPT})

    def workers(self) -> list[str]:
        return [repr(o) for o in self.owners if o.work is not Work.NONE]

    # ---- An owner's timers and replies

    @action
    def acquire(self, o: Owner) -> str:
        require(o.hold in (Hold.NONE, Hold.WAITING))
        o.hold = Hold.ACQUIRING
        self._send(o)
        return "asks for the lease"

    @action
    def hear_grant(self, o: Owner) -> str:
        require(o.hold is Hold.ACQUIRING and o.call is Call.ACCEPTED)
        if Flaw.DEADLINE_FROM_REPLY not in self.flaws and self._is_past_margin(o.asked):
            return self._fail(o, "hears of the grant too late to use it")
        story = f"starts work with token {o.token}"
        o.hold, o.work = Hold.RENEWING, Work.RUNNING
        self._confirm(o)
        return story + self._wait(o)

    @action
    def give_up(self, o: Owner) -> str:
        require(self._watchdog_runs(o) and o.age >= self.bounds.give_up.earliest)
        return self._lose(o, "reaches its deadline")

    @action
    def renew(self, o: Owner) -> str:
        require(o.hold is Hold.RENEWING and o.call is Call.NONE)
        require(o.asked >= self._next_wait(o).earliest)
        if self._is_past_margin(o.age):
            return self._lose(o, "finds its deadline past")
        return self._send_renewal(o)

    @action
    def hear_renewal(self, o: Owner) -> str:
        require(o.hold is Hold.RENEWING and o.call is Call.ACCEPTED)
        if self._settles_too_late(o):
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
        if not self._is_doomed_acquire(o):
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
        o.work = Work.NONE
        self._desert(o)
        if o.hold is Hold.RELEASING:
            return "has stopped"
        self._send_release(o)
        return "has stopped, and sends a release"

    @action
    def withdraw(self, o: Owner) -> str:
        require(o.hold in (Hold.ACQUIRING, Hold.WAITING))
        self._desert(o)
        self._send_release(o)
        return "stops asking, and sends a release"

    @action
    def leave(self, o: Owner) -> str:
        require(o.hold is Hold.RELEASING and o.work is Work.NONE)
        self._end_hold(o)
        return "is done"

    @action
    def crash(self, o: Owner) -> str:
        require(o.hold is not Hold.NONE)
        o.work = Work.NONE
        self._end_hold(o)
        return "crashes"

    @action
    def work_dies(self, o: Owner) -> str:
        require(o.work is not Work.NONE)
        o.work = Work.NONE
        self._desert(o)
        if o.hold is Hold.ENDING:
            self._end_hold(o)
        return "its work dies, and its process lives on"

    @action(when=lambda model: model.max_hold)
    def reach_max_hold(self, o: Owner) -> str:
        require(o.hold is Hold.RENEWING)
        return self._tell_to_stop(o, "reaches its maximum hold")

    @action(when=lambda model: model.max_hold)
    def leave_work_behind(self, o: Owner) -> str:
        """The block ends, say by a cancellation, while a thread works on. The release waits for
        `finish`: until the thread is seen to stop, or for the whole of `stop`."""
        require(o.hold is Hold.RENEWING and o.work is Work.RUNNING)
        return self._tell_to_stop(o, "leaves its block while a thread works on")

    @action(when=lambda model: model.writes)
    def send_write(self, o: Owner) -> str:
        require(o.work is not Work.NONE and self.write == 0)
        self.write = o.token
        return f"sends a write with token {o.token}"

    # ---- The store

    @action(by="store")
    def land(self, o: Owner) -> str:
        require(o.call is Call.SENT)
        if o.hold is Hold.RELEASING:
            o.call = Call.ACCEPTED
            if self.holder is not o:
                return f"ignores the release from {o}"
            self._free()
            return f"frees the lease at the request of {o}"
        if self.network is Network.TIMELY:
            require(o.asked <= self.bounds.latency)
        if o.hold is Hold.RENEWING:
            renewed = self._try_renewal(o)
            o.call = Call.ACCEPTED if renewed else Call.REFUSED
            return f"{'renews the lease for' if renewed else 'refuses the renewal from'} {o}"
        if not self._try_acquire(o):
            o.call = Call.REFUSED
            return f"refuses {o}"
        o.call, o.token = Call.ACCEPTED, self.token
        return f"grants the lease to {o}, with token {self.token}"

    @action(by="store", when=lambda model: Flaw.STORE_FORGETS in model.flaws)
    def forget(self) -> str:
        self._free()
        self.token = 0
        return "restarts, and forgets the lease and the token counter"

    # ---- The network

    @action(by="store", when=lambda model: model.has_outage)
    def begin_outage(self) -> str:
        require(self.outage is Outage.AHEAD)
        self.outage, self.outage_age = Outage.ON, 0
        return "an outage begins"

    @action(by="store", when=lambda model: model.has_outage)
    def end_outage(self) -> str:
        require(self.outage is Outage.ON)
        self.outage = Outage.OVER
        return "the outage ends"

    @action(by="store", when=lambda model: model.has_outage)
    def drop(self, o: Owner) -> str:
        """Elsewhere no step is needed: a lost message is one that never arrives."""
        self._require_fault(o)
        story = f"the {'request from' if o.call is Call.SENT else 'reply to'} {o} is lost"
        o.call = Call.LOST
        return story

    @action(by="store", when=lambda model: model.has_outage or model.network is not Network.HEALTHY)
    def answer_with_error(self, o: Owner) -> str:
        self._require_fault(o)
        o.call = Call.FAILED
        return f"answers {o} with an error"

    @action(by="store")
    def land_late(self, o: Owner) -> str:
        """An acquire. A late renewal can do no more than that: extend the hold's live lease."""
        require(o.hold is not Hold.NONE)
        require(self.littered or self.stragglers is not Stragglers.NONE)
        self._require_timely()
        require(self._try_acquire(o))
        return f"accepts an abandoned request from {o}, with token {self.token}"

    def land_orphan_acquire(self) -> str:
        story = super().land_orphan_acquire()
        if self.deserted and self.nameless_rivals:
            # A rival's lease is not deserted. Each rival is the owner in a run of its own.
            self.deserted = self.stragglers is Stragglers.FROM_ANY_HOLD and self.either()
        return story

    # ---- What must happen in time

    @deadline("give_up")
    def watchdog_fires(self, o: Owner) -> Due:
        if self._watchdog_runs(o):
            return o.age, self.bounds.give_up.latest + self.bounds.pause
        return None

    @deadline("time_out")
    def attempt_ends(self, o: Owner) -> Due:
        if self._attempt_timer_runs(o):
            return o.asked, self.bounds.attempt.latest + self.bounds.pause
        return None

    @deadline("renew")
    def renewal_leaves(self, o: Owner) -> Due:
        if o.hold is Hold.RENEWING and o.call is Call.NONE and not self._is_folding(o):
            return o.asked, self._next_wait(o).latest + self.bounds.pause
        return None

    @deadline("finish")
    def work_stops(self, o: Owner) -> Due:
        return (o.told, self.bounds.stop) if o.work is Work.STOPPING else None

    @deadline("hear_grant", "hear_renewal", "hear_refusal", "hear_error")
    def reply_is_heard(self, o: Owner) -> Due:
        healthy = self.network is Network.HEALTHY and self._awaits_reply(o)
        if healthy and o.call not in (Call.SENT, Call.LOST) and not self._is_doomed_acquire(o):
            return o.asked, self.bounds.latency + self.bounds.pause
        return None

    @deadline("land")
    def request_lands(self, o: Owner) -> Due:
        if self.network is Network.HEALTHY and self._awaits_reply(o) and o.call is Call.SENT:
            return o.asked, self.bounds.latency
        return None

    @deadline("end_outage")
    def outage_ends(self) -> Due:
        on = self.has_outage and self.outage is Outage.ON
        return (self.outage_age, self.bounds.outage) if on else None

    # ---- What is claimed

    @invariant
    def no_two_live_owners(self, a: Owner, b: Owner) -> bool:
        return a.work is Work.NONE or b.work is Work.NONE

    @witness
    def rival_is_refused(self, a: Owner, b: Owner) -> bool:
        return a.work is Work.RUNNING and b.hold is Hold.ACQUIRING and b.call is Call.REFUSED

    @witness
    def owner_is_stopping(self, o: Owner) -> bool:
        return o.work is Work.STOPPING

    @invariant
    def no_false_loss(self) -> bool:
        return not self.falsely_lost

    @witness
    def lease_is_renewed(self, o: Owner) -> bool:
        return o.work is Work.RUNNING and o.call is Call.ACCEPTED

    @witness
    def outage_hits_a_renewal(self, o: Owner) -> bool:
        return o.work is Work.RUNNING and o.call is Call.LOST

    @close_call
    def nearly_lost(self, o: Owner) -> bool:
        if o.work is not Work.RUNNING:
            return False
        if o.hold is Hold.RENEWING and o.age >= self.bounds.give_up.earliest:
            return True
        return self.holder is o and self.lease_age >= self.expiry.earliest

    @invariant
    def takeover(self) -> bool:
        return not self.deserted_too_long()

    @close_call
    def deserted_too_long(self) -> bool:
        return self.deserted and self.deserted_age > self.bounds.takeover

    @witness
    def work_died_in_a_living_process(self, o: Owner) -> bool:
        return self.deserted and self.holder is o and o.hold is Hold.RENEWING

    # ---- Why the claims hold for all timings

    @lemma
    def worker_holds_the_lease(self, o: Owner) -> bool:
        return o.work is Work.NONE or (self.holder is o and self.lease_age <= o.age)

    @lemma
    def work_is_watched(self, o: Owner) -> bool:
        if o.work is Work.STOPPING:
            told_by = self.bounds.give_up.latest + self.bounds.pause
            return o.hold is Hold.ENDING and o.age - o.told <= told_by
        return o.work is Work.NONE or o.hold is Hold.RENEWING

    @lemma
    def fresh_reply_is_true(self, o: Owner) -> bool:
        if self._awaits_reply(o) and o.call is Call.ACCEPTED and o.asked < self.expiry.earliest:
            return self.holder is o and self.lease_age <= o.asked
        return True

    @lemma
    def requests_follow_confirmations(self, o: Owner) -> bool:
        return o.hold is not Hold.RENEWING or o.asked <= o.age

    # ---- An owner's steps, in detail

    def _awaits_reply(self, o: Owner) -> bool:
        return o.hold in (Hold.ACQUIRING, Hold.RENEWING) and o.call is not Call.NONE

    def _attempt_timer_runs(self, o: Owner) -> bool:
        unwatched = Flaw.NO_WATCHDOG in self.flaws and o.hold is Hold.RENEWING
        return self._awaits_reply(o) and not unwatched and not self._is_doomed_acquire(o)

    def _is_doomed_acquire(self, o: Owner) -> bool:
        """No claim depends on when it fails, so it is not timed."""
        return o.hold is Hold.ACQUIRING and o.call in (Call.REFUSED, Call.FAILED, Call.LOST)

    def _watchdog_runs(self, o: Owner) -> bool:
        if o.hold is not Hold.RENEWING or Flaw.LATE_ABORT in self.flaws:
            return False
        return Flaw.NO_WATCHDOG not in self.flaws or o.call is Call.NONE

    def _is_past_margin(self, since_sent: float) -> bool:
        return has_passed(self, since_sent, self.bounds.give_up)

    def _settles_too_late(self, o: Owner) -> bool:
        return Flaw.LATE_ABORT not in self.flaws and self._is_past_margin(o.age)

    def _is_folding(self, o: Owner) -> bool:
        return self.fold_retries and o.retrying

    def _next_wait(self, o: Owner) -> Span:
        soon = o.retrying and not self.waits_out_failures
        return self.bounds.retry if soon else self.bounds.interval

    def _confirm(self, o: Owner) -> None:
        if Flaw.DEADLINE_FROM_REPLY in self.flaws:
            o.asked = 0
        o.age, o.call = o.asked, Call.NONE

    def _wait(self, o: Owner) -> str:
        """Wait for the next attempt, or make it in this same step if it is already due."""
        wait = self._next_wait(o)
        if self._is_folding(o):
            wait = Span(wait.earliest, float("inf"))
        if has_passed(self, o.asked, wait):
            if Flaw.LATE_ABORT in self.flaws and self._is_past_margin(o.age):
                return ", and " + self._lose(o, "finds its deadline past")
            return ", and " + self._send_renewal(o)
        return "; any retries fail too" if self._is_folding(o) else ""

    def _send_renewal(self, o: Owner) -> str:
        if o.work is Work.NONE and Flaw.ORPHAN_RENEWER not in self.flaws:
            self._end_hold(o)
            return "sees that its work has died"
        o.retrying = False
        self._send(o)
        tag("sends_renewal")
        return "sends a renewal"

    def _fail(self, o: Owner, story: str) -> str:
        self._abandon_call(o)
        if o.hold is Hold.ACQUIRING:
            o.hold, o.token = Hold.WAITING, 0
            return story
        if Flaw.SILENT_RENEWER in self.flaws:
            o.hold = Hold.ENDING
            return f"{story}, and stops renewing without telling the work"
        if self._settles_too_late(o):
            return self._lose(o, f"{story} and finds its deadline past")
        o.retrying = True
        if self.pace == "settled" or self.waits_out_failures:
            o.asked = 0
        return story + self._wait(o)

    def _lose(self, o: Owner, story: str) -> str:
        self._note_loss(o)
        return self._tell_to_stop(o, story)

    def _note_loss(self, o: Owner) -> None:
        if self.network is Network.HEALTHY and o.work is Work.RUNNING:
            self.falsely_lost = True

    def _tell_to_stop(self, o: Owner, story: str) -> str:
        if o.work is Work.NONE:
            self._end_hold(o)
            return story
        self._abandon_call(o)
        tag("stops_work")
        o.hold, o.work, o.told = Hold.ENDING, Work.STOPPING, 0
        if Flaw.RELEASE_BEFORE_STOP in self.flaws:
            self._send_release(o)
            return f"{story}, tells the work to stop, and sends a release at once"
        return f"{story}, and tells the work to stop"

    def _send(self, o: Owner) -> None:
        o.call, o.asked = Call.SENT, 0

    def _send_release(self, o: Owner) -> None:
        self._abandon_call(o)
        o.hold, o.token = Hold.RELEASING, 0
        self._send(o)

    def _abandon_call(self, o: Owner) -> None:
        if not self.littered and o.call is Call.SENT and self.stragglers is Stragglers.NONE:
            self.stragglers = Stragglers.FROM_LIVE_HOLDS
        o.call, o.retrying = Call.NONE, False

    def _end_hold(self, o: Owner) -> None:
        self._abandon_call(o)
        self._desert(o)
        o.hold, o.token = Hold.NONE, 0
        if not self.littered and self.stragglers is not Stragglers.NONE:
            self.stragglers = Stragglers.FROM_ANY_HOLD
        if self.holder is o:
            self.holder = GONE

    def _desert(self, o: Owner) -> None:
        if self.network is Network.TIMELY and self.holder is o and not self.deserted:
            self.deserted, self.deserted_age = True, 0

    # ---- The store's and the network's steps, in detail

    def _try_renewal(self, o: Owner) -> bool:
        return self._try_extension(o, o.token)

    def _grant(self, holder: Holder) -> None:
        super()._grant(holder)
        if self.network is Network.TIMELY and not self._is_wanted_by(holder):
            self.deserted, self.deserted_age = True, 0

    def _lapse(self) -> None:
        if self.network is Network.HEALTHY and isinstance(self.holder, Owner):
            self._note_loss(self.holder)
        super()._lapse()

    def _is_wanted_by(self, holder: Holder) -> bool:
        if not isinstance(holder, Owner):
            return False
        return holder.hold in (Hold.ACQUIRING, Hold.WAITING) or holder.work is not Work.NONE

    def _free(self) -> None:
        super()._free()
        self.deserted = False

    def _require_fault(self, o: Owner) -> None:
        require(self._awaits_reply(o) and o.call in (Call.SENT, Call.ACCEPTED, Call.REFUSED))
        if self.network is Network.HEALTHY:
            require(self.outage is Outage.ON)
            require(self._is_doomed_acquire(o) or o.asked <= self.bounds.latency)
        if o.hold is Hold.ACQUIRING:
            o.token = 0

    def _has_orphans(self) -> bool:
        return self.littered or self.nameless_rivals or super()._has_orphans()

    def _require_timely(self) -> None:
        # An abandoned request left before its hold's work ended.
        if self.network is Network.TIMELY and self.deserted:
            require(self.deserted_age <= self.bounds.latency)
