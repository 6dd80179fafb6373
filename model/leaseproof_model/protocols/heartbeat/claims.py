"""The four claims about a heartbeat, each on the variant of the model that it assumes."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

from leaseproof_model import Claim, Inequality, Model, Premises, Term, Theorem, remedies, seconds
from leaseproof_model.protocols import common
from leaseproof_model.protocols.assumptions import Assumptions, etcd_exception
from leaseproof_model.protocols.common import terms
from leaseproof_model.protocols.heartbeat import lemmas, reductions
from leaseproof_model.protocols.heartbeat.flaws import Flaw
from leaseproof_model.protocols.heartbeat.model import Bounds, Heartbeat
from leaseproof_model.protocols.heartbeat.networks import Healthy, Timely
from leaseproof_model.protocols.variants import combined

UNTIMED = common.untimed(Bounds)._replace(skew=0)
TIMINGS = "interval", "retry", "attempt", "give_up", "expiry", "pause", "stop", "skew"
"""Those that a proof of exclusion can depend on."""
FORGETS = {Flaw.STORE_FORGETS: "keep the lease and its token counter on durable storage"}
EXCLUSION_REMEDIES = FORGETS | {
    Flaw.NO_WATCHDOG: "give the deadline a timer of its own, which runs during a renewal too",
    Flaw.RELEASE_BEFORE_STOP: "release only after the work has stopped",
    Flaw.SILENT_RENEWER: "retry a failed renewal, and tell the work to stop at the deadline",
}
TAKEOVER_REMEDIES = {Flaw.ORPHAN_RENEWER: "end renewal when the work ends"}


@dataclass(frozen=True)
class HeartbeatDesign:
    """The settings as the holder's own clock counts them, and the world that they run in."""

    assume: Assumptions
    lease: int
    interval: int
    margin: int
    retry_interval: int
    attempt_timeout: float
    pace: str
    flaws: frozenset[Flaw] = frozenset()
    required_takeover: float = math.inf

    left_out: ClassVar[str] = (
        "Other leases (they share nothing), the bytes of a write, how often a waiting owner asks "
        "again, and the length of a maximum hold (both can happen at any time)."
    )

    def bounds(self) -> Bounds:
        assume = self.assume
        expiry = assume.on_store_clock(self.lease)
        return Bounds(
            interval=assume.on_holder_clock(self.interval),
            retry=assume.on_holder_clock(self.retry_interval),
            attempt=assume.on_holder_clock(self.attempt_timeout),
            give_up=assume.on_holder_clock(self.lease - self.margin),
            expiry=expiry,
            pause=assume.pause,
            stop=assume.stop,
            latency=assume.store_latency,
            outage=assume.store_outage,
            skew=assume.clock_skew,
            takeover=min(assume.store_latency + expiry.latest, self.required_takeover),
        )

    def variants(self, *chosen: type[Model]) -> list[type[Model]]:
        """Those that are chosen, and those that every model of this design has."""
        if Flaw.LATE_ABORT in self.flaws:  # its wait for a retry is all that bounds its deadline
            chosen = tuple(each for each in chosen if each is not reductions.FoldedRetries)
        return [
            reductions.UntimedFailedAcquires,
            *chosen,
            *Flaw.variants(self.flaws),
            lemmas.HeartbeatLemmas,
        ]

    def model(
        self, bounds: Bounds, *variants: type[Model], writes: bool = False
    ) -> Callable[[int], Heartbeat]:
        kind = combined(Heartbeat, *self.variants(*variants))
        return lambda owners: kind(owners, bounds, pace=self.pace, writes=writes)

    def claims(self) -> list[Claim]:
        return [self._exclusion(), self._fencing(), self._no_false_loss(), self._takeover()]

    def _exclusion(self) -> Claim:
        bounds = self.bounds()
        return Claim(
            id="heartbeat.no-two-live-owners",
            violation="two owners work at once",
            statement="two owners never work at once; one that is still stopping counts as working",
            model=self.model(bounds, reductions.FoldedRetries, reductions.NoEarlyEnd),
            invariant="no_two_live_owners",
            witnesses=["rival_is_refused", "owner_is_stopping"],
            progress_lemmas=lemmas.PROGRESS,
            assumptions=[*self._stated("pause", "stop"), common.HOSTILE, common.DURABLE],
            conditions=self.exclusion_premises(bounds).conditions,
            beyond_timing=remedies(self.flaws, EXCLUSION_REMEDIES),
            theorem=common.for_all_timings(
                [bounds],
                lambda b: self.model(b, reductions.FoldedRetries, reductions.AlreadyAbandoned),
                self.exclusion_premises,
                lemmas.EXCLUSION,
                expected=not self.flaws,
            ),
        )

    def exclusion_premises(self, b: Bounds) -> Premises:
        stopped = [Term("lease - margin on a slow clock", b.give_up.latest)]
        stopped += terms(pause=b.pause, stop=b.stop)
        if Flaw.DEADLINE_FROM_REPLY in self.flaws:
            stopped += terms(attempt_timeout=b.attempt.latest, pause=b.pause)
        if Flaw.LATE_ABORT in self.flaws:
            stopped += terms(attempt_timeout=b.attempt.latest, pause=b.pause)
            stopped += terms(interval=b.interval.latest)
        repair = "raise margin, or make the work stop sooner"
        return Premises([self._before_expiry(b, stopped, repair)], common.facts_about(b, *TIMINGS))

    def _before_expiry(self, b: Bounds, waits: list[Term], repair: str) -> Inequality:
        expiry = common.earliest_end("lease", b.expiry)
        return Inequality(waits + self._skew(b), [expiry], repair=repair)

    def _skew(self, b: Bounds) -> list[Term]:
        return terms(clock_skew=b.skew) if Flaw.CLIENT_CLOCK_EXPIRY in self.flaws else []

    def _fencing(self) -> Claim:
        model = self.model(UNTIMED, *[reductions.AlreadyAbandoned] * (not self.flaws), writes=True)
        return common.fencing_claim(
            id="heartbeat.no-stale-write",
            statement="tokens only grow, and a fenced write from a superseded owner is refused",
            model=model,
            beyond_timing=remedies(self.flaws, FORGETS),
            witnesses=["stale_write_meets_new_holder"],
            theorem=Theorem(model, ["counter_is_the_highest_token"], expected=not self.flaws),
        )

    def _no_false_loss(self) -> Claim:
        b = self.bounds()
        round_trip = terms(store_latency=b.latency, pause=b.pause)
        renewed = self._between_successes(b) + round_trip
        repair = "lower interval or attempt_timeout, or raise lease"
        # If every attempt can fail, the lease can be lost, and folding them invents nothing.
        starves = b.latency + b.pause >= b.attempt.earliest or b.outage >= b.give_up.latest
        # A loss is possible from its earliest moment on, so the latest one changes no answer.
        # Without it an older lease covers a younger one, and a long outage stays cheap to search.
        open_ended = b._replace(
            give_up=b.give_up._replace(latest=math.inf), expiry=b.expiry._replace(latest=math.inf)
        )
        model = self.model(
            open_ended, *[reductions.FoldedRetries] * starves, reductions.AnyRivals, Healthy
        )
        retry = "time out and retry a renewal; this design rides out no outage"
        no_outage = Inequality([Term("store_outage", b.outage)], [], False, retry, retry)
        timeout = Term("attempt_timeout on a fast clock", b.attempt.earliest)
        deadline = Term("lease - margin on a fast clock", b.give_up.earliest)
        return Claim(
            id="heartbeat.no-false-loss",
            violation="a healthy owner loses its lease",
            has_duration=False,
            statement="a healthy owner keeps its lease through the latency, pauses and one outage",
            model=lambda _: model(1),
            scope=common.ONE_OWNER,
            progress_lemmas=lemmas.PROGRESS,
            invariant="no_false_loss",
            witnesses=["lease_is_renewed", *(["outage_hits_a_renewal"] if b.outage else [])],
            assumptions=[
                *self._stated("pause", "store_latency", "store_outage"),
                "one pause covers a round trip, from reading the clock to acting on the reply",
                "the store is otherwise healthy (a SQLite writer frozen in a commit is an outage)",
                common.STEADY,
            ],
            conditions=[
                Inequality(round_trip, [timeout], repair="raise attempt_timeout"),
                Inequality(renewed, [deadline], repair=repair),
                self._before_expiry(b, renewed[:-1], repair),
                *[no_outage] * bool(self.flaws & {Flaw.NO_WATCHDOG, Flaw.SILENT_RENEWER}),
            ],
            close_call="nearly_lost",
            beyond_timing=remedies(self.flaws, FORGETS),
        )

    def _between_successes(self, b: Bounds) -> list[Term]:
        """From sending one attempt that succeeds to sending the next that does, at worst."""
        round_trip = terms(store_latency=b.latency, pause=b.pause)
        waits = interval = terms(interval=b.interval.latest, pause=b.pause)
        if self.pace == "settled" or Flaw.DEADLINE_FROM_REPLY in self.flaws:
            waits = round_trip + interval
        elif b.latency > b.interval.latest:  # the next renewal waits for the reply
            waits = round_trip
        if not b.outage:
            return waits
        # If even the quickest retry leaves after the outage, only one attempt can fail.
        if self.flaws or b.retry.earliest <= b.latency + b.outage:
            waits = waits + terms(store_latency=b.latency, store_outage=b.outage)
        timeout = terms(attempt_timeout=b.attempt.latest, pause=b.pause)
        retry = terms(retry_interval=b.retry.latest, pause=b.pause)
        if self.flaws & {Flaw.LATE_ABORT, Flaw.SINGLE_ATTEMPT}:
            return waits + timeout + interval
        if self.pace == "settled":
            return waits + timeout + retry
        return waits + (retry if b.retry.latest > b.attempt.latest else timeout)

    def takeover_on_etcd(self) -> float:
        return self.assume.store_latency + self.assume.on_etcd().on_store_clock(self.lease).latest

    def _takeover(self) -> Claim:
        b = self.bounds()
        freed = [Term("store_latency", b.latency), self.assume.latest_end("lease", b.expiry)]
        freed += self._skew(b)
        bound = Term("the takeover bound", b.takeover)
        model = self.model(b, reductions.FoldedRetries, reductions.AnyTimelyRivals, Timely)
        return Claim(
            id="heartbeat.takeover",
            violation="the lease stays taken for too long after its work has ended",
            statement="once the work has ended or died, the lease is free within "
            + seconds(b.takeover)
            + etcd_exception(common.total(freed), self.takeover_on_etcd()),
            model=lambda _: model(1),
            scope=common.ONE_OWNER,
            progress_lemmas=lemmas.PROGRESS,
            invariant="takeover",
            witnesses=["work_died_in_a_living_process"],
            assumptions=[
                *self._stated("store_latency", "store_slack"),
                "a request lands within that latency or never, so no SQLite writer freezes",
                common.STEADY,
            ],
            conditions=[Inequality(freed, [bound], strict=False, repair="lower lease")],
            close_call="deserted_too_long",
            beyond_timing=remedies(self.flaws, TAKEOVER_REMEDIES),
            vacuous=f"{self.assume.unbounded_delay()} is unbounded, so takeover has no bound"
            if b.takeover == math.inf
            else None,
        )

    def _stated(self, *names: str) -> list[str]:
        skew = ["clock_skew"] if Flaw.CLIENT_CLOCK_EXPIRY in self.flaws else []
        return self.assume.stated(*names, "clock_drift", "store_clock_step", *skew)
