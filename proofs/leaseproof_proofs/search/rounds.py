"""One thread's share of a round: the stages that only read the graph, and their buffers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leaseproof_proofs.search.frame import CANDIDATE_ROW, DEEPEST_TREE, FRAME, RECENT_BITS
from leaseproof_proofs.search.native import Stage

_CACHE_BYTES = 256 * 1024


class Frame:
    """The kernel's record. It keeps the arrays that it points to alive."""

    def __init__(self) -> None:
        self.record = np.zeros(1, FRAME)
        self.address: int = self.record.ctypes.data
        self.arrays: dict[str, NDArray[Any]] = {}
        self._fields = self.record.view(np.int64).data

    def __getitem__(self, name: str) -> int:
        return self._fields[_PLACES[name]]

    def update(self, **values: Any) -> None:
        for name, value in values.items():
            if isinstance(value, np.ndarray):
                array = self.arrays[name] = np.ascontiguousarray(value)
                value = array.ctypes.data
            self._fields[_PLACES[name]] = value

    def copy_from(self, other: Frame, fields: slice) -> None:
        self._fields[fields] = other._fields[fields]


_PLACES = {name: place for place, name in enumerate(FRAME.names or ())}
SHARED = slice(0, _PLACES["first"])
"""The fields of the tables and the graph."""


class Share(Frame):
    graph: tuple[NDArray[Any], ...] = ()
    """What the kernel is reading, which must outlive this thread's work even after a Ctrl-C."""
    spare_bytes = grown_bytes = 0

    def __init__(self, graph: Frame, entry_type: str) -> None:
        super().__init__()
        self._width, clocks = CANDIDATE_ROW + graph["words"], graph["clocks"]
        self._entry_type = entry_type
        # Candidates are sifted while they are still in the cache.
        most = max(64, _CACHE_BYTES // (8 * self._width + 2 * clocks * clocks))
        scratch = np.zeros(13 * clocks + 3 * graph["members"] + graph["words"], np.int64)
        self.update(most=most, scratch=scratch, scratch_zone=np.empty(clocks**2, entry_type))
        lines = 1 << RECENT_BITS if clocks == 1 else 0
        recent = np.zeros((lines, graph["words"] + 1), np.int64)
        self.update(recent=recent, stack=np.empty(DEEPEST_TREE, np.int64))
        self._make_room(2 * most, 2 * most * clocks**2)

    def work(self, stages: Sequence[Stage], zones: int, first: int, last: int) -> None:
        self.update(first=first, last=last, count=0, sifted=0, candidate_end=0)
        expand, *others = stages
        while self["first"] < last:
            had_room = expand(self.address, zones)
            for stage in others:
                stage(self.address, zones)
            if not had_room:
                self.arrays["recent"][:] = 0
                self._grow()

    def _grow(self) -> None:
        size = self.arrays["candidates"].nbytes + self.arrays["candidate_zones"].nbytes
        if 3 * size // 2 > self.spare_bytes:  # the old buffers are held until they are copied
            raise MemoryError
        self._make_room(3 * self["candidate_room"] // 2, 3 * self["zone_room"] // 2)
        self.spare_bytes -= size // 2
        self.grown_bytes += size // 2

    def _make_room(self, candidates: int, entries: int) -> None:
        rows = np.empty((candidates, self._width), np.int64)
        zones = np.empty(entries, self._entry_type)
        if self.arrays.get("candidates") is not None:
            rows[: self["count"]] = self.arrays["candidates"][: self["count"]]
            zones[: self["candidate_end"]] = self.arrays["candidate_zones"][: self["candidate_end"]]
        self.update(candidates=rows, candidate_room=candidates)
        self.update(candidate_zones=zones, zone_room=entries)
