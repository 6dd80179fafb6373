"""One outage of a server, at any time and of any length up to a bound."""

from enum import Enum, auto

from leaseproof_model import Clock, Due, Model, action, deadline, require


class Outage(Enum):
    AHEAD = auto()
    ON = auto()
    OVER = auto()


def has_outage(model: OneOutage) -> bool:
    return model.has_outage


class OneOutage(Model):
    """A subclass says what the outage does to requests."""

    outage: Outage = Outage.AHEAD
    outage_age: Clock = 0

    def allow_outage(self, longest: float) -> None:
        self.longest_outage = longest
        self.has_outage = longest != 0

    @action(by="store", when=has_outage)
    def begin_outage(self) -> str:
        require(self.outage is Outage.AHEAD)
        self.outage, self.outage_age = Outage.ON, 0
        return "an outage begins"

    @action(by="store", when=has_outage)
    def end_outage(self) -> str:
        require(self.outage is Outage.ON)
        self.outage = Outage.OVER
        return "the outage ends"

    @deadline("end_outage")
    def outage_ends(self) -> Due:
        on = self.has_outage and self.outage is Outage.ON
        return (self.outage_age, self.longest_outage) if on else None
