"""Zones: matrices whose entry (i, j) bounds clock i - clock j, each kept in its tightest form.

A zone has only the clocks that are active in its state, which are those that can yet be tested
before they are reset. A bound is `2 * constant + 1` for "at most" and `2 * constant` for "below".
"""

from leaseproof_proofs.search.kernel.pointers import Frame, Pointer, ints, part, past
from leaseproof_proofs.search.kernel.states import byte_of

ZERO = 1  # "at most 0"


@part
def add(a: int, b: int) -> int:
    return a + b - ((a | b) & 1)


@part
def find_active(f: Frame, state: Pointer, active: Pointer) -> int:
    """Fills four rows: each clock's place or 0, and each place's clock, L and U. Gives the size."""
    clocks, places, weights = f.clocks, ints(f.weight_places), ints(f.weights)
    rows, clock_rows, bounds = past(active, 4 * clocks), ints(f.clock_rows), ints(f.lower_upper)
    for record in range(f.records):
        rows[record] = 0
    for each in range(f.weight_count):
        rows[places[2 * each + 1]] += weights[256 * each + byte_of(state, places[2 * each])]
    size = 1
    for clock in range(1, clocks):
        row = 2 * (clock_rows[2 * clock + 1] + rows[clock_rows[2 * clock]])
        lower, upper = bounds[row], bounds[row + 1]
        is_active = (lower & upper) >= 0
        active[clock], active[clocks + size] = size * is_active, clock
        active[2 * clocks + size], active[3 * clocks + size] = lower, upper
        size += is_active
    return size


@part
def tighten_row(row: Pointer, via: Pointer, size: int, to_via: int, infinity: int) -> None:
    """Improve each bound in `row` by the path that reaches the row `via` at the cost `to_via`."""
    for j in range(size):
        total = add(to_via, via[j])
        if (via[j] < infinity) & (total < row[j]):
            row[j] = total


@part
def constrain(zone: Pointer, size: int, i: int, j: int, bound: int, infinity: int) -> None:
    for each in range(size):
        row = past(zone, each * size)
        if row[i] < infinity and add(row[i], bound) < row[j]:
            tighten_row(row, past(zone, j * size), size, add(row[i], bound), infinity)


@part
def extrapolate(zone: Pointer, size: int, lowers: Pointer, uppers: Pointer, infinity: int) -> None:
    """Forget what no guard can tell apart, by the clocks' L and U bounds."""
    for i in range(1, size):
        row, lower = past(zone, i * size), lowers[i]
        most = -infinity if -(zone[i] >> 1) > lower else 2 * lower + 1
        for j in range(size):
            if row[j] > most:
                row[j] = infinity
        row[i] = ZERO
    for j in range(1, size):
        if -(zone[j] >> 1) > uppers[j]:
            zone[j] = ZERO if uppers[j] < 0 else -2 * uppers[j]
            for i in range(1, size):
                zone[i * size + j] = infinity
            zone[j * size + j] = ZERO
    for via in range(size):
        if via and lowers[via] < 0:
            continue  # no bound leads on from it
        for i in range(size):
            to_via = zone[i * size + via] + 0
            if i != via and to_via < infinity:
                tighten_row(past(zone, i * size), past(zone, via * size), size, to_via, infinity)


@part
def is_inside(inner: Pointer, outer: Pointer, entries: int) -> bool:
    entry = 0
    while entry < entries and inner[entry] <= outer[entry]:
        entry += 1
    return entry == entries


@part
def sketch(zone: Pointer, entries: int, infinity: int, shapes: Pointer) -> None:
    """Two words of bits that a larger zone has too, so that most comparisons read no zone."""
    first = second = 0
    for entry in range(min(entries, 64)):
        first |= (zone[entry] > ZERO) << entry
        later = entry + 64
        second |= (zone[later] > ZERO if later < entries else zone[entry] == infinity) << entry
    shapes[0], shapes[1] = first, second
