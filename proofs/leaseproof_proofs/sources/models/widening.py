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
from leaseproof_proofs.sources.models import MistakeError
from leaseproof_proofs.sources.models.design import OwnModel
from leaseproof_proofs.sources.models.mistakes import located
from leaseproof_proofs.sources.models.symbolic import (
    Box,
    Symbolic,
    extent,
    is_true,
    possible_signs,
    symbolic,
)
from leaseproof_proofs.sources.models.vetting import vet, vet_symbolic


class ModelSweep:
    """Every value at which it answers is vetted first, since it may take another path."""

    def __init__(self, own: OwnModel, invariant: str, setting: str) -> None:
        self._own = own
        self._invariant = invariant
        self._setting = setting
        self._widenings: dict[int, Widening] = {}
        self.obstacle: str | None = None

    def holds_at(self, ms: int, budget: Budget) -> bool | None:
        try:
            model = self._own.build(**{self._setting: ms})
        except Exception:  # the model refuses this value
            return False
        try:
            with budget.paused(), located(self._own.path):
                vet(model)
            with located(self._own.path):
                result = search(model, self._invariant, budget=budget)
        except MistakeError as error:  # at this value, such as a fraction of a millisecond
            self._note(error)
            return None
        return None if result.cut_short else not result.counterexample

    def can_widen_from(self, ms: int) -> bool:
        own, free = self._own, [self._setting]
        values = {**own.values, self._setting: ms}
        try:
            with located(own.path):
                vet_symbolic(own.kind, values, free)
                self._widenings[ms] = Widening(symbolic(own.kind, values, free), self._invariant)
        except Exception as error:  # the model does more with the setting than symbols can
            self._note(error)
        return ms in self._widenings

    def holds_between(self, first: int, last: int, budget: Budget) -> bool | None:
        return self._widenings[first].holds_between(first, last, budget)

    def _note(self, error: Exception) -> None:
        problem = str(error).partition("\n")[0]
        self.obstacle = self.obstacle or (
            f"{problem}. So only a few values of {self._setting} were tried. For its whole range, "
            f"compute with whole numbers, +, -, * and //, as in `{self._setting} * 9 // 10`"
        )


class Widening:
    def __init__(self, built: Symbolic, invariant: str) -> None:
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
