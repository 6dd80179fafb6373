"""Adds to a model's rules a stopwatch, which can run only while an invariant stays false.

The stopwatch may start at any moment. From then on the run goes round three phases:

    WAITING   time passes, inside one case of the violation
    CHECKING  no time passes, and the run goes on only if the invariant is false
    ACTING    no time passes: the model takes a step and is checked again, or begins to wait

A case bounds each clock from below and above. So if it holds, limits included, at both ends of a
wait, it holds at every moment in between. The ends themselves are left to CHECKING.
"""

import copy
import itertools
from collections.abc import Iterator, Sequence

from leaseproof_model import Record
from leaseproof_model.language import Marking
from leaseproof_model.semantics.layout import Call, Layout, Slot
from leaseproof_model.semantics.terms import ABOVE, BELOW, EQUAL, Atom, Linear
from leaseproof_model.semantics.tracing import Guard, Limit, Rule
from leaseproof_proofs.search.constraints import Tests
from leaseproof_proofs.search.frame import HALT
from leaseproof_proofs.search.tables import Encoding, Probe
from leaseproof_proofs.search.templates import Flat

OFF, CHECKING, ACTING, _FIRST_WAITING = range(4)
_CALL = Call("stopwatch", (), Marking("action"), lambda: None)
_ZERO = Linear()


class Stopwatch:
    """`phase` and `elapsed` are its slots. `cases` are the guards that make the invariant false."""

    def __init__(self, layout: Layout, flat: Flat, cases: Sequence[Guard]) -> None:
        waits = [wait for case in cases for wait in _closed(layout, case)]
        waiting = dict(zip(dict.fromkeys(b for _, b in waits), itertools.count(_FIRST_WAITING)))
        self.phase, self.elapsed, in_phase = range(len(layout.slots), len(layout.slots) + 3)
        self._layout = _with_stopwatch(layout, _FIRST_WAITING + len(waiting))

        def rule(old: int, new: int, guard: Guard, *resets: int) -> Rule:
            updates: dict[int, int | Linear] = {self.phase: new, **dict.fromkeys(resets, _ZERO)}
            return Rule(_CALL, Guard((*self.during(old), *guard.tests), guard.atoms), updates)

        steps, limits = flat
        self._rules = [
            step._replace(guard=moved.guard, updates=step.updates | moved.updates)
            for step in steps
            for moved in (rule(OFF, OFF, step.guard), rule(ACTING, CHECKING, step.guard))
        ]
        self._rules += [rule(CHECKING, ACTING, case) for case in cases]
        for case, bounds in waits:
            self._rules.append(rule(OFF, waiting[bounds], case, self.elapsed))
            self._rules.append(rule(ACTING, waiting[bounds], case))
        self._rules += [rule(n, CHECKING, Guard((), b), in_phase) for b, n in waiting.items()]
        at_once = Limit(_CALL, Guard(self.during(CHECKING, ACTING)), in_phase, _ZERO)
        self._limits = [*limits, at_once]

    def during(self, *phases: int) -> Tests:
        return ((self.phase, frozenset(phases)),)

    def encoding(self, horizon_ms: int) -> Encoding:
        """Move 1 halts the search past the horizon. Up to there, zones keep the exact time."""
        past = Atom(Linear(((self._layout.slots[self.elapsed].name, 1),), -horizon_ms), ABOVE)
        probe = Probe(Guard(self.during(CHECKING), (past,)), HALT, _CALL.name)
        return Encoding(self._layout, self._rules, self._limits, [probe])


def _with_stopwatch(layout: Layout, phases: int) -> Layout:
    record, wider = Record(), copy.copy(layout)
    wider.slots = [
        *layout.slots,
        Slot("stopwatch phase", record, "finite", OFF, tuple(range(phases))),
        Slot("stopwatch elapsed", record, "clock", 0),
        Slot("stopwatch in phase", record, "clock", 0),
    ]
    wider.slot_numbers = {slot.name: number for number, slot in enumerate(wider.slots)}
    return wider


def _closed(layout: Layout, case: Guard) -> Iterator[tuple[Guard, tuple[Atom, ...]]]:
    """The case with its clocks' limits included, and those bounds alone. `!=` makes two cases."""

    def is_timed(atom: Atom) -> bool:
        return layout.slots[layout.slot_numbers[atom.difference.terms[0][0]]].kind == "clock"

    def sides(atom: Atom) -> list[Atom]:
        signs = [sign | EQUAL for sign in (BELOW, ABOVE) if atom.signs & sign]
        return [Atom(atom.difference, each) for each in signs or [EQUAL]]

    untimed = tuple(itertools.filterfalse(is_timed, case.atoms))
    for bounds in itertools.product(*map(sides, filter(is_timed, case.atoms))):
        yield Guard(case.tests, untimed + bounds), bounds
