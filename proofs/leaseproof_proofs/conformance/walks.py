"""A Hypothesis state machine that picks a model's steps, and has the real system take each."""

from collections.abc import Callable
from typing import Any

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule

from leaseproof_proofs.conformance.simulation.base import Binding
from leaseproof_proofs.trace import Event

_PICK = st.integers(0, 719)
_LONGEST_WAIT_MS = 30
# Left to chance, these would end most runs before anything had happened.
_DISRUPTIVE = ("crash", "drop_out", "withdraw", "work_dies", "answer_with_error", "land_orphan")


def walk_machine(
    bind: Callable[[], Binding[Any, Any]], walked: list[list[str]]
) -> type[RuleBasedStateMachine]:
    """Each run adds the actions that it took to `walked`."""

    class Walk(RuleBasedStateMachine):
        def __init__(self) -> None:
            super().__init__()
            self.binding = bind()
            self.actions = self.binding.concrete.layout.calls("action")
            walked.append([])

        def teardown(self) -> None:
            self.binding.world.close()

        @rule(pick=_PICK)
        def take_any_step(self, pick: int) -> None:
            self._take(pick, ())

        @rule(picks=st.lists(_PICK, min_size=1, max_size=4))
        def make_progress(self, picks: list[int]) -> None:
            for pick in picks:
                self._take(pick, _DISRUPTIVE)

        @rule(delay_ms=st.integers(1, 6) | st.just(_LONGEST_WAIT_MS))
        def wait(self, delay_ms: int) -> None:
            binding = self.binding
            longest_ms = binding.concrete.longest_delay(binding.state)
            binding.wait_until(binding.now_ms + min(delay_ms, longest_ms))

        def _take(self, pick: int, avoided: tuple[str, ...]) -> None:
            binding = self.binding
            steps = [
                (call, step)
                for call in self.actions
                if not call.name.startswith(avoided)
                for step in binding.concrete.steps(binding.state, call)
            ]
            if steps:
                call, step = steps[pick % len(steps)]
                members = tuple(map(repr, call.members))
                at_ms = int(binding.now_ms)
                walked[-1].append(call.name)
                binding.take(
                    Event(
                        at_ms,
                        call.actor,
                        call.name,
                        members,
                        step.outcome,
                        step.state,
                        tags=step.tags,
                    )
                )

    return Walk
