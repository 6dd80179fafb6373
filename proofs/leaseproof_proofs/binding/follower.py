"""The states of a model that can explain all that the code has done so far."""

import functools
import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from leaseproof_model import ModelError
from leaseproof_model.language import Tags
from leaseproof_model.semantics import tracing
from leaseproof_model.semantics.concrete import Concrete, State, Step
from leaseproof_model.semantics.layout import Call, Layout

History = dict[str, tuple[Call, Step]]
Candidates = dict[State, History]
"""For each state, the actions on the way to it that are not yet certain, by name."""

_MOST_CANDIDATES = 10_000


@functools.lru_cache(maxsize=1)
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
        self.candidates: Candidates = {concrete.initial: {}}

    @property
    def state(self) -> State:
        """One of the candidates, and most often the only one."""
        return next(iter(self.candidates))

    def sure_steps(self, call: Call) -> list[Step]:
        """The ways for `call` to happen, if every candidate allows it."""
        each = [self._concrete.steps(state, call) for state in self.candidates]
        return each[0] if all(each) else []

    def adopt(self, candidates: Candidates) -> History:
        """Returns the actions that are now certain to have happened."""
        first, *others = candidates.values()
        certain = {name: how for name, how in first.items() if all(name in x for x in others)}
        self.candidates = {
            state: {name: how for name, how in history.items() if name not in certain}
            for state, history in candidates.items()
        }
        return certain

    def after(self, calls: Iterable[Call], tags: Tags | None = None) -> Candidates:
        candidates = self.candidates
        for call in calls:
            candidates = {
                step.state: history | {call.name: (call, step)}
                for state, history in self.drifted(candidates).items()
                for step in self._concrete.steps(state, call)
                if tags is None or step.tags == tags
            }
        return candidates

    def after_scripted(self, call: Call, step: Step) -> Candidates:
        """`step` is from one candidate. From the others, those with its tags stand for it."""
        if self._spontaneous or len(self.candidates) > 1:
            return self.after([call], step.tags)
        return {step.state: {call.name: (call, step)}}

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

    def stride_ms(self, step_ms: int, timers: Iterable[int] | None) -> int:
        """To the next timer or deadline. If the timers are unknown: to the next timing or a step
        to either side of it, and only a step while the code may act, to learn when it did."""
        states = self.drifted(self.candidates)
        if timers is not None:
            stops: list[Any] = [*timers, *map(self._concrete.longest_delay, states)]
            return int(min((each for each in stops if 0 < each < math.inf), default=step_ms))
        gaps = list(_gaps(states, timings_by_clock(self._concrete.layout), step_ms))
        may_act = any(self._concrete.steps(s, call) for s in states for call in self._spontaneous)
        return min([*gaps, step_ms] if may_act or not gaps else gaps)

    def drifted(self, candidates: Candidates) -> Candidates:
        """With all that spontaneous actions can lead to, in no time."""
        if not self._spontaneous:
            return candidates
        reached, queue = dict(candidates), list(candidates)
        for state in queue:
            for call in self._spontaneous:
                for step in self._concrete.steps(state, call):
                    if step.state not in reached:
                        reached[step.state] = reached[state] | {call.name: (call, step)}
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
