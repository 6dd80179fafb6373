"""Breadth-first search of the zone graph, compiled once for all models.

A node is a discrete state and a zone: a matrix whose entry (i, j) bounds clock i - clock j, kept
in its tightest form. Zones are widened by LU extrapolation, and one that lies inside another of
the same state is dropped. States are stored whole. The kernel allocates nothing: it returns when
it needs room or has done its share, and carries on where it stopped.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar, cast

import numba
import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from leaseproof_proofs.search.tables import HALT, STEP, Ints, Tables

Zones = NDArray[np.signedinteger[Any]]
F = TypeVar("F", bound=Callable[..., Any])

EXHAUSTED, HALTED, PAUSED = 0, 1, 2
NODES, STATES, CURSOR, VISITED = range(4)
STATE, NEXT, PARENT, MOVE, COVERED = range(5)
_ZERO = 1  # "at most 0"


class Space(NamedTuple):
    counts: Ints
    states: Ints
    """Each row is a discrete state, and then the first of its list of nodes."""
    slots: NDArray[np.int32]
    """An open-addressed index into `states`; -1 is empty."""
    nodes: NDArray[np.int32]
    zones: Zones
    enabled_at: Ints
    """For each move, the first node at which it was possible, or -1."""
    guarded: Zones
    scratch: Ints


# No reference counts: nothing is allocated here, and they are slow to compile and to run.
_jit: Any = partial(numba.njit, _nrt=False)
_lowest_bit: Any = trailing_zeros


def _compiled(function: F) -> F:
    return cast(F, _jit(cache=True, nogil=True)(function))


def _part(function: F) -> F:
    return cast(F, _jit(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)(function))


@_part
def _add(a: int, b: int) -> int:
    return a + b - ((a | b) & 1)


@_part
def _passing(index: Ints, state: Ints, block: int) -> int:
    """A bit for each of 64 guards whose finite tests `state` passes."""
    passing, word, shift = -1, 0, 0
    for byte in range(len(index)):
        passing &= index[byte, state[word] >> shift & 255, block]
        word, shift = (word + 1, 0) if shift == 48 else (word, shift + 8)
    return passing


@_part
def _tighten_row(zone: Zones, dim: int, row: int, via: int, to_via: int, infinity: int) -> None:
    """Improve each bound in `row` by the path that reaches `via` at the cost `to_via`."""
    for j in range(dim):
        onward = zone[via * dim + j]
        if onward < infinity:
            total = _add(to_via, onward)
            if total < zone[row * dim + j]:
                zone[row * dim + j] = total


@_part
def _passes_clock_tests(t: Tables, move: int, zone: Zones, dim: int, infinity: int) -> bool:
    for test in range(t.clock_test_start[move], t.clock_test_start[move + 1]):
        i, j, bound = t.clock_tests[test, 0], t.clock_tests[test, 1], t.clock_tests[test, 2]
        if bound < zone[i * dim + j]:
            if _add(bound, zone[j * dim + i]) < _ZERO:
                return False
            for row in range(dim):
                if zone[row * dim + i] < infinity:
                    to_j = _add(zone[row * dim + i], bound)
                    if to_j < zone[row * dim + j]:
                        _tighten_row(zone, dim, row, j, to_j, infinity)
    return True


@_part
def _passes_token_tests(t: Tables, move: int, state: Ints, words: int) -> bool:
    for test in range(t.token_test_start[move], t.token_test_start[move + 1]):
        left = state[words + t.token_tests[test, 0]] + t.token_tests[test, 1]
        right = state[words + t.token_tests[test, 2]] + t.token_tests[test, 3]
        if not t.token_tests[test, 4] & (1 if left < right else 2 if left == right else 4):
            return False
    return True


@_part
def _update_state(t: Tables, move: int, state: Ints, after: Ints, words: int) -> None:
    for word in range(words):
        after[word] = state[word] & t.keep[move, word] | t.put[move, word]
    tokens = t.token_source.shape[1]
    present = 0
    for token in range(tokens):
        rank = state[words + t.token_source[move, token]] + t.token_increment[move, token]
        after[words + token] = rank
        present |= 1 << rank
    for token in range(tokens * t.moves_tokens[move]):
        lower = present & (1 << after[words + token]) - 1
        after[words + token] = 0
        while lower:
            lower &= lower - 1
            after[words + token] += 2


@_part
def _let_time_pass(t: Tables, state: Ints, zone: Zones, dim: int, infinity: int) -> bool:
    """Up to the running deadlines. False if one of them has been missed already."""
    for i in range(1, dim):
        zone[i * dim] = infinity
    for block in range(t.running.shape[2]):
        running = _passing(t.running, state, block)
        while running:
            limit = 64 * block + _lowest_bit(running)
            running &= running - 1
            clock, bound = t.limits[limit, 0], t.limits[limit, 1]
            if _add(bound, zone[clock]) < _ZERO:
                return False
            for i in range(1, dim):
                if zone[i * dim + clock] < infinity:
                    total = _add(zone[i * dim + clock], bound)
                    if total < zone[i * dim]:
                        zone[i * dim] = total
    for i in range(1, dim):
        if zone[i * dim] < infinity:
            _tighten_row(zone, dim, i, 0, zone[i * dim] + 0, infinity)
    return True


@_part
def _extrapolate(t: Tables, state: Ints, zone: Zones, dim: int, infinity: int, rows: Ints) -> None:
    for record in range(dim):
        rows[record] = 0
    for each in range(len(t.weights)):
        is_set = state[t.weights[each, 0]] >> t.weights[each, 1] & 1
        rows[t.weights[each, 2]] += is_set * t.weights[each, 3]
    for i in range(1, dim):
        lower = t.lower_upper[t.clock_rows[i, 1] + rows[t.clock_rows[i, 0]], 0]
        beyond = -(zone[i] >> 1) > lower
        for j in range(dim):
            if j != i and (beyond or zone[i * dim + j] >> 1 > lower):
                zone[i * dim + j] = infinity
    for j in range(1, dim):
        upper = t.lower_upper[t.clock_rows[j, 1] + rows[t.clock_rows[j, 0]], 1]
        if -(zone[j] >> 1) > upper:
            zone[j] = _ZERO if upper < 0 else -2 * upper
            for i in range(1, dim):
                if i != j:
                    zone[i * dim + j] = infinity
    for via in range(dim):
        for i in range(dim):
            if i != via and zone[i * dim + via] < infinity:
                _tighten_row(zone, dim, i, via, zone[i * dim + via] + 0, infinity)


@_part
def _find_state(s: Space, index: int) -> int:
    """The row that equals row `index` of `states`, which is entered if it is the first."""
    width = s.states.shape[1] - 1
    mixed = 0
    for word in range(width):
        mixed = (mixed ^ s.states[index, word]) * 0x2545F4914F6CDD1D
        mixed ^= mixed >> 32 & 0xFFFFFFFF
    mixed = mixed * 0x2545F4914F6CDD1D >> 29
    while True:
        slot = mixed & len(s.slots) - 1
        found: int = s.slots[slot] + 0
        if found < 0:
            s.slots[slot] = index
            return index
        difference = 0
        for word in range(width):
            difference |= s.states[found, word] ^ s.states[index, word]
        if not difference:
            return found
        mixed += 1


@_part
def _is_inside(inner: Zones, outer: Zones) -> bool:
    for entry in range(len(inner)):  # noqa: SIM110  (Numba has no generators)
        if inner[entry] > outer[entry]:
            return False
    return True


@_part
def _is_covered(s: Space, state: int, zone: Zones) -> bool:
    node = s.states[state, -1]
    while node >= 0:
        if _is_inside(zone, s.zones[node]):
            return True
        node = s.nodes[node, NEXT]
    return False


@_part
def _keep(s: Space, state: int, new: int) -> None:
    """Put node `new` first in its state's list, and drop the nodes that it covers."""
    last, node = new, s.states[state, -1]
    while node >= 0:
        if _is_inside(s.zones[node], s.zones[new]):
            s.nodes[node, COVERED] = 1
        else:
            s.nodes[last, NEXT] = node
            last = node
        node = s.nodes[node, NEXT]
    s.nodes[last, NEXT] = -1
    s.states[state, -1] = new


