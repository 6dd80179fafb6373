"""The last two stages of a round. `sift` drops the candidates that the graph already covers, and
changes no shared data. `commit` adds the rest in order, on one thread.

States are stored whole. A slot has a state's number, under some bits of its hash; 0 is empty.
"""

from leaseproof_proofs.search.frame import (
    CANDIDATE_ROW,
    FROM,
    HALT,
    HASH,
    KIND,
    MOVE,
    MOVE_ROW,
    NEXT,
    NODE_ROW,
    ORDER,
    SHAPE,
    SHAPE_2,
    SIZE,
    STATE,
    ZONE,
)
from leaseproof_proofs.search.kernel.pointers import (
    Frame,
    Pointer,
    halves,
    ints,
    like,
    part,
    past,
    prefetch,
)
from leaseproof_proofs.search.kernel.zones import extrapolate, find_active, is_inside, sketch

_AHEAD = 16  # how many probes are on their way from memory at once
_ODD = 0x2545F4914F6CDD1D


@part
def _hash(state: Pointer, words: int) -> int:
    mixed = 0
    for word in range(words):
        mixed = (mixed ^ state[word]) * _ODD
        mixed ^= mixed >> 32 & 0xFFFFFFFF
    mixed *= _ODD
    return mixed ^ mixed >> 32 & 0xFFFFFFFF


@part
def _slot_of(f: Frame, state: Pointer, hashed: int) -> Pointer:
    """The slot that has this state, or else the empty one where it belongs."""
    mask, slots, words = (1 << f.slot_bits) - 1, halves(f.slots), f.words
    place, tag = hashed & mask, hashed >> 32 & 0xFFFFFFFF & ~mask
    while slots[place]:
        if slots[place] & ~mask == tag:
            found, difference = past(ints(f.states), (slots[place] & mask) * words), 0
            for word in range(words):
                difference |= found[word] ^ state[word]
            if not difference:
                break
        place = place + 1 & mask
    return past(slots, place)


@part
def _fill(f: Frame, slot: Pointer, hashed: int, number: int) -> None:
    slot[0] = hashed >> 32 >> f.slot_bits << f.slot_bits | number


@part
def _is_covered(f: Frame, zones: Pointer, state: int, new: Pointer, oldest: int) -> bool:
    zone, node = past(like(zones, f.candidate_zones), new[ZONE]), halves(f.heads)[state] + 0
    while node >= oldest:  # the list runs from the newest node, and ends with 0
        row = past(ints(f.nodes), node * NODE_ROW)
        may_be = not (new[SHAPE] & ~row[SHAPE] | new[SHAPE_2] & ~row[SHAPE_2])
        if may_be and is_inside(zone, past(zones, row[ZONE]), new[SIZE] * new[SIZE]):
            return True
        node = row[NEXT]
    return False


def sift(f: Frame, zones: Pointer) -> int:
    width, clocks, mask = CANDIDATE_ROW + f.words, f.clocks, (1 << f.slot_bits) - 1
    candidates, own_zones = ints(f.candidates), like(zones, f.candidate_zones)
    kept, active = f.sifted, ints(f.scratch)
    end = candidates[kept * width + ZONE] if kept < f.count else f.candidate_end
    for ahead in range(f.sifted, f.count + _AHEAD):
        if ahead < f.count:
            new = past(candidates, ahead * width)
            new[HASH] = _hash(past(new, CANDIDATE_ROW), f.words)
            prefetch(past(halves(f.slots), new[HASH] & mask))
        if ahead - _AHEAD < f.sifted:
            continue
        new = past(candidates, (ahead - _AHEAD) * width)
        state, size, zone = past(new, CANDIDATE_ROW), new[SIZE], past(own_zones, new[ZONE])
        found = _slot_of(f, state, new[HASH])[0] & mask if size else 0
        if found and clocks > 1:
            sketch(zone, size * size, f.infinity, new)
            found = _is_covered(f, zones, found, new, 1)
        if found:
            if ints(f.enabled_at)[new[MOVE]] >= 0:
                continue
            new[SIZE] = 0
        elif size and clocks > 1:
            # Most zones are covered, so the costly extrapolation comes only now.
            find_active(f, state, active)
            extrapolate(zone, size, past(active, 2 * clocks), past(active, 3 * clocks), f.infinity)
            sketch(zone, size * size, f.infinity, new)
            for entry in range(size * size):
                own_zones[end + entry] = zone[entry]
            new[ZONE], end = end, end + size * size
        for column in range(width):
            candidates[kept * width + column] = new[column]
        kept += 1
    f.count, f.sifted, f.candidate_end = kept, kept, end
    return 0


