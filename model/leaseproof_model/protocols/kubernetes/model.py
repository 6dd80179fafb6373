"""Pods that compete for one Lease, on a network that can fail at any time.

The API server expires nothing. A follower times an unchanged record on its own clock, and then
overwrites it with a compare-and-swap. It can see a change at once and poll at any moment, so one
clock, the record's age, stands for all followers.

An attempt is one call of `tryAcquireOrRenew`, with all its requests. Attempts may start at any
time, which covers every pattern of polls and retries. One that fails is one that is never heard.
"""

from enum import Enum, auto
from typing import NamedTuple

from leaseproof_model import (
    Clock,
    Due,
    Model,
    Record,
    Span,
    action,
    deadline,
    invariant,
    require,
    witness,
)


class Bounds(NamedTuple):
    """The timings, in real milliseconds."""

    period: Span
    """The leader's sleep after a success, and the period of its retries."""
    window: Span
    """From the end of that sleep until the leader gives up."""
    timeout: Span
    """Of one request."""
    release: float
    """The longest that the leader waits for a release that does not land."""
    expiry: Span
    """How long a follower must see the record unchanged."""
    poll: Span
    """A follower's sleep, with its jitter."""
    blind: float
    """For how long after a change a renewal can leave the record looking the same."""
    pause: float
    stop: float
    latency: float


class Phase(Enum):
    FOLLOWING = auto()
    RENEWING = auto()
    SLEEPING = auto()
    RELEASING = auto()
    """It has given up, and the work has not been told."""
    STOPPING = auto()


class Attempt(Enum):
    NONE = auto()
    SENT = auto()
    SENT_WITH_OLD_STAMP = auto()
    """Followers compare the record's stamps in whole seconds, so they will see no change."""
    LANDED = auto()


class Pod(Record):
    phase: Phase = Phase.FOLLOWING
    attempt: Attempt = Attempt.NONE
    asked: Clock = 0  # since the attempt began
    timer: Clock = 0  # since the phase began


class Election(Model):
    timings = ("bounds",)

    holder: Pod | None = None
    record_age: Clock = 0  # since the last change that a follower can see

    def __init__(self, pods: int, bounds: Bounds, *, releases: bool, release_lands: bool) -> None:
        names = ["leader", "follower", *(f"follower {n}" for n in range(2, pods))]
        self.pods = Pod.named(names[:pods])
        self.bounds = bounds
        self.releases = releases
        self.release_lands = releases and release_lands

    def workers(self) -> list[str]:
        return [repr(p) for p in self.pods if p.phase is not Phase.FOLLOWING]

    # ---- A pod

    @action
    def begin_attempt(self, p: Pod) -> str:
        require(p.phase in (Phase.FOLLOWING, Phase.RENEWING))
        p.attempt, p.asked = Attempt.SENT, 0
        if self.either():
            require(self.holder is p and self.record_age < self.bounds.blind)
            p.attempt = Attempt.SENT_WITH_OLD_STAMP
            return "sends a renewal, stamped with the same second as the last"
        return "sends a renewal" if p.phase is Phase.RENEWING else "asks for the lease"

    @action
    def hear_success(self, p: Pod) -> str:
        require(p.attempt is Attempt.LANDED and p.asked <= self._round_trip())
        if p.phase is Phase.FOLLOWING:
            self._enter(p, Phase.RENEWING)
            return "starts leading"
        self._enter(p, Phase.SLEEPING)
        return "hears that it has renewed, and sleeps for retry_period"

    @action
    def wake(self, p: Pod) -> str:
        require(p.phase is Phase.SLEEPING and p.timer >= self.bounds.period.earliest)
        self._enter(p, Phase.RENEWING)
        return "wakes, and only now starts to count renew_deadline"

    @action
    def give_up(self, p: Pod) -> str:
        require(p.phase is Phase.RENEWING and p.timer >= self.bounds.window.earliest)
        if self.releases:
            self._enter(p, Phase.RELEASING)
            return "fails to renew in time, and sends a release while its work runs on"
        self._enter(p, Phase.STOPPING)
        return "fails to renew in time, and tells its work to stop"

    @action(when=lambda model: model.releases)
    def end_release(self, p: Pod) -> str:
        require(p.phase is Phase.RELEASING)
        self._enter(p, Phase.STOPPING)
        return "waits no longer for its release, and tells its work to stop"

    @action
    def exit(self, p: Pod) -> str:
        """A crash too. The pod comes back as a follower, even under the same identity."""
        require(p.phase is not Phase.FOLLOWING)
        self._enter(p, Phase.FOLLOWING)
        return "exits"

    # ---- The API server

    @action(by="API server")
    def land(self, p: Pod) -> str:
        require(p.attempt in (Attempt.SENT, Attempt.SENT_WITH_OLD_STAMP))
        unseen = p.attempt is Attempt.SENT_WITH_OLD_STAMP and self.holder is p
        p.attempt = Attempt.LANDED
        return "stores a renewal that followers cannot see" if unseen else self._write(p)

    @action(by="API server")
    def land_abandoned(self, p: Pod) -> str:
        return f"{self._write(p)}, for an abandoned request"

    @action(by="API server", when=lambda model: model.release_lands)
    def land_release(self, p: Pod) -> str:
        require(p.phase in (Phase.RELEASING, Phase.STOPPING))
        self.holder = None
        return "clears the Lease's holder"

    # ---- What must happen in time

    @deadline("wake")
    def sleep_ends(self, p: Pod) -> Due:
        return self._due(p, Phase.SLEEPING, self.bounds.period.latest + self.bounds.pause)

    @deadline("give_up")
    def window_closes(self, p: Pod) -> Due:
        return self._due(p, Phase.RENEWING, self.bounds.window.latest + self.bounds.pause)

    @deadline("end_release")
    def release_times_out(self, p: Pod) -> Due:
        if not self.releases:
            return None
        return self._due(p, Phase.RELEASING, self.bounds.release + self.bounds.pause)

    @deadline("exit")
    def work_stops(self, p: Pod) -> Due:
        return self._due(p, Phase.STOPPING, self.bounds.stop)

    # ---- What is claimed

    @invariant
    def no_two_leaders(self, a: Pod, b: Pod) -> bool:
        return a.phase is Phase.FOLLOWING or b.phase is Phase.FOLLOWING

    @witness
    def lease_is_renewed(self, p: Pod) -> bool:
        return p.phase is Phase.SLEEPING

    @witness
    def leader_is_stopping(self, p: Pod) -> bool:
        return p.phase is Phase.STOPPING

    @witness
    def follower_finds_the_lease_expired(self, a: Pod, b: Pod) -> bool:
        expired = self.holder is a and self.record_age >= self.bounds.expiry.earliest
        return expired and b.attempt is Attempt.SENT

    # ---- The steps in detail

    def _round_trip(self) -> float:
        return self.bounds.latency + self.bounds.pause

    def _enter(self, p: Pod, phase: Phase) -> None:
        p.phase, p.attempt, p.timer = phase, Attempt.NONE, 0

    def _due(self, p: Pod, phase: Phase, longest: float) -> Due:
        return (p.timer, longest) if p.phase is phase else None

    def _write(self, p: Pod) -> str:
        if self.holder is p:
            story = "stores the renewal"
        elif self.holder is None:
            story = f"gives the free Lease to {p}"
        else:
            require(self.record_age >= self.bounds.expiry.earliest)
            story = f"gives the Lease to {p}, which has seen no change for lease_duration"
        self.holder, self.record_age = p, 0
        return story
