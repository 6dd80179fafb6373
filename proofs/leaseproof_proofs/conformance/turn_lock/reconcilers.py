"""A model's reconciliations, made by the real policy with probes that answer as they are told."""

import dataclasses
import itertools
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from leaseproof import LeaseStatus, ReconcileStaleTurnLockResult, ReleaseFence, TurnLock
from leaseproof.stores.requests import Break
from leaseproof.system.caller import Caller, complete
from leaseproof.turn_lock.reconcile import ProbeOptions, ReconcileStaleTurnLockOptions, reconcile
from leaseproof_model.protocols.turn_lock.claims import TurnLockDesign
from leaseproof_model.protocols.turn_lock.model import Reconciler, Step, TurnPolicy
from leaseproof_model.protocols.turn_lock.reductions import LateReconcilers
from leaseproof_proofs.conformance.simulation.base import (
    Command,
    Fields,
    Simulation,
    nothing,
    require,
)
from leaseproof_proofs.conformance.simulation.process import Process, VirtualClock
from leaseproof_proofs.sources.designs import runtime_turn_lock_timing

_SILENCE = object()
_MOST_TIMERS_A_PROBE = 100
_FURTHEST_CLOCK_MS = 10**13
# For each thing that a probe sees in the model, the ways in which a real one can say it.
_ANSWERS: dict[str, list[object]] = {
    "no_sandbox": [{"status": "absent"}, {"status": "not-running", "state": "starting"}],
    "sandbox_running": [{"status": "running"}],
    "sandbox_probe_failed": [OSError("unreachable"), _SILENCE],
    "session_probe_failed": [OSError("unreachable"), {"reachable": False}, _SILENCE],
    "turn_live": [{"reachable": True, "terminal": False}],
    "turn_over": [{"reachable": True, "terminal": True}],
}


@dataclasses.dataclass
class Reconciliation:
    process: Process
    judged: int
    probe: tuple[Step, Future[Any]] | None = None
    fence: ReleaseFence | None = None
    result: ReconcileStaleTurnLockResult | None = None
    logged: list[str] = dataclasses.field(default_factory=list)

    @property
    def step(self) -> Step:
        if self.result:
            return Step.READ_LOCK
        return self.probe[0] if self.probe else Step.RELEASE

    def probes(self) -> ProbeOptions:
        def probe(step: Step) -> Callable[[], Any]:
            def ask() -> Any:
                self.probe = step, Future()
                return self.process.wait(self.probe[1])

            return ask

        return {
            "probe_sandbox": probe(Step.PROBE_SANDBOX),
            "probe_session": probe(Step.PROBE_SESSION),
            "log": lambda line, _: self.logged.append(line),
        }


