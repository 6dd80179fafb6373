"""One healthy primary, and one outage of etcd.

Retries are not followed one by one. A call that the outage hits can fail once it has outlasted the
attempts that Patroni is sure to make, and otherwise returns within `retry_timeout`.
"""

from enum import Enum, auto
from typing import NamedTuple

from leaseproof_model import Clock, Due, action, deadline, invariant, require, witness
from leaseproof_model.protocols.patroni.cluster import Bounds, Member, Patroni, Phase


class Retries(NamedTuple):
    round_trip: float
    attempt: float
    """The least timeout of one request."""
    patience: float
    """Patroni is sure to make another attempt after a call is this old."""
    budget: float


class Store(Enum):
    HEALTHY = auto()
    OUT = auto()
    RECOVERED = auto()


class Outage(Patroni):
    store: Store = Store.HEALTHY
    outage_age: Clock = 0
    call_is_hit: bool = False

    def __init__(self, bounds: Bounds, retries: Retries, outage: float, *, watchdog: bool) -> None:
        super().__init__(1, bounds, watchdog=watchdog)
        self.retries = retries
        self.outage = outage

    @action(by="store", when=lambda model: model.outage > 0)
    def begin_outage(self) -> str:
        require(self.store is Store.HEALTHY)
        self.store, self.outage_age, self.call_is_hit = Store.OUT, 0, True
        return "becomes unreachable"

    @action(by="store", when=lambda model: model.outage > 0)
    def end_outage(self) -> str:
        require(self.store is Store.OUT)
        self.store = Store.RECOVERED
        return "is reachable again"

    @deadline("end_outage")
    def outage_ends(self) -> Due:
        return (self.outage_age, self.outage) if self.outage and self.store is Store.OUT else None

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
            self.call_is_hit = self.store is Store.OUT
        super()._begin(m, phase)

    def _longest_call(self, m: Member) -> float:
        # A reply that the outage catches is a hit update whose landing goes unheard.
        is_slow = self.call_is_hit and m.phase is not Phase.CONFIRMING
        return self.retries.budget if is_slow else self.retries.round_trip

    def _can_fail(self, m: Member) -> bool:
        if self.retries.round_trip >= self.retries.attempt and m.step >= self.retries.attempt:
            return True
        return self.store is Store.OUT and m.step >= self.retries.patience

    def _can_crash(self) -> bool:
        return False
