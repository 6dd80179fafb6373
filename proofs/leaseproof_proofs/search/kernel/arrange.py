"""The stage between `expand` and `sift`, for interchangeable members: it sorts them in each
candidate. Any order is sound. The more often like candidates get like orders, the fewer are kept.

A field's row is its first bit, its mask, and the value that names member 0, if it can name one.
"""

from leaseproof_proofs.search.frame import CANDIDATE_ROW, ORDER, SIZE, ZONE
from leaseproof_proofs.search.kernel.pointers import Frame, Pointer, ints, like, part, past
from leaseproof_proofs.search.kernel.states import byte_of
from leaseproof_proofs.search.kernel.zones import ZERO, find_active


@part
def _read(state: Pointer, field: Pointer) -> int:
    value: int = state[field[0] >> 6] >> (field[0] & 63) & field[1]
    return value


@part
def _write(state: Pointer, field: Pointer, value: int, ranks: Pointer, members: int) -> None:
    if 0 <= value - field[2] < members:
        value = field[2] + ranks[value - field[2]]
    state[field[0] >> 6] ^= (_read(state, field) ^ value) << (field[0] & 63)


@part
def _clock_key(f: Frame, zone: Pointer, size: int, places: Pointer, member: int) -> int:
    """How its clocks rank among all, since most zones know in which order clocks were reset."""
    key = 0
    for each in range(f.own_clock_count):
        place = places[ints(f.own_clocks)[member * f.own_clock_count + each]]
        key *= 2 * size
        for other in range(size if place else 0):
            key += (zone[other * size + place] <= ZERO) - (zone[place * size + other] <= ZERO)
    return key


@part
def _move_clocks(f: Frame, zone: Pointer, size: int, places: Pointer, order: Pointer) -> None:
    clocks, own, count = f.clocks, ints(f.own_clocks), f.own_clock_count
    sources, spare = past(places, 6 * clocks), like(zone, f.scratch_zone)
    for clock in range(clocks):
        sources[clock] = places[clock]
    for member in range(f.members):
        for each in range(count):
            sources[own[member * count + each]] = places[own[order[member] * count + each]]
    filled = 1
    for clock in range(1, clocks):
        sources[filled] = sources[clock]
        filled += sources[clock] > 0
    for entry in range(size * size):
        spare[entry] = zone[entry]
    for i in range(size):
        for j in range(size):
            zone[i * size + j] = spare[sources[i] * size + sources[j]]


def arrange(f: Frame, zones: Pointer) -> int:
    members, words, places = f.members, f.words, ints(f.scratch)
    order = past(places, 13 * f.clocks)
    ranks, keys, old = past(order, members), past(order, 2 * members), past(order, 3 * members)
    for each in range(f.sifted, f.count):
        new = past(ints(f.candidates), each * (CANDIDATE_ROW + words))
        state, size = past(new, CANDIDATE_ROW), new[SIZE]
        zone, knows_places = past(like(zones, f.candidate_zones), new[ZONE]), False
        is_moved = new[ORDER] = 0
        if not size:
            continue
        for member in range(members):
            keys[member] = 0
        for n in range(f.key_count):
            byte, member = ints(f.key_places)[2 * n], ints(f.key_places)[2 * n + 1]
            keys[member] += ints(f.keys)[256 * n + byte_of(state, byte)]
        for member in range(members):
            key, place = keys[member], member
            while place and keys[order[place - 1]] >= key:
                if keys[order[place - 1]] == key:
                    if size > 1 and not knows_places:
                        knows_places = find_active(f, state, places) > 0
                    other = order[place - 1]
                    if size == 1 or (
                        _clock_key(f, zone, size, places, other)
                        <= _clock_key(f, zone, size, places, member)
                    ):
                        break
                order[place], place, is_moved = order[place - 1], place - 1, 1
            order[place] = member
        if not is_moved:
            continue
        if size > 1:
            if not knows_places:
                find_active(f, state, places)
            _move_clocks(f, zone, size, places, order)
        for word in range(words):
            old[word] = state[word]
        for member in range(members):
            ranks[order[member]] = member
            new[ORDER] |= (order[member] ^ member) << 4 * member
        for member in range(members):
            to = past(ints(f.own_fields), 3 * member * f.own_count)
            source = past(ints(f.own_fields), 3 * order[member] * f.own_count)
            for n in range(f.own_count if order[member] != member or f.names_members else 0):
                _write(state, past(to, 3 * n), _read(old, past(source, 3 * n)), ranks, members)
        for n in range(f.shared_count):
            field = past(ints(f.shared_fields), 3 * n)
            _write(state, field, _read(old, field), ranks, members)
    return 0
