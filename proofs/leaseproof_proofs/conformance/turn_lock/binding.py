"""The turn lock models' steps, taken by the real lock and the real policy."""

import math
from collections.abc import Sequence
from typing import Any

from leaseproof import TurnLock
from leaseproof.stores.requests import Release
from leaseproof_model.protocols.turn_lock.claims import TurnLockDesign
from leaseproof_model.protocols.turn_lock.guarded import GuardedTurnLock
from leaseproof_model.protocols.turn_lock.model import Stage
from leaseproof_model.protocols.turn_lock.plain import PlainTurnLock
from leaseproof_model.protocols.turn_lock.reductions import PunctualRenewals
from leaseproof_proofs.conformance.heartbeat.binding import HeartbeatBinding
from leaseproof_proofs.conformance.simulation.base import Binding, clock_rates
from leaseproof_proofs.conformance.simulation.cluster import Cluster, Holder, MakeHold
from leaseproof_proofs.conformance.simulation.workers import Shell
from leaseproof_proofs.conformance.simulation.world import OpenStore
from leaseproof_proofs.conformance.turn_lock.reconcilers import Reconcilers
from leaseproof_proofs.sources.designs import runtime_turn_lock_timing
from leaseproof_proofs.trace import Event

_MOST_RENEWALS = 100_000


def _turns(design: TurnLockDesign, scope: str) -> MakeHold:
    def never() -> Any:
        raise AssertionError("an owner that waits for ever does not reconcile")

    timing = runtime_turn_lock_timing(design)
    return lambda process, wait_ms, _: TurnLock(
        process, scope, timing, probe_sandbox=never, probe_session=never
    ).hold(wait_ms=wait_ms)


def _lock_at_once(cluster: Cluster, owner: int, shell: Shell) -> None:
    cluster.start(owner, shell)
    holder = cluster.holders[owner]
    assert holder and holder.awaited
    cluster.land(holder.awaited)
    cluster.deliver(holder.awaited)


class PlainTurnLockBinding(Binding[PlainTurnLock, Cluster]):
    def __init__(
        self,
        design: TurnLockDesign,
        model: PlainTurnLock,
        open_store: OpenStore,
        scope: str,
        exact: bool,
    ) -> None:
        owner_rate, store_rate = clock_rates(design.assume, exact)
        rates = [owner_rate] * len(model.owners)
        cluster = Cluster(_turns(design, scope), open_store, f"turn:{scope}", rates, store_rate)
        super().__init__(model, cluster, design.assume, exact)
        self.shell: Shell = "thread"
        self._design = design
        self._reconcilers = Reconcilers(self, design, scope)

    def shows(self, invariant: str) -> bool:
        return (
            sum(self._running()) > 1
            if invariant == "no_two_turns"
            else self._reconcilers.shows(invariant)
        )

    def _running(self) -> list[bool]:
        return [bool(holder and holder.is_working) for holder in self.world.holders]

    def _views(self) -> tuple[object, object]:
        model, status = self.model, self.world.status()
        real, predicted = self._reconcilers.views()
        return (
            [status.age_ms is not None, status.token, self._running(), real],
            [model.holder is not None, model.token, [o.running for o in model.owners], predicted],
        )

    def _pass_time(self, until_ms: float, ahead: Sequence[Event]) -> None:
        self.world.time.now_ms = until_ms

    def _perform(self, event: Event) -> None:
        cluster, names = self.world, [repr(o) for o in self.model.owners]
        match event.action:
            case "lock":
                if previous := cluster.holders[names.index(event.members[0])]:
                    cluster.crash(previous)  # it may still be awaiting the reply to its release
                _lock_at_once(cluster, names.index(event.members[0]), self.shell)
            case "finish":
                holder = cluster.holders[names.index(event.members[0])]
                assert holder and holder.worker.lease
                in_time = holder.worker.lease.remaining_ms() > 0
                cluster.run(holder, "finish")
                released = isinstance(holder.process.sent[-1].request, Release)
                self.require(released or not in_time, "no release was sent")
            case "expire":
                self._run_store_clock_out(self._design.ttl)
            case "land_orphan_release":
                cluster.apply(Release(cluster.name, self.grants[-1][0]))
            case _:
                self._reconcilers.perform(event)


class GuardedTurnLockBinding(HeartbeatBinding[GuardedTurnLock]):
    def __init__(
        self,
        design: TurnLockDesign,
        model: GuardedTurnLock,
        open_store: OpenStore,
        scope: str,
        exact: bool,
    ) -> None:
        assert design.guard
        turns = _turns(design, scope)
        super().__init__(design.guard, model, open_store, f"turn:{scope}", exact, turns)
        self._design = design
        self._reconcilers = Reconcilers(self, design, scope)
        self._orphans = 0
        self._cruiser: Holder | None = None

    def shows(self, invariant: str) -> bool:
        if invariant in ("no_two_turns", "no_turn_beside_a_rival"):
            return len(self._working()) + self._orphans > 1
        return self._reconcilers.shows(invariant)

    def _views(self) -> tuple[object, object]:
        real, predicted = super()._views()
        steps, predicted_steps = self._reconcilers.views()
        locked = self.world.status().age_ms is not None
        return [real, locked, steps], [predicted, self.model.holder is not None, predicted_steps]

    def _perform(self, event: Event) -> None:
        if self._cruiser and isinstance(self.model, PunctualRenewals) and not self.model.cruising:
            self._end_cruise(self._cruiser)
        self._orphans += ("turn_runs_on" in event.tags) - (event.action == "orphan_ends")
        match event.action:
            case "begin_cruise":
                self._cruiser = self.world.holders[self._numbers[event.members[0]]]
            case "barge_in":
                _lock_at_once(self.world, len(self.model.owners), self.shell)
            case "reach_ttl":
                self._run_store_clock_out(self._design.ttl)
            case "end_cruise":
                pass
            case _:
                super()._perform(event)
                self._reconcilers.perform(event)
        self._require_plausible_turn()

    def _pass_time(self, until_ms: float, ahead: Sequence[Event]) -> None:
        for _ in range(_MOST_RENEWALS):
            if not (self._cruiser and self._renew_by(self._cruiser, until_ms)):
                break
        super()._pass_time(until_ms, ahead)

    def _end_cruise(self, holder: Holder) -> None:
        """The model has just renewed, so wait for the real renewal. All later steps are later."""
        last = holder.process.sent[-1]
        if last.sent_ms < self.world.time.now_ms:
            self.require(self._renew_by(holder, math.inf), "it has stopped renewing")
        self._cruiser = None

    def _renew_by(self, holder: Holder, until_ms: float) -> bool:
        timer, time = holder.process.next_timer(), self.world.time
        if timer is None:
            return False
        due_ms = (
            time.now_ms + max(0, timer.due_ms - holder.process.now_ms()) / holder.process.clock.rate
        )
        if due_ms > until_ms:
            return False
        time.now_ms = due_ms
        self._fire_for(holder)
        message = self._awaited(holder)
        self.world.land(message)
        self.world.deliver(message)
        return True

    def _require_plausible_turn(self) -> None:
        """Waiting for a renewal must not have taken the turn past what is assumed of it."""
        model, assume = self.model, self.assume
        stages = {
            Stage.COLD: assume.cold_start,
            Stage.UNREGISTERED: assume.cold_start + assume.registration,
            Stage.LIVE: math.inf,
        }
        if model.stage in stages and (shift_ms := self.world.time.now_ms - self.now_ms) > 1e-3:
            most_ms = min(stages[model.stage], assume.longest_turn)
            self.require(model.lock_age + shift_ms <= most_ms, "the turn would be too slow")
