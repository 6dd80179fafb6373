"""State diagrams, read off the steps that a model's search really takes."""

import math
from collections.abc import Iterator
from enum import Enum
from typing import NamedTuple

import numpy as np

from leaseproof_model import Model
from leaseproof_model.semantics.layout import Layout, Slot
from leaseproof_model.semantics.tracing import Rule
from leaseproof_proofs.budget import Budget, OutOfTime
from leaseproof_proofs.search.explore import encode
from leaseproof_proofs.search.graph import ZoneGraph
from leaseproof_proofs.search.packing import TooManyTokensError

Point = tuple[float, float]
_Edges = dict[tuple[int, int], list[str]]
"""The actions that lead from one value of a field to another."""

_CENTRE, _RADIUS = (230, 165), (165, 130)
_HALF_BOX = (58, 15)
_BEND = 0.16


class Arrow(NamedTuple):
    number: int
    source: str
    target: str
    actions: list[str]
    path: str
    badge: Point


class Diagram(NamedTuple):
    title: str
    start: str
    states: dict[str, Point]
    arrows: list[Arrow]


def diagrams(model: Model, fields: dict[str, str], budget: Budget) -> Iterator[Diagram]:
    """One for each field, by title. None if the search does not finish."""
    layout = Layout(model)
    try:
        with budget.enforced():
            encoding = encode(layout)
    except OutOfTime, TooManyTokensError:
        return
    zones = ZoneGraph(encoding)
    if zones.explore(budget):
        return
    states = np.unique(zones.tree()[2][1:], axis=0)
    taken = [
        (rule.call.name.replace("_", " "), move)
        for number, (rule, move) in enumerate(zip(encoding.origins, encoding.moves, strict=True))
        if isinstance(rule, Rule) and zones.enabled_at(number) is not None
    ]
    for title, name in fields.items():
        slot = layout.slot_numbers[name]
        edges: _Edges = {}
        for action, move in taken:
            if isinstance(after := move.updates.get(slot), int):
                sources = states[encoding.packing.passes(states, move.tests)]
                for before in set(encoding.packing.values(sources, slot).tolist()) - {after}:
                    edges.setdefault((before, after), []).append(action)
        if edges:
            yield _drawn(title, layout.slots[slot], edges)


def _name(value: object) -> str:
    return (value.name if isinstance(value, Enum) else str(value)).lower().replace("_", " ")


def _drawn(title: str, slot: Slot, edges: _Edges) -> Diagram:
    names = [_name(value) for value in slot.domain]
    shown = sorted({index for edge in edges for index in edge})
    states = {names[index]: _on_circle(place / len(shown)) for place, index in enumerate(shown)}
    arrows: list[Arrow] = []
    for number, ((before, after), actions) in enumerate(sorted(edges.items()), 1):
        source, target = names[before], names[after]
        path, badge = _curve(states[source], states[target], [arrow.badge for arrow in arrows])
        arrows.append(Arrow(number, source, target, list(dict.fromkeys(actions)), path, badge))
    return Diagram(title, names[slot.start], states, arrows)


def _on_circle(turn: float) -> Point:
    """Clockwise from the top."""
    x, y = math.sin(math.tau * turn), -math.cos(math.tau * turn)
    return round(_CENTRE[0] + _RADIUS[0] * x, 1), round(_CENTRE[1] + _RADIUS[1] * y, 1)


def _curve(a: Point, b: Point, taken: list[Point]) -> tuple[str, Point]:
    """Bent to one side, so that the two directions do not lie on each other."""
    bend = (a[0] + b[0]) / 2 + _BEND * (b[1] - a[1]), (a[1] + b[1]) / 2 - _BEND * (b[0] - a[0])
    start, end = _edge_of_box(a, bend), _edge_of_box(b, bend)

    def along(t: float) -> Point:
        x, y = ((1 - t) ** 2 * start[n] + 2 * t * (1 - t) * bend[n] + t**2 * end[n] for n in (0, 1))
        return round(x, 1), round(y, 1)

    places = [along(t) for t in (0.5, 0.38, 0.62, 0.26, 0.74)]
    badge = max(places, key=lambda p: min([22, *(math.dist(p, other) for other in taken)]))
    return "M{:.1f} {:.1f}Q{:.1f} {:.1f} {:.1f} {:.1f}".format(*start, *bend, *end), badge


def _edge_of_box(centre: Point, towards: Point) -> Point:
    dx, dy = towards[0] - centre[0], towards[1] - centre[1]
    scale = 1 / max(abs(dx) / (_HALF_BOX[0] + 2), abs(dy) / (_HALF_BOX[1] + 2))
    return centre[0] + dx * scale, centre[1] + dy * scale
