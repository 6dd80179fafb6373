"""Guards, updates and deadlines as SMT-LIB text. Text is many times quicker to build than terms.

A finite field is an integer index into its domain, a token an integer, and clocks and timings real.
"""

from collections.abc import Iterable, Mapping

from leaseproof_model.semantics.layout import Layout
from leaseproof_model.semantics.terms import ABOVE, BELOW, EQUAL, Atom, Linear
from leaseproof_model.semantics.tracing import Guard, Limit

Values = Mapping[int, str | int]
"""What stands for some slots: a term, or a known index. The others stand for themselves."""

RELATIONS = {
    BELOW: "<",
    BELOW | EQUAL: "<=",
    EQUAL: "=",
    ABOVE | EQUAL: ">=",
    ABOVE: ">",
    BELOW | ABOVE: "distinct",
}


def _join(operator: str, neutral: str, absorbing: str, parts: Iterable[str]) -> str:
    kept = [part for part in dict.fromkeys(parts) if part != neutral]
    if absorbing in kept:
        return absorbing
    return f"({operator} {' '.join(kept)})" if len(kept) > 1 else kept[0] if kept else neutral


def every(parts: Iterable[str]) -> str:
    return _join("and", "true", "false", parts)


def some(parts: Iterable[str]) -> str:
    return _join("or", "false", "true", parts)


def negation(formula: str) -> str:
    return {"true": "false", "false": "true"}.get(formula) or f"(not {formula})"


def implies(condition: str, consequence: str) -> str:
    return "true" if condition == consequence else some([negation(condition), consequence])


def quoted(name: str) -> str:
    return "|" + name.replace("%", "%25").replace("|", "%7C").replace("\\", "%5C") + "|"


def _number(value: int) -> str:
    return str(value) if value >= 0 else f"(- {-value})"


class Writer:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self.before = [quoted(slot.name) for slot in layout.slots]
        self.after = [quoted(f"{slot.name}'") for slot in layout.slots]
        self._timings: dict[str, None] = {}

    def declarations(self) -> str:
        """Call it last: it declares the timings that the text so far has used."""
        sorts = ["Real" if slot.kind == "clock" else "Int" for slot in self._layout.slots]
        constants = [
            *zip(self.before, sorts, strict=True),
            *zip(self.after, sorts, strict=True),
            *((name, "Real") for name in self._timings),
        ]
        return "".join(f"(declare-const {name} {sort})\n" for name, sort in constants)

    def linear(self, value: Linear, values: Values) -> str:
        parts = [_number(value.constant)] if value.constant or not value.terms else []
        for name, factor in value.terms:
            slot = self._layout.slot_numbers.get(name)
            if slot is None:
                term = quoted(f"timing {name}")
                self._timings[term] = None
            else:
                term = str(values.get(slot, self.before[slot]))
            parts.append(term if factor == 1 else f"(* {_number(factor)} {term})")
        return parts[0] if len(parts) == 1 else f"(+ {' '.join(parts)})"

    def atom(self, atom: Atom, values: Values) -> str:
        return f"({RELATIONS[atom.signs]} {self.linear(atom.difference, values)} 0)"

    def guard(self, guard: Guard, values: Values) -> str:
        tests = (self._test(slot, allowed, values) for slot, allowed in guard.tests)
        return every([*tests, *(self.atom(atom, values) for atom in guard.atoms)])

    def updated(self, updates: Mapping[int, int | Linear]) -> Values:
        return {
            slot: value if isinstance(value, int) else self.linear(value, {})
            for slot, value in updates.items()
        }

    def limit(self, limit: Limit, relation: str, values: Values) -> str:
        """The deadline is running, and its clock stands in `relation` to its bound."""
        clock = values.get(limit.slot, self.before[limit.slot])
        reached = f"({relation} {clock} {self.linear(limit.bound, values)})"
        return every([self.guard(limit.guard, values), reached])

    def _test(self, slot: int, allowed: frozenset[int], values: Values) -> str:
        value = values.get(slot, self.before[slot])
        if isinstance(value, int):
            return "true" if value in allowed else "false"
        return some(f"(= {value} {index})" for index in sorted(allowed))
