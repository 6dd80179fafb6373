"""The constants that matter to each clock, which let the search forget the rest of a zone.

For each clock, and each value of its record's finite fields, this finds the largest constant that
the clock may yet be tested against from below (L) and from above (U) before it is reset. A clock
that is copied inherits the bounds of the copy. -1 means none, and a clock with neither is inactive.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from leaseproof_model.semantics.layout import Layout
from leaseproof_model.semantics.tracing import Limit
from leaseproof_proofs.search.constraints import Move, Tests, clock_source

# Fields past this many combinations are ignored, which costs zones and never soundness.
_LARGEST_TABLE = 8192


class ClockBounds(NamedTuple):
    weights: list[tuple[tuple[int, int], int, int]]
    """((slot, domain index), record, weight): a record's row is the sum for its values."""
    clock_rows: list[tuple[int, int]]
    lower_upper: NDArray[np.int64]


class _View:
    """The finite fields of one record, as the axes of a table."""

    def __init__(self, layout: Layout, record: object, changing: set[int]) -> None:
        self.sizes: dict[int, int] = {}
        for number, slot in enumerate(layout.slots):
            size = len(slot.domain)
            fits = size * math.prod(self.sizes.values()) <= _LARGEST_TABLE
            if slot.record is record and size and number in changing and fits:
                self.sizes[number] = size
        self.rows = np.arange(math.prod(self.sizes.values())).reshape(tuple(self.sizes.values()))

    def signature(self, tests: Tests, updates: Any) -> Any:
        allowed = dict(tests)
        return tuple((allowed.get(slot), updates.get(slot)) for slot in self.sizes)

    def edges(self, signature: Any) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """The rows that pass a move's tests, and the row that each becomes."""
        return _edges(self.rows.shape, signature)


@functools.lru_cache(maxsize=4096)
def _edges(shape: tuple[int, ...], signature: Any) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    before, after = [], []
    for (allowed, value), size in zip(signature, shape, strict=True):
        before.append(sorted(allowed or range(size)))
        after.append(before[-1] if value is None else [value] * len(before[-1]))
    rows = np.arange(math.prod(shape)).reshape(shape)
    return rows[np.ix_(*before)].ravel(), rows[np.ix_(*after)].ravel()


def clock_bounds(
    layout: Layout, moves: Sequence[Move], limits: Sequence[Limit], clocks: Sequence[int | None]
) -> ClockBounds:
    slots = [slot for slot in clocks if slot is not None]
    changing = {slot for move in moves for slot in move.updates}
    records = list(dict.fromkeys(layout.slots[slot].record for slot in slots))
    views = [_View(layout, record, changing) for record in records]
    record_of = {slot: records.index(layout.slots[slot].record) for slot in slots}
    bounds = {slot: np.full((views[record_of[slot]].rows.size, 2), -1, np.int64) for slot in slots}

    tested = {(x.slot, x.guard.tests, True, x.bound.constant) for x in limits}
    tested |= {
        (t.slot, move.tests, t.upper, t.constant) for move in moves for t in move.clock_tests
    }
    noted = {
        (slot, views[record_of[slot]].signature(tests, {}), *rest) for slot, tests, *rest in tested
    }
    for slot, signature, upper, constant in noted:
        rows, _ = views[record_of[slot]].edges(signature)
        bounds[slot][rows, int(upper)] = np.maximum(
            bounds[slot][rows, int(upper)], max(0, constant)
        )
    flows = set()
    for move in moves:
        signatures = [view.signature(move.tests, move.updates) for view in views]
        moved = [any(value is not None for _, value in signature) for signature in signatures]
        for target in slots:
            source = (
                clock_source(layout, move.updates, target) if target in move.updates else target
            )
            if source is not None and (source != target or moved[record_of[source]]):
                flows.add((source, target, signatures[record_of[source]]))

    changed = True
    while changed:
        changed = False
        for source, target, signature in flows:
            before, after = views[record_of[source]].edges(signature)
            same_record = record_of[source] == record_of[target]
            needed = bounds[target][after] if same_record else bounds[target].max(axis=0)
            if (needed > bounds[source][before]).any():
                bounds[source][before] = np.maximum(bounds[source][before], needed)
                changed = True

    weights = [
        ((slot, index), record, index * stride // view.rows.itemsize)
        for record, view in enumerate(views)
        for (slot, size), stride in zip(view.sizes.items(), view.rows.strides, strict=True)
        for index in range(1, size)
    ]
    tables = [np.zeros((1, 2), np.int64), *bounds.values()]
    starts = np.cumsum([len(table) for table in tables])
    clock_rows = [(record_of[slot], int(start)) for slot, start in zip(slots, starts, strict=False)]
    return ClockBounds(weights, [(len(clocks) - 1, 0), *clock_rows], np.concatenate(tables))
