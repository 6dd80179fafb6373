"""The four claims about a supervisor, each on the variant of the model that it assumes."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from typing import ClassVar

from leaseproof_model import Claim, Inequality, Model, Premises, Term, Theorem, remedies, seconds
from leaseproof_model.protocols import common
from leaseproof_model.protocols.assumptions import Assumptions
from leaseproof_model.protocols.common import DURABLE, HOSTILE, terms
from leaseproof_model.protocols.supervisor import lemmas
from leaseproof_model.protocols.supervisor.flaws import Flaw
from leaseproof_model.protocols.supervisor.healthy import Healthy
from leaseproof_model.protocols.supervisor.model import Bounds, Supervisor
from leaseproof_model.protocols.variants import combined

_EXCLUSION_REMEDIES = {
    Flaw.RELEASE_ON_TIMEOUT: "keep the lease until the tick has really ended",
    Flaw.UNBOUNDED_TICK: "stop each tick at a timeout below the lease",
    Flaw.RELEASE_TOCTOU: "compare and delete in one step of the store",
    Flaw.DOUBLE_STEAL: "test and take an expired lease in one step of the store",
    Flaw.EMPTY_FILE: "create the lease with its content in one step",
}
_FILES_PERIOD = "the loop has no period of its own"
_FENCING_REMEDIES = {Flaw.TOKEN_RESET: "keep the token counter when the lease is released"}


@dataclass(frozen=True)
class SupervisorDesign:
    """The settings as the supervisor's own clock counts them, and the world that they run in."""

    assume: Assumptions
    interval: int
    lease: int
    tick_timeout: int
    tick_period: int
    unattended_ticks: Fraction
    loops: int
    flaws: frozenset[Flaw] = frozenset()

    left_out: ClassVar[str] = (
        "Eligibility (a loop that is passed over is a tick that fails at once), draining (it only "
        "ends ticks early), and other loops, except that they can make a beat last longer."
    )

    def bounds(self) -> Bounds:
        assume = self.assume
        window = self.tick_period * self.unattended_ticks
        # A stamp that is further ahead than one period reads unattended at once.
        ahead = min(assume.clock_skew, self.tick_period)
        notice = assume.on_holder_clock(math.ceil(window) + ahead).latest
        fresh = assume.between_wall_clocks(math.floor(window))._replace(latest=notice)
        early = assume.on_holder_clock(assume.clock_skew - ahead).latest
        if Flaw.FUTURE_STAMP in self.flaws:
            fresh = fresh._replace(latest=assume.between_wall_clocks(math.ceil(window)).latest)
            early = 0
        return Bounds(
            interval=assume.on_holder_clock(self.interval),
            tick=assume.on_holder_clock(self.tick_timeout),
            patience=assume.on_holder_clock(self.lease),
            expiry=assume.on_store_clock(self.lease),
            reserve=assume.on_store_clock(min(self.interval, self.tick_period)),
            fresh=fresh,
            early=early,
            pause=assume.pause,
            stop=assume.stop,
            latency=assume.store_latency,
            notice=notice,
        )

    def model(
        self, bounds: Bounds, *variants: type[Model], writes: bool = False, stamps: bool = False
    ) -> Callable[[int], Supervisor]:
        kind = combined(Supervisor, *variants, *Flaw.variants(self.flaws), lemmas.SupervisorLemmas)
        return lambda owners: kind(
            owners, bounds, other_loops=self.loops > 1, writes=writes, stamps=stamps
        )

    def claims(self) -> list[Claim]:
        return [self._exclusion(), self._fencing(), self._honesty(), self._no_false_alarm()]

    def _exclusion(self) -> Claim:
        bounds = self.bounds()
        stated = self.assume.stated("pause", "stop", "clock_drift", "store_clock_step")
        return Claim(
            id="supervisor.no-double-tick",
            violation="two ticks of one loop run at once",
            statement="ticks of one loop never overlap; one that is still stopping counts",
            model=self.model(bounds),
            invariant="no_double_tick",
            witnesses=["rival_is_refused", "tick_overruns"],
            progress_lemmas=lemmas.PROGRESS,
            assumptions=[*stated, "a tick ends with its supervisor", HOSTILE, DURABLE],
            conditions=self.exclusion_premises(bounds).conditions,
            beyond_timing=remedies(self.flaws, _EXCLUSION_REMEDIES),
            theorem=common.for_all_timings(
                [bounds],
                self.model,
                self.exclusion_premises,
                lemmas.EXCLUSION,
                expected=not self.flaws,
            ),
        )

    def exclusion_premises(self, b: Bounds) -> Premises:
        stopped = [Term("tick_timeout on a slow clock", b.tick.latest)]
        stopped += terms(pause=b.pause, stop=b.stop)
        expiry = common.earliest_end("lease", b.expiry)
        repair = "lower tick_timeout, raise lease, or make ticks stop sooner"
        facts = common.facts_about(b, "tick", "expiry", "reserve", "pause", "stop")
        return Premises([Inequality(stopped, [expiry], repair=repair)], facts)

    def _fencing(self) -> Claim:
        model = self.model(common.untimed(Bounds)._replace(early=0), writes=True)
        return common.fencing_claim(
            id="supervisor.no-stale-write",
            statement="tokens only grow, and a superseded tick can neither write nor stamp",
            model=model,
            witnesses=["stale_write_meets_new_holder", "stale_stamp_meets_new_holder"],
            beyond_timing=remedies(self.flaws, _FENCING_REMEDIES),
            theorem=Theorem(model, lemmas.FENCING, expected=not self.flaws),
        )

    def _honesty(self) -> Claim:
        b = self.bounds()
        fresh = Term("how long a stamp can read attended", b.fresh.latest)
        bound = Term("the bound", b.notice)
        remedy = "read a stamp that is more than one period ahead as unattended"
        assumptions = [
            *self.assume.stated("clock_skew", "clock_drift"),
            _FILES_PERIOD,
            "a tick lasts until its supervisor has read the clock for its stamp",
            HOSTILE,
        ]
        statement = f"a loop that nobody ticks reads unattended within {seconds(b.notice)}"
        if self.assume.clock_skew > self.tick_period:
            statement += (
                "; but a stamp from more than a period ahead reads attended later, for as long"
            )
        return Claim(
            id="supervisor.honest-attendance",
            violation="a loop that nobody ticks reads attended for too long",
            statement=statement,
            model=self.model(b, stamps=True),
            invariant="honest_attendance",
            witnesses=["may_read_attended", "stamp_is_old"],
            progress_lemmas=lemmas.PROGRESS,
            assumptions=assumptions,
            conditions=[Inequality([fresh], [bound], False, repair=remedy, otherwise=remedy)],
        )

    def _no_false_alarm(self) -> Claim:
        b = self.bounds()
        latency, pause = terms(store_latency=b.latency, pause=b.pause)
        tick = Term("tick_timeout", b.tick.latest)
        gap = [tick] * (self.loops > 1) + [latency, pause, Term("interval", b.interval.latest)]
        gap += [pause, latency, tick, latency]
        fresh = Term("unattended_ticks * tick_period - clock_skew", b.fresh.earliest)
        # If every beat can fail to stamp, one supervisor shows it, at a fraction of the cost.
        starves = (
            b.latency + b.pause >= b.tick.earliest or b.tick.latest + b.latency >= b.expiry.earliest
        )
        model = self.model(b, Healthy, stamps=True)
        in_time = partial(Inequality, otherwise="bound it, or expect false alarms")
        lower = "raise tick_period or unattended_ticks, or lower interval or tick_timeout"
        closer = "raise tick_period, or bring the clocks closer"
        timeout = Term("tick_timeout on a fast clock", b.tick.earliest)
        expiry = common.earliest_end("lease", b.expiry)
        skew, period = terms(clock_skew=self.assume.clock_skew, tick_period=self.tick_period)
        stated = ["pause", "store_latency", "clock_skew", "clock_drift", "store_clock_step"]
        return Claim(
            id="supervisor.no-false-alarm",
            violation="a loop that is being ticked reads unattended",
            statement="once ticked, a loop never reads unattended",
            model=(lambda _: model(1)) if starves else model,
            scope="one supervisor" if starves else None,
            invariant="no_false_alarm",
            witnesses=["stamp_awaits_its_successor"],
            progress_lemmas=lemmas.HEALTHY_PROGRESS,
            assumptions=[
                *self.assume.stated(*stated),
                "no supervisor crashes or stops, the store is healthy, and ticks succeed in time",
                "a tick lasts until any thread that it gave up waiting for has stopped",
                _FILES_PERIOD,
                "on_beat returns within the interval",
                "clock_skew includes a stamp's rounding to whole milliseconds",
                "other loops can prolong a beat" if self.loops > 1 else "there is one loop",
            ],
            conditions=[
                in_time(gap, [fresh], strict=False, repair=lower),
                in_time([latency, pause], [timeout], repair="raise tick_timeout"),
                in_time([tick, latency], [expiry], repair="raise lease"),
                in_time([skew], [period], strict=False, repair=closer),
            ],
            close_call="stamp_is_old",
        )