@part
def _add_zone(f: Frame, zones: Pointer, state: int, new: Pointer) -> None:
    """Put the new node first in its state's list, in the room of a node that it covers."""
    zone, entries = past(like(zones, f.candidate_zones), new[ZONE]), new[SIZE] * new[SIZE]
    added = last = past(ints(f.nodes), f.node_count * NODE_ROW)
    node, place = halves(f.heads)[state] + 0, -1
    while node:
        row = past(ints(f.nodes), node * NODE_ROW)
        may_be = not (row[SHAPE] & ~new[SHAPE] | row[SHAPE_2] & ~new[SHAPE_2])
        if may_be and is_inside(past(zones, row[ZONE]), zone, entries):
            place, row[ZONE] = row[ZONE], -1
            f.covered += 1
        else:
            last[NEXT], last = node, row
        node = row[NEXT]
    last[NEXT] = 0
    if place < 0:
        place, f.zone_end = f.zone_end, f.zone_end + entries
    for entry in range(entries):
        zones[place + entry] = zone[entry]
    added[SHAPE], added[SHAPE_2], added[ZONE], added[STATE] = new[SHAPE], new[SHAPE_2], place, state
    halves(f.heads)[state] = f.node_count


def commit(f: Frame, zones: Pointer) -> int:
    """1 if a halting move was possible. It first enters the states that the slots lack."""
    words, is_timed, mask = f.words, f.clocks > 1, (1 << f.slot_bits) - 1
    width, states, slots = CANDIDATE_ROW + words, ints(f.states), halves(f.slots)
    for number in range(f.indexed, f.state_count):
        ahead = min(number + _AHEAD, f.state_count - 1)
        prefetch(past(slots, _hash(past(states, ahead * words), words) & mask))
        hashed = _hash(past(states, number * words), words)
        _fill(f, _slot_of(f, past(states, number * words), hashed), hashed, number)
    is_live = False
    for each in range(f.count + 1):
        new = past(ints(f.candidates), each * width)
        while f.cursor <= (new[FROM] if each < f.count else f.last - 1):
            is_live = not is_timed or ints(f.nodes)[f.cursor * NODE_ROW + ZONE] >= 0
            f.visited += is_live
            f.cursor += 1
        if each + _AHEAD < f.count:
            prefetch(past(slots, new[_AHEAD * width + HASH] & mask))
        if each == f.count or not is_live:
            continue
        if ints(f.enabled_at)[new[MOVE]] < 0:
            ints(f.enabled_at)[new[MOVE]] = new[FROM]
            if ints(f.moves)[new[MOVE] * MOVE_ROW + KIND] == HALT:
                return 1
        if not new[SIZE]:
            continue
        slot = _slot_of(f, past(new, CANDIDATE_ROW), new[HASH])
        state = slot[0] & mask
        if not state:
            state = f.state_count
            f.state_count += 1
            _fill(f, slot, new[HASH], state)
            for word in range(words):
                states[state * words + word] = new[CANDIDATE_ROW + word]
        elif not is_timed or _is_covered(f, zones, state, new, f.round_began):
            continue
        if is_timed:
            _add_zone(f, zones, state, new)
        if f.members:
            ints(f.orders)[f.node_count] = new[ORDER]
        steps = past(halves(f.steps), 2 * f.node_count)
        steps[0], steps[1] = new[FROM], new[MOVE]
        f.node_count += 1
    f.indexed = f.state_count
    return 0
