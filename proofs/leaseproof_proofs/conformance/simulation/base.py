"""Makes the real system take a model's steps, and says where it departs from them.

An exact binding has no drift, and must match the model after every step. One that replays a
counterexample need only stay within the assumptions. Its clocks run as slow as the drift allows,
and catch up when a step needs a timer or an expiry. It fails if a clock would have to gain more
than drift and rounding allow, a timer be later than the pause, or work outlast the stop.
"""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

from leaseproof.stores.requests import Write
from leaseproof_model.protocols.assumptions import Assumptions
from leaseproof_model.protocols.lease import Lease
from leaseproof_model.semantics.concrete import Concrete, State
from leaseproof_proofs.conformance.simulation.process import Process, VirtualClock
from leaseproof_proofs.conformance.simulation.world import MismatchError, World
from leaseproof_proofs.trace import Event

# So that an expiry and a request can tie in either order. Floating point multiplies it exactly.
_EXACT_STORE_RATE = 1 - 2**-20
_ROUNDING_MS = 3  # of the model's span, and of a last retry that is left for the deadline

# Taking a model apart costs as much as a whole short run.
_concrete = functools.lru_cache(maxsize=1)(Concrete)


def clock_rates(assume: Assumptions, exact: bool) -> tuple[float, float]:
    """An owner's, and the store's."""
    slow = float(1 - assume.clock_drift)
    return (1, _EXACT_STORE_RATE) if exact else (slow, slow)


class Binding[M: Lease, W: World](ABC):
    def __init__(self, model: M, world: W, assume: Assumptions, exact: bool) -> None:
        self.model = model
        self.world = world
        self.assume = assume
        self.exact = exact
        self.concrete = _concrete(model)
        self.state = self.concrete.initial
        self.now_ms: float = 0
        """The model's time. A replay's own can be later."""
        self.story: list[str] = []
        self.grants: list[tuple[str, int]] = []
        """Each lease id and token that the store has been seen to hold."""
        self.write: Write | None = None
        self._stale_write = False
        self._renewed_at: float = 0
        self._gained: dict[int, float] = {}
        self._caught_up: dict[int, float] = {}

    @abstractmethod
    def _perform(self, event: Event) -> None:
        """The model's fields read as they are after `event`."""

    @abstractmethod
    def _views(self) -> tuple[object, object]:
        """What the real system shows, and what the model says that it should."""

    @abstractmethod
    def _pass_time(self, until_ms: float, ahead: Sequence[Event]) -> None: ...

    def shows(self, invariant: str) -> bool:
        """Whether the real system now breaks `invariant`."""
        tokens = [token for _, token in self.grants]
        return invariant == "no_stale_write" and (
            self._stale_write or tokens != sorted(set(tokens))
        )

    def follow(self, events: Sequence[Event]) -> None:
        for index, event in enumerate(events):
            self.wait_until(float(event.at_ms), events[index:])
            self.take(event)

    def wait_until(self, at_ms: float, ahead: Sequence[Event] = ()) -> None:
        if at_ms > self.now_ms:
            delay_ms, self.now_ms = at_ms - self.now_ms, at_ms
            self._look(self.concrete.delayed(self.state, delay_ms))
            self._pass_time(self.world.time.now_ms + delay_ms, ahead)
            self._compare()

    def take(self, event: Event) -> None:
        self.story.append(f"{self.now_ms:>10g} ms  {event.actor}: {event.outcome}")
        self._look(event.state)
        if event.action == "land_write":
            assert self.write
            accepted = self.world.apply(self.write) is None
            self._stale_write |= accepted and self.write.token < self.grants[-1][1]
            self.require(accepted == ("accepted" in event.tags), "the write's fate differs")
        else:
            self._perform(event)
        status = self.world.status()
        if status.lease_id and self.grants[-1:] != [(status.lease_id, status.token)]:
            self.grants.append((status.lease_id, status.token))
        if self.model.lease_age == 0:
            self._renewed_at = self.world.store_clock()
        self._compare()

    def require(self, condition: object, otherwise: str) -> None:
        if not condition:
            raise MismatchError("\n".join([*self.story, f"{self.now_ms:>10g} ms  {otherwise}"]))

    def _look(self, state: State) -> None:
        self.state = state
        self.concrete.look_at(state)

    def _compare(self) -> None:
        if self.exact:
            real, predicted = self._views()
            self.require(real == predicted, f"runtime: {real}\n{'':15}model:   {predicted}")

    def _run_store_clock_out(self, duration_ms: int) -> None:
        """To the end of what the store began at its last grant, renewal or release."""
        reading_ms = self._renewed_at + duration_ms + (0 if self.exact else 1e-6)
        self._catch_up(self.world.store_clock, reading_ms, self.assume.store_clock_step)

    def _fire(self, process: Process, *, timed: bool = True) -> None:
        """The next timer. If the model does not time it, its clock may jump to it."""
        timer = process.next_timer()
        self.require(timer, "no timer is set")
        assert timer
        early_ms = timer.due_ms - process.now_ms()
        self.require(not (self.exact and timed and early_ms > 0), f"due in {early_ms:g} ms")
        self._catch_up(process.clock, timer.due_ms, 0 if timed else math.inf)
        timer.clear()
        timer.callback()
        process.settle()

    def _require_punctual(self, process: Process) -> None:
        # Catching up for one timer has brought the others forward too.
        leeway_ms = 0 if self.exact else _ROUNDING_MS + self._caught_up.get(id(process.clock), 0)
        timer = process.next_timer()
        late_ms = process.now_ms() - timer.due_ms if timer else 0
        self.require(late_ms <= self.assume.pause + leeway_ms, f"a timer is {late_ms:g} ms late")

    def _require_stopped_in_time(self, told_ms: float | None) -> None:
        in_time = told_ms is None or self.world.time.now_ms - told_ms <= self.assume.stop
        self.require(in_time, "the work was told to stop long ago")

    def _catch_up(self, clock: VirtualClock, reading_ms: float, extra_ms: float) -> None:
        behind_ms, drift = reading_ms - clock(), float(self.assume.clock_drift)
        if behind_ms <= 0:
            return
        if extra_ms != math.inf:
            gained_ms = self._gained.get(id(clock), 0) + behind_ms - (1 + drift) - extra_ms
            self.require(gained_ms <= 2 * drift * self.world.time.now_ms, "it is not yet due")
            self._gained[id(clock)] = max(0, gained_ms)
            self._caught_up[id(clock)] = self._caught_up.get(id(clock), 0) + behind_ms
        clock.jump_to(reading_ms)
