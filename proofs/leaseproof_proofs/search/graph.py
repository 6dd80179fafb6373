"""The zone graph in memory: gives the kernel room, keeps it within a budget, and reads it back."""

import time
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from leaseproof_model import ModelError
from leaseproof_proofs.budget import Budget
from leaseproof_proofs.search import kernel
from leaseproof_proofs.search.kernel import COVERED, MOVE, NODES, PARENT, STATE, STATES, Space
from leaseproof_proofs.search.tables import Encoding

_FIRST_ROOM = 1 << 12
_SECONDS_A_SHARE = 0.1


class ZoneGraph:
    def __init__(self, encoding: Encoding) -> None:
        self._tables = encoding.tables()
        self._dim = dim = len(encoding.clocks)
        # A tightest bound is a sum along a path through the clocks, and two such are added.
        largest = 4 * (dim + 1) * (encoding.largest_constant() + 1)
        if largest >= 2**61:
            raise ModelError("a timing is too large for the search")
        entry, self._infinity = (np.int32, 2**30) if largest < 2**30 else (np.int64, 2**61)
        self._space = Space(
            counts=np.array([1, 1, 0, -1], np.int64),
            states=np.append(self._tables.initial, -1).reshape(1, -1),
            slots=np.empty(0, np.int32),
            nodes=np.array([[0, -1, -1, 0, 0]], np.int32),
            zones=np.ones((1, dim * dim), entry),
            enabled_at=np.full(len(encoding.moves), -1, np.int64),
            guarded=np.empty(dim * dim, entry),
            scratch=np.empty(dim, np.int64),
        )

    def explore(self, budget: Budget) -> str | None:
        """Search until there is nothing more, or a halting probe fires. Else say what ran out."""
        share = 1024
        while True:
            started = time.monotonic()
            slots = self._space.slots
            if not self._make_room(budget):
                return f"the search needs more than {budget.memory_mb} MB"
            reindex = slots is not self._space.slots
            status = kernel.advance(self._tables, self._space, self._infinity, share, reindex)
            if status != kernel.PAUSED:
                return None
            if budget.seconds_left() <= 0:
                return f"the search ran out of its {budget.seconds:g} s"
            # Short shares keep the time limit and Ctrl-C prompt.
            slow = time.monotonic() - started > _SECONDS_A_SHARE
            share = max(1, share // 2) if slow else min(2 * share, 1 << 16)

    @property
    def visited(self) -> int:
        return max(0, int(self._space.counts[kernel.VISITED]))

    @property
    def stored(self) -> int:
        return len(self._kept_nodes())

    def enabled_at(self, move: int) -> int | None:
        node = int(self._space.enabled_at[move])
        return None if node < 0 else node

    def parent(self, node: int) -> tuple[int, int]:
        """The node that this one was found from, and the move that led here."""
        return int(self._space.nodes[node, PARENT]), int(self._space.nodes[node, MOVE])

    def moves_to(self, node: int) -> list[int]:
        path = []
        while node:
            node, move = self.parent(node)
            path.append(move)
        return path[-2::-1]  # the first move only made the initial state

    def tree(self) -> tuple[NDArray[np.int32], NDArray[np.int32], NDArray[np.bool_]]:
        """For each node, in the order found: its parent, its move, and a flag for each value of
        each finite field, set if the field has it there."""
        nodes = self._space.nodes[: self._space.counts[NODES]]
        words = self._space.states[nodes[:, STATE], : self._tables.keep.shape[1]]
        return nodes[:, PARENT], nodes[:, MOVE], value_flags(words)

    def highest(self, clock: int, forbidden: list[int]) -> tuple[float, bool] | None:
        """A clock's supremum over the states that pass a finite test, and if it is attained."""
        nodes = self._kept_nodes()
        states = self._space.states[self._space.nodes[nodes, STATE], : len(forbidden)]
        nodes = nodes[~(states & np.array(forbidden)).any(axis=1)]
        if not len(nodes):
            return None
        bound = int(self._space.zones[nodes, clock * self._dim].max())
        return (float("inf"), False) if bound >= self._infinity else (bound >> 1, bool(bound & 1))

    def _kept_nodes(self) -> NDArray[np.intp]:
        return np.flatnonzero(self._space.nodes[1 : self._space.counts[NODES], COVERED] == 0) + 1

    def _make_room(self, budget: Budget) -> bool:
        space, moves = self._space, len(self._tables.kind)
        node_count, state_count = int(space.counts[NODES]), int(space.counts[STATES])
        node_room = _room(len(space.nodes), node_count + moves)
        state_room = _room(len(space.states), state_count + moves)
        needed = node_room * (space.nodes[0].nbytes + space.zones[0].nbytes)
        needed += state_room * (space.states[0].nbytes + 2 * space.slots.itemsize)
        if needed > budget.memory_mb * 2**20 or node_room >= 2**31:
            return False
        if state_room > len(space.states):
            space = space._replace(
                states=_grown(space.states, state_count, state_room),
                slots=np.full(2 * state_room, -1, np.int32),
            )
        if node_room > len(space.nodes):
            space = space._replace(
                nodes=_grown(space.nodes, node_count, node_room),
                zones=_grown(space.zones, node_count, node_room),
            )
        self._space = space
        return True


def value_flags(words: ArrayLike) -> NDArray[np.bool_]:
    """The bits of a state's words, or of each row of them."""
    return np.unpackbits(np.ascontiguousarray(words, np.int64).view(np.uint8), axis=-1).view(bool)


def _room(room: int, needed: int) -> int:
    while room < needed:
        room = max(_FIRST_ROOM, 2 * room)
    return room


def _grown(array: NDArray[Any], used: int, room: int) -> NDArray[Any]:
    grown = np.empty((room, array.shape[1]), array.dtype)
    grown[:used] = array[:used]
    return grown
