"""A timed token ring, as in FDDI: a station may go on sending while the token is early."""

from typing import Literal

from leaseproof_model import Clock, Due, Model, Record, action, deadline, invariant, require

SLOT = 20


def rotation(stations: int) -> int:
    return 50 * stations


class Station(Record):
    phase: Literal["idle", "timely", "extra"] = "idle"
    holding: Clock = 0
    is_odd: bool = False  # which of the two clocks below counts from its last turn but one
    since_even: Clock = 0
    since_odd: Clock = 0


class TokenRing(Model):
    turn: Station | None = None
    is_passing: bool = True
    passing: Clock = 0

    def __init__(self, stations: int) -> None:
        self.stations = Station.named(f"station {n + 1}" for n in range(stations))
        self.rotation = rotation(stations)

    @action
    def take(self, s: Station) -> None:
        require(self.is_passing and (self.turn or self.stations[0]) is s and s.phase == "idle")
        self.is_passing, s.phase, s.holding = False, "timely", 0
        setattr(s, "since_odd" if s.is_odd else "since_even", 0)

    @action
    def go_on(self, s: Station) -> None:
        require(s.phase == "timely" and s.holding >= SLOT and self._late(s) < self.rotation)
        s.phase = "extra"

    @action
    def hand_on(self, s: Station) -> None:
        if s.phase != "extra":
            require(s.phase == "timely" and s.holding >= SLOT and self._late(s) >= self.rotation)
        s.phase, s.is_odd, self.is_passing, self.passing = "idle", not s.is_odd, True, 0
        self.turn = (*self.stations, None)[self.stations.index(s) + 1]

    @deadline("take")
    def token_arrives(self) -> Due:
        return (self.passing, 0) if self.is_passing else None

    @deadline("go_on", "hand_on")
    def turn_ends(self, s: Station) -> Due:
        if s.phase == "idle":
            return None
        return (s.holding, SLOT) if s.phase == "timely" else (self._late(s), self.rotation)

    @invariant
    def one_sends_extra(self, a: Station, b: Station) -> bool:
        return not (a.phase == "extra" and b.phase == "extra")

    def _late(self, s: Station) -> float:
        return s.since_even if s.is_odd else s.since_odd
