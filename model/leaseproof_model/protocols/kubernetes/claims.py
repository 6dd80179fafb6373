"""The three claims about client-go's leader election."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, NamedTuple

from leaseproof_model import Claim, Guess, Inequality, Premises, Span, Term, seconds
from leaseproof_model.protocols import common
from leaseproof_model.protocols.assumptions import Assumptions
from leaseproof_model.protocols.common import least_slack, terms, unfenced
from leaseproof_model.protocols.kubernetes.flaws import NoElection
from leaseproof_model.protocols.kubernetes.lemmas import EXCLUSION, ElectionLemmas
from leaseproof_model.protocols.kubernetes.model import Bounds, Election
from leaseproof_model.protocols.kubernetes.reductions import UncountedTicks
from leaseproof_model.protocols.kubernetes.renewal import Renewal
from leaseproof_model.protocols.kubernetes.succession import Succession
from leaseproof_model.protocols.variants import combined

_SECOND = 1000
_MOST_TICKS = 20
_STOP_BEFORE_RELEASE = "release_on_cancel = false, since the release comes before the stop"
_ELECT = "leader_elect = true, or a single replica"
_DEFAULTS = "the program's --help, or the LeaderElectionConfig in its source"
_LOOK_UP = {
    "lease_duration": _DEFAULTS,
    "renew_deadline": _DEFAULTS,
    "retry_period": _DEFAULTS,
    "release_on_cancel": "whether its source sets ReleaseOnCancel or LeaderElectionReleaseOnCancel",
    "request_timeout": "the Timeout of its lock's client (with none, give renew_deadline)",
    "lease_from": "whether its go.mod has client-go v0.27 or later",
    "leader_elect": "whether its log says that it acquired a lease",
    "replicas": "whether more than one pod runs",
}


class Settings(NamedTuple):
    """One pod's, as its own clock counts them."""

    lease_duration: int
    renew_deadline: int
    retry_period: int
    request_timeout: int
    release_on_cancel: bool = False
    lease_from_record: bool = True
    """Whether, as a follower, it takes the lease's duration from the leader's record."""


