"""The reconciliation policy over a lock that its turn renews with the heartbeat.

The heartbeat's lease is the guard. When it expires the lock stays taken, until its TTL or a forced
release. A holder that has lost its guard sends no release, since its turn may have outlived it.
"""

from enum import Enum, auto

from leaseproof_model import Due, action, deadline, invariant, lemma, require, tag, witness
from leaseproof_model.protocols.heartbeat import model as heartbeat
from leaseproof_model.protocols.heartbeat.model import Bounds, Heartbeat, Hold, Network, Owner, Work
from leaseproof_model.protocols.lease import GONE, Call, Holder
from leaseproof_model.protocols.turn_lock.model import Options, Policy, Stage, TurnPolicy


class Orphan(Enum):
    """A turn that has outlived its holder."""

    NONE = auto()
    LOCKED = auto()
    UNLOCKED = auto()


class GuardedTurnLock(TurnPolicy, Heartbeat):
    timings = ("expiry", "bounds", "policy")

    lapsed: bool = False
    orphan: Orphan = Orphan.NONE
    cruising: bool = False
    rival_overlaps: bool = False

    def __init__(
        self,
        owners: int,
        reconcilers: int,
        bounds: Bounds,
        policy: Policy,
        options: Options,
        *,
        pace: str,
        flaws: frozenset[heartbeat.Flaw] = frozenset(),
        fold: bool = True,
        cruise: bool = False,
        nameless_rivals: bool = False,
        littered: bool = False,
    ) -> None:
        """`cruise` lets two steps stand for any run of punctual renewals. That only adds
        behaviours, and makes the cost independent of how many fit into a turn or a grace.
        """
        network = Network.TIMELY if options.timing_recovery else Network.HOSTILE
        Heartbeat.__init__(
            self,
            owners,
            bounds,
            network,
            pace=pace,
            flaws=flaws,
            max_hold=False,
            fold_retries=fold,
            nameless_rivals=nameless_rivals,
            littered=littered,
        )
        self.cruise = cruise
        self.tokens_repeat = heartbeat.Flaw.STORE_FORGETS in flaws
        self.set_policy(reconcilers, policy, options)

    def workers(self) -> list[str]:
        orphaned = self.orphan is not Orphan.NONE
        return [*super().workers(), *["sandbox"] * orphaned, *["rival"] * self.rival_overlaps]

    @action(when=lambda model: model.cruise)
    def begin_cruise(self, o: Owner) -> str:
        require(o.hold is Hold.RENEWING and o.work is Work.RUNNING and o.call is Call.NONE)
        require(self.holder is o and not self.lapsed and not o.retrying and o.token == self.token)
        require(o.asked <= self.bounds.interval.earliest)
        o.hold, self.cruising = Hold.ENDING, True  # a phase with no timers
        return "renews on time, again and again"

    @action(when=lambda model: model.cruise)
    def end_cruise(self, o: Owner) -> str:
        require(self.cruising and self.holder is o)
        o.hold, o.asked, o.age = Hold.RENEWING, 0, 0
        self.cruising, self.lease_age = False, 0
        return "renews on time once more"

    @action(by="sandbox", when=lambda model: model.options.outlives)
    def orphan_ends(self) -> str:
        require(self.orphan is Orphan.LOCKED)
        self.orphan = Orphan.NONE
        self._end_turn()
        return "the turn that outlived its holder ends"

    @action(by="rival", when=lambda model: model.nameless_rivals)
    def barge_in(self, o: Owner) -> str:
        require(self.holder is None and (o.work is not Work.NONE or self.orphan is not Orphan.NONE))
        self._grant(GONE)
        self.rival_overlaps = True
        return f"locks the scope with token {self.token}, and starts a turn"

    @action(by="store")
    def reach_ttl(self) -> str:
        require(self.lapsed and self.lease_age >= self.policy.ttl.earliest)
        story = f"the lock of {self.holder} reaches its TTL"
        self._free()
        return story

    # ---- The heartbeat's steps that differ

    def finish(self, o: Owner) -> str:
        lost = self._is_past_margin(o.age) if o.hold is Hold.RENEWING else o.work is Work.STOPPING
        if o.work is Work.NONE or not lost or o.hold is Hold.RELEASING:
            return super().finish(o)
        story = "has stopped, and leaves the lock" + self._may_outlive(o)
        o.work = Work.NONE
        self._end_hold(o)
        return story

    def crash(self, o: Owner) -> str:
        story = self._may_outlive(o)
        return super().crash(o) + story

    def work_dies(self, o: Owner) -> str:
        story = self._may_outlive(o)
        return super().work_dies(o) + story

    def expire(self) -> str:
        return super().expire().replace("the lease", "the guard")

    def land_orphan_release(self) -> str:
        require(self.orphan is not Orphan.LOCKED)  # its holder sent none
        return super().land_orphan_release()

    def forget(self) -> str:
        require(not self.cruising)
        return super().forget()

    def lease_ends(self) -> Due:
        return None if self.cruise and self.cruising else super().lease_ends()

    @deadline("reach_ttl")
    def ttl_ends(self) -> Due:
        return (self.lease_age, self.policy.ttl.latest) if self.lapsed else None

    @deadline("crash", "end_cruise")
    def turn_ends(self, o: Owner) -> Due:
        if self.holder is o and self.stage is not Stage.OVER and self.orphan is not Orphan.LOCKED:
            return self.lock_age, self.policy.longest_turn
        return None

    @deadline("orphan_ends")
    def orphaned_turn_ends(self) -> Due:
        if self.options.outlives and self.orphan is Orphan.LOCKED:
            return self.lock_age, self.policy.longest_turn
        return None

    # ---- What is claimed

    @invariant
    def no_two_turns(self, a: Owner, b: Owner) -> bool:
        return a.work is Work.NONE or (b.work is Work.NONE and self.orphan is Orphan.NONE)

    @invariant
    def no_turn_beside_a_rival(self) -> bool:
        """The same claim, for one owner among nameless rivals."""
        return not self.rival_overlaps

    @witness
    def guard_has_lapsed(self) -> bool:
        return self.lapsed

    # ---- Why the claims hold for all timings

    @lemma
    def lapse_took_its_time(self) -> bool:
        if self.cruise and self.cruising and self.lapsed:
            return False
        return not self.lapsed or (
            self.holder is not None and self.lease_age >= self.expiry.earliest
        )

    @lemma
    def holder_has_a_hold(self, o: Owner) -> bool:
        if o.hold in (Hold.NONE, Hold.WAITING, Hold.ENDING) and o.call is not Call.NONE:
            return False
        return self.holder is not o or o.hold is not Hold.NONE

    @lemma
    def work_has_a_hold(self, o: Owner) -> bool:
        if o.work is Work.NONE:
            return o.hold is not Hold.ENDING
        return o.hold is (Hold.RENEWING if o.work is Work.RUNNING else Hold.ENDING)

    @lemma
    def no_turn_outlives_its_holder(self) -> bool:
        return self.orphan is Orphan.NONE

    @lemma
    def turn_holds_the_lock(self, o: Owner) -> bool:
        granted = o.hold is Hold.ACQUIRING and o.call is Call.ACCEPTED
        return self.holder is o or not (granted or o.work is not Work.NONE)

    @lemma
    def stage_follows_the_holder(self, o: Owner) -> bool:
        if self.holder is not o:
            return True
        if self.orphan is Orphan.LOCKED:
            return o.work is Work.NONE and o.hold is Hold.RENEWING
        return self._is_wanted_by(o) == (self.stage is not Stage.OVER)

    @lemma
    def orphan_holds_the_lock(self) -> bool:
        if self.orphan is Orphan.LOCKED:
            return self.options.outlives and self.stage is not Stage.OVER
        return self.holder != GONE or self.stage is Stage.OVER

    @lemma
    def no_orphan_is_unlocked(self) -> bool:
        return self.orphan is not Orphan.UNLOCKED

    @lemma
    def renewal_ended_with_the_turn(self) -> bool:
        if self.holder is None or not (self.stage is Stage.OVER or self.orphan is Orphan.LOCKED):
            return not self.deserted
        if not self.deserted or self.deserted_age - self.lease_age > self.bounds.latency:
            return False
        return self.stage is not Stage.OVER or self.stage_age <= self.deserted_age

    @lemma
    def requests_left_before_the_end(self, o: Owner) -> bool:
        renewing = o.hold is Hold.RENEWING and o.call is Call.SENT
        return not (renewing and self.holder is o and self.deserted) or self.deserted_age <= o.asked

    # ---- The steps, in detail

    def _is_guarded(self) -> bool:
        return not self.lapsed

    def _is_live(self) -> bool:
        return self.holder is not None and not self.lapsed

    def _wants_a_turn(self, holder: Holder) -> bool:
        return self._is_wanted_by(holder)

    def _may_outlive(self, o: Owner) -> str:
        if not (self.options.outlives and o.work is not Work.NONE and self.either()):
            return ""
        if self.holder is o:
            require(self.lock_age <= self.policy.longest_turn)
            self.orphan = Orphan.LOCKED
        elif self.orphan is Orphan.NONE:
            self.orphan = Orphan.UNLOCKED
        tag("turn_runs_on")
        return "; its turn runs on"

    def _desert(self, o: Owner) -> None:
        if self.holder is o:
            if self.cruise and self.cruising:
                self.cruising, self.lease_age = False, 0
            if self.orphan is not Orphan.LOCKED:
                self._end_turn()
        super()._desert(o)

    def _lapse(self) -> None:
        require(not (self.cruise and self.cruising))
        self.lapsed = True

    def _free(self) -> None:
        super()._free()
        self.lapsed = False
        if self.orphan is Orphan.LOCKED:
            self.orphan = Orphan.UNLOCKED
