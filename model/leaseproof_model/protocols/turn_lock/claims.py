"""The four claims about a turn lock, each on the variant of the model that it assumes."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import ClassVar

from leaseproof_model import Claim, Inequality, Model, Premises, Term, Theorem, remedies, seconds
from leaseproof_model.protocols import common
from leaseproof_model.protocols.assumptions import Assumptions, etcd_exception
from leaseproof_model.protocols.common import least_slack, terms
from leaseproof_model.protocols.heartbeat import claims as heartbeat_claims
from leaseproof_model.protocols.heartbeat import flaws as heartbeat
from leaseproof_model.protocols.heartbeat.claims import HeartbeatDesign
from leaseproof_model.protocols.heartbeat.model import Bounds
from leaseproof_model.protocols.heartbeat.networks import Timely
from leaseproof_model.protocols.heartbeat.reductions import AlreadyAbandoned, FoldedRetries
from leaseproof_model.protocols.turn_lock import flaws, lemmas, reductions
from leaseproof_model.protocols.turn_lock.flaws import FENCE_FLAWS, Flaw
from leaseproof_model.protocols.turn_lock.guarded import GuardedTurnLock
from leaseproof_model.protocols.turn_lock.model import Policy, Sandbox, TurnPolicy
from leaseproof_model.protocols.turn_lock.plain import PlainTurnLock
from leaseproof_model.protocols.variants import combined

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
        if self._bounds:  # a live guard keeps the lock, however short its TTL
            earliest, latest = self._bounds.expiry
            ttl = ttl._replace(earliest=max(ttl.earliest, earliest), latest=max(ttl.latest, latest))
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
        own = min(self._waits_for_recovery(policy))
        return policy._replace(recovery=min(own, self.required_recovery))

    def model(self, *variants: type[Model]) -> Callable[[int], TurnPolicy]:
        """Given a number of owners. There is one reconciler fewer, but at least one."""
        build = self._builder(self.policy(), self._bounds, variants)
        return lambda owners: build(owners, max(1, owners - 1))

    def _builder(
        self, p: Policy, b: Bounds | None, variants: Sequence[type[Model]]
    ) -> Callable[[int, int], TurnPolicy]:
        sandbox = Sandbox(self.assume.probes_can_fail, self.assume.turn_outlives_holder)
        own = Flaw.variants(self.own_flaws)
        # A flaw in the fence is shown alone.
        if self.timestamp_fence and not self.own_flaws & FENCE_FLAWS:
            own.append(flaws.TimestampFence)
        if heartbeat.Flaw.STORE_FORGETS in self.flaws:
            own.append(flaws.RepeatedTokens)
        if not (self.guard and b):
            plain = combined(PlainTurnLock, *variants, *own, lemmas.PlainLemmas)
            return partial(plain, policy=p, sandbox=sandbox)
        guarded = combined(
            GuardedTurnLock, *self.guard.variants(*variants), *own, lemmas.GuardedLemmas
        )
        return partial(guarded, bounds=b, policy=p, sandbox=sandbox, pace=self.guard.pace)

    def _if_guarded(self, *variants: type[Model]) -> Sequence[type[Model]]:
        return variants if self.guard else ()

    def _one_locker(self, *variants: type[Model]) -> Callable[[int], TurnPolicy]:
        model = self.model(*self._if_guarded(FoldedRetries, reductions.PunctualRenewals), *variants)
        return lambda _: model(1)

    def claims(self) -> list[Claim]:
        # A sound policy keeps these two promises with no guard to help, on a lock of any length.
        endless = self.assume._replace(store_clock_step=math.inf, store_slack=math.inf)
        alone = dataclasses.replace(self, guard=None, assume=endless) if self.guard else self
        unfenced = self._fence_remedy or heartbeat.Flaw.STORE_FORGETS in self.flaws
        return [
            self._exclusion(),
            (self if Flaw.AGE_OVERRIDES_LIVE in self.own_flaws else alone)._live_verdict(),
            (self if unfenced else alone)._successor(),
            self._recovery(),
        ]

    @cached_property
    def _bounds(self) -> Bounds | None:
        return self.guard.bounds() if self.guard else None

    @property
    def _fence_remedy(self) -> str | None:
        return _USE_TOKENS if self.timestamp_fence or self.own_flaws & FENCE_FLAWS else None

    def _theorem(
        self,
        variants: Sequence[type[Model]],
        reasons: Sequence[str],
        conditions: Callable[[Policy, Bounds | None], Sequence[Inequality]] = lambda *_: (),
    ) -> Theorem:
        def model(p: Policy, b: Bounds | None) -> Callable[[int], TurnPolicy]:
            reductions = self._if_guarded(FoldedRetries, AlreadyAbandoned)
            build = self._builder(p, b, [*reductions, *variants])
            return lambda owners: build(owners, owners)

        def premises(p: Policy, b: Bounds | None) -> Premises:
            facts = common.facts_about(p, "ttl", "cold_start", "registration", "longest_turn")
            if b:
                expiry = Term("expiry.latest", b.expiry.latest)
                facts += common.facts_about(b, *heartbeat_claims.TIMINGS, "latency")
                facts += [Inequality([expiry], [Term("ttl.latest", p.ttl.latest)], strict=False)]
            return Premises(conditions(p, b), facts)

        return common.for_all_timings(
            [self.policy(), self._bounds],
            model,
            premises,
            list(dict.fromkeys([*reasons, *self._progress_lemmas()])),
            expected=not (self.flaws or self.timestamp_fence),
        )

    def _progress_lemmas(self) -> list[str]:
        return lemmas.GUARDED_PROGRESS if self.guard else lemmas.PLAIN_PROGRESS

    # ---- Two defences against two turns: the guard, and the graces

    def _exclusion(self) -> Claim:
        policy, bounds = self.policy(), self._bounds
        by_guard = self._guard_conditions(policy, bounds)
        by_graces = self._grace_conditions(policy, bounds)
        guard_flaws = self.guard.flaws if self.guard else frozenset()
        guard_remedy = remedies(guard_flaws, heartbeat_claims.EXCLUSION_REMEDIES)
        can_guard = bool(self.guard) and not self.assume.turn_outlives_holder
        guard_holds = can_guard and not guard_flaws and least_slack(by_guard) >= 0
        policy_remedy = (
            self._fence_remedy
            or remedies(self.flaws, _POLICY_REMEDIES)
            or remedies(self.flaws, _BREAK_BOTH_DEFENCES)
        )
        graces_hold = not policy_remedy and least_slack(by_graces) >= 0
        if can_guard and (guard_holds or not graces_hold):
            theorem = self._theorem([reductions.NoProbes], lemmas.BY_GUARD, self._guard_conditions)
            conditions, remedy = by_guard, guard_remedy
            stated = ["pause", "stop", "turn_outlives_holder"]
        else:
            reasons = lemmas.GUARDED_BY_GRACES if self.guard else lemmas.BY_GRACES
            theorem = self._theorem([], reasons, self._grace_conditions)
            conditions, remedy = by_graces, policy_remedy
            stated = ["cold_start", "registration", "longest_turn", "probes_can_fail", "clock_skew"]
        model, invariant = self.model(), "no_two_turns"
        witnesses, scope = ["running_turn_is_judged"], None
        if guard_holds:
            model = self.model(FoldedRetries, AlreadyAbandoned, reductions.NoProbes)
            witnesses = ["rival_is_refused", "guard_has_lapsed"]
        elif self.guard:
            theorem = dataclasses.replace(theorem, invariant=invariant)
            model = self._one_locker(reductions.OverlappingRivals)
            invariant, scope = "no_turn_beside_a_rival", common.ONE_OWNER
        return Claim(
            id="turn_lock.no-two-turns",
            violation="two turns run on one scope at once",
            has_duration=invariant == "no_two_turns",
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
                common.HOSTILE,
                common.DURABLE,
            ],
            conditions=conditions,
            beyond_timing=remedy,
            theorem=theorem,
        )

    def _guard_conditions(self, _: Policy, b: Bounds | None) -> Sequence[Inequality]:
        return self.guard.exclusion_premises(b).conditions if self.guard and b else ()

    def _grace_conditions(self, p: Policy, _: Bounds | None) -> Sequence[Inequality]:
        assume = self.assume
        turn = terms(longest_turn=p.longest_turn)
        up = terms(cold_start=p.cold_start)
        known = up + terms(registration=p.registration)
        # A turn that is over needs no more protection.
        if assume.probes_can_fail or assume.longest_turn < assume.cold_start:
            up = turn
        if assume.longest_turn < assume.cold_start + assume.registration:
            known = turn

        error = "clock_skew" if assume.clock_skew >= assume.store_clock_step else "store_clock_step"

        def below(left: list[Term], setting: str, less: str, ms: float) -> Inequality:
            right = [Term(f"{setting} - {less} on a fast clock", ms)]
            repair = f"raise {setting}, which slows recovery; or {_USE_GUARD}"
            return Inequality(left, right, repair=repair, otherwise=f"bound it, or {_USE_GUARD}")

        return [
            below(known, "terminal_grace", error, p.terminal_grace.earliest),
            below(up, "grace", error, p.grace.earliest),
            below(turn, "ttl", "store_clock_step", p.ttl.earliest),
        ]

    # ---- What a reconciliation does, whatever the timings

    def _live_verdict(self) -> Claim:
        return Claim(
            id="turn_lock.live-verdict-holds",
            violation="a lock is released although its turn was found to be live",
            has_duration=False,
            statement="a live verdict never releases",
            model=self._one_locker() if self.guard else self.model(reductions.EndlessLostTurns),
            scope=_ONE_LOCKER if self.guard else None,
            invariant="live_verdict_holds",
            witnesses=["session_is_asked_of_a_live_turn"],
            progress_lemmas=self._progress_lemmas(),
            assumptions=[_ANY_TIMING, common.HOSTILE],
            beyond_timing=remedies(self.own_flaws, _HOLD_WHEN_LIVE),
            theorem=self._theorem([], ["live_verdict_ends_it"]),
        )

    def _successor(self) -> Claim:
        return Claim(
            id="turn_lock.successor-survives",
            violation="a release deletes a newer lock than the one that was judged",
            has_duration=False,
            statement="a release never deletes a lock other than the one that was judged",
            model=self._one_locker() if self.guard else self.model(reductions.EndlessLostTurns),
            scope=_ONE_LOCKER if self.guard else None,
            invariant="successor_survives",
            witnesses=["reconciler_meets_successor"],
            progress_lemmas=self._progress_lemmas(),
            assumptions=[_ANY_TIMING, common.HOSTILE, common.DURABLE],
            beyond_timing=self._fence_remedy or remedies(self.flaws, heartbeat_claims.FORGETS),
            theorem=self._theorem([], []),
        )

    # ---- Recovery

    def _routes_to_recovery(self, p: Policy, b: Bounds | None) -> list[list[list[Term]]]:
        """By reconciling, or by the TTL. Each route is the sums that it must wait for."""
        graces = [
            [Term("grace + clock_skew on a slow clock", p.grace.latest)],
            [Term("terminal_grace + clock_skew on a slow clock", p.terminal_grace.latest)],
        ]
        last_renewal = terms(store_latency=b.latency) if b else []
        if b:
            graces.append([*last_renewal, self.assume.latest_end("lease", b.expiry)])
        return [graces, [[*last_renewal, self.assume.latest_end("ttl", p.ttl)]]]

    def _waits_for_recovery(self, p: Policy) -> list[float]:
        return [max(map(common.total, each)) for each in self._routes_to_recovery(p, self._bounds)]

    def _recovery_conditions(self, p: Policy, b: Bounds | None) -> Sequence[Inequality]:
        waits = self._waits_for_recovery(self.policy())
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
        policy = self.policy()
        variants: list[type[Model]] = [
            reductions.LateReconcilers,
            *self._if_guarded(Timely, lemmas.RecoveryLemmas),
        ]
        reasons = lemmas.GUARDED_RECOVERY if self.guard else lemmas.RECOVERY
        conditions = self._recovery_conditions(policy, self._bounds)
        expected = not self.flaws and least_slack(conditions) >= 0
        stated = ["clock_skew", "clock_drift", "store_slack"]
        assumptions = ["no repeated acquire lands after the turn has died"]
        if self.guard:
            stated.append("store_latency")
            assumptions = [
                "a request lands within that latency or never",
                "a turn's death ends the block that holds its lock",
            ]
        own_ms = max(each.left_ms for each in conditions)
        on_etcd = etcd_exception(max(own_ms, policy.recovery), self.recovery_on_etcd())
        return Claim(
            id="turn_lock.recovery",
            violation="a dead turn keeps its lock for too long",
            has_duration=False,
            statement=f"{seconds(policy.recovery)}{on_etcd} after a turn's death, its lock is gone "
            "or any reconciliation releases it",
            model=self._one_locker(
                *self._if_guarded(AlreadyAbandoned) if expected else (), *variants
            ),
            scope=_ONE_LOCKER,
            invariant="recovery",
            witnesses=["dead_turn_holds_the_lock"],
            progress_lemmas=self._progress_lemmas(),
            assumptions=[
                *self.assume.stated(*stated),
                *assumptions,
                "no probe calls a dead turn live, or has a bug",
                common.STEADY,
            ],
            conditions=conditions,
            beyond_timing=remedies(self.flaws, heartbeat_claims.TAKEOVER_REMEDIES),
            theorem=self._theorem(variants, reasons, self._recovery_conditions),
            vacuous=f"{self.assume.unbounded_delay()} is unbounded, so recovery has no bound"
            if policy.recovery == math.inf
            else None,
        )
