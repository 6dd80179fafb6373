"""A model's rules as the flat arrays that the kernel runs on.

A discrete state is a row of words: each finite field one-hot, then each token's rank. Ranks are
even, so that a token raised by 1 can fall between two others. A bound on a clock difference is
`2 * constant + 1` for "at most" and `2 * constant` for "below". Clock 0 is the constant zero.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from leaseproof_model import ModelError
from leaseproof_model.layout import Call, Layout
from leaseproof_model.terms import Linear
from leaseproof_model.tracing import Guard, Limit, Rule
from leaseproof_proofs.search.clock_bounds import clock_bounds
from leaseproof_proofs.search.constraints import Move, clock_source, moves, token_source

Ints = NDArray[np.int64]

_WORD_BITS = 56  # seven whole bytes, clear of the sign
_MOST_TOKENS = 30
STEP, WATCH, HALT = 0, 1, 2


class Tables(NamedTuple):
    initial: Ints
    kind: Ints
    """For each move: STEP for an action's, WATCH to note that it is enabled, HALT to stop there."""
    allowed: Ints
    """For each byte of a state and each value of it, a bit for each move that it allows."""
    keep: Ints
    put: Ints
    token_test_start: Ints
    token_tests: Ints
    """Rows of (token, its increment, other token, its increment, allowed signs)."""
    moves_tokens: Ints
    token_source: Ints
    token_increment: Ints
    clock_test_start: Ints
    clock_tests: Ints
    """Rows of (i, j, bound on clock i - clock j)."""
    clock_source: Ints
    running: Ints
    """The same as `allowed`, for deadlines."""
    limits: Ints
    """Rows of (clock, bound)."""
    weights: Ints
    """Rows of (word, bit, record, weight): how a state finds its row of `lower_upper`."""
    clock_rows: Ints
    """For each clock: its record, and its first row of `lower_upper`."""
    lower_upper: Ints


