"""Sorts a rule's comparisons into those on clocks and those on tokens, and refuses the rest.

Zones stay exact only while a clock is compared with a constant, and ranks only while tokens are
compared with each other.
"""

import itertools
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from leaseproof_model import ModelError
from leaseproof_model.semantics.layout import Layout
from leaseproof_model.semantics.terms import ABOVE, BELOW, EQUAL, Atom, Linear, mirrored
from leaseproof_model.semantics.tracing import Guard

Tests = tuple[tuple[int, frozenset[int]], ...]
Updates = Mapping[int, int | Linear]


class ClockTest(NamedTuple):
    slot: int
    upper: bool
    constant: int
    strict: bool


class TokenTest(NamedTuple):
    """Compares two ranks, each with its step added. A token of None is the constant 0."""

    left: int | None
    left_step: int
    right: int | None
    right_step: int
    signs: int


class Move(NamedTuple):
    """A rule whose clock tests are convex, and whose raised tokens each have a place."""

    tests: Tests
    clock_tests: tuple[ClockTest, ...]
    token_tests: tuple[TokenTest, ...]
    updates: Updates
    rank_steps: Mapping[int | None, int]
    """For each raised token: 1 if it falls short of the next higher token, 2 if it equals it."""


def moves(layout: Layout, guard: Guard, updates: Updates) -> Iterator[Move]:
    clock_choices, comparisons = [], []
    for atom in guard.atoms:
        kinds = {_kind(layout, name) for name, _ in atom.difference.terms}
        if kinds == {"clock"}:
            clock_choices.append(_clock_tests(layout, atom))
        elif kinds == {"token"}:
            comparisons.append(_token_test(layout, atom))
        else:
            raise ModelError(f"the search cannot compare {_names(atom.difference)}")
    raised = [test.left for test in comparisons if test.left_step]
    for slot, value in updates.items():
        if layout.slots[slot].kind == "clock":
            clock_source(layout, updates, slot)
        elif isinstance(value, Linear):
            source, is_raised = token_source(layout, value)
            raised += [source] * is_raised
    raised = list(dict.fromkeys(raised))
    for choice in itertools.product(*clock_choices):
        for steps in itertools.product((1, 2), repeat=len(raised)):
            step = dict(zip(raised, steps, strict=True))
            placed = [t._replace(left_step=step[t.left]) if t.left_step else t for t in comparisons]
            yield Move(guard.tests, sum(choice, ()), tuple(placed), updates, step)


def possible_moves(layout: Layout, guard: Guard, updates: Updates) -> Iterator[Move]:
    """Without what follows from clocks never being negative.

    A model whose timings are unbounded is then left with no clocks, and so needs no zones.
    """
    for move in moves(layout, guard, updates):
        settled = {test for test in move.clock_tests if test.constant < (test.strict == test.upper)}
        if not any(test.upper for test in settled):
            kept = tuple(test for test in move.clock_tests if test not in settled)
            yield move._replace(clock_tests=kept) if settled else move


def clock_source(layout: Layout, updates: Updates, slot: int | None) -> int | None:
    """The clock whose old value `slot` has after the updates; None for zero."""
    value = None if slot is None else updates.get(slot)
    if not isinstance(value, Linear):
        return slot
    match value:
        case Linear((), 0):
            return None
        case Linear(((name, 1),), 0) if _kind(layout, name) == "clock":
            return layout.slot_numbers[name]
    raise ModelError("a clock can be set only to 0 or to another clock")


def token_source(layout: Layout, value: Linear) -> tuple[int | None, bool]:
    """The token that `value` copies (None for 0), and whether it raises it by 1."""
    match value:
        case Linear((), 0 | 1):
            return None, bool(value.constant)
        case Linear(((name, 1),), 0 | 1) if _kind(layout, name) == "token":
            return layout.slot_numbers[name], bool(value.constant)
    raise ModelError("a token can be set only to 0, to a token, or to a token plus 1")


def _kind(layout: Layout, name: str) -> str:
    return layout.slots[layout.slot_numbers[name]].kind if name in layout.slot_numbers else "timing"


def _names(value: Linear) -> str:
    return " with ".join(name for name, _ in value.terms)


def _negated(atom: Atom) -> Atom:
    return Atom(Linear().plus(atom.difference, -1), mirrored(atom.signs))


def _clock_tests(layout: Layout, atom: Atom) -> list[tuple[ClockTest, ...]]:
    """The atom as alternatives, each a conjunction."""
    if len(atom.difference.terms) != 1 or abs(atom.difference.terms[0][1]) != 1:
        raise ModelError(
            f"the search cannot compare {_names(atom.difference)}: outside lemmas, "
            "a clock can be compared only with a timing"
        )
    if atom.difference.terms[0][1] < 0:
        atom = _negated(atom)
    slot, constant = layout.slot_numbers[atom.difference.terms[0][0]], -atom.difference.constant
    strict = not atom.signs & EQUAL
    below, above = ClockTest(slot, True, constant, strict), ClockTest(slot, False, constant, strict)
    if atom.signs == EQUAL:
        return [(below, above)]
    return [(test,) for test, sign in ((below, BELOW), (above, ABOVE)) if atom.signs & sign]


def _token_test(layout: Layout, atom: Atom) -> TokenTest:
    if atom.difference.constant < 0:
        atom = _negated(atom)
    sides = {factor: layout.slot_numbers[name] for name, factor in atom.difference.terms}
    plain = len(sides) == len(atom.difference.terms) and sides.keys() <= {1, -1}
    if not plain or atom.difference.constant > 1:
        raise ModelError(f"only the order of tokens can be tested, in {_names(atom.difference)}")
    return TokenTest(sides.get(1), atom.difference.constant, sides.get(-1), 0, atom.signs)
