"""The concrete reading: a model's own Python, run on plain values."""

import math
from typing import Any, NamedTuple

from leaseproof_model.language import ON_TAG, Disabled, Model, ModelError, Tags
from leaseproof_model.semantics.layout import Call, Layout

State = tuple[Any, ...]
"""One value for each slot."""


class Step(NamedTuple):
    state: State
    outcome: str
    tags: Tags


class _Values:
    def __init__(self, layout: Layout, state: State, choices: tuple[bool, ...] = ()) -> None:
        self._slots = layout.slots
        self.values = list(state)
        self._choices = choices
        self.chosen: list[bool] = []

    def read(self, slot: int) -> object:
        return self.values[slot]

    def write(self, slot: int, value: object) -> None:
        if self._slots[slot].kind == "finite" and value not in self._slots[slot].domain:
            raise ModelError(f"the type of {self._slots[slot].name} does not allow {value!r}")
        self.values[slot] = value

    def either(self) -> bool:
        self.chosen.append(
            len(self.chosen) < len(self._choices) and self._choices[len(self.chosen)]
        )
        return self.chosen[-1]


class Concrete:
    def __init__(self, model: Model) -> None:
        self.layout = Layout(model)
        self.initial: State = tuple(slot.initial for slot in self.layout.slots)
        self._is_clock = [slot.kind == "clock" for slot in self.layout.slots]
        self._deadlines = self.layout.calls("deadline")

    def look_at(self, state: State) -> None:
        """Make the model's fields read as in `state`, until the next call on this object."""
        self.layout.use(_Values(self.layout, state))

    def steps(self, state: State, action: Call) -> list[Step]:
        """Each way in which `action` can happen now; none if it cannot."""
        return [x for x in self.outcomes(state, action) if self.longest_delay(x.state) >= 0]

    def outcomes(self, state: State, action: Call) -> list[Step]:
        """As `steps`, but with those that would land past a deadline."""
        steps = []
        untried: list[tuple[bool, ...]] = [()]
        while untried:
            choices = untried.pop()
            frame = _Values(self.layout, state, choices)
            self.layout.use(frame)
            tags: dict[str, frozendict[str, object]] = {}
            previous = ON_TAG.set(tags.__setitem__)
            try:
                phrase = action.run() or action.name.replace("_", " ")
            except Disabled:
                pass
            else:
                steps.append(Step(tuple(frame.values), phrase, frozendict(tags)))
            finally:
                ON_TAG.reset(previous)
            untried += [(*frame.chosen[:n], True) for n in range(len(choices), len(frame.chosen))]
        return steps

    def answers(self, state: State, name: str) -> list[bool]:
        """What a predicate says of `state`, for each choice of members."""
        self.look_at(state)
        return [bool(call.run()) for call in self.layout.named(name)]

    def time_left(self, state: State) -> dict[Call, float]:
        """For each running deadline, how long until it is reached."""
        self.look_at(state)
        dues = ((call, call.run()) for call in self._deadlines)
        return {call: due[1] - due[0] for call, due in dues if due is not None}

    def longest_delay(self, state: State) -> float:
        return min(self.time_left(state).values(), default=math.inf)

    def delayed(self, state: State, delay_ms: float) -> State:
        pairs = zip(state, self._is_clock, strict=True)
        return tuple(value + delay_ms if is_clock else value for value, is_clock in pairs)
