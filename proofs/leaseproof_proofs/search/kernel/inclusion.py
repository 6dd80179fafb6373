"""The zones of one state, indexed so that few need be read to find those around or inside another.

They form a tree that branches on a bit of their sketches. Each node knows which bits any, and all,
of its subtree have. Zones with one sketch hang in a chain.
"""

from leaseproof_proofs.search.frame import (
    ALL,
    ANY,
    CHILDREN,
    NEWEST,
    NODE_ROW,
    SAME,
    SHAPE,
    SIZE,
    SPLIT,
    STATE,
    ZONE,
)
from leaseproof_proofs.search.kernel.pointers import (
    Frame,
    Pointer,
    halves,
    ints,
    like,
    lowest_bit,
    part,
    past,
)
from leaseproof_proofs.search.kernel.zones import is_inside


@part
def _row(f: Frame, node: int) -> Pointer:
    return past(ints(f.nodes), node * NODE_ROW)


@part
def _links(f: Frame, node: int) -> Pointer:
    return past(halves(f.nodes), 2 * node * NODE_ROW)


@part
def _has_all(bits: Pointer, wanted: Pointer) -> bool:
    return not (wanted[0] & ~bits[0] | wanted[1] & ~bits[1])


@part
def _push_children(stack: Pointer, depth: int, links: Pointer) -> int:
    stack[depth] = links[CHILDREN]
    depth += links[CHILDREN] != 0
    stack[depth] = links[CHILDREN + 1]
    depth += links[CHILDREN + 1] != 0
    return int(depth)


@part
def is_covered(f: Frame, zones: Pointer, state: int, new: Pointer, oldest: int) -> bool:
    """Whether the candidate lies inside a node that is no older than `oldest`."""
    zone, stack, depth = past(like(zones, f.candidate_zones), new[ZONE]), ints(f.stack), 1
    stack[0] = halves(f.heads)[state]
    while depth:
        depth -= 1
        node = stack[depth]
        row, links = _row(f, node), _links(f, node)
        if links[NEWEST] < oldest or not _has_all(past(row, ANY), new):
            continue
        depth = _push_children(stack, depth, links)
        node *= _has_all(row, new)
        while node:
            place = _row(f, node)[ZONE]
            is_wanted = place >= 0 and node >= oldest
            if is_wanted and is_inside(zone, past(zones, place), new[SIZE] * new[SIZE]):
                return True
            node = _links(f, node)[SAME] + 0
    return False


@part
def _drop_those_inside(f: Frame, zones: Pointer, root: int, new: Pointer) -> int:
    """Gives the place of a zone that was dropped, or -1."""
    zone, stack, freed = past(like(zones, f.candidate_zones), new[ZONE]), ints(f.stack), -1
    stack[0], depth = root, int(root != 0)
    while depth:
        depth -= 1
        node = stack[depth]
        row, last = _row(f, node), _links(f, node)
        if not _has_all(new, past(row, ALL)):
            continue
        depth = _push_children(stack, depth, last)
        node *= _has_all(new, row)
        while node:
            row, links = _row(f, node), _links(f, node)
            if row[ZONE] >= 0 and is_inside(past(zones, row[ZONE]), zone, new[SIZE] * new[SIZE]):
                freed, row[ZONE] = row[ZONE], -1
                last[SAME] = links[SAME]
                f.covered += 1
            else:
                last = links
            node = links[SAME] + 0
    return freed


@part
def add_zone(f: Frame, zones: Pointer, state: int, new: Pointer) -> None:
    """As the next node, in the room of one that it covers if there is any."""
    added, entries, link = f.node_count, new[SIZE] * new[SIZE], past(halves(f.heads), state)
    place = _drop_those_inside(f, zones, link[0] + 0, new)
    if place < 0:
        place, f.zone_end = f.zone_end, f.zone_end + entries
    for entry in range(entries):
        zones[place + entry] = like(zones, f.candidate_zones)[new[ZONE] + entry]
    row, own = _row(f, added), _links(f, added)  # a new row is all 0
    for word in range(2):
        row[SHAPE + word] = row[ANY + word] = row[ALL + word] = new[SHAPE + word]
    row[ZONE], own[STATE], own[NEWEST] = place, state, added
    while link[0]:
        row, links = _row(f, link[0] + 0), _links(f, link[0] + 0)
        links[NEWEST] = added
        for word in range(2):
            row[ANY + word] |= new[SHAPE + word]
            row[ALL + word] &= new[SHAPE + word]
        word = int(row[SHAPE] == new[SHAPE])
        if row[SHAPE + word] == new[SHAPE + word]:
            own[SAME], link = links[SAME], past(links, SAME)
            break
        if not links[CHILDREN] | links[CHILDREN + 1]:
            links[SPLIT] = 64 * word + lowest_bit(row[SHAPE + word] ^ new[SHAPE + word])
        split = links[SPLIT] + 0
        link = past(links, CHILDREN + (new[SHAPE + (split >> 6)] >> (split & 63) & 1))
    link[0] = added
