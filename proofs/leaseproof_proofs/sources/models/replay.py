"""Runs a model as plain Python on real values, and compares each step with the traced rules."""

import math
import random
from collections.abc import Iterator, Mapping
from typing import Any

from leaseproof_model import Model, ModelError
from leaseproof_model.semantics.concrete import Concrete, State
from leaseproof_model.semantics.layout import Call, Layout
from leaseproof_model.semantics.terms import Linear, Quotient, sign
from leaseproof_model.semantics.tracing import Guard

Paths = list[tuple[Guard, Any]]
"""Each guard with an action's updates, a deadline's clock and bound, or a predicate's answer."""

_WALKS, _STEPS = 6, 12
_MOST_CALLS_A_STEP = 16
_MOST_PATHS_AIMED_AT = 200
_SHOWN_FIELDS = 12


def replay(
    layout: Layout, traced: Mapping[Call, Paths], plain: Model, timings: Mapping[str, int]
) -> None:
    """`plain` is another instance, with `timings` where the traced one has symbols."""
    _Replay(layout, traced, plain, timings).run()


class _Replay:
    def __init__(
        self, layout: Layout, traced: Mapping[Call, Paths], plain: Model, timings: Mapping[str, int]
    ) -> None:
        self._traced, self._timings = traced, timings
        self._concrete, self._random = Concrete(plain), random.Random(repr(timings))
        self._slots, self._numbers = self._concrete.layout.slots, layout.slot_numbers
        roles = dict.fromkeys(call.marking.role for call in traced)
        twins = {repr(x): x for role in roles for x in self._concrete.layout.calls(role)}
        same_fields = self._numbers == self._concrete.layout.slot_numbers
        if not same_fields or twins.keys() != set(map(repr, traced)):
            problem = "__init__ builds another model each time; let it depend only on its settings"
            raise ModelError(problem, type(plain), "__init__")
        self._twins = {call: twins[repr(call)] for call in traced}
        self._edges = sorted({0, *self._constants()})

    def run(self) -> None:
        calls, pick = list(self._traced), self._random
        for _ in range(_WALKS):
            state = self._concrete.initial
            for _ in range(_STEPS):
                some = pick.sample(calls, min(len(calls), _MOST_CALLS_A_STEP))
                following = [each for call in some for each in self._compare(call, state)]
                state = self._waited(pick.choice(following or [state]))
        # A proof is also about states that no short walk reaches, so each path gets its own.
        paths = [(call, guard) for call in calls for guard, _ in self._traced[call]]
        aimed = pick.sample(paths, min(len(paths), _MOST_PATHS_AIMED_AT))
        unaimed = [(pick.choice(calls), Guard()) for _ in range(_MOST_PATHS_AIMED_AT // 2)]
        for call, guard in aimed + unaimed:
            self._compare(call, self._state_for(guard))

    def _constants(self) -> Iterator[float]:
        """The times at which some guard or deadline changes its answer."""
        start = self._concrete.initial
        for call, paths in self._traced.items():
            for guard, result in paths:
                yield from (abs(self._value(atom.difference, start)) for atom in guard.atoms)
                if call.marking.role == "deadline":
                    yield abs(self._value(result[1], start))

    def _time(self) -> float:
        return max(0, self._random.choice(self._edges) + self._random.choice((-1, 0, 0, 0.5, 1)))

    def _waited(self, state: State) -> State:
        clocks = [x for x, slot in zip(state, self._slots, strict=True) if slot.kind == "clock"]
        if not clocks:
            return state
        delay = min(self._time() - self._random.choice(clocks), self._concrete.longest_delay(state))
        return self._concrete.delayed(state, max(delay, 0))

    def _state_for(self, guard: Guard) -> State:
        pick, allowed = self._random, dict(guard.tests)
        return tuple(
            self._time()
            if slot.kind == "clock"
            else pick.randrange(4)
            if slot.kind == "token"
            else slot.domain[pick.choice(sorted(allowed.get(number, range(len(slot.domain)))))]
            for number, slot in enumerate(self._slots)
        )

    def _value(self, value: Linear, state: State) -> Any:
        total = value.constant
        for name, factor in value.terms:
            if isinstance(name, Quotient):
                total += factor * (self._value(name.dividend, state) // name.divisor)
            elif name in self._numbers:
                total += factor * state[self._numbers[name]]
            else:
                total += factor * self._timings[name]
        return total

    def _holds(self, guard: Guard, state: State) -> bool:
        return all(
            self._slots[slot].index_of(state[slot]) in allowed for slot, allowed in guard.tests
        ) and all(sign(self._value(x.difference, state)) & x.signs for x in guard.atoms)

    def _updated(self, state: State, updates: Mapping[int, int | Linear]) -> State:
        after = list(state)
        for slot, value in updates.items():
            if isinstance(value, Linear):
                after[slot] = self._value(value, state)
            else:
                after[slot] = self._slots[slot].domain[value]
        return tuple(after)

    def _compare(self, call: Call, state: State) -> list[State]:
        """The states that `call` leads to."""
        results = [result for guard, result in self._traced[call] if self._holds(guard, state)]
        following: list[State] = []
        self._concrete.look_at(state)
        if call.marking.role == "action":
            following = [step.state for step in self._concrete.outcomes(state, self._twins[call])]
            agree = set(following) == {self._updated(state, updates) for updates in results}
        elif call.marking.role == "deadline":
            due = self._twins[call].run()
            dues = {(state[slot], self._value(bound, state)) for slot, bound in results}
            agree = dues == (set() if due is None or due[1] == math.inf else {due})
        else:
            agree = bool(results) == (self._twins[call].run() is sought_answer(call))
        if not agree:
            raise ModelError(
                self._difference(call, state), type(self._concrete.layout.model), call.name
            )
        return following

    def _difference(self, call: Call, state: State) -> str:
        pairs = zip(self._slots, state, strict=True)
        values = [f"{slot.name} = {value}" for slot, value in pairs if value != slot.initial]
        values = [*values[:_SHOWN_FIELDS], *(f"{k} = {v} ms" for k, v in self._timings.items())]
        return (
            f"{call} does one thing on real values and another when it is traced with symbols, at "
            f"{', '.join(values) or 'the start'}; let it depend only on fields and settings, and "
            "only add and compare clocks, tokens and durations"
        )


def sought_answer(predicate: Call) -> bool:
    """A search looks for where a claim fails, and for where anything else is true."""
    return predicate.marking.role not in ("invariant", "lemma")
