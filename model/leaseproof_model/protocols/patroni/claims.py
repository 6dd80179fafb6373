"""The claims about a Patroni cluster."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, NamedTuple

from leaseproof_model import ANY_TIME, Claim, Guess, Inequality, Premises, Term, seconds
from leaseproof_model.protocols import common
from leaseproof_model.protocols.assumptions import Assumptions
from leaseproof_model.protocols.common import least_slack, terms, unfenced
from leaseproof_model.protocols.patroni.failover import Failover, Race
from leaseproof_model.protocols.patroni.healthy import Healthy, Retries
from leaseproof_model.protocols.patroni.lemmas import BY_LOOP, BY_WATCHDOG, PatroniLemmas
from leaseproof_model.protocols.patroni.model import Bounds, Patroni
from leaseproof_model.protocols.variants import combined

INSTANT = 1
"""No step is shorter, or a whole cycle could take no time."""
_PROBE_TIMEOUT = 2000
_WATCH_SLACK = 500
_BACK_OFF = 2000
"""Patroni sleeps up to 0.9 s before its first retry, and makes none with under 1 s left."""

_NO_TWO = "two members never take writes at once; one that is still stopping counts"
_NO_ORPHAN = "a PostgreSQL whose Patroni has died stops before another member takes writes"
_ASSUMED = (
    "etcd keeps its data and ends no lease early, and no member's wall clock is set back",
    "the reply to an update comes within store_latency or never; any other request may be "
    "delayed or lost, through any number of outages",
    "a member that takes the key, or moves it to a new ttl, is done as soon as an update and the "
    "write after it would be",
)
_WATCHDOG_WORKS = "the watchdog resets the host on time, even while the host is paused"
_FAILSAFE = "failsafe_mode is not modelled: it keeps a primary running without its key"
_NEEDS_A_WATCHDOG = (
    'watchdog = "required", or postgres_outlives_patroni = false if both always die together, '
    "as in one container"
)
_LOOK_UP = {
    **dict.fromkeys(("ttl", "loop_wait", "retry_timeout"), "`patronictl show-config`"),
    **dict.fromkeys(("watchdog", "use_proxies"), "a member's patroni.yml"),
    "store": "whether a member's patroni.yml or environment names etcd3",
}


class Settings(NamedTuple):
    """As a member runs them, after Patroni's rewriting."""

    ttl: int
    loop_wait: int
    retry_timeout: int
    watchdog_timeout: int | None
    """None unless the watchdog is required: without a device, "automatic" runs without one."""
    use_proxies: bool

    @property
    def budgets_of_a_call(self) -> int:
        """Listing etcd's members, before a call and after it, has a budget of its own."""
        return 1 if self.use_proxies else 3


