"""A user's `@condition`s as the premises of a theorem."""

from collections.abc import Callable, Iterator

from leaseproof_model import Inequality, ModelError, Premises, Term, seconds
from leaseproof_model.semantics import tracing
from leaseproof_model.semantics.layout import Call, Layout
from leaseproof_model.semantics.terms import ABOVE, BELOW, EQUAL, Atom, Linear, Symbol
from leaseproof_proofs.sources.models.symbolic import Box, Symbolic, extent, is_true, quotients

_REPAIR = "`leaseproof limits` shows what each setting would have to be"


def premises_of(built: Symbolic) -> tuple[Premises, Premises]:
    """With symbols, and with the numbers of the settings."""
    layout, here = Layout(built.model), built.here
    stated = [atom for call in layout.calls("condition") for atom in _atoms(layout, call, here)]
    conditions = list(dict.fromkeys([*stated, *built.path]))
    facts = list(_facts(layout, conditions, here))

    def premises(value: Callable[[Linear], object]) -> Premises:
        groups = (
            [x for atom in g for x in _inequalities(atom, here, value)] for g in (conditions, facts)
        )
        return Premises(*groups)

    return premises(Symbol), premises(lambda term: extent(term, here)[0])


def _atoms(layout: Layout, call: Call, here: Box) -> tuple[Atom, ...]:
    """Of the ways in which the condition can be true, the one that is true here, if any is."""
    ways = tracing.cases(layout, call, True)
    names = {name for way in ways for atom in way.atoms for name, _ in atom.difference.terms}
    if any(way.tests for way in ways) or names & layout.slot_numbers.keys():
        raise ModelError(f"{call.name} may use only timings", type(layout.model), call.name)
    ways.sort(key=lambda way: not all(is_true(atom, here) for atom in way.atoms))
    return ways[0].atoms if ways else (Atom(Linear(), BELOW),)


def _facts(layout: Layout, conditions: list[Atom], here: Box) -> Iterator[Atom]:
    """What rounding guarantees, and that a timing is above 0 if it is so here."""
    sums = [atom.difference for atom in conditions]
    for call in layout.calls("action"):
        sums += [a.difference for rule in tracing.rules(layout, call) for a in rule.guard.atoms]
    sums += [x.bound for call in layout.calls("deadline") for x in tracing.limits(layout, call)]
    rounded = list(dict.fromkeys(each for value in sums for each in quotients(value)))
    for name in rounded:
        remainder = name.dividend.plus(Symbol(name).linear, -name.divisor)
        yield Atom(remainder, ABOVE | EQUAL)
        yield Atom(remainder.plus(Linear((), name.divisor - 1), -1), BELOW | EQUAL)
    for timing in (Symbol(name).linear for name in (*here, *rounded)):
        if (ms := extent(timing, here)[0]) >= 0:
            yield Atom(timing, ABOVE if ms else ABOVE | EQUAL)


def _inequalities(atom: Atom, here: Box, value: Callable[[Linear], object]) -> Iterator[Inequality]:
    def side(factor: int) -> list[Term]:
        terms, constant = Linear().plus(atom.difference, factor)
        parts = {str(Symbol(Linear((term,)))): Linear((term,)) for term in terms if term[1] > 0}
        parts |= {seconds(constant): Linear((), constant)} if constant > 0 else {}
        return [Term(label, value(part)) for label, part in parts.items()]  # type: ignore[arg-type]

    signs = atom.signs
    if signs == BELOW | ABOVE:  # the theorem takes the side that the settings are on
        signs = BELOW if extent(atom.difference, here)[0] < 0 else ABOVE
    for factor, wrong_side in ((1, ABOVE), (-1, BELOW)):
        if not signs & wrong_side:
            yield Inequality(side(factor), side(-factor), not signs & EQUAL, _REPAIR)
