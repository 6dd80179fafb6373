"""One follower's polls, request by request, from a leader's death until it leads.

More followers only hasten that, since a write that loses to one of them means that it leads.
"""

from enum import Enum, auto

from leaseproof_model import (
    Clock,
    Due,
    Model,
    action,
    close_call,
    deadline,
    has_passed,
    invariant,
    require,
    witness,
)
from leaseproof_model.protocols.kubernetes.model import Bounds


class Step(Enum):
    SLEEPING = auto()
    READING = auto()
    WRITING = auto()
    LEADING = auto()


class Succession(Model):
    """It starts at the death, with the follower anywhere in its loop.

    The record may have changed since the follower last read it, and may change once more: the
    leader's last renewal can still be on its way.
    """

    timings = ("bounds", "longest")

    step: Step = Step.SLEEPING
    has_polled: bool = False
    changed: bool = False  # since the follower last read the record
    saw_change: bool = False  # in the read that it is waiting for
    expired: bool = False  # by the time that it took before that read
    stale: bool = False  # the record had been unchanged for the whole lease before the death
    asked: Clock = 0  # since the step began
    observed: Clock = 0  # since the follower last heard of a change
    vacant: Clock = 0  # since the death

    def __init__(self, bounds: Bounds, longest: float) -> None:
        self.bounds = bounds
        self.longest = longest

    @action(by="API server")
    def land_last_renewal(self) -> str:
        require(self.step is not Step.LEADING and self.vacant <= self.bounds.latency)
        self.changed = True
        return "stores the dead leader's last renewal"

    @action(by="follower")
    def poll(self) -> str:
        """The read is served at once, which is the most that it can miss."""
        require(self.step is Step.SLEEPING)
        if self.has_polled:
            require(self.asked >= self.bounds.poll.earliest)
        else:
            self.stale = self.either()
        self.expired = self.stale or has_passed(self, self.observed, self.bounds.expiry)
        self.has_polled, self.saw_change, self.changed = True, self.changed, False
        self._begin(Step.READING)
        return "reads the Lease"

    @action(by="follower")
    def hear_record(self) -> str:
        require(self.step is Step.READING)
        writes, story = self.expired, "finds it unchanged"
        if self.saw_change:
            self.observed, self.stale = 0, False
            writes, story = False, "finds it changed, and starts to count lease_duration"
        self.saw_change = self.expired = False
        self._begin(Step.WRITING if writes else Step.SLEEPING)
        return "finds it expired, and writes its own name" if writes else story

    @action(by="follower")
    def hear_result(self) -> str:
        require(self.step is Step.WRITING)
        self._begin(Step.SLEEPING if self.changed else Step.LEADING)
        return "hears of a conflict" if self.changed else "starts leading"

    @deadline("poll")
    def sleep_ends(self) -> Due:
        return self._due(Step.SLEEPING, self.bounds.poll.latest)

    @deadline("hear_record")
    def read_is_answered(self) -> Due:
        return self._due(Step.READING, self.bounds.latency)

    @deadline("hear_result")
    def write_is_answered(self) -> Due:
        return self._due(Step.WRITING, self.bounds.latency)

    @invariant
    def takeover(self) -> bool:
        return not self.vacant_too_long()

    @close_call
    def vacant_too_long(self) -> bool:
        return self.step is not Step.LEADING and self.vacant > self.longest

    @witness
    def follower_leads(self) -> bool:
        return self.step is Step.LEADING

    def _begin(self, step: Step) -> None:
        self.step, self.asked = step, 0

    def _due(self, step: Step, longest: float) -> Due:
        return (self.asked, longest + self.bounds.pause) if self.step is step else None
