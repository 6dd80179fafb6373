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
    NODE_ROW,
    ORDER,
    SIZE,
    ZONE,
)
from leaseproof_proofs.search.kernel.inclusion import add_zone, is_covered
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
from leaseproof_proofs.search.kernel.states import hash_of
from leaseproof_proofs.search.kernel.zones import extrapolate, find_active, sketch

_AHEAD = 32  # how many probes are on their way from memory at once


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


def sift(f: Frame, zones: Pointer) -> int:
    width, clocks, mask = CANDIDATE_ROW + f.words, f.clocks, (1 << f.slot_bits) - 1
    candidates, own_zones = ints(f.candidates), like(zones, f.candidate_zones)
    kept, active = f.sifted, ints(f.scratch)
    end = candidates[kept * width + ZONE] if kept < f.count else f.candidate_end
    for ahead in range(f.sifted, f.count + _AHEAD):
        if ahead < f.count:
            new = past(candidates, ahead * width)
            new[HASH] = hash_of(past(new, CANDIDATE_ROW), f.words)
            prefetch(past(halves(f.slots), new[HASH] & mask))
        if f.sifted <= ahead - _AHEAD // 2 < f.count:
            likely = halves(f.slots)[candidates[(ahead - _AHEAD // 2) * width + HASH] & mask] & mask
            prefetch(past(ints(f.states), likely * f.words))
        if ahead - _AHEAD < f.sifted:
            continue
        new = past(candidates, (ahead - _AHEAD) * width)
        state, size, zone = past(new, CANDIDATE_ROW), new[SIZE], past(own_zones, new[ZONE])
        found = _slot_of(f, state, new[HASH])[0] & mask if size else 0
        if found and clocks > 1:
            sketch(zone, size * size, f.infinity, new)
            found = is_covered(f, zones, found, new, 1)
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


def commit(f: Frame, zones: Pointer) -> int:
    """1 if a halting move was possible. It first enters the states that the slots lack."""
    words, is_timed, mask = f.words, f.clocks > 1, (1 << f.slot_bits) - 1
    width, states, slots = CANDIDATE_ROW + words, ints(f.states), halves(f.slots)
    for number in range(f.indexed, f.state_count):
        ahead = min(number + _AHEAD, f.state_count - 1)
        prefetch(past(slots, hash_of(past(states, ahead * words), words) & mask))
        hashed = hash_of(past(states, number * words), words)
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
            ints(f.seen)[new[MOVE] >> 6] |= 1 << (new[MOVE] & 63)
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
        elif not is_timed or is_covered(f, zones, state, new, f.round_began):
            continue
        if is_timed:
            add_zone(f, zones, state, new)
        if f.members:
            ints(f.orders)[f.node_count] = new[ORDER]
        steps = past(halves(f.steps), 2 * f.node_count)
        steps[0], steps[1] = new[FROM], new[MOVE]
        f.node_count += 1
    f.indexed = f.state_count
    return 0
