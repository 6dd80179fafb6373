"""Turns a path of the zone graph into a timed run, and runs that on the model's own Python."""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

import networkx as nx

from leaseproof_model.semantics.concrete import Concrete, State
from leaseproof_model.semantics.layout import Call, Layout
from leaseproof_proofs.search.constraints import Move, clock_source
from leaseproof_proofs.search.tables import Encoding
from leaseproof_proofs.trace import Event, Instant, Longest, Trace


class UnconfirmedError(Exception):
    """The search's path is not a run of the model, or does not end in a violation."""


class _Gap(NamedTuple):
    """time[later] - time[earlier] is at most `most`, or below it if `strict`."""

    earlier: int
    later: int
    most: int
    strict: bool = False


def confirm(
    encoding: Encoding, path: Sequence[tuple[Call, Move]], violation: Move, invariant: str
) -> Trace:
    # The violation comes twice: where it begins, and where it ends.
    moves = [*(move for _, move in path), violation, violation]
    times, lasts_ms = _schedule(encoding, moves, len(path) + 1, stretch=True)
    model = Concrete(encoding.layout.model)
    events, state = _run(model, path, times)
    if all(model.answers(state, invariant)):
        raise UnconfirmedError(f"{invariant} holds at the end of the run")
    longest = Longest(math.inf, True) if lasts_ms is None else Longest(math.floor(lasts_ms), False)
    return Trace(events, times[-1], lasts_ms, longest)


def earliest_run(
    encoding: Encoding, model: Concrete, path: Sequence[tuple[Call, Move]]
) -> tuple[Event, ...]:
    times, _ = _schedule(encoding, [move for _, move in path], len(path))
    return _run(model, path, times)[0]


def latest_run(
    encoding: Encoding, model: Concrete, path: Sequence[tuple[Call, Move]]
) -> tuple[Event, ...] | None:
    """None if whole milliseconds do not fit. No wait need outlast the largest timing."""
    graph, longest_ms = nx.DiGraph(), encoding.largest_constant() + 1
    for earlier, later, most, strict in _gaps(encoding, [move for _, move in path]):
        _bound(graph, earlier, later, most - strict)
    for point in range(len(path)):
        _bound(graph, point, point + 1, longest_ms)
    if nx.negative_edge_cycle(graph):
        return None
    latest = nx.single_source_bellman_ford_path_length(graph, 0)
    return _run(model, path, [latest[point] for point in range(len(path) + 1)])[0]


def is_bounded(encoding: Encoding, moves: Sequence[Move], start: int) -> bool:
    """Whether there is a limit to the time from the move numbered `start`, from 1, to the last."""
    graph = nx.DiGraph((gap.earlier, gap.later) for gap in _gaps(encoding, moves))
    return bool(nx.has_path(graph, start, len(moves)))


def states_along(
    encoding: Encoding, moves: Sequence[Move]
) -> Iterator[tuple[Instant, dict[int, int], dict[int, Instant]]]:
    """At the start and after each move of the earliest run: the time, finite fields and clocks."""
    times, _ = _schedule(encoding, moves, len(moves))
    for now, (values, zeroed_at) in zip(times, _effects(encoding, moves), strict=True):
        yield now, values, {slot: now - times[point] for slot, point in zeroed_at.items()}


def _run(
    model: Concrete, path: Sequence[tuple[Call, Move]], times: Sequence[Instant]
) -> tuple[tuple[Event, ...], State]:
    """The steps, and the state at the last of the times."""
    state, now, events = model.initial, times[0], []
    for (call, move), at_ms in zip(path, times[1:], strict=False):
        state, now = _wait(model, state, at_ms - now), at_ms
        steps = [s for s in model.steps(state, call) if _agrees(model.layout, state, move, s.state)]
        if not steps:
            raise UnconfirmedError(f"{call!r} cannot happen at {at_ms} ms")
        events.append(Event.of(model.layout, call, at_ms, state, steps[0]))
        state = steps[0].state
    return tuple(events), _wait(model, state, times[-1] - now)


def _wait(model: Concrete, state: State, delay_ms: Instant) -> State:
    if not 0 <= delay_ms <= model.longest_delay(state):
        raise UnconfirmedError(f"{delay_ms} ms cannot pass")
    return model.delayed(state, delay_ms)  # type: ignore[arg-type]


def _agrees(layout: Layout, before: State, move: Move, after: State) -> bool:
    for number, slot in enumerate(layout.slots):
        if slot.kind == "clock":
            source = clock_source(layout, move.updates, number)
            expected = 0 if source is None else before[source]
        elif isinstance(index := move.updates.get(number), int):
            expected = slot.domain[index]
        elif slot.kind == "finite":
            expected = before[number]
        else:
            continue
        if after[number] != expected:
            return False
    return True


def _effects(
    encoding: Encoding, moves: Sequence[Move]
) -> Iterator[tuple[dict[int, int], dict[int, int]]]:
    """At the start and after each move: the finite fields, and the point where each clock was 0."""
    layout = encoding.layout
    values = {n: s.start for n, s in enumerate(layout.slots) if s.domain}
    zeroed_at = {slot: 0 for slot in encoding.clocks if slot is not None}
    yield values, zeroed_at
    for point, move in enumerate(moves, start=1):
        values = values | {n: index for n, index in move.updates.items() if isinstance(index, int)}
        sources = {slot: clock_source(layout, move.updates, slot) for slot in zeroed_at}
        zeroed_at = {x: point if y is None else zeroed_at[y] for x, y in sources.items()}
        yield values, zeroed_at


def _gaps(encoding: Encoding, moves: Sequence[Move]) -> Iterator[_Gap]:
    """Point 0 is the start and point n the nth move. One more point ends the wait after it."""
    for point, (values, zeroed_at) in enumerate(_effects(encoding, moves), start=1):
        yield _Gap(point, point - 1, 0)
        for limit in encoding.limits:
            if all(values[slot] in allowed for slot, allowed in limit.guard.tests):
                yield _Gap(zeroed_at[limit.slot], point, limit.bound.constant)
        for test in moves[point - 1].clock_tests if point <= len(moves) else ():
            if test.upper:
                yield _Gap(zeroed_at[test.slot], point, test.constant, test.strict)
            else:
                yield _Gap(point, zeroed_at[test.slot], -test.constant, test.strict)


def _schedule(
    encoding: Encoding, moves: Sequence[Move], violation: int, *, stretch: bool = False
) -> tuple[list[Instant], Instant | None]:
    """The earliest times, in whole ms if that can be. If `stretch`, the violation lasts longest."""
    for parts in (1, violation + 3):
        graph = nx.DiGraph()
        for earlier, later, most, strict in _gaps(encoding, moves):
            _bound(graph, earlier, later, most * parts - strict)
        if nx.negative_edge_cycle(graph):
            continue
        lasts = nx.single_source_bellman_ford_path_length(graph, violation).get(violation + 1)
        if stretch and lasts is not None:
            _bound(graph, violation + 1, violation, -lasts)
        back = nx.single_source_bellman_ford_path_length(graph.reverse(copy=False), 0)
        times = [_instant(-back[point], parts) for point in range(violation + 1)]
        return times, None if lasts is None else _instant(lasts, parts)
    raise UnconfirmedError("no times fit the path")


def _bound(graph: nx.DiGraph, earlier: int, later: int, most: int) -> None:
    known = graph.get_edge_data(earlier, later, {"weight": most})["weight"]
    graph.add_edge(earlier, later, weight=min(known, most))


def _instant(count: int, parts: int) -> Instant:
    return count // parts if count % parts == 0 else Fraction(count, parts)
