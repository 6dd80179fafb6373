"""The first stage of a round: each node's successors, as candidates. It changes no shared data."""

from leaseproof_proofs.search.frame import (
    CANDIDATE_ROW,
    CLOCK_TESTS,
    FROM,
    KIND,
    MOVE,
    MOVE_ROW,
    MOVES_TOKENS,
    NODE_ROW,
    SIZE,
    STATE,
    STEP,
    TOKEN_TESTS,
    ZONE,
)
from leaseproof_proofs.search.kernel.pointers import (
    Frame,
    Pointer,
    count_bits,
    halves,
    ints,
    like,
    lowest_bit,
    part,
    past,
)
from leaseproof_proofs.search.kernel.states import byte_of, is_recent
from leaseproof_proofs.search.kernel.zones import (
    ZERO,
    add,
    constrain,
    find_active,
    tighten_row,
)


@part
def _passing(index: Pointer, blocks: int, block: int, state: Pointer, finite_bytes: int) -> int:
    """A bit for each of 64 guards whose finite tests `state` passes."""
    passing = -1
    for place in range(finite_bytes):
        passing &= index[(place * 256 + byte_of(state, place)) * blocks + block]
    return passing


@part
def _passes_token_tests(f: Frame, about: Pointer, state: Pointer) -> bool:
    for each in range(about[TOKEN_TESTS], about[MOVE_ROW + TOKEN_TESTS]):
        test = past(ints(f.token_tests), 5 * each)
        left, right = byte_of(state, test[0]) + test[1], byte_of(state, test[2]) + test[3]
        if not test[4] & (1 if left < right else 2 if left == right else 4):
            return False
    return True


@part
def _move_tokens(f: Frame, move: int, state: Pointer, after: Pointer) -> None:
    sources, present, counted = past(ints(f.token_moves), 2 * move * f.tokens), 0, 0
    for token in range(f.tokens):
        bit = 1 << byte_of(state, sources[2 * token]) + sources[2 * token + 1]
        present |= bit
        counted |= bit * (f.counters >> token & 1)
    stale = present & (counted & -counted) - 1 & ~1 if counted else 0
    present = present & ~stale | (stale != 0) << 1
    for token in range(f.tokens):
        bit = 1 << byte_of(state, sources[2 * token]) + sources[2 * token + 1]
        rank, place = (
            2 * count_bits(present & (1 if bit & stale else bit - 1)),
            f.finite_bytes + token,
        )
        after[place >> 3] ^= (byte_of(after, place) ^ rank) << ((place & 7) << 3)


@part
def _add_to_byte(state: Pointer, place: int, amount: int) -> None:
    old = byte_of(state, place)
    state[place >> 3] ^= (old ^ old + amount) << ((place & 7) << 3)


@part
def _gap_above(f: Frame, state: Pointer, value: int) -> int:
    """To the next higher token; 0 if there is none."""
    gap = 0
    for token in range(f.tokens):
        distance = byte_of(state, f.finite_bytes + token) - value
        if distance > 0 and (gap == 0 or distance < gap):
            gap = distance
    return gap


@part
def _move_spaced_tokens(f: Frame, move: int, state: Pointer, after: Pointer) -> None:
    """The tokens keep their distances, and `widest_gap` stands for itself or more.

    For a token that is raised into such a gap, a step of 1 takes it as more, and 2 as itself.
    """
    sources, first = past(ints(f.token_moves), 2 * move * f.tokens), f.finite_bytes
    for token in range(f.tokens):
        old = byte_of(state, sources[2 * token])
        new = old + (sources[2 * token + 1] > 0)
        for other in range(f.tokens):
            below = byte_of(state, sources[2 * other])
            if sources[2 * other + 1] == 1 and below < old:
                new += _gap_above(f, state, below) == f.widest_gap
        _add_to_byte(after, first + token, new - byte_of(after, first + token))
    value, gap = 0, _gap_above(f, after, 0)
    while gap:
        kept = gap if gap < f.widest_gap else f.widest_gap
        for token in range(f.tokens):
            if byte_of(after, first + token) > value:
                _add_to_byte(after, first + token, kept - gap)
        value += kept
        gap = _gap_above(f, after, value)


@part
def _let_time_pass(f: Frame, state: Pointer, zone: Pointer, size: int, places: Pointer) -> bool:
    """Up to the running deadlines. False if one of them has been missed already."""
    infinity, limits = f.infinity, ints(f.limits)
    for i in range(1, size):
        zone[i * size] = infinity
    for block in range(f.limit_blocks):
        running = _passing(ints(f.running), f.limit_blocks, block, state, f.finite_bytes)
        while running:
            limit = 64 * block + lowest_bit(running)
            running &= running - 1
            clock, bound = places[limits[2 * limit]], limits[2 * limit + 1]
            if add(bound, zone[clock]) < ZERO:
                return False
            for i in range(1, size):
                total = add(zone[i * size + clock], bound)
                if (zone[i * size + clock] < infinity) & (total < zone[i * size]):
                    zone[i * size] = total
    for i in range(1, size):
        if zone[i * size] < infinity:
            tighten_row(past(zone, i * size), zone, size, zone[i * size] + 0, infinity)
    return True


