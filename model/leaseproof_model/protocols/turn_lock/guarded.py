"""The reconciliation policy over a lock that its turn renews with the heartbeat.

The heartbeat's lease is the guard. When it expires the lock stays taken, until its TTL or a forced
release. A holder that has lost its guard sends no release, since its turn may have outlived it.
"""

from enum import Enum, auto

from leaseproof_model import Due, action, deadline, has_passed, invariant, require, tag, witness
from leaseproof_model.protocols.heartbeat.model import Bounds, Heartbeat, Hold, Owner, Work
from leaseproof_model.protocols.heartbeat.networks import is_wanted_by
from leaseproof_model.protocols.lease import Holder
from leaseproof_model.protocols.turn_lock.model import Policy, Sandbox, Stage, TurnPolicy
from leaseproof_model.protocols.variants import ABSENT


class Orphan(Enum):
    """A turn that has outlived its holder."""

    NONE = auto()
    LOCKED = auto()
    UNLOCKED = auto()


class GuardedTurnLock(TurnPolicy, Heartbeat):
    timings = ("expiry", "bounds", "policy")

    lapsed: bool = False
    orphan: Orphan = Orphan.NONE

    def __init__(
        self,
        owners: int,
        reconcilers: int,
        bounds: Bounds,
        policy: Policy,
        sandbox: Sandbox,
        *,
        pace: str,
    ) -> None:
        super().__init__(owners, bounds, pace=pace)
        self.set_policy(reconcilers, policy, sandbox)

    def workers(self) -> list[str]:
        return [*super().workers(), *["sandbox"] * (self.orphan is not Orphan.NONE)]

    @action(by="sandbox", when=lambda model: model.sandbox.outlives)
    def orphan_ends(self) -> str:
        require(self.orphan is Orphan.LOCKED)
        self.orphan = Orphan.NONE
        self._end_turn()
        return "the turn that outlived its holder ends"

    @action(by="store")
    def reach_ttl(self) -> str:
        require(self.lapsed and self.lease_age >= self.policy.ttl.earliest)
        story = f"the lock of {self.holder} reaches its TTL"
        self._free()
        return story

    # ---- The heartbeat's steps that differ

    reach_max_hold = leave_work_behind = ABSENT

    def finish(self, o: Owner) -> str:
        require(o.work is not Work.NONE)
        if o.hold is Hold.RENEWING:
            lost = has_passed(self, o.age, self.bounds.give_up)
        else:
            lost = o.work is Work.STOPPING
        if not lost:
            return super().finish(o)
        story = "has stopped, and leaves the lock" + self._may_outlive(o)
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

    @deadline("reach_ttl")
    def ttl_ends(self) -> Due:
        return (self.lease_age, self.policy.ttl.latest) if self.lapsed else None

    @deadline("crash")
    def turn_ends(self, o: Owner) -> Due:
        if self.holder is o and self.stage is not Stage.OVER and self.orphan is not Orphan.LOCKED:
            return self.lock_age, self.policy.longest_turn
        return None

    @deadline("orphan_ends")
    def orphaned_turn_ends(self) -> Due:
        if self.sandbox.outlives and self.orphan is Orphan.LOCKED:
            return self.lock_age, self.policy.longest_turn
        return None

    # ---- What is claimed

    @invariant
    def no_two_turns(self, a: Owner, b: Owner) -> bool:
        return a.work is Work.NONE or (b.work is Work.NONE and self.orphan is Orphan.NONE)

    @witness
    def guard_has_lapsed(self) -> bool:
        return self.lapsed

    # ---- The steps, in detail

    def _is_guarded(self) -> bool:
        return not self.lapsed

    def _is_live(self) -> bool:
        return self.holder is not None and not self.lapsed

    def _wants_a_turn(self, holder: Holder) -> bool:
        return is_wanted_by(holder)

    def _may_outlive(self, o: Owner) -> str:
        if not (self.sandbox.outlives and o.work is not Work.NONE and self.either()):
            return ""
        if self.holder is o:
            require(self.lock_age <= self.policy.longest_turn)
            self.orphan = Orphan.LOCKED
        elif self.orphan is Orphan.NONE:
            self.orphan = Orphan.UNLOCKED
        tag("turn_runs_on")
        return "; its turn runs on"

    def _end_work(self, o: Owner) -> None:
        super()._end_work(o)
        if self.holder is o and self.orphan is not Orphan.LOCKED:
            self._end_turn()

    def _lapse(self) -> None:
        self.lapsed = True

    def _free(self) -> None:
        super()._free()
        self.lapsed = False
        if self.orphan is Orphan.LOCKED:
            self.orphan = Orphan.UNLOCKED
