"""The named proof obligations of a model, generated from its source."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from leaseproof_model import Inequality, Model, Premises
from leaseproof_model.semantics import tracing
from leaseproof_model.semantics.layout import Call, Layout
from leaseproof_model.semantics.terms import BELOW, EQUAL, Atom, Linear, linear
from leaseproof_model.semantics.tracing import Guard, Rule
from leaseproof_proofs.smt.cutoff import cut_off, one_of_each, require_local
from leaseproof_proofs.smt.smtlib import Values, Writer, every, implies, negation, quoted, some

_ON_TIME = "every deadline"


class Group(NamedTuple):
    """Obligations with one hypothesis: `given` must imply each of the named `goals`."""

    given: str
    goals: dict[str, str]


class Obligations:
    """With no `claims`, what is left is the proof that time can always pass."""

    def __init__(
        self,
        build: Callable[[int], Model],
        claims: Sequence[str],
        premises: Premises,
        *,
        as_built: bool = False,
    ) -> None:
        """`as_built` takes each member on its own, and so needs no cut-off."""
        self._as_built = as_built
        if as_built:
            layout = Layout(build(2))
            self.owners = len(layout.members)
        else:
            self.owners, layout = cut_off(build)
        self.layout = layout
        self._write = write = Writer(layout)
        self._rules: dict[Call, list[Rule]] = {}
        self._limits = {call: tracing.limits(layout, call) for call in layout.calls("deadline")}
        for call, limits in self._limits.items():
            for limit in limits:
                self._require_local(call, limit.guard)
        self._clocks = [n for n, slot in enumerate(layout.slots) if slot.kind == "clock"]
        broken = {name: self._ways_to_break(name) for name in claims}

        def holding(values: Values) -> dict[str, str]:
            missed = (write.limit(x, ">", values) for each in self._limits.values() for x in each)
            negative = (f"(< {values.get(x, write.before[x])} 0)" for x in self._clocks)
            formulas = {
                name: negation(some(write.guard(guard, values) for guard in guards))
                for name, guards in broken.items()
            }
            return formulas | {_ON_TIME: negation(some([*missed, *negative]))}

        before, after = holding({}), holding(dict(enumerate(write.after)))
        self._after = {name: quoted(f"after: {name}") for name in after}
        ranges = (
            f"(<= 0 {write.before[number]} {len(slot.domain) - 1})"
            for number, slot in enumerate(layout.slots)
            if slot.domain
        )
        assumed = [self._inequality(each) for each in (*premises.conditions, *premises.facts)]
        definitions = {self._after[name]: formula for name, formula in after.items()}
        definitions["|before|"] = every([*ranges, *before.values()])
        self._preamble = f"(assert {every(assumed)})\n" + "".join(
            f"(define-fun {name} () Bool {formula})\n" for name, formula in definitions.items()
        )
        self.induction = list(self._induction())
        self.deadlines = [call for call in self._distinct(self._limits) if self._limits[call]]
        for deadline in self.deadlines:
            self.time_passes(deadline, self.deadlines)  # so that all its timings get declared

    def context(self) -> str:
        """The declarations, premises and definitions that every obligation shares."""
        return self._write.declarations() + self._preamble

    def time_passes(self, deadline: Call, undisturbed: Sequence[Call]) -> Group:
        """When `deadline` is reached, an action can meet it and make none of `undisturbed` due.

        If the deadlines can be put in an order in which meeting one disturbs only later ones, then
        finitely many steps meet them all, and time can pass.
        """
        names = {call.name for call in undisturbed}
        others = {
            c: self._due(c, {}) for c in self._limits if c.name in names and c is not deadline
        }
        ways = []
        for name in deadline.marking.met_by:
            for call in self.layout.calls("action"):
                is_own = self._as_built or set(call.members) <= set(deadline.members)
                if call.name == name and is_own:
                    for rule in self._rules_of(call):
                        after = self._write.updated(rule.updates)
                        calm = (implies(self._due(c, after), due) for c, due in others.items())
                        met = negation(self._due(deadline, after))
                        ways.append(every([self._write.guard(rule.guard, {}), met, *calm]))
        given = every(["|before|", self._due(deadline, {})])
        return Group(given, {f"time can pass at {self._label(deadline)}": some(ways)})

    def _induction(self) -> Iterator[Group]:
        write = self._write
        initial = {number: slot.start for number, slot in enumerate(self.layout.slots)}
        everything = set(initial)
        yield Group(self._becomes(initial, everything), self._goals("the start meets"))
        for call in self._distinct(self.layout.calls("action")):
            rules = self._rules_of(call)
            touched = {slot for rule in rules for slot in rule.updates}
            step = some(
                every([write.guard(r.guard, {}), self._becomes(write.updated(r.updates), touched)])
                for r in rules
            )
            given = every(["|before|", step, self._becomes({}, everything - touched)])
            yield Group(given, self._goals(f"{self._label(call)} keeps"))
        delayed = {slot: f"(+ {write.before[slot]} |delay|)" for slot in self._clocks}
        self._preamble += "(declare-const |delay| Real)\n"
        goals = self._goals("waiting keeps")
        on_time = goals.pop(f"waiting keeps {_ON_TIME}")
        yield Group(
            every(["|before|", "(>= |delay| 0)", self._becomes(delayed, everything), on_time]),
            goals,
        )

    def _distinct(self, calls: Iterable[Call]) -> list[Call]:
        return list(calls) if self._as_built else one_of_each(calls)

    def _label(self, call: Call) -> str:
        return repr(call) if self._as_built and call.members else call.name

    def _require_local(
        self, call: Call, guard: Guard, updates: dict[int, int | Linear] | None = None
    ) -> None:
        if not self._as_built:
            require_local(self.layout, call, guard, updates)

    def _goals(self, subject: str) -> dict[str, str]:
        return {f"{subject} {name}": formula for name, formula in self._after.items()}

    def _becomes(self, values: Values, slots: set[int]) -> str:
        before, after = self._write.before, self._write.after
        return every(
            f"(= {after[slot]} {values.get(slot, before[slot])})" for slot in sorted(slots)
        )

    def _due(self, deadline: Call, values: Values) -> str:
        return some(self._write.limit(limit, ">=", values) for limit in self._limits[deadline])

    def _rules_of(self, call: Call) -> list[Rule]:
        if call not in self._rules:
            self._rules[call] = tracing.rules(self.layout, call)
            for rule in self._rules[call]:
                self._require_local(call, rule.guard, rule.updates)
        return self._rules[call]

    def _ways_to_break(self, name: str) -> list[Guard]:
        guards = []
        for call in self.layout.named(name):
            for guard in tracing.cases(self.layout, call, False):
                self._require_local(call, guard)
                guards.append(guard)
        return guards

    def _inequality(self, inequality: Inequality) -> str:
        difference = linear(inequality.left_ms).plus(linear(inequality.right_ms), -1)
        return self._write.atom(Atom(difference, BELOW if inequality.strict else BELOW | EQUAL), {})