@part
def _guarded(f: Frame, about: Pointer, zone: Pointer, size: int, places: Pointer) -> Pointer:
    """The part of `zone` that passes the move's clock tests, and whether there is any."""
    spare, is_copy = like(zone, f.scratch_zone), False
    for each in range(about[CLOCK_TESTS], about[MOVE_ROW + CLOCK_TESTS]):
        test = past(ints(f.clock_tests), 3 * each)
        i, j, bound = places[test[0]], places[test[1]], test[2]
        if bound < zone[i * size + j]:
            if zone[j * size + i] < f.infinity and add(bound, zone[j * size + i]) < ZERO:
                return zone, False
            for entry in range(0 if is_copy else size * size):
                spare[entry] = zone[entry]
            zone, is_copy = spare, True
            constrain(zone, size, i, j, bound, f.infinity)
    return zone, True


def expand(f: Frame, zones: Pointer) -> int:
    """From node `first` on, until `last` or about `most` candidates. 0 if it needs more room.

    The node is then expanded again, so its successors must be forgotten as recent.
    """
    words, clocks, blocks, is_timed = f.words, f.clocks, f.move_blocks, f.clocks > 1
    before, active = ints(f.scratch), past(ints(f.scratch), 6 * clocks)
    sources, enabled_at = past(before, 12 * clocks), ints(f.enabled_at)
    allowed, idle, seen, finite_bytes = ints(f.allowed), ints(f.idle), ints(f.seen), f.finite_bytes
    moves, keeps, puts, candidates = ints(f.moves), ints(f.keep), ints(f.put), ints(f.candidates)
    last_row, last_zone, recent = (
        f.candidate_room - 2,
        f.zone_room - clocks * clocks,
        ints(f.recent),
    )
    count, end = f.count, f.candidate_end
    while f.first < f.last and count < f.sifted + f.most:
        node, size = f.first, 1
        state, zone = past(ints(f.states), node * words), zones
        if is_timed:
            row = past(ints(f.nodes), node * NODE_ROW)
            if row[ZONE] < 0:
                f.first += 1
                continue
            number = halves(f.nodes)[2 * node * NODE_ROW + STATE]
            state, zone = past(ints(f.states), number * words), past(zones, row[ZONE])
            size = find_active(f, state, before)
        for block in range(blocks if node else 1):
            # Node 0 is the start, before any time has passed, and move 0 is its only move.
            passing = _passing(allowed, blocks, block, state, finite_bytes)
            if passing:
                passing &= ~(_passing(idle, blocks, block, state, finite_bytes) & seen[block])
            passing = passing if node else 1
            while passing:
                move = 64 * block + lowest_bit(passing)
                passing &= passing - 1
                about = past(moves, move * MOVE_ROW)
                if not _passes_token_tests(f, about, state):
                    continue
                guarded, is_possible = _guarded(f, about, zone, size, before)
                if not is_possible:
                    continue
                if count > last_row or end > last_zone:
                    return 0
                new = past(candidates, count * (CANDIDATE_ROW + words))
                after, new_size = past(new, CANDIDATE_ROW), 0
                if about[KIND] == STEP:
                    keep, put = past(keeps, move * words), past(puts, move * words)
                    for word in range(words):
                        after[word] = state[word] & keep[word] | put[word]
                    if about[MOVES_TOKENS]:
                        if f.widest_gap == 1:
                            _move_tokens(f, move, state, after)
                        else:
                            _move_spaced_tokens(f, move, state, after)
                    new_size = int(node == 0)
                    for word in range(words):
                        new_size |= after[word] != state[word]
                    if is_timed:
                        new_size = find_active(f, after, active)
                        moved = past(ints(f.clock_source), move * clocks)
                        new_zone = past(like(zones, f.candidate_zones), end)
                        for i in range(new_size):
                            sources[i] = before[moved[active[clocks + i]]]
                        for i in range(new_size):
                            old_row = past(guarded, sources[i] * size)
                            for j in range(new_size):
                                new_zone[i * new_size + j] = old_row[sources[j]]
                        if not _let_time_pass(f, after, new_zone, new_size, active):
                            continue
                    elif new_size:
                        new_size = int(not is_recent(recent, after, words))
                new[FROM], new[MOVE], new[SIZE], new[ZONE] = node, move, new_size, end
                count += (new_size > 0) | (enabled_at[move] < 0)
                end += new_size * new_size * is_timed
        f.first, f.count, f.candidate_end = node + 1, count, end
    return 1
