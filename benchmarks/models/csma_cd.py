"""CSMA/CD: stations share a bus, and back off when they collide.

An action names a fixed number of members, so the stations hear a jam one by one, while no time
passes. That adds states which a checker with broadcasts does not have.
"""

from enum import Enum, auto

from leaseproof_model import Clock, Due, Model, Record, action, deadline, invariant, require

FRAME, PROPAGATION = 808, 26


class Bus(Enum):
    FREE = auto()
    USED = auto()
    CLASH = auto()
    JAMMED = auto()


class Phase(Enum):
    QUIET = auto()
    SENDING = auto()
    BACKING_OFF = auto()


class Station(Record):
    phase: Phase = Phase.QUIET
    clock: Clock = 0


class CsmaCd(Model):
    bus: Bus = Bus.FREE
    clock: Clock = 0
    next_to_hear: Station | None = None

    def __init__(self, stations: int) -> None:
        self.stations = Station.named(f"station {n + 1}" for n in range(stations))

    @action
    def send(self, s: Station) -> None:
        require(self._may_try(s))
        require(self.bus is Bus.FREE or (self.bus is Bus.USED and self.clock < PROPAGATION))
        self.bus, self.clock = Bus.USED if self.bus is Bus.FREE else Bus.CLASH, 0
        s.phase, s.clock = Phase.SENDING, 0

    @action
    def find_busy(self, s: Station) -> None:
        require(self._may_try(s) and self.bus is Bus.USED and self.clock >= PROPAGATION)
        s.phase, s.clock = Phase.BACKING_OFF, 0

    @action
    def finish(self, s: Station) -> None:
        require(s.phase is Phase.SENDING and self.bus is Bus.USED and s.clock == FRAME)
        self.bus, self.clock, s.phase, s.clock = Bus.FREE, 0, Phase.QUIET, 0

    @action(by="bus")
    def jam(self) -> None:
        require(self.bus is Bus.CLASH and self.clock < PROPAGATION)
        self.bus, self.clock, self.next_to_hear = Bus.JAMMED, 0, self.stations[0]

    @action
    def hear_jam(self, s: Station) -> None:
        require(self.next_to_hear is s)
        require(s.clock < PROPAGATION if s.phase is Phase.SENDING else self._may_try(s))
        stays_quiet = s.phase is Phase.QUIET and self.either()
        s.phase, s.clock = Phase.QUIET if stays_quiet else Phase.BACKING_OFF, 0
        if s is self.stations[-1]:
            self.bus, self.next_to_hear = Bus.FREE, None
        else:
            self.next_to_hear = self.stations[self.stations.index(s) + 1]

    @deadline("jam", "hear_jam")
    def clash_ends(self) -> Due:
        limit = {Bus.CLASH: PROPAGATION, Bus.JAMMED: 0}.get(self.bus)
        return None if limit is None else (self.clock, limit)

    @deadline("finish", "send", "find_busy")
    def phase_ends(self, s: Station) -> Due:
        limit = {Phase.SENDING: FRAME, Phase.BACKING_OFF: 2 * PROPAGATION}.get(s.phase)
        return None if limit is None else (s.clock, limit)

    @invariant
    def nobody_sends_on_a_free_bus(self, s: Station) -> bool:
        return not (s.phase is Phase.SENDING and self.bus is Bus.FREE)

    def _may_try(self, s: Station) -> bool:
        if s.phase is Phase.BACKING_OFF:
            return s.clock < 2 * PROPAGATION
        return s.phase is Phase.QUIET