@_compiled
def advance(t: Tables, s: Space, infinity: int, share: int, reindex: bool) -> int:
    """Expand up to `share` nodes. Node 0 and state 0 are the start, before any time has passed."""
    dim, words, moves = t.clock_source.shape[1], t.keep.shape[1], len(t.kind)
    for index in range(1, s.counts[STATES] * reindex):
        _find_state(s, index)
    while s.counts[CURSOR] < s.counts[NODES]:
        node = s.counts[CURSOR]
        no_room = s.counts[NODES] + moves > len(s.nodes) or s.counts[STATES] + moves > len(s.states)
        if share == 0 or no_room:
            return PAUSED
        s.counts[CURSOR] += 1
        if s.nodes[node, COVERED]:
            continue
        share -= 1
        s.counts[VISITED] += 1
        state = s.states[s.nodes[node, STATE]]
        block, passing = 0, _passing(t.allowed, state, 0) & ~1 if node else 1
        while passing or (node and block + 1 < t.allowed.shape[2]):
            if not passing:
                block += 1
                passing = _passing(t.allowed, state, block)
                continue
            move = 64 * block + _lowest_bit(passing)
            passing &= passing - 1
            if not _passes_token_tests(t, move, state, words):
                continue
            for entry in range(dim * dim):
                s.guarded[entry] = s.zones[node, entry]
            if not _passes_clock_tests(t, move, s.guarded, dim, infinity):
                continue
            if t.kind[move] == STEP:
                new, fresh = s.counts[NODES], s.counts[STATES]
                after, zone = s.states[fresh], s.zones[new]
                _update_state(t, move, state, after, words)
                for i in range(dim):
                    source = t.clock_source[move, i] * dim
                    for j in range(dim):
                        zone[i * dim + j] = s.guarded[source + t.clock_source[move, j]]
                if not _let_time_pass(t, after, zone, dim, infinity):
                    continue
                found = _find_state(s, fresh)
                if found == fresh:
                    after[-1] = -1
                    s.counts[STATES] += 1
                # Most zones are covered, so find that out before the costly extrapolation.
                if not _is_covered(s, found, zone):
                    _extrapolate(t, after, zone, dim, infinity, s.scratch)
                    s.nodes[new, STATE], s.nodes[new, COVERED] = found, 0
                    s.nodes[new, PARENT], s.nodes[new, MOVE] = node, move
                    _keep(s, found, new)
                    s.counts[NODES] += 1
            if s.enabled_at[move] < 0:
                s.enabled_at[move] = node
            if t.kind[move] == HALT:
                return HALTED
    return EXHAUSTED
