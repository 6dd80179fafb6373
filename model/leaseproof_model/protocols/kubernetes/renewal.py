"""One healthy leader's renewals, request by request, through one outage of the API server.

An attempt writes the record. If that fails, it reads the record and writes again. Attempts start
on a ticker, which keeps one tick that comes while an attempt is under way.
"""

from enum import Enum, auto

from leaseproof_model import Clock, Due, action, deadline, invariant, require, witness
from leaseproof_model.protocols.kubernetes.model import Bounds
from leaseproof_model.protocols.outage import OneOutage, Outage, has_outage


class Step(Enum):
    SLEEPING = auto()
    WRITING = auto()
    READING = auto()
    REWRITING = auto()
    WAITING = auto()
    """For the next tick."""


_REQUESTS = (Step.WRITING, Step.READING, Step.REWRITING)


class Renewal(OneOutage):
    timings = ("bounds", "longest_outage")

    step: Step = Step.SLEEPING
    doomed: bool = False  # the outage has hit this request
    in_doubt: bool = False  # a failed write may have landed, so that the next one conflicts
    ticked: bool = False
    lost: bool = False
    asked: Clock = 0  # since the step began, or since the tick that a waiting leader needs
    attempt_age: Clock = 0
    window_age: Clock = 0
    tick_age: Clock = 0
    record_age: Clock = 0  # since the last attempt that succeeded began

    def __init__(self, bounds: Bounds, longest_outage: float) -> None:
        self.bounds = bounds
        self.allow_outage(longest_outage)

    # ---- The leader

    @action(by="leader")
    def wake(self) -> str:
        require(self.step is Step.SLEEPING and self.asked >= self.bounds.period.earliest)
        self.window_age = self.tick_age = 0
        return f"wakes, starts to count renew_deadline, and {self._begin_attempt()}"

    @action(by="leader")
    def hear_reply(self) -> str:
        require(self.step in _REQUESTS and not self.doomed)
        if self.step is Step.READING:
            self.in_doubt = False
            self._begin(Step.REWRITING)
            return "has read the record, and writes again"
        if self.in_doubt and self.either():
            self._begin(Step.READING)
            return "hears of a conflict with its own earlier write, and reads the record"
        self.record_age, self.in_doubt, self.ticked = self.attempt_age, False, False
        self._begin(Step.SLEEPING)
        return "hears that it has renewed, and sleeps for retry_period"

    @action(by="leader")
    def fail(self) -> str:
        require(self.step in _REQUESTS)
        require(self.doomed or self.asked >= self.bounds.timeout.earliest)
        if self.step is not Step.READING:
            self.in_doubt = True
        if self.step is Step.WRITING:
            self._begin(Step.READING)
            return "gets an error or a timeout, and reads the record"
        self._begin(Step.WAITING)
        return "gets an error or a timeout, which ends the attempt"

    @action(by="leader")
    def tick(self) -> str:
        require(self._ticker_runs() and self._is_tick_due())
        if self.step is Step.WAITING and not self.ticked:
            self.asked = 0
        self.ticked, self.tick_age = True, 0
        return "its ticker fires"

    @action(by="leader")
    def retry(self) -> str:
        require(self.step is Step.WAITING and self.ticked)
        return self._begin_attempt()

    @action(by="leader")
    def give_up(self) -> str:
        """Cautious by one reply: a renewal keeps followers off only once it has been heard."""
        self.lost = True
        if self.record_age >= self.bounds.expiry.earliest - self.bounds.blind:
            return "loses the Lease to a follower that has seen no change for lease_duration"
        require(self.step is not Step.SLEEPING and self.window_age >= self.bounds.window.earliest)
        return "reaches renew_deadline, and gives up"

    # ---- The API server

    @action(by="API server", when=has_outage)
    def begin_outage(self) -> str:
        return super().begin_outage()

    @action(by="API server", when=has_outage)
    def hit(self) -> str:
        require(self.outage is Outage.ON and self.step in _REQUESTS and not self.doomed)
        require(self.asked <= self.bounds.latency)
        self.doomed = True
        return "refuses or drops the request, or its reply"

    @action(by="API server", when=has_outage)
    def end_outage(self) -> str:
        return super().end_outage()

    # ---- What must happen in time. Each request has its own, so that they can be put in order.

    @deadline("wake")
    def sleep_ends(self) -> Due:
        if self.step is Step.SLEEPING:
            return self.asked, self.bounds.period.latest + self.bounds.pause
        return None

    @deadline("hear_reply")
    def write_is_answered(self) -> Due:
        return self._answer_due(Step.WRITING)

    @deadline("hear_reply")
    def read_is_answered(self) -> Due:
        return self._answer_due(Step.READING)

    @deadline("hear_reply")
    def rewrite_is_answered(self) -> Due:
        return self._answer_due(Step.REWRITING)

    @deadline("fail")
    def request_times_out(self) -> Due:
        if self.step in _REQUESTS:
            return self.asked, self.bounds.timeout.latest + self.bounds.pause
        return None

    @deadline("tick")
    def ticker_fires(self) -> Due:
        return (self.tick_age, self.bounds.period.latest) if self._ticker_runs() else None

    @deadline("retry")
    def retry_leaves(self) -> Due:
        due = self.step is Step.WAITING and self.ticked
        return (self.asked, self.bounds.pause) if due else None

    # ---- What is claimed

    @invariant
    def no_false_loss(self) -> bool:
        return not self.lost

    @witness
    def renewal_is_sent(self) -> bool:
        return self.step is Step.WRITING

    @witness
    def outage_hits_a_renewal(self) -> bool:
        return self.doomed

    # ---- The steps in detail

    def _ticker_runs(self) -> bool:
        return self.step is not Step.SLEEPING

    def _is_tick_due(self) -> bool:
        return self.tick_age >= self.bounds.period.earliest

    def _begin(self, step: Step) -> None:
        self.step, self.doomed, self.asked = step, False, 0

    def _begin_attempt(self) -> str:
        self._begin(Step.WRITING)
        self.attempt_age, self.ticked = 0, False
        return "sends a renewal"

    def _answer_due(self, step: Step) -> Due:
        if self.step is step and not self.doomed:
            return self.asked, self.bounds.latency + self.bounds.pause
        return None
