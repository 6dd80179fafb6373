"""Discharges obligations with Z3, and explains the ones that fail."""

from collections.abc import Callable, Iterator, Sequence
from enum import Enum

import z3

from leaseproof_model import Model, Premises
from leaseproof_model.semantics.layout import Slot
from leaseproof_proofs.budget import Budget, OutOfTime
from leaseproof_proofs.smt.obligations import Group, Obligations
from leaseproof_proofs.smt.outcomes import Outcome, Proof, Status
from leaseproof_proofs.smt.smtlib import every

_TIDYING_SECONDS = 0.25


def prove(
    build: Callable[[int], Model],
    claims: Sequence[str] = (),
    premises: Premises | None = None,
    budget: Budget | None = None,
    *,
    as_built: bool = False,
) -> Proof:
    """That `claims` hold together in every run, and that time can always pass."""
    budget = budget or Budget()
    try:
        with budget.enforced():
            obligations = Obligations(build, claims, premises or Premises(), as_built=as_built)
    except OutOfTime:
        why = "the time ran out while following the model's code"
        return Proof([Outcome("time can pass and each claim stays true", "unknown", why)], 0)
    solver = _Solver(obligations, budget)
    outcomes = [solver.premises_are_satisfiable()]
    for group in obligations.induction:
        outcomes += solver.discharge(group)
    outcomes += _time_passes(obligations, solver)
    return Proof(outcomes, obligations.owners, obligations.context())


def _time_passes(obligations: Obligations, solver: _Solver) -> Iterator[Outcome]:
    """Finds the order of the deadlines from last to first."""
    waiting = list(obligations.deadlines)
    while waiting:
        tried, stuck = waiting[::-1], []
        for deadline in tried:
            [outcome] = solver.discharge(obligations.time_passes(deadline, waiting))
            if outcome.status == "discharged":
                waiting.remove(deadline)
                yield outcome
            else:
                stuck.append(outcome)
        if len(stuck) == len(tried):
            yield from stuck
            return


class _Solver:
    def __init__(self, obligations: Obligations, budget: Budget) -> None:
        self._layout = obligations.layout
        self._budget = budget
        self._z3 = z3.SimpleSolver(ctx=z3.Context())
        self._z3.set(ctrl_c=False)  # else Z3 swallows Ctrl-C and answers "unknown"
        self._z3.from_string(obligations.context())

    def premises_are_satisfiable(self) -> Outcome:
        statuses: dict[str, Status] = {"sat": "discharged", "unsat": "failed"}
        answer, _ = self._check("|before|")
        status = statuses.get(answer, "unknown")
        return Outcome("the assumptions can be met", status, assertions=("|before|",))

    def discharge(self, group: Group) -> list[Outcome]:
        failing = f"(and {group.given} (not {every(group.goals.values())}))"
        answer, values = self._check(failing)
        status: Status
        if answer == "unsat":
            status, detail = "discharged", ""
        elif len(group.goals) > 1:
            singles = (Group(group.given, {name: goal}) for name, goal in group.goals.items())
            return [outcome for single in singles for outcome in self.discharge(single)]
        elif answer == "sat":
            status, detail = "failed", self._describe(self._in_whole_ms(failing, values))
        else:
            status, detail = "unknown", "Z3 gave no answer in time"
        return [
            Outcome(name, status, detail, (group.given, f"(not {goal})"))
            for name, goal in group.goals.items()
        ]

    def _in_whole_ms(self, formula: str, found: z3.ModelRef) -> z3.ModelRef:
        """An example that is easier to read, if one comes quickly."""
        reals = [each for each in found.decls() if each.arity() == 0 and z3.is_real(found[each])]
        if all(found[each].is_int_value() for each in reals):
            return found
        whole = (f"(is_int |{each.name()}|)" for each in reals)
        return self._check(every([formula, *whole]), _TIDYING_SECONDS)[1] or found

    def _check(
        self, formula: str, most_seconds: float = 24 * 3600
    ) -> tuple[str, z3.ModelRef | None]:
        left_ms = int(min(self._budget.seconds_left(), most_seconds) * 1000)
        if left_ms <= 0:
            return "unknown", None
        self._z3.set(timeout=left_ms)
        self._z3.push()
        try:
            self._z3.from_string(f"(assert {formula})")
            answer = str(self._z3.check())
            return answer, self._z3.model() if answer == "sat" else None
        finally:
            self._z3.pop()

    def _describe(self, found: z3.ModelRef) -> str:
        """The timings, the state before (where it differs from the start), and what changes."""
        values = {constant.name(): found[constant] for constant in found.decls()}
        timings = [
            f"{name.removeprefix('timing ')} = {value}"
            for name, value in values.items()
            if name.startswith("timing ")
        ]
        before, changes = [], []
        for slot in self._layout.slots:
            start = _text(slot.initial)
            old = _value(slot, values.get(slot.name)) or start
            new = _value(slot, values.get(f"{slot.name}'")) or old
            before += [f"{slot.name} = {old}"] * (old != start)
            changes += [f"{slot.name} = {new}"] * (new != old)
        parts = {"with": sorted(timings), "from": before, "to": changes}
        return "\n".join(f"{word} {', '.join(items)}" for word, items in parts.items() if items)


def _value(slot: Slot, value: z3.ExprRef | None) -> str | None:
    if value is None:
        return None
    return _text(dict(enumerate(slot.domain)).get(value.as_long()) if slot.domain else value)


def _text(value: object) -> str:
    return value.name if isinstance(value, Enum) else str(value)
