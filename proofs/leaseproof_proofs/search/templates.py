"""Traces a model once with symbols for its timings, and fills in the numbers for each search."""

import math
from collections.abc import Callable, Hashable, Mapping
from typing import Any

from leaseproof_model import Model
from leaseproof_model.semantics import tracing
from leaseproof_model.semantics.layout import Call, Layout
from leaseproof_model.semantics.terms import Atom, Linear, Symbol, sign
from leaseproof_model.semantics.tracing import Guard, Limit, Rule

Flat = tuple[list[Rule], list[Limit]]
Flatten = Callable[[Layout], Flat]


def traced(layout: Layout) -> Flat:
    return (
        [rule for call in layout.calls("action") for rule in tracing.rules(layout, call)],
        [limit for call in layout.calls("deadline") for limit in tracing.limits(layout, call)],
    )


def fingerprint(model: Model) -> tuple[type, str]:
    """Equal for two instances that behave alike."""
    return type(model), repr([each for each in vars(model).items() if each[0][0] != "_"])


class Templates:
    def __init__(self) -> None:
        self._known: dict[Hashable, Flat] = {}

    def __call__(self, layout: Layout) -> Flat:
        model, numbers = layout.model, dict[str, int]()
        timings = {name: vars(model)[name] for name in model.timings}
        vars(model).update({k: _symbolic(f"timing {k}", v, numbers) for k, v in timings.items()})
        try:
            key = fingerprint(model)
            if key not in self._known:
                self._known[key] = traced(layout)
        finally:
            vars(model).update(timings)
        rules, limits = self._known[key]
        calls = {repr(call): call for call in (*layout.calls("action"), *layout.calls("deadline"))}
        return _filled(rules, limits, numbers, calls)


def _symbolic(name: str, value: Any, numbers: dict[str, int]) -> Any:
    """An unbounded timing stays, since it changes which rules there are."""
    if isinstance(value, tuple):
        parts = (_symbolic(f"{name}.{n}", part, numbers) for n, part in enumerate(value))
        return type(value)(*parts)
    if math.isinf(value):
        return value
    numbers[name] = int(value)
    return Symbol(name)


def _filled(
    rules: list[Rule], limits: list[Limit], numbers: Mapping[str, int], calls: Mapping[str, Call]
) -> Flat:
    def fill(value: Linear) -> Linear:
        known = sum(numbers.get(name, 0) * factor for name, factor in value.terms)
        return Linear(tuple(t for t in value.terms if t[0] not in numbers), value.constant + known)

    filled = []
    for call, guard, updates in rules:
        atoms = [Atom(fill(atom.difference), atom.signs) for atom in guard.atoms]
        if all(a.difference.terms or a.signs & sign(a.difference.constant) for a in atoms):
            kept = tuple(atom for atom in atoms if atom.difference.terms)
            filled.append(Rule(calls[repr(call)], Guard(guard.tests, kept), updates))
    return filled, [x._replace(call=calls[repr(x.call)], bound=fill(x.bound)) for x in limits]
