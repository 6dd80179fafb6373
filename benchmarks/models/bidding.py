"""Fischer's idea with a second register, after Lynch and Shavit: exclusion then needs no timing."""

from typing import Literal

from leaseproof_model import Clock, Due, Model, Record, action, deadline, invariant, require

STEP = 10


class Bidder(Record):
    line: Literal["idle", "write", "wait", "test", "set", "check", "critical", "reset"] = "idle"
    clock: Clock = 0


class Bidding(Model):
    lock: Bidder | None = None
    flag: bool = False

    def __init__(self, bidders: int) -> None:
        self.bidders = Bidder.named(f"bidder {n + 1}" for n in range(bidders))

    @action
    def step(self, b: Bidder) -> None:
        match b.line:
            case "idle":
                require(self.lock is None)
                b.line = "write"
            case "write":
                b.line, self.lock = "wait", b
            case "wait":
                require(b.clock > STEP)
                b.line = "test" if self.lock is b else "idle"
            case "test":
                b.line = "idle" if self.flag else "set"
            case "set":
                b.line, self.flag = "check", True
            case "check":
                b.line = "critical" if self.lock is b else "idle"
            case "critical":
                b.line, self.flag = "reset", False
            case "reset":
                b.line, self.lock = "idle", None
        b.clock = 0

    @deadline("step")
    def steps_in_time(self, b: Bidder) -> Due:
        return None if b.line in ("idle", "wait", "critical") else (b.clock, STEP)

    @invariant
    def exclusion(self, a: Bidder, b: Bidder) -> bool:
        return not (a.line == "critical" and b.line == "critical")
