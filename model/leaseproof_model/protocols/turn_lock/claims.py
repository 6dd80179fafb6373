"""The four claims about a turn lock, each on the variant of the model that it assumes."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import ClassVar

from leaseproof_model import (
    Claim,
    Inequality,
    Premises,
    Span,
    Term,
    Theorem,
    remedies,
    seconds,
    symbols,
    well_formed,
)
from leaseproof_model.protocols.assumptions import Assumptions, etcd_exception
from leaseproof_model.protocols.heartbeat import claims as heartbeat_claims
from leaseproof_model.protocols.heartbeat import model as heartbeat
from leaseproof_model.protocols.heartbeat.claims import HeartbeatDesign
from leaseproof_model.protocols.heartbeat.model import Bounds
from leaseproof_model.protocols.lease import DURABLE, HOSTILE, STEADY
from leaseproof_model.protocols.turn_lock.guarded import GuardedTurnLock
from leaseproof_model.protocols.turn_lock.model import (
    FENCE_FLAWS,
    Flaw,
    Options,
    Policy,
    TurnPolicy,
)
from leaseproof_model.protocols.turn_lock.plain import PlainTurnLock

_USE_TOKENS = 'release only the very lock that was read (fence = "token")'
_HOLD_WHEN_LIVE = {Flaw.AGE_OVERRIDES_LIVE: "let a live verdict hold the lock at any age"}
_POLICY_REMEDIES = _HOLD_WHEN_LIVE | {
    Flaw.NO_TERMINAL_GRACE: "ignore a terminal verdict until the turn must have registered"
}
_BREAK_BOTH_DEFENCES = {
    flaw: heartbeat_claims.EXCLUSION_REMEDIES[flaw]
    for flaw in (heartbeat.Flaw.STORE_FORGETS, heartbeat.Flaw.RELEASE_BEFORE_STOP)
}
_USE_GUARD = 'use guard = "heartbeat" with turns that end when their holder does'
_ONE_LOCKER = "one locker at a time, a reconciler, and the locker's successors"
_ANY_TIMING = "no condition on any timing, and no help from a guard"
_GUARD_PROGRESS = [*heartbeat_claims.PROGRESS_LEMMAS, "holder_has_a_hold", "lapse_took_its_time"]
_POLICY_LEMMAS = [
    "turn_holds_the_lock",
    "turns_have_locks",
    "judged_lock_is_no_newer",
    "graces_have_really_passed",
    "only_dead_turns_are_released",
    "sandbox_came_up_in_time",
    "session_is_asked_once_it_is_up",
]
_STAGE_LEMMAS = ["work_has_a_hold", "stage_follows_the_holder", "orphan_holds_the_lock"]


@dataclasses.dataclass(frozen=True)
class TurnLockDesign:
    assume: Assumptions
    guard: HeartbeatDesign | None
    ttl: int
    grace: int
    terminal_grace: int
    timestamp_fence: bool = False
    own_flaws: frozenset[Flaw] = frozenset()
    required_recovery: float = math.inf
    probe_timeout: int = 10_000
    """Only for the wording: in the model, a probe can time out at any moment if it can fail."""

    left_out: ClassVar[str] = (
        "Diagnostics, logging, what the turn does, and who asks for a reconciliation (anybody may, "
        "at any time)."
    )

    @property
    def flaws(self) -> frozenset[Flaw | heartbeat.Flaw]:
        return self.own_flaws | (self.guard.flaws if self.guard else frozenset())

    def policy(self) -> Policy:
        return self._policy

    @cached_property
    def _policy(self) -> Policy:
        assume = self.assume
        # An age is read off two wall clocks or, for the bundled lock, off the store's clock.
        grace = assume.between_wall_clocks(self.grace, assume.store_clock_step)
        terminal_grace = assume.between_wall_clocks(self.terminal_grace, assume.store_clock_step)
        ttl = assume.on_store_clock(self.ttl)
        if self.guard:  # a live guard keeps the lock, however short its TTL
            expiry = self.guard.bounds().expiry
            ttl = Span(max(ttl.earliest, expiry.earliest), max(ttl.latest, expiry.latest))
        policy = Policy(
            grace=grace,
            terminal_grace=terminal_grace,
            ttl=ttl,
            cold_start=assume.cold_start,
            registration=assume.registration,
            longest_turn=assume.longest_turn,
            wall_skew=assume.clock_skew,
            recovery=math.inf,
        )
        routes = self._routes_to_recovery(policy, self._bounds)
        own = min(max(sum(term.ms for term in each) for each in route) for route in routes)
        return policy._replace(recovery=min(own, self.required_recovery))

    def options(self) -> Options:
        assume = self.assume
        return Options(
            assume.probes_can_fail,
            assume.turn_outlives_holder,
            self.timestamp_fence,
            self.own_flaws,
        )

    def model(
        self,
        options: Options,
        *,
        symbolic: bool = False,
        owners: int | None = None,
        nameless_rivals: bool = False,
        littered: bool = False,
    ) -> Callable[[int], TurnPolicy]:
        """For a proof there are as many reconcilers as owners, and for a search one fewer."""
        policy, bounds = self._timings(symbolic)

        def build(count: int) -> TurnPolicy:
            count = owners or count
            reconcilers = count if symbolic else max(1, count - 1)
            if not (self.guard and bounds):
                return PlainTurnLock(count, reconcilers, policy, options)
            return GuardedTurnLock(
                count,
                reconcilers,
                bounds,
                policy,
                options,
                pace=self.guard.pace,
                flaws=self.guard.flaws,
                cruise=options.probes and not symbolic,
                nameless_rivals=nameless_rivals,
                littered=littered or symbolic,
            )

        return build

    def claims(self) -> list[Claim]:
        # A sound policy keeps these two promises with no guard to help, on a lock of any length.
        endless = self.assume._replace(store_clock_step=math.inf, store_slack=math.inf)
        alone = dataclasses.replace(self, guard=None, assume=endless) if self.guard else self
        unfenced = self.timestamp_fence or self.flaws & {*FENCE_FLAWS, heartbeat.Flaw.STORE_FORGETS}
        return [
            self._exclusion(),
            (self if Flaw.AGE_OVERRIDES_LIVE in self.own_flaws else alone)._live_verdict(),
            (self if unfenced else alone)._successor(),
            self._recovery(),
        ]

    @cached_property
    def _bounds(self) -> Bounds | None:
        return self.guard.bounds() if self.guard else None

    def _timings(self, symbolic: bool) -> tuple[Policy, Bounds | None]:
        policy, bounds = self.policy(), self._bounds
        if symbolic:
            return symbols("", policy), bounds and symbols("", bounds)
        return policy, bounds

    def _theorem(
        self,
        options: Options,
        lemmas: Sequence[str],
        conditions: Callable[[Policy, Bounds | None], Sequence[Inequality]] = lambda *_: (),
    ) -> Theorem:
        def premises(symbolic: bool) -> Premises:
            p, b = self._timings(symbolic)
            facts = well_formed(
                ttl=p.ttl,
                cold_start=p.cold_start,
                registration=p.registration,
                longest_turn=p.longest_turn,
            )
            if b:
                outlasts = Inequality(
                    [Term("expiry.latest", b.expiry.latest)],
                    [Term("ttl.latest", p.ttl.latest)],
                    strict=False,
                )
                facts += [
                    *heartbeat_claims.facts_about(b),
                    *well_formed(latency=b.latency),
                    outlasts,
                ]
            return Premises(conditions(p, b), facts)

        return Theorem(
            model=self.model(options, symbolic=True),
            lemmas=list(dict.fromkeys([*lemmas, *self._progress_lemmas()])),
            premises=premises(symbolic=True),
            premises_here=premises(symbolic=False),
            expected=not (self.flaws or self.timestamp_fence),
        )

    def _progress_lemmas(self) -> list[str]:
        return _GUARD_PROGRESS if self.guard else ["holder_is_running", "lock_is_never_renewed"]

    # ---- Two defences against two turns: the guard, and the graces

    def _exclusion(self) -> Claim:
        policy, bounds, options = self.policy(), self._bounds, self.options()
        by_guard = self._guard_conditions(policy, bounds)
        by_graces = self._grace_conditions(policy, bounds)
        guard_flaws = self.guard.flaws if self.guard else frozenset()
        guard_remedy = remedies(guard_flaws, heartbeat_claims.EXCLUSION_REMEDIES)
        can_guard = bool(self.guard) and not options.outlives
        guard_holds = can_guard and not guard_flaws and all(c.slack_ms >= 0 for c in by_guard)
        unsafe_fence = self.timestamp_fence or self.own_flaws & FENCE_FLAWS
        policy_remedy = _USE_TOKENS if unsafe_fence else remedies(self.own_flaws, _POLICY_REMEDIES)
        policy_remedy = policy_remedy or remedies(guard_flaws, _BREAK_BOTH_DEFENCES)
        graces_hold = not policy_remedy and all(c.slack_ms >= 0 for c in by_graces)
        if can_guard and (guard_holds or not graces_hold):
            blind = options._replace(probes=False)
            lemmas = [*heartbeat_claims.EXCLUSION_LEMMAS, "no_turn_outlives_its_holder"]
            theorem = self._theorem(blind, lemmas, self._guard_conditions)
            conditions, remedy = by_guard, guard_remedy
            stated = ["pause", "stop", "turn_outlives_holder"]
        else:
            orphans = [*_STAGE_LEMMAS, "no_orphan_is_unlocked"] if self.guard else []
            theorem = self._theorem(options, [*_POLICY_LEMMAS, *orphans], self._grace_conditions)
            conditions, remedy = by_graces, policy_remedy
            stated = ["cold_start", "registration", "longest_turn", "probes_can_fail", "clock_skew"]
        model, invariant = self.model(options), "no_two_turns"
        witnesses, scope = ["running_turn_is_judged"], None
        if guard_holds:
            model = self.model(options._replace(probes=False), littered=True)
            witnesses = ["rival_is_refused", "guard_has_lapsed"]
        elif self.guard:
            theorem = dataclasses.replace(theorem, invariant=invariant)
            model = self.model(options, owners=1, nameless_rivals=True)
            invariant, scope = "no_turn_beside_a_rival", "one owner among any number of rivals"
        return Claim(
            id="turn_lock.no-two-turns",
            violation="two turns run on one scope at once",
            has_duration=False,
            statement="two turns never run on one scope",
            model=model,
            scope=scope,
            invariant=invariant,
            witnesses=witnesses,
            progress_lemmas=self._progress_lemmas(),
            assumptions=[
                *self.assume.stated(*stated, "clock_drift", "store_clock_step"),
                *["probes may say anything, and any lock may be judged stale"] * guard_holds,
                *[f"a probe that is silent for {seconds(self.probe_timeout)} has failed"]
                * ("probes_can_fail" in stated),
                HOSTILE,
                DURABLE,
            ],
            conditions=conditions,
            beyond_timing=remedy,
            theorem=theorem,
        )

    def _guard_conditions(self, _: Policy, b: Bounds | None) -> Sequence[Inequality]:
        return self.guard.exclusion_premises(b).conditions if self.guard and b else ()

    def _grace_conditions(self, p: Policy, _: Bounds | None) -> Sequence[Inequality]:
        assume = self.assume
        turn = [Term("longest_turn", p.longest_turn)]
        up = [Term("cold_start", p.cold_start)]
        known = [*up, Term("registration", p.registration)]
        # A turn that is over needs no more protection.
        if assume.probes_can_fail or assume.longest_turn < assume.cold_start:
            up = turn
        if assume.longest_turn < assume.cold_start + assume.registration:
            known = turn

        error = "clock_skew" if assume.clock_skew >= assume.store_clock_step else "store_clock_step"

        def below(left: list[Term], setting: str, less: str, span: Span) -> Inequality:
            right = [Term(f"{setting} - {less} on a fast clock", span.earliest)]
            repair = f"raise {setting}, which slows recovery; or {_USE_GUARD}"
            return Inequality(left, right, repair=repair, otherwise=f"bound it, or {_USE_GUARD}")

        return [
            below(known, "terminal_grace", error, p.terminal_grace),
            below(up, "grace", error, p.grace),
            below(turn, "ttl", "store_clock_step", p.ttl),
        ]

    # ---- What a reconciliation does, whatever the timings

    def _live_verdict(self) -> Claim:
        return Claim(
            id="turn_lock.live-verdict-holds",
            violation="a lock is released although its turn was found to be live",
            has_duration=False,
            statement="a live verdict never releases",
            model=self.model(self.options(), owners=1 if self.guard else None),
            scope=_ONE_LOCKER if self.guard else None,
            invariant="live_verdict_holds",
            witnesses=["session_is_asked_of_a_live_turn"],
            progress_lemmas=self._progress_lemmas(),
            assumptions=[_ANY_TIMING, HOSTILE],
            beyond_timing=remedies(self.own_flaws, _HOLD_WHEN_LIVE),
            theorem=self._theorem(self.options(), ["live_verdict_ends_it"]),
        )

    def _successor(self) -> Claim:
        unsafe = self.timestamp_fence or self.own_flaws & FENCE_FLAWS
        return Claim(
            id="turn_lock.successor-survives",
            violation="a release deletes a newer lock than the one that was judged",
            has_duration=False,
            statement="a release never deletes a lock other than the one that was judged",
            model=self.model(self.options(), owners=1 if self.guard else None),
            scope=_ONE_LOCKER if self.guard else None,
            invariant="successor_survives",
            witnesses=["reconciler_meets_successor"],
            progress_lemmas=self._progress_lemmas(),
            assumptions=[_ANY_TIMING, HOSTILE, DURABLE],
            beyond_timing=_USE_TOKENS if unsafe else remedies(self.flaws, heartbeat_claims.FORGETS),
            theorem=self._theorem(self.options(), []),
        )

    # ---- Recovery

    def _routes_to_recovery(self, p: Policy, b: Bounds | None) -> list[list[list[Term]]]:
        """By reconciling, or by the TTL. Each route is the sums that it must wait for."""
        graces = [
            [Term("grace + clock_skew on a slow clock", p.grace.latest)],
            [Term("terminal_grace + clock_skew on a slow clock", p.terminal_grace.latest)],
        ]
        last_renewal = [Term("store_latency", b.latency)] if b else []
        if b:
            graces.append([*last_renewal, self.assume.latest_end("lease", b.expiry)])
        return [graces, [[*last_renewal, self.assume.latest_end("ttl", p.ttl)]]]

    def _recovery_conditions(self, p: Policy, b: Bounds | None) -> Sequence[Inequality]:
        here = self._routes_to_recovery(self.policy(), self._bounds)
        waits = [max(sum(term.ms for term in each) for each in route) for route in here]
        route = self._routes_to_recovery(p, b)[waits.index(min(waits))]
        bound = [Term("the recovery bound", p.recovery)]
        return [
            Inequality(each, bound, strict=False, repair=f"lower {each[-1].label.split()[0]}")
            for each in route
        ]

    def recovery_on_etcd(self) -> float:
        assume = self.assume.on_etcd()
        guard = self.guard and dataclasses.replace(self.guard, assume=assume)
        there = dataclasses.replace(self, assume=assume, guard=guard, required_recovery=math.inf)
        return there.policy().recovery

    def _recovery(self) -> Claim:
        policy, options = self.policy(), self.options()._replace(timing_recovery=True)
        lemmas = [
            "turns_have_locks",
            "turn_died_after_its_grant",
            "judged_lock_is_no_newer",
            "late_reconciler_will_release",
        ]
        conditions = self._recovery_conditions(policy, self._bounds)
        expected = not self.flaws and all(each.slack_ms >= 0 for each in conditions)
        stated = ["clock_skew", "clock_drift", "store_slack"]
        assumptions = ["no repeated acquire lands after the turn has died"]
        if self.guard:
            lemmas += [
                *_STAGE_LEMMAS,
                "renewal_ended_with_the_turn",
                "requests_left_before_the_end",
            ]
            stated.append("store_latency")
            assumptions = [
                "a request lands within that latency or never",
                "a turn's death ends the block that holds its lock",
            ]
        own_ms = max(sum(term.ms for term in each.left) for each in conditions)
        on_etcd = etcd_exception(max(own_ms, policy.recovery), self.recovery_on_etcd())
        return Claim(
            id="turn_lock.recovery",
            violation="a dead turn keeps its lock for too long",
            has_duration=False,
            statement=f"{seconds(policy.recovery)}{on_etcd} after a turn's death, its lock is gone "
            "or any reconciliation releases it",
            model=self.model(options, owners=1, littered=expected),
            scope=_ONE_LOCKER,
            invariant="recovery",
            witnesses=["dead_turn_holds_the_lock"],
            progress_lemmas=self._progress_lemmas(),
            assumptions=[
                *self.assume.stated(*stated),
                *assumptions,
                "no probe calls a dead turn live, or has a bug",
                STEADY,
            ],
            conditions=conditions,
            beyond_timing=remedies(self.flaws, heartbeat_claims.TAKEOVER_REMEDIES),
            theorem=self._theorem(options, lemmas, self._recovery_conditions),
            vacuous=f"{self.assume.unbounded_delay()} is unbounded, so recovery has no bound"
            if policy.recovery == math.inf
            else None,
        )