class Reconcilers:
    """Exact runs use the bundled lock. A replay calls the policy as the owner of a lock would,
    with a wall clock that is as wrong as the assumptions allow, and the fence that the file names.
    """

    def __init__(self, simulation: Simulation[Any, Any], design: TurnLockDesign) -> None:
        self._simulation, self._world, self._design = simulation, simulation.world, design
        self._model: TurnPolicy = simulation.model
        self._all: dict[Reconciler, Reconciliation] = {}
        self._unclocked: dict[Reconciler, tuple[int, float]] = {}
        self._turn = itertools.count()
        self.freed_a_successor = False
        self.last: Reconciliation | None = None

    def commands(self) -> dict[str, Command]:
        world = self._world
        return {
            "read_lock": self._read_lock,
            "read_clock": self._begin,
            "probe_sandbox": self._answer,
            "probe_session": self._answer,
            "land_forced_release": self._land_release,
            "land_any_forced_release": lambda: world.apply(Break(world.name, world.status().token)),
            "drop_out": self._drop_out,
            **dict.fromkeys(("come_up", "register", "tie"), nothing),
        }

    def fields(self) -> Fields:
        steps = {r: real.step for r, real in self._all.items()}
        return {f"{r}.step": steps.get(r, Step.READ_LOCK) for r in self._model.reconcilers}

    def shows(self, invariant: str) -> bool:
        result = self.last and self.last.result
        if invariant == "successor_survives" or not (self.last and result):
            return invariant == "successor_survives" and self.freed_a_successor
        if invariant == "live_verdict_holds":
            return result.released and result.diagnostics.get("session_terminal") is False
        status = self._world.status()
        still_held = status.age_ms is not None and status.token == self.last.judged
        return invariant == "recovery" and still_held

    def _read_lock(self, r: Reconciler) -> None:
        self._all.pop(r, None)
        self._unclocked[r] = self._world.status().token, self._granted_ms()
        if r.step is not Step.READ_CLOCK:
            self._begin(r)

    def _drop_out(self, r: Reconciler) -> None:
        self._going_on(r).process.kill()
        del self._all[r]

    def _going_on(self, r: Reconciler) -> Reconciliation:
        require(r in self._all and not self._all[r].result, "it has ended")
        self.last = self._all[r]
        return self.last

    def _granted_ms(self) -> float:
        world = self._world
        return float(round(world.time.now_ms - (world.status().age_ms or 0) / world.store_rate))

    def _begin(self, r: Reconciler) -> None:
        world = self._world
        judged, granted_ms = self._unclocked[r]
        process = world.new_process(VirtualClock(world.time))
        real = self._all[r] = Reconciliation(process, judged)
        timing = runtime_turn_lock_timing(self._design)

        def as_bundled() -> None:
            real.result = TurnLock(
                process, self._simulation.setting.name, timing, **real.probes()
            ).reconcile()

        def release(fence: ReleaseFence) -> bool:
            real.fence = dataclasses.replace(fence, observed_at=granted_ms + fence.observed_at)
            return bool(process.wait(process.submit(Break(world.name, judged))))

        def as_own_lock() -> None:
            assume, age_ms = self._design.assume, world.time.now_ms - granted_ms
            ahead = not isinstance(self._model, LateReconcilers)
            wrong_ms = max(assume.clock_skew, assume.store_clock_step if ahead else 0)
            off_ms = min(wrong_ms, _FURTHEST_CLOCK_MS) + age_ms * float(assume.clock_drift)
            # And a millisecond, for the model's rounding against us.
            now_ms = world.time.now_ms + (1 if ahead else -1) * (off_ms + 1)
            options: ReconcileStaleTurnLockOptions = {
                **real.probes(),
                "lock_started_at": 0,  # else a clock this wrong is taken for another unit
                "lock_token": judged,
                "release": release,
                "now": lambda: now_ms - granted_ms,
                "grace_ms": timing.grace_ms,
                "terminal_grace_ms": timing.terminal_grace_ms,
            }
            real.result = complete(reconcile(Caller(process), options))

        process.spawn(as_bundled if self._simulation.exact else as_own_lock)
        if self._simulation.exact:
            read = process.sent[-1]
            world.land(read)
            assert isinstance(read.reply, LeaseStatus)
            if read.reply.age_ms:  # undo the store clock's tiny lag
                read.reply = dataclasses.replace(read.reply, age_ms=round(read.reply.age_ms, 2))
            read.deliver()

    def _answer(self, r: Reconciler) -> None:
        real, tags = self._going_on(r), self._simulation.tags
        (_, future), real.probe = require(real.probe, "no probe was called"), None
        ways = next(ways for seen, ways in _ANSWERS.items() if seen in tags)
        answer = ways[(self._simulation.steps_taken + next(self._turn)) % len(ways)]
        if answer is _SILENCE:
            for _ in range(_MOST_TIMERS_A_PROBE):
                if real.process.timers:
                    self._simulation.fire(real.process, timed=False)
        elif isinstance(answer, Exception):
            future.set_exception(answer)
        else:
            future.set_result(answer)
        real.process.settle()
        if real.result:
            quiet = "turn_live" in tags
            honest = not real.result.released and bool(real.logged) != quiet
            require(honest, f"it reported {real.result} and logged {real.logged}")

    def _land_release(self, r: Reconciler) -> None:
        real, world, tags = self._going_on(r), self._world, self._simulation.tags
        require(real.step is Step.RELEASE, "no release was sent")
        message, token = real.process.sent[-1], world.status().token
        by_timestamp = self._design.timestamp_fence and real.fence
        if by_timestamp and real.fence and self._granted_ms() <= real.fence.observed_at:
            message.request = Break(world.name, token)
        world.land(message)
        message.deliver()
        released = bool(real.result and real.result.released)
        self.freed_a_successor |= released and token != real.judged
        require(released == ("deleted" in tags), f"it got {real.result}")
        require(real.logged or not released, "a forced release was not logged")
