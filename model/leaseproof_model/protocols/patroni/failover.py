"""A primary that is cut off or dies, and a healthy replica that takes its key."""

from enum import Enum, auto
from typing import NamedTuple

from leaseproof_model import Clock, Due, action, close_call, deadline, invariant, require, witness
from leaseproof_model.protocols.patroni.model import Bounds, Member, Patroni


class Race(NamedTuple):
    """The longest that each of the replica's steps takes, with its pause."""

    notice: float
    probe: float
    take: float


class Replica(Enum):
    FOLLOWING = auto()
    UNAWARE = auto()
    PROBING = auto()
    TAKING = auto()
    PROMOTING = auto()


class Failover(Patroni):
    is_cut: bool = False
    cut_age: Clock = 0
    replica: Replica = Replica.FOLLOWING
    replica_step: Clock = 0

    def __init__(self, bounds: Bounds, race: Race, latency: float, longest: float) -> None:
        super().__init__(1, bounds, watchdog=False)
        self.race = race
        self.latency = latency
        self.longest = longest

    @action
    def cut_off(self, m: Member) -> str:
        require(m.primary and self.leader is m and not self.is_cut)
        self.is_cut, self.cut_age = True, 0
        return "is cut off for good"

    def land_update(self, m: Member) -> str:
        require(self._can_land())
        return super().land_update(m)

    def land_unheard_update(self) -> str:
        require(self._can_land())
        return super().land_unheard_update()

    @action(by="replica")
    def notice(self) -> str:
        self._advance(Replica.UNAWARE, Replica.PROBING)
        return "sees that the key is gone, and asks the other members how they are"

    @action(by="replica")
    def finish_probe(self) -> str:
        self._advance(Replica.PROBING, Replica.TAKING)
        return "finds itself the healthiest, and asks for the key"

    @action(by="replica")
    def take_key(self) -> str:
        self._advance(Replica.TAKING, Replica.PROMOTING)
        return "has the key, and promotes its PostgreSQL"

    @deadline("notice", "finish_probe", "take_key")
    def replica_acts(self) -> Due:
        if self.replica is Replica.UNAWARE:
            return self.replica_step, self.race.notice
        if self.replica is Replica.PROBING:
            return self.replica_step, self.race.probe
        return (self.replica_step, self.race.take) if self.replica is Replica.TAKING else None

    @invariant
    def takeover(self) -> bool:
        return not self.vacant_too_long()

    @close_call
    def vacant_too_long(self) -> bool:
        return self.is_cut and self.replica is not Replica.PROMOTING and self.cut_age > self.longest

    @witness
    def replica_takes_over(self) -> bool:
        return self.replica is Replica.PROMOTING

    def _advance(self, before: Replica, after: Replica) -> None:
        require(self.replica is before)
        self.replica, self.replica_step = after, 0

    def _can_land(self) -> bool:
        in_flight = self.replica is Replica.FOLLOWING and self.cut_age <= self.latency
        return not self.is_cut or in_flight

    def _lapse(self) -> None:
        super()._lapse()
        if self.is_cut:
            self.replica, self.replica_step = Replica.UNAWARE, 0