@dataclass(frozen=True)
class KubernetesDesign:
    assume: Assumptions
    leader: Settings
    follower: Settings
    """The same as the leader's, except during a rollout."""
    required_outage: float | None = None
    required_takeover: float = math.inf
    release_lands: bool = True
    elects: bool = True
    guessed: tuple[str, ...] = ()

    left_out: ClassVar[str] = (
        "Coordinated leader election, a Lease that is deleted, edited or restored from a backup, "
        "two live pods with one identity, a wall clock that is set back, and writes that a "
        "stopped leader has already sent: nothing fences those."
    )

    def bounds(self) -> Bounds:
        assume, leader, follower = self.assume, self.leader, self.follower
        on_clock = assume.on_holder_clock
        recorded = leader.lease_duration // _SECOND * _SECOND
        window, timeout = on_clock(leader.renew_deadline), on_clock(leader.request_timeout)
        longest_poll = (follower.retry_period * 11 + 4) // 5  # the jitter adds up to 1.2 periods
        return Bounds(
            period=on_clock(leader.retry_period),
            window=window,
            timeout=timeout,
            # A release reads the record and then writes it, within renew_deadline in all.
            release=min(window.latest, assume.store_latency + assume.pause + timeout.latest),
            expiry=on_clock(recorded if follower.lease_from_record else follower.lease_duration),
            poll=Span(on_clock(follower.retry_period).earliest, on_clock(longest_poll).latest),
            blind=on_clock(_SECOND).latest if leader.retry_period < _SECOND else 0,
            pause=assume.pause,
            stop=assume.stop,
            latency=assume.store_latency,
        )

    def claims(self) -> list[Claim]:
        if not self.elects:
            return [self._exclusion_without_election()]
        return [self._exclusion(), self._no_false_loss(), self._takeover()]

    def _guesses(self, *keys: str, can_excuse: bool = True) -> list[Guess]:
        return [Guess(key, _LOOK_UP[key], can_excuse) for key in keys if key in self.guessed]

    def margin(self) -> float:
        """From the old leader's latest stop to a follower's earliest start, if no release lands."""
        condition = self._stops_in_time(self.bounds())
        return condition.right_ms - condition.left_ms

    def outage_ridden_out(self) -> float:
        """By the conditions, which can be cautious. The search checks it."""
        return max(0, least_slack(self._recovers_in_time(self.bounds(), 0)))

    def worst_takeover(self) -> float:
        return common.total(self._time_to_lead(self.bounds()))

    # ---- Exclusion

    def _exclusion_without_election(self) -> Claim:
        bounds = self.bounds()
        return replace(
            self._exclusion(),
            model=lambda pods: NoElection(pods, bounds, releases=False, release_lands=False),
            witnesses=[],
            assumptions=["at least two replicas run"],
            conditions=(),
            beyond_timing=_ELECT,
            theorem=None,
            notes=(),
            guesses=self._guesses("leader_elect", "replicas"),
        )

    def _election(self, b: Bounds) -> Callable[[int], Election]:
        kind, releases = combined(Election, ElectionLemmas), self.leader.release_on_cancel
        return partial(kind, bounds=b, releases=releases, release_lands=self.release_lands)

    def _exclusion(self) -> Claim:
        bounds = self.bounds()
        hopeless = self.leader.release_on_cancel and self.release_lands
        return Claim(
            id="kubernetes.no-two-leaders",
            violation="two pods lead at once",
            statement="two pods never lead at once; one that is still stopping counts as leading",
            model=self._election(bounds),
            invariant="no_two_leaders",
            witnesses=[
                "lease_is_renewed",
                "leader_is_stopping",
                "follower_finds_the_lease_expired",
            ],
            assumptions=[
                *self.assume.stated("pause", "stop", "clock_drift", "store_latency"),
                "a renewal succeeds within store_latency and one pause of the first try with its "
                "timestamp, or not at all",
            ],
            conditions=[self._stops_in_time(bounds)],
            beyond_timing=_STOP_BEFORE_RELEASE if hopeless else None,
            theorem=common.for_all_timings(
                [bounds], self._election, self._premises, EXCLUSION, expected=not hopeless
            ),
            notes=[("margin", self._margin_in_words(bounds)), ("leans on", self._lean())],
            guesses=self._guesses_in_exclusion(),
        )

    def _guesses_in_exclusion(self) -> list[Guess]:
        """No timing excuses a release. Nor does a release, or having no election, excuse any."""
        releases = self.leader.release_on_cancel
        timings = ["lease_duration", "renew_deadline", "retry_period"]
        if self.leader.lease_duration != self.follower.lease_duration:
            timings.append("lease_from")
        return [
            *self._guesses("release_on_cancel", can_excuse=releases),
            *self._guesses(*timings, can_excuse=not releases),
            *self._guesses("leader_elect", can_excuse=False),
        ]

    def _margin_in_words(self, b: Bounds) -> str:
        if self.margin() == -math.inf:
            return "none, since an assumption is unbounded"
        stopped = self._stops_in_time(b).left_ms
        case = " even" * (self.margin() <= 0) + " if the release never lands"
        return (
            f"{seconds(self.margin())}{case * self.leader.release_on_cancel}: the leader can work "
            f"for {seconds(stopped)} after its last renewal, and a follower can lead after "
            f"{seconds(b.expiry.earliest)}"
        )

    def _lean(self) -> str:
        timeout = self.leader.request_timeout
        beyond = ", which is more than this margin" * (0 < self.margin() <= timeout)
        return (
            "store_latency: client-go counts from the reply, so a slower one eats the margin. A "
            f"lost reply whose retry succeeds counts as a latency of {seconds(timeout)}{beyond}"
        )

    def _premises(self, b: Bounds) -> Premises:
        timings = "period", "window", "release", "blind", "pause", "stop", "latency"
        return Premises([self._stops_in_time(b)], common.facts_about(b, *timings))

    def _stops_in_time(self, b: Bounds) -> Inequality:
        stopped = self._unseen(b) + terms(
            store_latency=b.latency, retry_period=b.period.latest, renew_deadline=b.window.latest
        )
        if self.leader.release_on_cancel:
            stopped += [Term("the wait for the release", b.release), Term("4 pauses", b.pause * 4)]
        else:
            stopped += [Term("3 pauses", b.pause * 3)]
        return Inequality(
            [*stopped, Term("stop", b.stop)],
            [self._expiry(b)],
            repair="raise lease_duration, or lower renew_deadline or retry_period",
            otherwise="bound it, since nothing fences a leader's writes",
        )

    def _unseen(self, b: Bounds) -> list[Term]:
        """It is 0 from a period of 1 s on, but the theorem's symbol for it must be counted."""
        is_zero = isinstance(b.blind, int) and b.blind == 0
        return [] if is_zero else [Term("a second of renewals that look alike", b.blind)]

    def _expiry(self, b: Bounds) -> Term:
        which = " in whole seconds" if self.follower.lease_from_record else " of the follower"
        return Term(f"lease_duration{which} on a fast clock", b.expiry.earliest)

    # ---- The outage that a leader rides out

    def _no_false_loss(self) -> Claim:
        b = self.bounds()
        outage = self.outage_ridden_out() if self.required_outage is None else self.required_outage
        answered = unfenced(
            terms(store_latency=b.latency, pause=b.pause),
            Term("request_timeout on a fast clock", b.timeout.earliest),
            "raise renew_deadline, which request_timeout follows",
        )
        many_ticks = b.window.latest > b.period.latest * _MOST_TICKS
        renewal = combined(Renewal, *[UncountedTicks] * many_ticks)
        return Claim(
            id="kubernetes.no-false-loss",
            violation="a healthy leader loses its lease",
            has_duration=False,
            statement=f"a healthy leader keeps its lease {common.through(outage)}",
            model=lambda _: renewal(b, outage),
            scope="one leader among any number of followers",
            invariant="no_false_loss",
            witnesses=["renewal_is_sent", *(["outage_hits_a_renewal"] if outage else [])],
            assumptions=[
                *self.assume.stated("pause", "clock_drift", "store_latency"),
                "one outage, which refuses or drops requests and replies",
            ],
            conditions=[answered, *self._recovers_in_time(b, outage if outage else None)],
            guesses=self._guesses(
                "lease_duration", "renew_deadline", "retry_period", "request_timeout"
            ),
        )

    def _recovers_in_time(self, b: Bounds, outage: float | None) -> list[Inequality]:
        round_trip = b.latency + b.pause
        renewed = terms(store_latency=b.latency, pause=b.pause)
        if outage is not None:
            # The outage catches the first reply. The last request that it catches times out, or
            # fails just after a tick. Then a write conflicts, and a read and a write follow.
            delay = max(b.timeout.latest + b.pause, b.period.latest) + b.pause
            renewed = [
                *terms(store_latency=b.latency, store_outage=outage),
                Term("request_timeout or retry_period, with its pauses", delay),
                Term("3 round trips and pauses", round_trip * 3),
            ]
        slept = [
            *self._unseen(b),
            Term("a round trip and 2 pauses", round_trip + b.pause),
            Term("retry_period", b.period.latest),
        ]
        deadline = Term("renew_deadline on a fast clock", b.window.earliest)
        return [
            unfenced(renewed, deadline, "raise renew_deadline"),
            unfenced(slept + renewed, self._expiry(b), "raise lease_duration"),
        ]

    # ---- The takeover

    def _takeover(self) -> Claim:
        b = self.bounds()
        waits = self._time_to_lead(b)
        longest = min(common.total(waits), self.required_takeover)
        return Claim(
            id="kubernetes.takeover",
            violation="nobody leads for too long after the leader has died",
            statement=f"once the leader has died, a follower leads within {seconds(longest)}",
            model=lambda _: Succession(b, longest),
            scope="one follower among any number",
            invariant="takeover",
            witnesses=["follower_leads"],
            assumptions=[
                *self.assume.stated("pause", "clock_drift", "store_latency"),
                "a follower is running, and the API server answers it",
            ],
            conditions=[common.takes_over(waits, longest, "lower lease_duration or retry_period")],
            close_call="vacant_too_long",
            guesses=self._guesses("lease_duration", "retry_period"),
            vacuous="pause or store_latency is unbounded, so takeover has no bound"
            if longest == math.inf
            else None,
        )

    def _time_to_lead(self, b: Bounds) -> list[Term]:
        """A follower can be a whole poll late in seeing the last renewal, and the expiry too."""
        return [
            Term("store_latency", b.latency),
            Term("lease_duration on a slow clock", b.expiry.latest),
            Term("2 polls of 2.2 retry_period", b.poll.latest * 2),
            Term("6 round trips", b.latency * 6),
            Term("8 pauses", b.pause * 8),
        ]
