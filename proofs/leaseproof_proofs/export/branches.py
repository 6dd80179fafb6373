"""One path through a model's method, as TLA+ conjuncts."""

from collections.abc import Collection, Mapping

from leaseproof_model import Record
from leaseproof_model.semantics.layout import Layout
from leaseproof_model.semantics.terms import ABOVE, BELOW, Linear, mirrored
from leaseproof_proofs.export.clocks import Use
from leaseproof_proofs.export.junctions import AND, Branch
from leaseproof_proofs.export.vocabulary import Parameters, Vocabulary
from leaseproof_proofs.search.constraints import (
    ClockTest,
    Move,
    TokenTest,
    clock_source,
    token_source,
)
from leaseproof_proofs.smt.smtlib import RELATIONS

_RELATIONS = RELATIONS | {BELOW | ABOVE: "#"}


class Variables:
    """The variables of the module: every field, but for the clocks that nothing reads."""

    def __init__(self, layout: Layout, uses: Mapping[int, Use], words: Vocabulary) -> None:
        self.layout = layout
        self.words = words
        self.slots: dict[str, list[int]] = {}
        for number, variable in enumerate(words.variable_of):
            self.slots.setdefault(variable, []).append(number)
        self.caps: dict[str, int] = {}
        for variable in self.of_kind("clock"):
            if caps := [uses[slot].cap for slot in self.slots[variable] if slot in uses]:
                self.caps[variable] = max(caps)
            else:
                del self.slots[variable]
        self.tokens = self.of_kind("token")

    def of_kind(self, kind: str) -> list[str]:
        return [v for v, slots in self.slots.items() if self.layout.slots[slots[0]].kind == kind]

    def class_of(self, variable: str) -> str | None:
        """What it is a function of; None if it is shared."""
        record = self.layout.slots[self.slots[variable][0]].record
        return None if record is self.layout.model else self.words.class_of(record)


class BranchWriter:
    def __init__(self, variables: Variables, parameters: Parameters) -> None:
        self._variables = variables
        self._layout, self._words = variables.layout, variables.words
        self._parameters = parameters

    def condition(self, move: Move) -> Branch:
        guards, raising = self._guards(move)
        return Branch((*guards, *self._with_gaps(move, raising)))

    def step(self, move: Move) -> Branch:
        guards, raising = self._guards(move)
        new = self._new_values(move)
        tokens = self._variables.tokens
        effects = [f"{name}' = {value}" for name, value in new.items() if name not in tokens]
        if new.keys() & tokens:
            new = {name: new.get(name, name) for name in (*new, *tokens)}
            raising.append(f"Renumber({', '.join(new[name] for name in tokens)})")
        unchanged = tuple(name for name in self._variables.slots if name not in new)
        return Branch(tuple(guards), (*effects, *self._with_gaps(move, raising)), unchanged)

    def finite_test(self, slot: int, allowed: Collection[int]) -> str:
        """Says what the value is or what it is not, whichever names no outsider and is shorter."""
        domain, field = self._layout.slots[slot].domain, self._field(slot)
        barred = [index for index in range(len(domain)) if index not in allowed]

        def cost(indexes: Collection[int]) -> tuple[int, int]:
            members = (domain[n] for n in indexes if isinstance(domain[n], Record))
            return sum(member not in self._parameters for member in members), len(indexes)

        is_negative = cost(barred) < cost(allowed)
        indexes = barred if is_negative else allowed
        values = sorted(self._words.value(slot, index, self._parameters) for index in indexes)
        if values in (["TRUE"], ["FALSE"]):
            return field if (values == ["TRUE"]) != is_negative else f"~{field}"
        if len(values) == 1:
            return f"{field} {'#' if is_negative else '='} {values[0]}"
        relation = "\\notin" if is_negative else "\\in"
        return f"{field} {relation} {{{', '.join(values)}}}"

    def _field(self, slot: int | None) -> str:
        return "0" if slot is None else self._words.field(slot, self._parameters)

    def _guards(self, move: Move) -> tuple[list[str], list[str]]:
        """Those that stand alone, and those that depend on where a raised token falls."""
        guards = [self.finite_test(slot, allowed) for slot, allowed in move.tests]
        guards += map(self._clock_test, move.clock_tests)
        guards += [self._token_test(move, t) for t in move.token_tests if not t.left_step]
        return guards, [self._token_test(move, t) for t in move.token_tests if t.left_step]

    def _clock_test(self, test: ClockTest) -> str:
        relation = ("<" if test.upper else ">") + ("" if test.strict else "=")
        return f"{self._field(test.slot)} {relation} {test.constant}"

    def _token_test(self, move: Move, test: TokenTest) -> str:
        left = self._token(move, test.left, bool(test.left_step))
        right, signs = self._field(test.right), test.signs
        # The tracer orders the two sides by name, which differs from one member to the next.
        if right > left:
            left, right, signs = right, left, mirrored(signs)
        return f"{left} {_RELATIONS[signs]} {right}"

    def _token(self, move: Move, slot: int | None, is_raised: bool) -> str:
        return self._field(slot) + (f" + {self._gap(move, slot)}" if is_raised else "")

    def _gap(self, move: Move, slot: int | None) -> str:
        number = list(move.rank_steps).index(slot)
        return self._words.names.identifier("gap", f"gap{number or ''}")

    def _with_gaps(self, move: Move, conjuncts: list[str]) -> list[str]:
        if not move.rank_steps:
            return conjuncts
        gaps = ", ".join(f"{self._gap(move, slot)} \\in {{1, 2}}" for slot in move.rank_steps)
        return [f"\\E {gaps} : " + f" {AND} ".join(conjuncts)]

    def _new_values(self, move: Move) -> dict[str, str]:
        new = {}
        for variable, slots in self._variables.slots.items():
            values = {n: self._new_value(move, n) for n in slots if n in move.updates}
            if values and self._variables.class_of(variable):
                parts = (f"!{self._field(n).removeprefix(variable)} = {values[n]}" for n in values)
                new[variable] = f"[{variable} EXCEPT {', '.join(sorted(parts))}]"
            elif values:
                new[variable] = values[slots[0]]
        return new

    def _new_value(self, move: Move, slot: int) -> str:
        value = move.updates[slot]
        if not isinstance(value, Linear):
            return self._words.value(slot, value, self._parameters)
        if self._layout.slots[slot].kind == "token":
            return self._token(move, *token_source(self._layout, value))
        source, caps = clock_source(self._layout, move.updates, slot), self._variables.caps
        # A copy of a clock that was left out is itself never read.
        if source is None or self._words.variable_of[source] not in caps:
            return "0"
        cap, copied = caps[self._words.variable_of[slot]], self._field(source)
        return f"Min({copied}, {cap})" if caps[self._words.variable_of[source]] > cap else copied
