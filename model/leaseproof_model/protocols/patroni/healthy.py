"""One healthy primary, and one outage of etcd.

Retries are not followed one by one. A call that the outage hits can fail once it has outlasted the
attempts that Patroni is sure to make, and otherwise returns within `retry_timeout`.
"""

from typing import NamedTuple

from leaseproof_model import invariant, require, witness
from leaseproof_model.protocols.outage import OneOutage, Outage
from leaseproof_model.protocols.patroni.model import Bounds, Member, Patroni, Phase
from leaseproof_model.protocols.variants import ABSENT


class Retries(NamedTuple):
    round_trip: float
    attempt: float
    """The least timeout of one request."""
    patience: float
    """Patroni is sure to make another attempt after a call is this old."""
    budget: float


class Healthy(Patroni, OneOutage):
    call_is_hit: bool = False

    def __init__(self, bounds: Bounds, retries: Retries, outage: float, *, watchdog: bool) -> None:
        super().__init__(1, bounds, watchdog=watchdog)
        self.retries = retries
        self.allow_outage(outage)

    crash = release = ABSENT

    def give_up(self, m: Member) -> str:
        require(self._can_fail(m))
        return super().give_up(m)

    def begin_outage(self) -> str:
        super().begin_outage()
        self.call_is_hit = True
        return "becomes unreachable"

    def end_outage(self) -> str:
        super().end_outage()
        return "is reachable again"

    @invariant
    def no_false_demotion(self, m: Member) -> bool:
        if not m.primary:
            return True
        if self.watchdog and m.unfed >= self.bounds.watchdog.earliest:
            return False
        return m.phase is not Phase.STOPPING and self.key_age < self.bounds.expiry.earliest

    @witness
    def primary_updates_the_key(self, m: Member) -> bool:
        return m.primary and m.phase is Phase.CONFIRMING

    @witness
    def outage_hits_an_update(self, m: Member) -> bool:
        return m.primary and m.phase is Phase.UPDATING and self.call_is_hit

    def _begin(self, m: Member, phase: Phase) -> None:
        # An outage during the sleep breaks the watch, and the read waits for it to be mended.
        if m.phase is not Phase.ASLEEP:
            self.call_is_hit = self.outage is Outage.ON
        super()._begin(m, phase)

    def _longest_call(self, m: Member) -> float:
        # A reply that the outage catches is a hit update whose landing goes unheard.
        is_slow = self.call_is_hit and m.phase is not Phase.CONFIRMING
        return self.retries.budget if is_slow else self.retries.round_trip

    def _can_fail(self, m: Member) -> bool:
        if self.retries.round_trip >= self.retries.attempt and m.step >= self.retries.attempt:
            return True
        return self.outage is Outage.ON and m.step >= self.retries.patience
