"""The zone graph, searched breadth first: gives the kernel room, keeps it within a budget, and
reads it back.

A node is a discrete state and a zone; one that lies inside another of its state is dropped. In each
round, threads work out the successors of the next nodes, and one thread then adds them in order.
Rounds do not depend on the threads, so neither does any result.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from leaseproof_model import ModelError
from leaseproof_proofs.budget import Budget, OutOfTime
from leaseproof_proofs.search import native
from leaseproof_proofs.search.constraints import Tests
from leaseproof_proofs.search.frame import NODE_ROW, STATE, ZONE
from leaseproof_proofs.search.packing import Ints
from leaseproof_proofs.search.rounds import SHARED, Frame, Share
from leaseproof_proofs.search.symmetry import Symmetry
from leaseproof_proofs.search.tables import Encoding

_FIRST_ROOM = 1 << 12
_TIMED_ROUND, _UNTIMED_ROUND = 1 << 11, 1 << 15
_LEAST_SHARE_OF_A_ROUND = 8
_MOST_NODES = 2**30
_FEWEST_CLOCKS_TO_NARROW = 9  # each width is compiled apart, which small zones do not repay


class _SpentError(Exception):
    pass


class Highest(NamedTuple):
    ms: float
    is_attained: bool
    node: int


class ZoneGraph:
    def __init__(
        self, encoding: Encoding, symmetry: Symmetry | None = None, widest_gap: int = 1
    ) -> None:
        self._encoding = encoding
        self._symmetry = symmetry
        clocks = len(encoding.clocks)
        self._is_timed = clocks > 1
        self._entry_type = _entry_type(clocks, encoding.largest_constant())
        self._zones = np.ones(clocks * clocks, self._entry_type)
        self._frame = frame = Frame()
        frame.update(**encoding.tables(widest_gap), **symmetry.tables() if symmetry else {})
        frame.update(
            infinity=min(2**61, np.iinfo(self._entry_type).max),
            node_count=1,
            state_count=1,
            indexed=1,
            zone_end=clocks * clocks,
            visited=-1,
            states=encoding.initial(),
            slots=np.zeros(1, np.uint32),
            heads=np.zeros(1, np.uint32),
            nodes=np.zeros((1, NODE_ROW), np.int64),
            steps=np.zeros((1, 2), np.int32),
            orders=np.zeros(1, np.int64),
            seen=np.zeros(frame["move_blocks"], np.int64),
            enabled_at=np.full(len(encoding.moves), -1, np.int64),
        )
        self._shares: list[Share] = []

    def explore(self, budget: Budget) -> str | None:
        """Search until there is nothing more, or a halting probe fires. Else say what ran out."""
        try:
            with budget.paused() as whole:
                expand, arrange, sift, commit = native.stages(self._entry_type, whole)
        except OutOfTime:
            return (
                "the time ran out while the search was being compiled, which is needed only once: "
                "give a longer --timeout"
            )
        stages = [expand, arrange, sift] if self._symmetry else [expand, sift]
        try:
            with ThreadPoolExecutor(budget.threads, "leaseproof-search") as pool:
                while self._frame["cursor"] < self._frame["node_count"]:
                    if budget.seconds_left() <= 0:
                        raise _SpentError(f"the search ran out of its {budget.seconds:g} s")
                    if self.stored > min(budget.states, _MOST_NODES):
                        raise _SpentError(f"the search needs more than {budget.states:,} states")
                    if self._commit(self._expand(stages, pool, budget), commit, budget):
                        break
        except MemoryError:
            return f"the search ran out of memory ({budget.memory_mb} MB allowed){self._extent()}"
        except _SpentError as spent:
            return f"{spent}{self._extent()}"
        finally:
            self._shares.clear()
        return None

    @property
    def visited(self) -> int:
        return max(0, self._frame["visited"])

    @property
    def stored(self) -> int:
        return self._frame["node_count"] - 1 - self._frame["covered"]

    def enabled_at(self, move: int) -> int | None:
        node = int(self._frame.arrays["enabled_at"][move])
        return None if node < 0 else node

    def parent(self, node: int) -> tuple[int, int]:
        """The node that this one was found from, and the move that led here."""
        parent, move = self._frame.arrays["steps"][node].tolist()
        return parent, move

    def run_through(self, node: int, move: int) -> list[int]:
        """The moves of a run of the model that reaches `node` and then takes `move`."""
        moves, orders = [move], [0]
        while node:
            orders.append(int(self._frame.arrays["orders"][node]) if self._symmetry else 0)
            node, move = self.parent(node)
            moves.append(move)
        moves, orders = moves[::-1], orders[::-1]
        real = self._symmetry.real_moves(moves, orders) if self._symmetry else moves
        return real[1:]  # the first move only made the initial state

    def tree(self) -> tuple[NDArray[np.int32], NDArray[np.int32], Ints]:
        """For each node, in the order found: its parent, its move and its state."""
        steps = self._frame.arrays["steps"][: self._frame["node_count"]]
        return steps[:, 0], steps[:, 1], self._states_of(np.arange(len(steps)))

    def highest(self, clock: int, tests: Tests) -> Highest | None:
        """A clock's supremum where a move with these tests reads it."""
        starts = self._frame.arrays["nodes"][: self._frame["node_count"], ZONE]
        nodes = np.flatnonzero(starts[1:] >= 0) + 1
        states = self._states_of(nodes)
        passing = self._encoding.packing.passes(states, tests)
        if not passing.any():
            return None
        active = self._encoding.active_clocks(states[passing])
        rows = active[:, :clock].sum(axis=1) * active.sum(axis=1)
        bounds = self._zones[starts[nodes[passing]] + rows]
        bound, node = int(bounds.max()), int(nodes[passing][bounds.argmax()])
        if bound >= self._frame["infinity"]:
            return Highest(float("inf"), False, node)
        return Highest(bound >> 1, bool(bound & 1), node)

    def _states_of(self, nodes: NDArray[Any]) -> Ints:
        arrays = self._frame.arrays
        numbers = arrays["nodes"].view(np.uint32)[nodes, STATE] if self._is_timed else nodes
        states: Ints = arrays["states"][numbers]
        return states

    def _extent(self) -> str:
        """A covered zone can put off its successors, so shorter runs may not all have been seen."""
        steps, node = -1, min(self._frame["cursor"], self._frame["node_count"] - 1)
        while node:
            steps, node = steps + 1, self.parent(node)[0]
        return f", after {self.stored:,} states, some {max(0, steps)} steps from the start"

    def _expand(
        self, stages: list[native.Stage], pool: ThreadPoolExecutor, budget: Budget
    ) -> list[Share]:
        frame, most = self._frame, _TIMED_ROUND if self._is_timed else _UNTIMED_ROUND
        first, zones = frame["cursor"], self._zones.ctypes.data
        count = min(most, frame["node_count"] - first)
        threads = max(1, min(budget.threads, count * _LEAST_SHARE_OF_A_ROUND // most))
        while len(self._shares) < threads:
            self._shares.append(Share(frame, self._entry_type))
        shares = self._shares[:threads]
        ends = [first + count * n // threads for n in range(threads + 1)]
        for share in shares:
            share.copy_from(frame, SHARED)
            share.update(round_began=frame["node_count"])
            share.spare_bytes = self._spare_bytes(budget) // threads
            share.graph = self._zones, *frame.arrays.values()
        others = [
            pool.submit(shares[n].work, stages, zones, *ends[n : n + 2]) for n in range(1, threads)
        ]
        shares[0].work(stages, zones, *ends[:2])
        for other in others:
            other.result()
        for share in shares:
            share.graph = ()
        return shares

    def _commit(self, shares: list[Share], commit: native.Stage, budget: Budget) -> bool:
        """Whether a halting move was possible."""
        for share in shares:
            self._make_room(share["count"], share["candidate_end"], budget)
            share.copy_from(self._frame, SHARED)
            has_halted = commit(share.address, self._zones.ctypes.data)
            self._frame.copy_from(share, SHARED)
            if has_halted:
                return True
        return False

    def _make_room(self, nodes: int, entries: int, budget: Budget) -> None:
        frame, arrays = self._frame, self._frame.arrays
        states, nodes = frame["state_count"] + nodes, frame["node_count"] + nodes
        needs = {"states": states, "steps": nodes}
        needs |= {"heads": states, "nodes": nodes} if self._is_timed else {}
        needs |= {"orders": nodes} if self._symmetry else {}
        for name, rows in needs.items():
            if rows > len(arrays[name]):
                self._grow(arrays[name], rows, budget)
                frame.update(**{name: arrays[name]})
        if frame["zone_end"] + entries > len(self._zones):
            self._grow(self._zones, frame["zone_end"] + entries, budget)
        if 3 * states > 2 * len(arrays["slots"]):
            bits = (2 * max(states, _FIRST_ROOM)).bit_length()
            frame.update(slots=np.zeros(1, np.uint32))  # the old ones go first
            self._require_memory(4 << bits, budget)
            frame.update(slots=np.zeros(1 << bits, np.uint32), slot_bits=bits, indexed=1)

    def _grow(self, array: NDArray[Any], rows: int, budget: Budget) -> None:
        """In place, so that the old and the new are not both held."""
        rows = max(_FIRST_ROOM, rows + rows // 8)
        self._require_memory(array.nbytes // len(array) * (rows - len(array)), budget)
        array.resize((rows, *array.shape[1:]), refcheck=False)

    def _spare_bytes(self, budget: Budget) -> int:
        tables = sum(each.nbytes for each in (self._zones, *self._frame.arrays.values()))
        return budget.memory_mb * 2**20 - tables - sum(each.grown_bytes for each in self._shares)

    def _require_memory(self, more_bytes: int, budget: Budget) -> None:
        if more_bytes > self._spare_bytes(budget):
            raise _SpentError(f"the search needs more than {budget.memory_mb} MB")


def _entry_type(clocks: int, largest_constant: int) -> str:
    # A tightest bound is a sum along a path through the clocks, and two such are added.
    largest = 4 * (clocks + 1) * (largest_constant + 1)
    if largest >= 2**61:
        raise ModelError("a timing is too large for the search")
    if largest < 2**15 and clocks >= _FEWEST_CLOCKS_TO_NARROW:
        return "int16"
    return "int32" if largest < 2**31 else "int64"