@dataclass(frozen=True)
class PatroniDesign:
    assume: Assumptions
    settings: Settings
    postgres_outlives_patroni: bool = True
    failsafe_mode: bool = False
    required_outage: float | None = None
    required_takeover: float = math.inf
    guessed: tuple[str, ...] = ()

    left_out: ClassVar[str] = (
        "Stores other than etcd3, failsafe_mode, pause mode, standby clusters, Citus, restarts of "
        "PostgreSQL, etcd's authentication, DNS, replies that trickle in, and synchronous "
        "replication, which can keep an old primary from confirming its commits. A replica asks "
        "the old primary before it promotes; the model lets that question go unanswered."
    )

    def bounds(self) -> Bounds:
        assume, settings = self.assume, self.settings
        on_clock = assume.on_holder_clock
        call = on_clock(settings.retry_timeout * settings.budgets_of_a_call).latest
        timeout = settings.watchdog_timeout
        return Bounds(
            expiry=assume.on_store_clock(settings.ttl),
            reply=max(INSTANT, min(assume.store_latency, call)),
            write=call,
            sleep=on_clock(settings.loop_wait).latest,
            read=on_clock(settings.retry_timeout).latest,
            update=call,
            watchdog=ANY_TIME if timeout is None else on_clock(timeout),
            pause=assume.pause,
            stop=assume.stop,
        )

    def claims(self) -> list[Claim]:
        return [*self.exclusions(self.bounds()), self._no_false_demotion(), self._takeover()]

    def exclusions(self, b: Bounds) -> list[Claim]:
        orphans = [self.no_orphan_primary(b)] if self.postgres_outlives_patroni else []
        return [self._no_two_primaries(b), *orphans]

    def latest_demotion(self) -> float:
        """From the last update to the last write, if no watchdog helps."""
        return max(each.left_ms for each in self._loop_stops_in_time(self.bounds()))

    def latest_reset(self) -> float:
        """From the last update to the watchdog's reset."""
        return self._watchdog_fires_in_time(self.bounds()).left_ms

    def margin(self) -> float:
        """From the old primary's latest write to the earliest end of its key."""
        return self.bounds().expiry.earliest - min(self.latest_demotion(), self.latest_reset())

    def outage_ridden_out(self) -> float:
        """By the conditions, which are cautious. The search checks it."""
        return max(0, least_slack(self._rides_out(0)))

    def worst_takeover(self) -> float:
        return common.total(self._time_to_promote())

    @property
    def _has_watchdog(self) -> bool:
        return self.settings.watchdog_timeout is not None

    @property
    def _unmodelled(self) -> str | None:
        return _FAILSAFE if self.failsafe_mode else None

    def _guesses(self, *, is_hopeless: bool = False) -> list[Guess]:
        """What no timing can repair, only a watchdog can."""
        return [
            Guess(key, _LOOK_UP[key], can_excuse=key == "watchdog" or not is_hopeless)
            for key in self.guessed
        ]

    # ---- Exclusion

    def _no_two_primaries(self, b: Bounds) -> Claim:
        """Either defence is enough, so the claim rests on the one with more room."""
        by_loop = least_slack(self._loop_stops_in_time(b))
        by_watchdog = self._has_watchdog and self._watchdog_fires_in_time(b).slack_ms >= by_loop
        return self._exclusion(b, by_watchdog=by_watchdog, orphans=False)

    def no_orphan_primary(self, b: Bounds) -> Claim:
        return self._exclusion(b, by_watchdog=True, orphans=True)

    def _exclusion(self, b: Bounds, *, by_watchdog: bool, orphans: bool) -> Claim:
        def model(b: Bounds) -> Callable[[int], Patroni]:
            kind = combined(Patroni, PatroniLemmas)
            return partial(kind, bounds=b, watchdog=self._has_watchdog, orphans=orphans)

        premises = partial(self._premises, by_watchdog=by_watchdog)
        theorem = common.for_all_timings(
            [b], model, premises, BY_WATCHDOG if by_watchdog else BY_LOOP
        )
        is_hopeless = by_watchdog and not self._has_watchdog
        name = "no-orphan-primary" if orphans else "no-two-primaries"
        witness = "primary_is_orphaned" if orphans else "primary_is_stopping"
        return Claim(
            id=f"patroni.{name}",
            violation="two members take writes at once",
            statement=_NO_ORPHAN if orphans else _NO_TWO,
            model=model(b),
            invariant=name.replace("-", "_"),
            witnesses=["rival_finds_a_primary", witness],
            assumptions=[
                *self.assume.stated(
                    "pause", "stop", "clock_drift", "store_latency", "store_clock_step"
                ),
                *_ASSUMED,
                *[_WATCHDOG_WORKS] * self._has_watchdog,
                *["PostgreSQL dies with its Patroni"] * (not self.postgres_outlives_patroni),
            ],
            conditions=theorem.premises_here.conditions,
            beyond_timing=_NEEDS_A_WATCHDOG if is_hopeless else None,
            theorem=None if is_hopeless or self._unmodelled else theorem,
            vacuous=self._unmodelled,
            notes=[] if orphans else [("leans on", _lean(by_watchdog))],
            guesses=self._guesses(is_hopeless=is_hopeless),
        )

    def _premises(self, b: Bounds, by_watchdog: bool) -> Premises:
        facts = common.facts_about(b, "expiry", "watchdog", "pause", "stop")
        steps = ("reply", "write", "sleep", "read", "update")
        facts += [Inequality([], [Term(step, getattr(b, step))]) for step in steps]
        if by_watchdog:
            return Premises([self._watchdog_fires_in_time(b)], facts)
        return Premises(self._loop_stops_in_time(b), facts)

    def _watchdog_fires_in_time(self, b: Bounds) -> Inequality:
        reset = [
            Term("store_latency", b.reply),
            Term(f"the call before the feed {_calls(1, self.settings)}", b.write),
            Term("2 pauses", b.pause * 2),
            Term("the watchdog's timeout", b.watchdog.latest),
        ]
        return _before_expiry(b, reset, "raise safety_margin, or lower retry_timeout")

    def _loop_stops_in_time(self, b: Bounds) -> list[Inequality]:
        """The next cycle begins after the sleep, or after the writes if they outlast it."""
        slept = terms(loop_wait=b.sleep)
        wrote = [
            Term("store_latency", b.reply),
            Term(f"2 writes that fail {_calls(2, self.settings)}", b.write * 2),
        ]
        failed = [
            Term("the read (retry_timeout)", b.read),
            Term(f"the update {_calls(1, self.settings)}", b.update),
        ]
        writing = [*wrote, *failed, Term("5 pauses", b.pause * 5), Term("stop", b.stop)]
        sleeping = [*slept, *failed, Term("3 pauses", b.pause * 3), Term("stop", b.stop)]
        return [
            _before_expiry(b, writing, "raise ttl, or lower retry_timeout"),
            _before_expiry(b, sleeping, "raise ttl, or lower loop_wait or retry_timeout"),
        ]

    # ---- The outage that a primary rides out

    def _retries(self) -> Retries:
        on_clock = self.assume.on_holder_clock
        retry_timeout = self.settings.retry_timeout
        round_trip = max(INSTANT, self.assume.store_latency)
        # One to three endpoints split the budget into attempts of a third or a quarter of it.
        third = retry_timeout // 3
        return Retries(
            round_trip=round_trip,
            attempt=on_clock(retry_timeout // 4).earliest,
            patience=on_clock(min(third, third * 2 - _BACK_OFF)).earliest,
            budget=max(round_trip, on_clock(retry_timeout).latest),
        )

    def _no_false_demotion(self) -> Claim:
        b, retries = self.bounds(), self._retries()
        outage = self.outage_ridden_out() if self.required_outage is None else self.required_outage
        answered = unfenced(
            [Term("store_latency", retries.round_trip)],
            Term("a quarter of retry_timeout", retries.attempt),
            "raise retry_timeout",
        )
        return Claim(
            id="patroni.no-false-demotion",
            violation="a healthy primary is demoted",
            has_duration=False,
            statement=f"a healthy primary stays one {common.through(outage)}",
            model=lambda _: Healthy(b, retries, outage, watchdog=self._has_watchdog),
            scope="one primary among any number of replicas",
            invariant="no_false_demotion",
            witnesses=["primary_updates_the_key", *(["outage_hits_an_update"] if outage else [])],
            assumptions=[
                *self.assume.stated("pause", "clock_drift", "store_latency", "store_clock_step"),
                "one outage, which either refuses or drops requests, of 1 to 3 etcd endpoints",
            ],
            conditions=[answered, *(self._rides_out(outage) if outage else self._keeps_up([]))],
            guesses=self._guesses(),
            vacuous=self._unmodelled,
        )

    def _rides_out(self, outage: float) -> list[Inequality]:
        retries = self._retries()
        out = Term("store_outage", outage)
        retried = unfenced(
            [*terms(store_latency=retries.round_trip, pause=self.assume.pause), out],
            Term("the part of retry_timeout with a retry to follow", retries.patience),
            "raise retry_timeout",
        )
        return [retried, *self._keeps_up([out, Term("retry_timeout", retries.budget)])]

    def _keeps_up(self, delays: Sequence[Term]) -> list[Inequality]:
        b = self.bounds()
        call = self._retries().round_trip + b.pause

        def comes_round(calls_before: int, limit: Term, repair: str) -> Inequality:
            """A cycle has five calls. Those before the sleep can outlast it."""
            calls_after = 5 - calls_before
            cycle = [
                Term("loop_wait and a pause", max(b.sleep + b.pause, call * calls_before)),
                Term(f"{calls_after} round trips and pauses", call * calls_after),
            ]
            return unfenced([*cycle, *delays], limit, repair)

        conditions = [
            comes_round(3, common.earliest_end("ttl", b.expiry), "raise ttl, or lower loop_wait")
        ]
        if self._has_watchdog:
            timeout = Term("the watchdog's timeout", b.watchdog.earliest)
            conditions += [comes_round(1, timeout, "lower safety_margin or loop_wait")]
        return conditions

    # ---- The takeover

    def _race(self) -> Race:
        on_clock, pause = self.assume.on_holder_clock, self.assume.pause
        return Race(
            notice=on_clock(self.settings.loop_wait + _WATCH_SLACK).latest + pause,
            probe=on_clock(_PROBE_TIMEOUT).latest + pause,
            take=max(INSTANT, self.assume.store_latency * 2) + pause,
        )

    def _time_to_promote(self) -> list[Term]:
        race = self._race()
        return [
            Term("store_latency", self.assume.store_latency),
            self.assume.latest_end("ttl", self.bounds().expiry),
            Term("loop_wait, 0.5 s and a pause", race.notice),
            Term("2 s for the old primary to answer, and a pause", race.probe),
            Term("2 round trips and a pause", race.take),
        ]

    def _takeover(self) -> Claim:
        b, waits = self.bounds(), self._time_to_promote()
        longest = min(common.total(waits), self.required_takeover)
        unbounded = "an assumption is unbounded, so takeover has no bound"
        return Claim(
            id="patroni.takeover",
            violation="no replica is promoted for too long after the primary is lost",
            statement="once the primary is cut off or dead, a replica begins its promotion within "
            + seconds(longest),
            model=lambda _: Failover(b, self._race(), self.assume.store_latency, longest),
            scope="one primary, and the healthiest of any number of replicas",
            invariant="takeover",
            guesses=self._guesses(),
            witnesses=["replica_takes_over"],
            assumptions=[
                *self.assume.stated("pause", "clock_drift", "store_latency", "store_slack"),
                "a replica is fit to be promoted, etcd answers it, and the old primary does not",
            ],
            conditions=[common.takes_over(waits, longest, "lower ttl or loop_wait")],
            close_call="vacant_too_long",
            vacuous=unbounded if longest == math.inf else self._unmodelled,
        )


def _calls(count: int, settings: Settings) -> str:
    budgets = count * settings.budgets_of_a_call
    return f"({budgets} retry_timeout)" if budgets > 1 else "(retry_timeout)"


def _before_expiry(b: Bounds, waits: Sequence[Term], repair: str) -> Inequality:
    expiry = common.earliest_end("ttl", b.expiry)
    otherwise = "bound it, since nothing fences a primary's writes"
    return Inequality(waits, [expiry], repair=repair, otherwise=otherwise)


def _lean(by_watchdog: bool) -> str:
    defence = "the watchdog" if by_watchdog else "Patroni's loop and a prompt stop, not a watchdog"
    return f"{defence}; and store_latency, since Patroni counts from the reply"
