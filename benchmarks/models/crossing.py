"""Trains that share one bridge. One that is not cleared soon after it approaches must stop."""

from enum import Enum, auto

from leaseproof_model import Clock, Due, Model, Record, action, deadline, invariant, require


class Place(Enum):
    FAR = auto()
    NEAR = auto()
    STOPPED = auto()
    CLEARED = auto()
    BRIDGE = auto()


class Train(Record):
    place: Place = Place.FAR
    clock: Clock = 0


class Crossing(Model):
    is_taken: bool = False

    def __init__(self, trains: int) -> None:
        self.trains = Train.named(f"train {n + 1}" for n in range(trains))

    @action
    def approach(self, t: Train) -> None:
        require(t.place is Place.FAR)
        t.place, t.clock = Place.NEAR, 0

    @action
    def stop(self, t: Train) -> None:
        require(t.place is Place.NEAR and self.is_taken and t.clock >= 4)
        t.place = Place.STOPPED

    @action
    def get_clearance(self, t: Train) -> None:
        require(t.place in (Place.NEAR, Place.STOPPED) and not self.is_taken)
        if t.place is Place.STOPPED:
            t.clock = 0
        t.place, self.is_taken = Place.CLEARED, True

    @action
    def enter(self, t: Train) -> None:
        require(t.place is Place.CLEARED and t.clock >= 12)
        t.place, t.clock = Place.BRIDGE, 0

    @action
    def leave(self, t: Train) -> None:
        require(t.place is Place.BRIDGE and t.clock >= 3)
        t.place, self.is_taken = Place.FAR, False

    @deadline("stop", "get_clearance", "enter", "leave")
    def moves_on(self, t: Train) -> Due:
        limit = {Place.NEAR: 10, Place.CLEARED: 20, Place.BRIDGE: 5}.get(t.place)
        return None if limit is None else (t.clock, limit)

    @invariant
    def one_on_the_bridge(self, a: Train, b: Train) -> bool:
        return not (a.place is Place.BRIDGE and b.place is Place.BRIDGE)
