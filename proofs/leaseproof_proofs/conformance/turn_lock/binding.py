"""The turn lock models' steps, taken by the real lock and the real policy."""

import math
from typing import Any

from leaseproof import TurnLock
from leaseproof.stores.requests import Release
from leaseproof_model.protocols.turn_lock.claims import TurnLockDesign
from leaseproof_model.protocols.turn_lock.guarded import GuardedTurnLock
from leaseproof_model.protocols.turn_lock.model import Stage
from leaseproof_model.protocols.turn_lock.plain import Locker, PlainTurnLock
from leaseproof_model.protocols.turn_lock.reductions import PunctualRenewals
from leaseproof_proofs.conformance.heartbeat.binding import Holds
from leaseproof_proofs.conformance.simulation.base import (
    Command,
    Fields,
    Setting,
    Simulation,
    nothing,
    require,
)
from leaseproof_proofs.conformance.simulation.cluster import Cluster, Holder
from leaseproof_proofs.conformance.simulation.process import Process
from leaseproof_proofs.conformance.simulation.workers import Shell
from leaseproof_proofs.conformance.turn_lock.reconcilers import Reconcilers
from leaseproof_proofs.sources.designs import runtime_turn_lock_timing

_MOST_RENEWALS = 100_000


def _cluster(design: TurnLockDesign, setting: Setting, owners: int) -> Cluster:
    def never() -> Any:
        raise AssertionError("an owner that waits for ever does not reconcile")

    def turn(process: Process, wait_ms: float, _: object) -> Any:
        lock = TurnLock(process, setting.name, timing, probe_sandbox=never, probe_session=never)
        return lock.hold(wait_ms=wait_ms)

    timing, rates = runtime_turn_lock_timing(design), setting.rates(design.assume, owners)
    return Cluster(turn, setting.open_store, f"turn:{setting.name}", *rates)


def _shell(setting: Setting) -> Shell:
    return "asyncio" if setting.number % 2 else "thread"


def _lock_at_once(cluster: Cluster, owner: int, shell: Shell) -> None:
    acquire = require(cluster.start(owner, shell).awaited, "it does not ask for the lock")
    cluster.land(acquire)
    cluster.deliver(acquire)


class PlainTurns(Simulation[PlainTurnLock, Cluster]):
    def __init__(self, design: TurnLockDesign, model: PlainTurnLock, setting: Setting) -> None:
        cluster = _cluster(design, setting, len(model.owners))
        super().__init__(model, cluster, design.assume, setting)
        self._design = design
        self._reconcilers = Reconcilers(self, design)

    def commands(self) -> dict[str, Command]:
        return super().commands() | {
            **self._reconcilers.commands(),
            "lock": self._lock,
            "finish": self._finish,
            "expire": lambda: self._run_store_clock_out(self._design.ttl),
        }

    def fields(self) -> Fields:
        pairs = zip(self.model.owners, self.world.holders, strict=True)
        running = {f"{o}.running": bool(holder and holder.is_working) for o, holder in pairs}
        return self._reconcilers.fields() | running

    def shows(self, invariant: str) -> bool:
        if invariant == "no_two_turns":
            return len(self.world.working()) > 1
        return self._reconcilers.shows(invariant)

    def _lock(self, o: Locker) -> None:
        number = self.model.owners.index(o)
        if previous := self.world.holders[number]:
            self.world.crash(previous)  # it may still be awaiting the reply to its release
        _lock_at_once(self.world, number, _shell(self.setting))

    def _finish(self, o: Locker) -> None:
        holder = require(self.world.holders[self.model.owners.index(o)], "it has had no turn")
        in_time = require(holder.worker.lease, "it has no lock").remaining_ms() > 0
        self.world.run(holder, "finish")
        released = isinstance(holder.process.sent[-1].request, Release)
        require(released or not in_time, "no release was sent")


class GuardedTurns(Holds[GuardedTurnLock]):
    def __init__(self, design: TurnLockDesign, model: GuardedTurnLock, setting: Setting) -> None:
        assert design.guard
        cluster = _cluster(design, setting, len(model.owners) + 1)  # and a nameless rival
        super().__init__(design.guard, model, setting, cluster)
        self.shell = _shell(setting)
        self._design = design
        self._reconcilers = Reconcilers(self, design)
        self._orphans = 0
        self._cruiser: Holder | None = None

    def commands(self) -> dict[str, Command]:
        return super().commands() | {
            **self._reconcilers.commands(),
            "barge_in": lambda _: _lock_at_once(self.world, len(self.model.owners), self.shell),
            "reach_ttl": lambda: self._run_store_clock_out(self._design.ttl),
            "begin_cruise": lambda o: setattr(self, "_cruiser", self._live(o)),
            "end_cruise": nothing,
            "orphan_ends": nothing,
        }

    def perform(self, command: Command, *members: Any) -> None:
        if self._cruiser and isinstance(self.model, PunctualRenewals) and not self.model.cruising:
            self._end_cruise(self._cruiser)
        self._orphans += ("turn_runs_on" in self.tags) - (self.action == "orphan_ends")
        super().perform(command, *members)
        self._require_plausible_turn()

    def fields(self) -> Fields:
        fields = super().fields() | self._reconcilers.fields()
        fields["lapsed"] = self.status.age_ms is not None and not self.status.lease_id
        if fields["lapsed"]:
            del fields["holder"]  # the store no longer names it
        return fields

    def pass_time(self, until_ms: float) -> None:
        for _ in range(_MOST_RENEWALS):
            if not (self._cruiser and self._renew_by(self._cruiser, until_ms)):
                break
        super().pass_time(until_ms)

    def shows(self, invariant: str) -> bool:
        if invariant in ("no_two_turns", "no_turn_beside_a_rival"):
            return len(self.world.working()) + self._orphans > 1
        return self._reconcilers.shows(invariant)

    def _end_cruise(self, holder: Holder) -> None:
        """The model has just renewed, so wait for the real renewal. All later steps are later."""
        last = holder.process.sent[-1]
        if last.sent_ms < self.world.time.now_ms:
            require(self._renew_by(holder, math.inf), "it has stopped renewing")
        self._cruiser = None

    def _renew_by(self, holder: Holder, until_ms: float) -> bool:
        timer, time = holder.process.next_timer(), self.world.time
        if (
            not timer
            or (due_ms := time.now_ms + holder.process.clock.delay_to(timer.due_ms)) > until_ms
        ):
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
        if model.stage in stages and (shift_ms := self.world.time.now_ms - self.model_ms) > 1e-3:
            most_ms = min(stages[model.stage], assume.longest_turn)
            require(model.lock_age + shift_ms <= most_ms, "the turn would be too slow")
