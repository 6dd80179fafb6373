"""The reconciliation policy over a lock with a TTL and no renewal.

A turn runs from the store's grant. Nothing tells it to stop, so whether its holder lives makes no
difference, except that the release may never land.
"""

from leaseproof_model import Clock, Due, action, deadline, invariant, require
from leaseproof_model.protocols.lease import GONE, Abandoned, Contender, owner_names
from leaseproof_model.protocols.turn_lock.model import Policy, Sandbox, TurnPolicy
from leaseproof_model.protocols.variants import ABSENT


class Locker(Contender):
    running: bool = False
    turn_age: Clock = 0


class PlainTurnLock(TurnPolicy):
    timings = ("expiry", "policy")

    def __init__(self, owners: int, reconcilers: int, policy: Policy, sandbox: Sandbox) -> None:
        super().__init__(policy.ttl)
        self.owners = Locker.named(owner_names(owners))
        self.set_policy(reconcilers, policy, sandbox)

    def workers(self) -> list[str]:
        return [repr(o) for o in self.owners if o.running]

    land_orphan_acquire = land_orphan_renewal = ABSENT

    @action
    def lock(self, o: Locker) -> str:
        require(not o.running and self.holder is None)
        self._grant(o)
        o.running, o.turn_age = True, 0
        return f"locks the scope with token {self.token}, and starts a turn"

    @action
    def finish(self, o: Locker) -> str:
        require(o.running)
        o.running, self.abandoned = False, Abandoned.BY_ANY_HOLD
        if self.holder is o:
            self.holder = GONE
            self._end_turn()
        return "ends its turn, or dies"

    def expire(self) -> str:
        super().expire()
        return "the lock reaches its TTL"

    @deadline("finish")
    def turn_ends(self, o: Locker) -> Due:
        return (self.lock_age, self.policy.longest_turn) if self.holder is o else None

    @deadline("finish")
    def turn_ends_without_its_lock_too(self, o: Locker) -> Due:
        """No verdict needs this, but it bounds how long two turns can overlap."""
        return (o.turn_age, self.policy.longest_turn) if o.running else None

    @invariant
    def no_two_turns(self, a: Locker, b: Locker) -> bool:
        return not (a.running and b.running)
