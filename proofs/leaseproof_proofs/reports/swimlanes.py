"""A counterexample as lanes on one time axis: who works when, and where the claim is false."""

import itertools
from typing import NamedTuple

from leaseproof_model import Model
from leaseproof_model.claims import seconds
from leaseproof_model.semantics.concrete import Concrete
from leaseproof_proofs.reports.timeline import length_text
from leaseproof_proofs.trace import Longest, Trace

LEFT, RIGHT, LANE = 100, 860, 46
_THINNEST = 5
_MARK_WIDTH = 30
_TAIL = 0.08


class Mark(NamedTuple):
    x: float
    label: str


class Lane(NamedTuple):
    name: str
    y: int
    work: list[tuple[float, float]]
    marks: list[Mark]


class Swimlanes(NamedTuple):
    lanes: list[Lane]
    height: int
    broken: tuple[float, float]
    broken_label: str
    ticks: list[Mark]


def swimlanes(model: Model, trace: Trace, longest: Longest | None) -> Swimlanes:
    concrete, broken_ms = Concrete(model), float(trace.violated_at_ms)
    tail_ms = max(broken_ms * _TAIL, 1)
    # A long violation is cut short, so that the steps that lead to it stay readable.
    lasts_ms = (
        tail_ms if trace.lasts_ms is None else min(float(trace.lasts_ms), max(broken_ms / 2, 1))
    )
    end_ms = broken_ms + max(lasts_ms, tail_ms)

    def x(ms: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * ms / end_ms, 1)

    def stretch(from_ms: float, to_ms: float) -> tuple[float, float]:
        return x(from_ms), round(max(_THINNEST, x(to_ms) - x(from_ms)), 1)

    working = []
    for event in trace.events:
        concrete.look_at(event.state)
        working.append(model.workers())
    times = [*(float(event.at_ms) for event in trace.events), broken_ms + lasts_ms]
    actors = [*(event.actor for event in trace.events), *itertools.chain(*working)]
    lanes = []
    for row, name in enumerate(dict.fromkeys(actors)):
        runs = itertools.groupby(range(len(working)), key=lambda n, name=name: name in working[n])  # type: ignore[misc]
        spells = [list(steps) for is_working, steps in runs if is_working]
        work = [stretch(times[steps[0]], times[steps[-1] + 1]) for steps in spells]
        own = [(x(times[n]), n + 1) for n, event in enumerate(trace.events) if event.actor == name]
        lanes.append(Lane(name, 24 + LANE * row, work, _marks(own)))
    overlap = len(working[-1]) > 1 if working else False
    label = "overlap" if overlap else "the claim is false"
    label += f", at worst {length_text(longest)}" if longest else ""
    ticks = [Mark(x(ms), seconds(ms)) for ms in _round_times(end_ms)]
    return Swimlanes(
        lanes, 24 + LANE * len(lanes), stretch(broken_ms, broken_ms + lasts_ms), label, ticks
    )


def _marks(steps: list[tuple[float, int]]) -> list[Mark]:
    """Steps that are too close to tell apart share a mark."""
    groups: list[list[tuple[float, int]]] = []
    for step in steps:
        if groups and step[0] - groups[-1][0][0] < _MARK_WIDTH:
            groups[-1].append(step)
        else:
            groups.append([step])
    marks = []
    for group in groups:
        numbers = [str(number) for _, number in group]
        label = ",".join(numbers) if len(numbers) < 4 else f"{numbers[0]}…{numbers[-1]}"
        marks.append(Mark(group[0][0], label))
    return marks


def _round_times(end_ms: float) -> range:
    steps = (factor * 10**power for power in itertools.count() for factor in (1, 2, 5))
    return range(0, int(end_ms) + 1, next(step for step in steps if end_ms / step <= 8))
