"""Searches every reachable state of a model for one that breaks an invariant."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from leaseproof_model import Model, ModelError, tracing
from leaseproof_model.layout import Layout
from leaseproof_model.tracing import Rule
from leaseproof_proofs.budget import Budget
from leaseproof_proofs.search.frame import HALT, WATCH
from leaseproof_proofs.search.graph import ZoneGraph
from leaseproof_proofs.search.symmetry import Symmetry
from leaseproof_proofs.search.tables import Encoding, Probe
from leaseproof_proofs.search.templates import Flatten, traced
from leaseproof_proofs.trace import Trace
lazy from leaseproof_proofs.search.counterexample import confirm


@dataclass(frozen=True)
class SearchResult:
    stored: int
    visited: int
    counterexample: Trace | None = None
    cut_short: str | None = None
    """Why the search gives no answer. The fields below are set only by a complete one."""
    fired: frozenset[str] = frozenset()
    never_fired: tuple[str, ...] = ()
    unreachable: tuple[str, ...] = ()
    slack_ms: float | None = None

    def summary(self) -> str:
        verdict = "violated" if self.counterexample else "holds"
        verdict = f"unknown ({self.cut_short})" if self.cut_short else verdict
        lines = [f"{verdict}: {self.visited} zones visited, {self.stored} stored"]
        lines += [f"never fires: {name}" for name in self.never_fired]
        lines += [f"unreachable: {name}" for name in self.unreachable]
        events = self.counterexample.events if self.counterexample else ()
        lines += [f"{float(e.at_ms):>10g} ms  {e.actor}: {e.outcome}" for e in events]
        return "\n".join(lines)


def search(
    model: Model,
    invariant: str | None = None,
    *,
    witnesses: Sequence[str] = (),
    close_call: str | None = None,
    budget: Budget | None = None,
    flatten: Flatten = traced,
) -> SearchResult:
    layout = Layout(model)

    def probes(name: str | None, answer: bool, kind: int) -> list[Probe]:
        calls = layout.named(name) if name else []
        guards = (guard for call in calls for guard in tracing.cases(layout, call, answer))
        return [Probe(guard, kind, name or "") for guard in dict.fromkeys(guards)]

    violations = probes(invariant, False, HALT)
    sightings = {name: probes(name, True, WATCH) for name in witnesses}
    close_calls = probes(close_call, True, WATCH)
    watched = [probe for each in sightings.values() for probe in each]
    encoding = encode(layout, [*violations, *watched, *close_calls], flatten)
    budget = budget or Budget()
    graph = ZoneGraph(encoding, Symmetry.of(encoding) if budget.symmetry else None)
    if cut_short := graph.explore(budget):
        return SearchResult(graph.stored, graph.visited, cut_short=cut_short)

    reached = []
    for move, origin in enumerate(encoding.origins):
        if (node := graph.enabled_at(move)) is not None:
            if invariant and isinstance(origin, Probe) and origin.kind == HALT:
                trace = _counterexample(encoding, graph.run_through(node, move), invariant)
                return SearchResult(graph.stored, graph.visited, trace)
            reached.append(origin)
    if not reached:
        raise ModelError("the initial state has already missed a deadline")
    fired = frozenset(origin.call.name for origin in reached if isinstance(origin, Rule))
    seen = {origin for origin in reached if isinstance(origin, Probe)}
    return SearchResult(
        graph.stored,
        graph.visited,
        fired=fired,
        never_fired=tuple(
            dict.fromkeys(call.name for call in layout.calls("action") if call.name not in fired)
        ),
        unreachable=tuple(name for name, each in sightings.items() if seen.isdisjoint(each)),
        slack_ms=min(_misses(encoding, graph, close_calls), default=None),
    )


def encode(layout: Layout, probes: Sequence[Probe] = (), flatten: Flatten = traced) -> Encoding:
    return Encoding(layout, *flatten(layout), probes)


def _counterexample(encoding: Encoding, run: list[int], invariant: str) -> Trace:
    return confirm(encoding, encoding.steps(run[:-1]), encoding.moves[run[-1]], invariant)


def _misses(encoding: Encoding, graph: ZoneGraph, close_calls: list[Probe]) -> Iterator[float]:
    """For each case, by how many whole ms its limit could fall before it is reached."""
    for origin, move in zip(encoding.origins, encoding.moves, strict=True):
        if isinstance(origin, Probe) and origin in close_calls:
            limits = [test for test in move.clock_tests if not test.upper]
            if len(limits) != 1 or move.token_tests:
                raise ModelError("each case of a close call must be one clock reaching a limit")
            clock = encoding.clocks.index(limits[0].slot)
            if highest := graph.highest(clock, move.tests):
                value, attained = highest
                yield limits[0].constant - value - (attained and not limits[0].strict)
