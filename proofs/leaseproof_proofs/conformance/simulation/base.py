"""What the bindings of leaseproof's own models share: the store, and clocks that may drift.

An exact simulation has no drift, and must match the model after every step. One that replays a
counterexample need only stay within the assumptions. Its clocks run as slow as the drift allows,
and catch up when a step needs a timer or an expiry. It fails if a clock would have to gain more
than drift and rounding allow, a timer be later than the pause, or work outlast the stop.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from leaseproof.stores.requests import Release, Write
from leaseproof_model.protocols.assumptions import Assumptions
from leaseproof_model.protocols.lease import GONE, Lease
from leaseproof_model.semantics.concrete import Step
from leaseproof_proofs.binding import Binding
from leaseproof_proofs.binding.story import MismatchError
from leaseproof_proofs.conformance.simulation.process import Process, VirtualClock
from leaseproof_proofs.conformance.simulation.world import OpenStore, World
from leaseproof_proofs.trace import Event

Command = Callable[..., object]
Fields = dict[str, object]

# So that an expiry and a request can tie in either order. Floating point multiplies it exactly.
_EXACT_STORE_RATE = 1 - 2**-20
_ROUNDING_MS = 3  # of the model's span, and of a last retry that is left for the deadline
_RARE = (
    *("crash", "drop_out", "withdraw", "work_dies", "answer_with_error"),
    *("land_orphan_acquire", "land_orphan_renewal", "land_orphan_release"),
)


class Setting(NamedTuple):
    """Where one run takes place."""

    open_store: OpenStore
    folder: Path
    number: int
    counterexample: Sequence[Event] | None = None
    """What the run is to replay. Without one, it is exact."""

    @property
    def name(self) -> str:
        return f"run-{self.number}"

    def rates(self, assume: Assumptions, owners: int) -> tuple[list[float], float]:
        """Of the owners' clocks, and of the store's."""
        if self.counterexample is None:
            return [1] * owners, _EXACT_STORE_RATE
        slow = float(1 - assume.clock_drift)
        return [slow] * owners, slow


def require[T](value: T | None, otherwise: str) -> T:
    if not value:
        raise MismatchError(otherwise)
    return value


def nothing(*_: object) -> None:
    """For an action that asks nothing of the runtime."""


class Simulation[M: Lease, W: World](ABC):
    """A subclass gives the `commands` for its model's actions, and the `fields` that it shows."""

    def __init__(self, model: M, world: W, assume: Assumptions, setting: Setting) -> None:
        self.model, self.world, self.assume, self.setting = model, world, assume, setting
        self.exact = setting.counterexample is None
        self.steps_taken = 0
        self.model_ms: float = 0
        """A replay's own time can be later."""
        self.grants: list[tuple[str, int]] = []
        """Each lease id and token that the store has been seen to hold."""
        self.written: str | None = None
        self._stale_write = False
        self._renewed_at: float = 0
        self._gained: dict[int, float] = {}
        self._caught_up: dict[int, float] = {}

    def binding(self) -> Binding:
        commands = self.commands().items()
        return Binding(
            scripted={
                action: partial(self._take, action, command)
                for action, command in commands
                if hasattr(self.model, action)  # some come with a flaw or a reduction
            },
            read=self._read,
            check=self.check if self.exact else None,
            wait=self._wait,
            timers=lambda: self.world.delays_ms(self.status),
            rare=_RARE,
            close=self.world.close,
        )

    # ---- For subclasses

    def commands(self) -> dict[str, Command]:
        """Each is called with the action's members. The model reads as it does afterwards."""
        return {"land_write": self._land_write, "land_orphan_release": self._land_orphan_release}

    def perform(self, command: Command, *members: Any) -> None:
        """Override it for what comes before or after every command."""
        command(*members)

    @abstractmethod
    def fields(self) -> Fields:
        """What the real system shows, by the names of the model's fields."""

    def check(self) -> None:
        """Compares what is not a field of the model."""
        locked = self.status.age_ms is not None
        require(locked == (self.model.holder is not None), f"the store has {self.status}")

    def pass_time(self, until_ms: float) -> None:
        self.world.time.now_ms = until_ms

    def shows(self, invariant: str) -> bool:
        """Whether the real system now breaks `invariant`."""
        tokens = [token for _, token in self.grants]
        is_unfenced = self._stale_write or tokens != sorted(set(tokens))
        return invariant == "no_stale_write" and is_unfenced

    # ---- Steps

    def _take(self, action: str, command: Command, step: Step, *members: object) -> None:
        self.action, self.tags, self.steps_taken = action, step.tags, self.steps_taken + 1
        self.perform(command, *members)
        if self.model.lease_age == 0:
            self._renewed_at = self.world.store_clock()

    def _read(self) -> Fields:
        self.status = status = self.world.status()
        if status.lease_id and self.grants[-1:] != [(status.lease_id, status.token)]:
            self.grants.append((status.lease_id, status.token))
        return {"token": status.token} | self.fields() if self.exact else {}

    def _wait(self, delay_ms: float) -> None:
        self.model_ms += delay_ms
        self.pass_time(self.world.time.now_ms + float(delay_ms))

    def _holder_among(self, lease_ids: dict[Any, str]) -> object:
        holders = (o for o, lease_id in lease_ids.items() if lease_id == self.status.lease_id)
        return next(holders, self.status.lease_id and GONE)

    def _send_write(self, token: int) -> None:
        self._write = Write(self.world.name, token, f"write {self.steps_taken}")

    def _land_write(self) -> None:
        accepted = self.world.apply(self._write) is None
        self.written = self._write.value if accepted else self.written
        self._stale_write |= accepted and self._write.token < self.grants[-1][1]
        verb = "accepted" if accepted else "refused"
        require(accepted == ("accepted" in self.tags), f"the store {verb} the write")

    def _land_orphan_release(self) -> None:
        lease_id, _ = require(self.grants, "nothing was granted")[-1]
        self.world.apply(Release(self.world.name, lease_id))

    # ---- Clocks

    def fire(self, process: Process, *, timed: bool = True) -> None:
        """The next timer. If the model does not time it, its clock may jump to it."""
        timer = require(process.next_timer(), "no timer is set")
        early_ms = timer.due_ms - process.now_ms()
        require(not (self.exact and timed and early_ms > 0), f"due in {early_ms:g} ms")
        self._catch_up(process.clock, timer.due_ms, 0 if timed else math.inf)
        process.fire(timer)

    def _run_store_clock_out(self, duration_ms: int) -> None:
        """To the end of what the store began at its last grant, renewal or release."""
        reading_ms = self._renewed_at + duration_ms + (0 if self.exact else 1e-6)
        self._catch_up(self.world.store_clock, reading_ms, self.assume.store_clock_step)

    def _require_punctual(self, process: Process) -> None:
        # Catching up for one timer has brought the others forward too.
        leeway_ms = 0 if self.exact else _ROUNDING_MS + self._caught_up.get(id(process.clock), 0)
        timer = process.next_timer()
        late_ms = process.now_ms() - timer.due_ms if timer else 0
        require(late_ms <= self.assume.pause + leeway_ms, f"a timer is {late_ms:g} ms late")

    def _require_stopped_in_time(self, told_ms: float | None) -> None:
        in_time = told_ms is None or self.world.time.now_ms - told_ms <= self.assume.stop
        require(in_time, "the work was told to stop long ago")

    def _catch_up(self, clock: VirtualClock, reading_ms: float, extra_ms: float) -> None:
        behind_ms, drift = reading_ms - clock(), float(self.assume.clock_drift)
        if behind_ms <= 0:
            return
        if extra_ms != math.inf:
            gained_ms = self._gained.get(id(clock), 0) + behind_ms - (1 + drift) - extra_ms
            require(gained_ms <= 2 * drift * self.world.time.now_ms, "it is not yet due")
            self._gained[id(clock)] = max(0, gained_ms)
            self._caught_up[id(clock)] = self._caught_up.get(id(clock), 0) + behind_ms
        clock.jump_to(reading_ms)
