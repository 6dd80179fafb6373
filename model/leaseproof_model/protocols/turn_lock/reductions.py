"""Variants that are cheaper to check. Each says why its verdict is true of the design."""

from leaseproof_model import Due, action, deadline, invariant, require
from leaseproof_model.protocols.heartbeat.model import Hold, Owner, Work
from leaseproof_model.protocols.heartbeat.reductions import AnyRivals
from leaseproof_model.protocols.lease import GONE, Call
from leaseproof_model.protocols.turn_lock.guarded import GuardedTurnLock, Orphan
from leaseproof_model.protocols.turn_lock.lemmas import GuardedLemmas
from leaseproof_model.protocols.turn_lock.model import (
    Policy,
    Reconciler,
    Sandbox,
    Stage,
    TurnPolicy,
)
from leaseproof_model.protocols.turn_lock.plain import Locker, PlainTurnLock
from leaseproof_model.protocols.variants import ABSENT


class AnyForcedRelease(TurnPolicy):
    """A release can be forced on any unguarded lock at any time.

    Sound, since that is all that a reconciler can do to a lock. Only probes tell the stages of a
    living turn apart, so those are left out.
    """

    come_up = register = ABSENT

    @action(by="store")
    def land_any_forced_release(self) -> str:
        require(self.holder is not None and not self._is_guarded())
        self._free()
        return "deletes the lock for a forced release"

    def cold_start_ends(self) -> Due:
        return None

    def registration_ends(self) -> Due:
        return None


class NoProbes(AnyForcedRelease):
    """Such releases stand for every reconciler, and a turn may last for ever."""

    first_stage = Stage.OVER

    def set_policy(self, reconcilers: int, policy: Policy, sandbox: Sandbox) -> None:
        super().set_policy(0, policy, sandbox)


class EndlessLostTurns(PlainTurnLock):
    """A turn that has lost its lock may last for ever, which saves a clock for each owner.

    Sound, since a deadline that is dropped only adds runs.
    """

    def turn_ends_without_its_lock_too(self, o: Locker) -> Due:
        return None


class LateReconcilers(AnyForcedRelease):
    """Such releases stand for the reconciliations that begin before the recovery bound.

    The claim is about the later ones, which are followed step by step.
    """

    first_stage = Stage.LIVE

    wedged: bool = False  # one of them has left the lock in place

    @invariant
    def recovery(self) -> bool:
        return not self.wedged

    def _read_lock(self, r: Reconciler) -> str:
        story = super()._read_lock(r)
        require(self.stage is Stage.OVER and self.stage_age > self.policy.recovery)
        return story

    def _end(self, r: Reconciler, story: str) -> str:
        if self._judges_this_lock(r):
            self.wedged = True
        return super()._end(r, story)


class OverlappingRivals(AnyRivals, GuardedTurnLock):
    """An unnamed rival starts a turn as soon as it finds the lock free, as any real one could."""

    rival_overlaps: bool = False

    def workers(self) -> list[str]:
        return [*super().workers(), *["rival"] * self.rival_overlaps]

    @action(by="rival")
    def barge_in(self, o: Owner) -> str:
        require(self.holder is None and (o.work is not Work.NONE or self.orphan is not Orphan.NONE))
        self._grant(GONE)
        self.rival_overlaps = True
        return f"locks the scope with token {self.token}, and starts a turn"

    @invariant
    def no_turn_beside_a_rival(self) -> bool:
        """The same claim, for one owner among nameless rivals."""
        return not self.rival_overlaps


class PunctualRenewals(GuardedLemmas):
    """Two steps stand for any run of punctual renewals, however many fit into a turn or a grace.

    Sound, since it only adds behaviours: an owner that never takes them is as it was.
    """

    cruising: bool = False

    @action
    def begin_cruise(self, o: Owner) -> str:
        require(o.hold is Hold.RENEWING and o.work is Work.RUNNING and o.call is Call.NONE)
        require(self.holder is o and not self.lapsed and not o.retrying and o.token == self.token)
        require(o.asked <= self.bounds.interval.earliest)
        o.hold, self.cruising = Hold.ENDING, True  # a phase with no timers
        return "renews on time, again and again"

    @action
    def end_cruise(self, o: Owner) -> str:
        require(self.cruising and self.holder is o)
        o.hold, o.asked, o.age = Hold.RENEWING, 0, 0
        self.cruising, self.lease_age = False, 0
        return "renews on time once more"

    def lease_ends(self) -> Due:
        return None if self.cruising else super().lease_ends()

    @deadline("crash", "end_cruise")
    def turn_ends(self, o: Owner) -> Due:
        return super().turn_ends(o)

    def lapse_took_its_time(self) -> bool:
        return not (self.cruising and self.lapsed) and super().lapse_took_its_time()

    def _end_work(self, o: Owner) -> None:
        super()._end_work(o)
        if self.holder is o and self.cruising:
            self.cruising, self.lease_age = False, 0

    def _lapse(self) -> None:
        require(not self.cruising)
        super()._lapse()

    def _free(self) -> None:
        require(not self.cruising)
        super()._free()
