"""Why the turn lock's claims hold for all timings."""

from leaseproof_model import lemma
from leaseproof_model.protocols.heartbeat import lemmas as heartbeat
from leaseproof_model.protocols.heartbeat.model import Hold, Owner, Work
from leaseproof_model.protocols.heartbeat.networks import Timely, is_wanted_by
from leaseproof_model.protocols.lease import GONE, Call
from leaseproof_model.protocols.turn_lock.guarded import GuardedTurnLock, Orphan
from leaseproof_model.protocols.turn_lock.model import Reconciler, Stage, Step, TurnPolicy
from leaseproof_model.protocols.turn_lock.plain import Locker, PlainTurnLock

PLAIN_PROGRESS = ["holder_is_running", "lock_is_never_renewed"]
GUARDED_PROGRESS = [*heartbeat.PROGRESS, "holder_has_a_hold", "lapse_took_its_time"]
BY_GUARD = [*heartbeat.EXCLUSION, "no_turn_outlives_its_holder"]
BY_GRACES = [
    "turn_holds_the_lock",
    "turns_have_locks",
    "judged_lock_is_no_newer",
    "graces_have_really_passed",
    "only_dead_turns_are_released",
    "sandbox_came_up_in_time",
    "session_is_asked_once_it_is_up",
]
RECOVERY = [
    "turns_have_locks",
    "turn_died_after_its_grant",
    "judged_lock_is_no_newer",
    "late_reconciler_will_release",
]
_STAGES = ["work_has_a_hold", "stage_follows_the_holder", "orphan_holds_the_lock"]
GUARDED_BY_GRACES = [*BY_GRACES, *_STAGES, "no_orphan_is_unlocked"]
GUARDED_RECOVERY = [
    *RECOVERY,
    *_STAGES,
    "renewal_ended_with_the_turn",
    "requests_left_before_the_end",
]


class PolicyLemmas(TurnPolicy):
    @lemma
    def live_verdict_ends_it(self, r: Reconciler) -> bool:
        return not r.heard_live

    @lemma
    def judged_lock_is_no_newer(self, r: Reconciler) -> bool:
        return r.step is Step.READ_LOCK or r.judged <= self.token

    @lemma
    def graces_have_really_passed(self, r: Reconciler) -> bool:
        if not self._judges_this_lock(r):
            return True
        if r.past_grace and self.lock_age < self.policy.grace.earliest:
            return False
        return not r.past_terminal_grace or self.lock_age >= self.policy.terminal_grace.earliest

    @lemma
    def only_dead_turns_are_released(self, r: Reconciler) -> bool:
        return (
            not (r.step is Step.RELEASE and self._judges_this_lock(r)) or self.stage is Stage.OVER
        )

    @lemma
    def sandbox_came_up_in_time(self) -> bool:
        if self.stage is Stage.UNREGISTERED:
            return self.lock_age - self.stage_age <= self.policy.cold_start
        return True

    @lemma
    def session_is_asked_once_it_is_up(self, r: Reconciler) -> bool:
        asking = r.step is Step.PROBE_SESSION and self._judges_this_lock(r)
        return not asking or self.stage is not Stage.COLD

    @lemma
    def turns_have_locks(self) -> bool:
        if self.holder is None:
            return self.stage is Stage.OVER
        return self.lease_age <= self.lock_age

    @lemma
    def turn_died_after_its_grant(self) -> bool:
        return not self.dead_turn_holds_the_lock() or self.stage_age <= self.lock_age

    @lemma
    def late_reconciler_will_release(self, r: Reconciler) -> bool:
        if not self._judges_this_lock(r):
            return True
        ripe = r.past_grace and r.past_terminal_grace
        return ripe and self.stage is Stage.OVER and not self._is_guarded()


class PlainLemmas(PolicyLemmas, PlainTurnLock):
    @lemma
    def turn_holds_the_lock(self, o: Locker) -> bool:
        return not o.running or self.holder is o

    @lemma
    def holder_is_running(self, o: Locker) -> bool:
        if self.holder == GONE:
            return self.stage is Stage.OVER
        return self.holder is not o or (o.running and self.stage is not Stage.OVER)

    @lemma
    def lock_is_never_renewed(self) -> bool:
        return self.holder is None or self.lease_age == self.lock_age


class GuardedLemmas(PolicyLemmas, GuardedTurnLock):
    @lemma
    def lapse_took_its_time(self) -> bool:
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
        return is_wanted_by(o) == (self.stage is not Stage.OVER)

    @lemma
    def orphan_holds_the_lock(self) -> bool:
        if self.orphan is Orphan.LOCKED:
            return self.sandbox.outlives and self.stage is not Stage.OVER
        return self.holder != GONE or self.stage is Stage.OVER

    @lemma
    def no_orphan_is_unlocked(self) -> bool:
        return self.orphan is not Orphan.UNLOCKED


class RecoveryLemmas(Timely, GuardedLemmas):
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
