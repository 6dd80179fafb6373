"""One search that stands for every value of a duration in an interval.

Each guard, deadline and violation gets the value from the interval that lets it allow the most.
A run at any one value is then a run of the widened model, so if that never reaches a violation, no
value in the interval does. Nothing here assumes that the property is monotonic.
"""

from collections.abc import Iterator

from leaseproof_model.semantics import tracing
from leaseproof_model.semantics.layout import Layout
from leaseproof_model.semantics.terms import ABOVE, BELOW, EQUAL, Atom, Linear
from leaseproof_model.semantics.tracing import Guard, Rule
from leaseproof_proofs.budget import Budget
from leaseproof_proofs.search.explore import search
from leaseproof_proofs.search.templates import Flat, traced
from leaseproof_proofs.sources.models.symbolic import Box, Symbolic, extent, is_true, possible_signs
from leaseproof_proofs.sources.models.vetting import vet


class Widening:
    def __init__(self, built: Symbolic, invariant: str) -> None:
        vet(built)
        self._built = built
        self._invariant = invariant
        layout = Layout(built.model)
        self._slots = layout.slot_numbers
        self._rules, self._limits = traced(layout)
        # A violation is a step that changes nothing, so that the search says if it can be taken.
        for call in layout.named(invariant):
            self._rules += [Rule(call, guard, {}) for guard in tracing.cases(layout, call, False)]

    def holds_between(self, one: int, other: int, budget: Budget) -> bool | None:
        """False only means that it was not shown. None if the budget ran out."""
        box = dict.fromkeys(self._built.here, (min(one, other), max(one, other)))
        if not all(is_true(atom, box) for atom in self._built.path):
            return False
        result = search(self._built.model, budget=budget, flatten=lambda x: self._flat(x, box))
        return None if result.cut_short else self._invariant not in result.fired

    def _flat(self, layout: Layout, box: Box) -> Flat:
        calls = [*layout.calls("action"), *layout.calls("deadline"), *layout.named(self._invariant)]
        own = {repr(call): call for call in calls}
        rules = []
        for call, guard, updates in self._rules:
            atoms = [widened for atom in guard.atoms for widened in self._widened(atom, box)]
            if all(atom.difference.terms for atom in atoms):
                rules.append(Rule(own[repr(call)], Guard(guard.tests, tuple(atoms)), updates))
        return rules, [
            each._replace(call=own[repr(each.call)], bound=Linear((), extent(each.bound, box)[1]))
            for each in self._limits
        ]

    def _widened(self, atom: Atom, box: Box) -> Iterator[Atom]:
        """What must hold if `atom` does at some value. An atom with no terms is false."""
        terms, constant = atom.difference
        state = tuple(term for term in terms if term[0] in self._slots)
        timings = Linear(tuple(term for term in terms if term[0] not in self._slots), constant)
        least, most = extent(timings, box)
        if not state:
            if not possible_signs(timings, box) & atom.signs:
                yield Atom(Linear(), 0)
        elif least == most:
            yield Atom(Linear(state, least), atom.signs)
        else:
            if not atom.signs & ABOVE:
                yield Atom(Linear(state, least), BELOW | atom.signs & EQUAL)
            if not atom.signs & BELOW:
                yield Atom(Linear(state, most), ABOVE | atom.signs & EQUAL)
