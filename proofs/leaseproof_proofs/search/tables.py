"""A model's rules as the flat arrays that the kernel runs on. Clock 0 is the constant zero."""

import functools
import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from leaseproof_model import ModelError
from leaseproof_model.semantics.layout import Call, Layout
from leaseproof_model.semantics.terms import Linear
from leaseproof_model.semantics.tracing import Guard, Limit, Rule
from leaseproof_proofs.search.clock_bounds import ClockBounds, clock_bounds
from leaseproof_proofs.search.constraints import (
    Move,
    Tests,
    clock_source,
    moves,
    possible_moves,
    token_source,
)
from leaseproof_proofs.search.counters import counters
from leaseproof_proofs.search.frame import STEP
from leaseproof_proofs.search.packing import Ints, Packing


class Probe(NamedTuple):
    guard: Guard
    kind: int
    name: str


class Encoding:
    """Move 0 makes the initial state. Then come the probes' moves, and then the rules'."""

    def __init__(
        self,
        layout: Layout,
        rules: Sequence[Rule],
        limits: Sequence[Limit],
        probes: Sequence[Probe],
    ) -> None:
        self.layout = layout
        self.limits = limits
        found: list[tuple[Move, Rule | Probe | None]] = [(Move((), (), (), {}, {}), None)]
        found += [(move, x) for x in probes for move in moves(layout, x.guard, {})]
        found += [(move, x) for x in rules for move in possible_moves(layout, x.guard, x.updates)]
        self.moves = [move for move, _ in found]
        self.origins = [origin for _, origin in found]
        if any(limit.bound.terms for limit in limits):
            raise ModelError("the search needs numbers for timings")
        self.packing = Packing(layout)
        self.clocks = self._live_clocks()

    def steps(self, moves: Sequence[int]) -> list[tuple[Call, Move]]:
        pairs = ((self.origins[move], self.moves[move]) for move in moves)
        return [(origin.call, move) for origin, move in pairs if isinstance(origin, Rule)]

    def largest_constant(self) -> int:
        tested = (test.constant for move in self.moves for test in move.clock_tests)
        limits = (limit.bound.constant for limit in self.limits)
        return max(map(abs, itertools.chain(tested, limits)), default=0)

    def initial(self) -> Ints:
        values = [(n, self.layout.slots[n].start) for n in self.packing.sizes]
        return self.packing.packed([values]).copy()

    def active_clocks(self, states: Ints) -> NDArray[np.bool_]:
        """For each state, which clocks its zones have."""
        rows = np.zeros((len(states), len(self.clocks)), np.int64)
        for (slot, index), record, weight in self._bounds.weights:
            rows[:, record] += weight * (self.packing.values(states, slot) == index)
        records, starts = np.array(self._bounds.clock_rows).T
        active: NDArray[np.bool_] = (
            self._bounds.lower_upper.max(axis=1)[rows[:, records] + starts] >= 0
        )
        return active

    def tables(self, widest_gap: int) -> dict[str, Any]:
        """By their names in the kernel's frame."""
        packing, moves = self.packing, self.moves
        assigned = [
            [each for each in move.updates.items() if isinstance(each[1], int)] for move in moves
        ]
        allowed = packing.index([None, *(move.tests for move in moves[1:])])
        kinds = [origin.kind if isinstance(origin, Probe) else STEP for origin in self.origins]
        moves_tokens = [not move.updates.keys().isdisjoint(packing.tokens) for move in moves]
        token_starts = _starts(move.token_tests for move in moves)
        clock_starts = _starts(move.clock_tests for move in moves)
        return {
            "words": packing.words,
            "finite_bytes": packing.finite_bytes,
            "move_blocks": allowed.shape[2],
            "allowed": allowed,
            "idle": packing.index([_when_idle(move) for move in moves]),
            "moves": _ints([[*kinds, 0], token_starts, clock_starts, [*moves_tokens, 0]]).T,
            "keep": ~packing.packed([(n, packing.mask[n]) for n, _ in each] for each in assigned),
            "put": packing.packed(assigned),  # type: ignore[arg-type]
            **self._token_tables(widest_gap),
            **self._clock_tables(),
        }

    def _token_tables(self, widest_gap: int) -> dict[str, Any]:
        """A test is (byte, its increment, other byte, its increment, allowed signs)."""
        byte, tokens = self.packing.byte, self.packing.tokens
        tests = (test for move in self.moves for test in move.token_tests)
        if widest_gap > 1:  # a raised token is then known to meet the next, or known not to
            tests = (test._replace(left_step=min(test.left_step, 1)) for test in tests)
        sources = np.tile(_ints([(byte(token), 0) for token in tokens]), (len(self.moves), 1, 1))
        for number, move in enumerate(self.moves):
            for slot, value in move.updates.items():
                if isinstance(value, Linear) and slot in tokens:
                    source, is_raised = token_source(self.layout, value)
                    step = move.rank_steps[source] if is_raised else 0
                    sources[number, tokens.index(slot)] = byte(source), step
        return {
            "tokens": len(tokens),
            "widest_gap": widest_gap,
            "counters": sum(
                1 << tokens.index(n) for n in counters(self.layout, self.moves, tokens)
            ),
            "token_tests": _ints(
                [(byte(t.left), t.left_step, byte(t.right), t.right_step, t.signs) for t in tests]
            ),
            "token_moves": sources,
        }

    def _clock_tables(self) -> dict[str, Any]:
        """A test is (i, j, the bound on clock i - clock j), and a limit is (clock, bound)."""
        clock, packing = {slot: n for n, slot in enumerate(self.clocks)}, self.packing
        sources = np.tile(np.arange(len(clock), dtype=np.int64), (len(self.moves), 1))
        for number, move in enumerate(self.moves):
            for slot in move.updates.keys() & clock.keys():
                sources[number, clock[slot]] = clock[clock_source(self.layout, move.updates, slot)]
        # What each byte adds to a record's row of `lower_upper`.
        weights: dict[tuple[int, int], Any] = {}
        for (slot, index), record, weight in self._bounds.weights:
            place = packing.byte(slot), record
            weights[place] = weights.get(place, 0) + weight * (packing.in_each_byte(slot) == index)
        running = packing.index([limit.guard.tests for limit in self.limits])
        return {
            "clocks": len(clock),
            "clock_tests": _ints(
                [
                    (clock[t.slot], 0, 2 * t.constant + (not t.strict))
                    if t.upper
                    else (0, clock[t.slot], -2 * t.constant + (not t.strict))
                    for move in self.moves
                    for t in move.clock_tests
                ]
            ),
            "clock_source": sources,
            "limit_blocks": running.shape[2],
            "running": running,
            "limits": _ints([(clock[x.slot], 2 * x.bound.constant + 1) for x in self.limits]),
            "records": 1 + max((record for record, _ in self._bounds.clock_rows[1:]), default=0),
            "weight_count": len(weights),
            "weight_places": _ints(list(weights)),
            "weights": _ints(list(weights.values())),
            "clock_rows": _ints(self._bounds.clock_rows),
            "lower_upper": self._bounds.lower_upper,
        }

    @functools.cached_property
    def _bounds(self) -> ClockBounds:
        return clock_bounds(self.layout, self.moves, self.limits, self.clocks)

    def _live_clocks(self) -> list[int | None]:
        """The clocks that are tested, or are copied into one that is."""
        live: set[int | None] = {limit.slot for limit in self.limits}
        live |= {test.slot for move in self.moves for test in move.clock_tests}
        while True:
            copied = {
                clock_source(self.layout, move.updates, slot)
                for move in self.moves
                for slot in move.updates.keys() & live
            }
            if copied <= live:
                return [None, *sorted(slot for slot in live if slot is not None)]
            live |= copied


def _when_idle(move: Move) -> Tests | None:
    """The states in which the move changes nothing, if that can be told from finite fields."""
    values = {slot: value for slot, value in move.updates.items() if isinstance(value, int)}
    if len(values) < len(move.updates):
        return None
    return tuple((slot, frozenset([value])) for slot, value in values.items())


def _ints(rows: Sequence[Any]) -> Ints:
    return np.array(rows, np.int64)


def _starts(groups: Iterable[Sequence[Any]]) -> list[int]:
    return [0, *itertools.accumulate(map(len, groups))]
