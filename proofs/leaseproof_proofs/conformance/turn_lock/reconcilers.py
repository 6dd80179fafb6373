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
from leaseproof_proofs.conformance.simulation.base import Binding
from leaseproof_proofs.conformance.simulation.process import Process, VirtualClock
from leaseproof_proofs.sources.designs import runtime_turn_lock_timing
from leaseproof_proofs.trace import Event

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

    def __init__(self, binding: Binding[Any, Any], design: TurnLockDesign, scope: str) -> None:
        self._binding = binding
        self._model: TurnPolicy = binding.model
        self._design = design
        self._scope = scope
        self._all: dict[str, Reconciliation] = {}
        self._unclocked: dict[str, tuple[int, float]] = {}
        self._turn = itertools.count()
        self.freed_a_successor = False
        self.last: Reconciliation | None = None

    def views(self) -> tuple[list[Step], list[Step]]:
        steps = [(self._all.get(repr(r)), r.step) for r in self._model.reconcilers]
        return [real.step if real else Step.READ_LOCK for real, _ in steps], [s for _, s in steps]

    def shows(self, invariant: str) -> bool:
        result = self.last and self.last.result
        if invariant == "successor_survives" or not (self.last and result):
            return invariant == "successor_survives" and self.freed_a_successor
        if invariant == "live_verdict_holds":
            return result.released and result.diagnostics.get("session_terminal") is False
        status = self._binding.world.status()
        still_held = status.age_ms is not None and status.token == self.last.judged
        return invariant == "recovery" and still_held

    def perform(self, event: Event) -> None:
        binding, world = self._binding, self._binding.world
        if event.action == "land_any_forced_release":
            world.apply(Break(world.name, world.status().token))
        name = event.members[0] if event.members else ""
        r = next((r for r in self._model.reconcilers if repr(r) == name), None)
        if r is None or event.action == "tie":
            return
        if event.action == "read_lock":
            self._all.pop(name, None)
            self._unclocked[name] = world.status().token, self._granted_ms()
        if event.action in ("read_lock", "read_clock"):
            if r.step is not Step.READ_CLOCK:
                self._begin(name, r)
            return
        binding.require(name in self._all and not self._all[name].result, "it has ended")
        real = self.last = self._all[name]
        if event.action == "drop_out":
            self._all.pop(name).process.kill()
        elif event.action == "land_forced_release":
            self._land_release(real, event)
        else:
            self._answer(real, event)

    def _granted_ms(self) -> float:
        world = self._binding.world
        return float(round(world.time.now_ms - (world.status().age_ms or 0) / world.store_rate))

    def _begin(self, name: str, r: Reconciler) -> None:
        world = self._binding.world
        judged, granted_ms = self._unclocked[name]
        process = world.new_process(VirtualClock(world.time))
        real = self._all[name] = Reconciliation(process, judged)
        timing = runtime_turn_lock_timing(self._design)

        def as_bundled() -> None:
            real.result = TurnLock(process, self._scope, timing, **real.probes()).reconcile()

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

        process.spawn(as_bundled if self._binding.exact else as_own_lock)
        if self._binding.exact:
            read = process.sent[-1]
            world.land(read)
            assert isinstance(read.reply, LeaseStatus)
            if read.reply.age_ms:  # undo the store clock's tiny lag
                read.reply = dataclasses.replace(read.reply, age_ms=round(read.reply.age_ms, 2))
            read.deliver()
            process.settle()

    def _answer(self, real: Reconciliation, event: Event) -> None:
        self._binding.require(real.probe, "no probe was called")
        assert real.probe
        ways = next(ways for seen, ways in _ANSWERS.items() if seen in event.tags)
        answer = ways[(len(self._binding.story) + next(self._turn)) % len(ways)]
        (_, future), real.probe = real.probe, None
        if answer is _SILENCE:
            for _ in range(_MOST_TIMERS_A_PROBE):
                if real.process.timers:
                    self._binding._fire(real.process, timed=False)
        elif isinstance(answer, Exception):
            future.set_exception(answer)
        else:
            future.set_result(answer)
        real.process.settle()
        if real.result:
            quiet = "turn_live" in event.tags
            honest = not real.result.released and bool(real.logged) != quiet
            self._binding.require(honest, f"it reported {real.result} and logged {real.logged}")

    def _land_release(self, real: Reconciliation, event: Event) -> None:
        binding, world = self._binding, self._binding.world
        binding.require(real.step is Step.RELEASE, "no release was sent")
        message, token = real.process.sent[-1], world.status().token
        by_timestamp = self._design.timestamp_fence and real.fence
        if by_timestamp and real.fence and self._granted_ms() <= real.fence.observed_at:
            message.request = Break(world.name, token)
        world.land(message)
        message.deliver()
        real.process.settle()
        released = bool(real.result and real.result.released)
        self.freed_a_successor |= released and token != real.judged
        binding.require(released == ("deleted" in event.tags), f"it got {real.result}")
        binding.require(real.logged or not released, "a forced release was not logged")