class Probe(NamedTuple):
    guard: Guard
    kind: int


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
        self.moves: list[Move] = []
        self.origins: list[Rule | Probe | None] = []
        origins: list[Rule | Probe | None] = [None, *probes, *rules]
        for origin in origins:
            updates = origin.updates if isinstance(origin, Rule) else {}
            for move in moves(layout, origin.guard if origin else Guard(), updates):
                self.moves.append(move)
                self.origins.append(origin)
        if any(limit.bound.terms for limit in limits):
            raise ModelError("the search needs numbers for timings")
        self._bits = dict(self._place_bits())
        self.words = max((word for word, _ in self._bits.values()), default=0) + 1
        self.clocks = self._live_clocks()
        tokens = [number for number, slot in enumerate(layout.slots) if slot.kind == "token"]
        if len(tokens) > _MOST_TOKENS:
            raise ModelError(f"the search can hold at most {_MOST_TOKENS} tokens")
        self._tokens: list[int | None] = [None, *tokens] if tokens else []

    def steps(self, moves: Sequence[int]) -> list[tuple[Call, Move]]:
        pairs = ((self.origins[move], self.moves[move]) for move in moves)
        return [(origin.call, move) for origin, move in pairs if isinstance(origin, Rule)]

    def largest_constant(self) -> int:
        tested = (test.constant for move in self.moves for test in move.clock_tests)
        limits = (limit.bound.constant for limit in self.limits)
        return max(map(abs, itertools.chain(tested, limits)), default=0)

    def forbidden(self, guard: Guard | Move) -> list[int]:
        """The words that share no bit with a state that passes the finite tests."""
        return self._mask(
            (slot, index)
            for slot, allowed in guard.tests
            for index in range(len(self.layout.slots[slot].domain))
            if index not in allowed
        )

    def tables(self) -> Tables:
        slots, clock, token = self.layout.slots, self.clocks.index, self._tokens.index
        initial = self._mask(
            (number, slot.domain.index(slot.initial))
            for number, slot in enumerate(slots)
            if slot.kind == "finite"
        )
        assigned = [
            [(slot, value) for slot, value in move.updates.items() if isinstance(value, int)]
            for move in self.moves
        ]
        cleared = [
            self._mask(
                (slot, index) for slot, _ in each for index in range(len(slots[slot].domain))
            )
            for each in assigned
        ]
        sources = [[self._token_move(move, each) for each in self._tokens] for move in self.moves]
        token_moves = np.array(sources, np.int64).reshape(len(self.moves), len(self._tokens), 2)
        bounds = clock_bounds(self.layout, self.moves, self.limits, self.clocks)
        return Tables(
            initial=np.array(initial + [0] * len(self._tokens), np.int64),
            kind=np.array(
                [o.kind if isinstance(o, Probe) else STEP for o in self.origins], np.int64
            ),
            allowed=self._index([self.forbidden(move) for move in self.moves]),
            keep=~_rows(cleared, self.words),
            put=_rows([self._mask(iter(each)) for each in assigned], self.words),
            token_test_start=_starts([move.token_tests for move in self.moves]),
            token_tests=_rows(
                [
                    (token(t.left), t.left_step, token(t.right), t.right_step, t.signs)
                    for move in self.moves
                    for t in move.token_tests
                ],
                5,
            ),
            moves_tokens=np.array(
                [any(slot in move.updates for slot in self._tokens) for move in self.moves],
                np.int64,
            ),
            token_source=token_moves[:, :, 0].copy(),
            token_increment=token_moves[:, :, 1].copy(),
            clock_test_start=_starts([move.clock_tests for move in self.moves]),
            clock_tests=_rows(
                [
                    (clock(t.slot), 0, 2 * t.constant + (not t.strict))
                    if t.upper
                    else (0, clock(t.slot), -2 * t.constant + (not t.strict))
                    for move in self.moves
                    for t in move.clock_tests
                ],
                3,
            ),
            clock_source=_rows(
                [
                    [clock(clock_source(self.layout, move.updates, each)) for each in self.clocks]
                    for move in self.moves
                ],
                len(self.clocks),
            ),
            running=self._index([self.forbidden(limit.guard) for limit in self.limits]),
            limits=_rows(
                [(clock(each.slot), 2 * each.bound.constant + 1) for each in self.limits], 2
            ),
            weights=_rows(
                [(*self._bits[value], record, weight) for value, record, weight in bounds.weights],
                4,
            ),
            clock_rows=_rows(bounds.clock_rows, 2),
            lower_upper=bounds.lower_upper,
        )

    def _index(self, forbidden: list[list[int]]) -> Ints:
        """Bit sets of guards, to be intersected over a state's bytes."""
        masks = _rows(forbidden, self.words).T[:, None, :] >> np.arange(0, _WORD_BITS, 8)[:, None]
        used = len(self._bits) // 8 + 1
        per_byte = masks.reshape(self.words * _WORD_BITS // 8, 1, len(forbidden))[:used]
        passes = (per_byte.astype(np.uint8) & np.arange(256, dtype=np.uint8)[:, None]) == 0
        padded = np.pad(passes, ((0, 0), (0, 0), (0, 64 - len(forbidden) % 64)))
        return np.packbits(padded, axis=2, bitorder="little").view("<i8").astype(np.int64)

    def _token_move(self, move: Move, slot: int | None) -> tuple[int, int]:
        value = None if slot is None else move.updates.get(slot)
        if not isinstance(value, Linear):
            return self._tokens.index(slot), 0
        source, raised = token_source(self.layout, value)
        return self._tokens.index(source), move.rank_steps[source] if raised else 0

    def _place_bits(self) -> Iterator[tuple[tuple[int, int], tuple[int, int]]]:
        values = (
            (number, index)
            for number, slot in enumerate(self.layout.slots)
            for index in range(len(slot.domain))
        )
        for position, value in enumerate(values):
            yield value, divmod(position, _WORD_BITS)

    def _mask(self, values: Iterator[tuple[int, int]]) -> list[int]:
        words = [0] * self.words
        for value in values:
            word, bit = self._bits[value]
            words[word] |= 1 << bit
        return words

    def _live_clocks(self) -> list[int | None]:
        """The clocks that are tested, or are copied into one that is."""
        live: set[int | None] = {limit.slot for limit in self.limits}
        live |= {test.slot for move in self.moves for test in move.clock_tests}
        while True:
            copied = {clock_source(self.layout, m.updates, x) for m in self.moves for x in live}
            if copied <= live:
                return [None, *sorted(slot for slot in live if slot is not None)]
            live |= copied


def _rows(rows: Sequence[Sequence[int]], width: int) -> Ints:
    return np.array(rows, np.int64).reshape(len(rows), width)


def _starts(groups: Sequence[Sequence[Any]]) -> Ints:
    return np.array([0, *itertools.accumulate(map(len, groups))], np.int64)
