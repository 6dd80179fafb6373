"""The states of a model that can explain all that the code has done so far."""

from collections.abc import Collection, Iterator, Mapping

from leaseproof_model import ModelError
from leaseproof_model.semantics import tracing
from leaseproof_model.semantics.concrete import Concrete, State
from leaseproof_model.semantics.layout import Call, Layout

Candidates = dict[State, frozenset[str]]
"""For each state, the spontaneous actions on the way to it that are not yet certain."""

_MOST_CANDIDATES = 10_000


def timings_by_clock(layout: Layout) -> Mapping[int, Collection[int]]:
    """The values at which a guard or a deadline can change its answer."""
    found: dict[int, set[int]] = {}
    for call in layout.calls("deadline"):
        for limit in tracing.limits(layout, call):
            found.setdefault(limit.slot, set()).add(limit.bound.constant)
    for call in layout.calls("action"):
        for rule in tracing.rules(layout, call):
            for difference, _ in rule.guard.atoms:
                for name, _ in difference.terms:
                    slot = layout.slot_numbers.get(name)
                    if slot is None:
                        raise ModelError("a binding needs numbers for timings")
                    if layout.slots[slot].kind == "clock":
                        found.setdefault(slot, set()).add(abs(difference.constant))
    return found


class Follower:
    def __init__(self, concrete: Concrete, spontaneous: Collection[str]) -> None:
        self._concrete = concrete
        self._spontaneous = [c for c in concrete.layout.calls("action") if c.name in spontaneous]
        self.candidates: Candidates = {concrete.initial: frozenset()}

    def is_sure_to_allow(self, call: Call) -> bool:
        return all(self._concrete.steps(state, call) for state in self.candidates)

    def adopt(self, candidates: Candidates) -> frozenset[str]:
        """Returns the spontaneous actions that are now certain to have happened."""
        certain = frozenset.intersection(*candidates.values())
        self.candidates = {state: history - certain for state, history in candidates.items()}
        return certain

    def after(self, call: Call) -> Candidates:
        return {
            step.state: history
            for state, history in self.drifted(self.candidates).items()
            for step in self._concrete.steps(state, call)
        }

    def refusing(self, call: Call) -> Candidates:
        drifted = self.drifted(self.candidates).items()
        return {state: past for state, past in drifted if not self._concrete.steps(state, call)}

    def after_waiting(self, delay_ms: int) -> Candidates:
        return {
            self._concrete.delayed(state, delay_ms): history
            for state, history in self.drifted(self.candidates).items()
            if self._concrete.longest_delay(state) >= delay_ms
        }

    def can_wait(self) -> bool:
        """Not while it may be up to the test to meet a deadline."""
        return all(
            any(self._concrete.longest_delay(each) > 0 for each in self.drifted({state: past}))
            for state, past in self.candidates.items()
        )

    def stride_ms(self, timings: Mapping[int, Collection[int]], step_ms: int) -> int:
        """To the next timing, or a step to either side of it. Only one step at a time while the
        code may act by itself, so that the model learns when it did."""
        states = self.drifted(self.candidates)
        gaps = list(_gaps(states, timings, step_ms))
        may_act = any(self._concrete.steps(s, call) for s in states for call in self._spontaneous)
        return min([*gaps, step_ms] if may_act or not gaps else gaps)

    def drifted(self, candidates: Candidates) -> Candidates:
        """With all that spontaneous actions can lead to, in no time."""
        reached, queue = dict(candidates), list(candidates)
        for state in queue:
            for call in self._spontaneous:
                for step in self._concrete.steps(state, call):
                    if step.state not in reached:
                        reached[step.state] = reached[state] | {call.name}
                        queue.append(step.state)
            if len(reached) > _MOST_CANDIDATES:
                raise ModelError(
                    f"over {_MOST_CANDIDATES} states could explain the code: "
                    "read more fields, or make fewer actions spontaneous"
                )
        return reached


def _gaps(
    states: Collection[State], timings: Mapping[int, Collection[int]], step_ms: int
) -> Iterator[int]:
    for state in states:
        for slot, values in timings.items():
            stops = (value + side for value in values for side in (-step_ms, 0, step_ms))
            yield from (stop - state[slot] for stop in stops if stop > state[slot])
