"""How far each clock must count, and in which states its value matters.

The search has a finer analysis. This one is separate, so that TLC does not inherit its mistakes.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from leaseproof_model.semantics.layout import Layout
from leaseproof_proofs.export.ticks import Ticked
from leaseproof_proofs.search.constraints import Move, clock_source

Box = Mapping[int, frozenset[int]]
"""The states in which each of some finite slots has one of some values."""


class Use(NamedTuple):
    cap: int
    """No test tells this value from a higher one."""
    states: Box
    """In any other state, the clock is overwritten before it is next read."""


def clock_uses(ticked: Ticked) -> dict[int, Use]:
    """By slot. A clock that is never read is left out."""
    layout, uses = ticked.layout, dict[int, Use]()

    def note(clock: int, cap: int, states: Box) -> None:
        near = (layout.model, layout.slots[clock].record)
        known = uses.get(clock, Use(cap, states))
        either = {n: states[n] | known.states[n] for n in states if n in known.states}
        telling = {
            n: values
            for n, values in either.items()
            if layout.slots[n].record in near and len(values) < len(layout.slots[n].domain)
        }
        uses[clock] = Use(max(cap, known.cap), telling)

    steps = [move for each in ticked.actions.values() for move in each]
    looks = [m for each in (*ticked.breaches.values(), *ticked.misses.values()) for m in each]
    for move in (*steps, *looks):
        for test in move.clock_tests:
            note(test.slot, max(0, test.constant + (test.strict != test.upper)), dict(move.tests))
    settled = None
    while settled != uses:
        settled = dict(uses)
        for move in steps:
            for clock, use in settled.items():
                source = clock_source(layout, move.updates, clock)
                if source is not None and (states := _leading_into(use.states, move)) is not None:
                    note(source, use.cap, states)
    return uses


def can_miss(layout: Layout, step: Move, misses: Iterable[Move]) -> bool:
    """Whether a step from a state that is on time might end in one that is not."""
    for miss in misses:
        [late] = miss.clock_tests
        is_reset = clock_source(layout, step.updates, late.slot) is None and late.constant >= 0
        touched = late.slot in step.updates or any(n in step.updates for n, _ in miss.tests)
        if touched and not is_reset and _leading_into(dict(miss.tests), step) is not None:
            return True
    return False


def _leading_into(after: Box, move: Move) -> Box | None:
    before = dict(move.tests)
    for slot, values in after.items():
        if slot not in move.updates:
            before[slot] = before.get(slot, values) & values
        elif move.updates[slot] not in values:
            return None
    return before if all(before.values()) else None
