"""Searches every reachable state of a model for one that breaks an invariant."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from leaseproof_model import Model, ModelError
from leaseproof_model.semantics import tracing
from leaseproof_model.semantics.layout import Layout
from leaseproof_model.semantics.tracing import Rule
from leaseproof_proofs.budget import Budget, OutOfTime
from leaseproof_proofs.search.frame import HALT, WATCH
from leaseproof_proofs.search.graph import ZoneGraph
from leaseproof_proofs.search.packing import TooManyTokensError
from leaseproof_proofs.search.symmetry import Symmetry
from leaseproof_proofs.search.tables import Encoding, Probe
from leaseproof_proofs.search.templates import Flatten, traced
from leaseproof_proofs.search.token_gaps import fits_real_tokens, widest_gaps
from leaseproof_proofs.trace import Trace
lazy from leaseproof_proofs.search.counterexample import confirm

_GAPS_MATTER = (
    "the answer depends on how far apart tokens are, beyond what the search can keep: "
    "count with a finite field instead, or add lemmas for a proof"
)


@dataclass(frozen=True)
class SearchResult:
    stored: int
    visited: int
    counterexample: Trace | None = None
    cut_short: str | None = None
    """Why the search gives no answer."""
    unseen: tuple[str, ...] = ()
    """The witnesses that it had not reached when it was cut short."""
    fired: frozenset[str] = frozenset()
    never_fired: tuple[str, ...] = ()
    """This and the fields below are set only by a complete search."""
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
    budget = budget or Budget()
    try:
        with budget.enforced():
            layout = Layout(model)
            violations = _probes(layout, invariant, False, HALT)
            sightings = {name: _probes(layout, name, True, WATCH) for name in witnesses}
            close_calls = _probes(layout, close_call, True, WATCH)
            watched = [probe for each in sightings.values() for probe in each]
            encoding = encode(layout, [*violations, *watched, *close_calls], flatten)
            symmetry = Symmetry.of(encoding) if budget.symmetry else None
    except OutOfTime:
        why = f"the search ran out of its {budget.seconds:g} s, after 0 states, some code unread"
        return SearchResult(0, 0, cut_short=why, unseen=tuple(witnesses))
    except TooManyTokensError as error:
        return SearchResult(0, 0, cut_short=str(error), unseen=tuple(witnesses))

    for widest_gap in widest_gaps(encoding):
        graph = ZoneGraph(encoding, symmetry, widest_gap)
        result = _result(encoding, graph, graph.explore(budget), sightings, close_calls)
        if result.cut_short != _GAPS_MATTER:
            break
    return result


def _probes(layout: Layout, name: str | None, answer: bool, kind: int) -> list[Probe]:
    calls = layout.named(name) if name else []
    guards = (guard for call in calls for guard in tracing.cases(layout, call, answer))
    return [Probe(guard, kind, name or "") for guard in dict.fromkeys(guards)]


def _result(
    encoding: Encoding,
    graph: ZoneGraph,
    cut_short: str | None,
    sightings: Mapping[str, list[Probe]],
    close_calls: list[Probe],
) -> SearchResult:
    nodes = {m: n for m in range(len(encoding.moves)) if (n := graph.enabled_at(m)) is not None}
    reached = {move: encoding.origins[move] for move in nodes}
    probes = {move: origin for move, origin in reached.items() if isinstance(origin, Probe)}
    compares_tokens = any(move.token_tests for move in encoding.moves)

    def is_real(move: int) -> bool:
        return not compares_tokens or fits_real_tokens(
            encoding, graph.run_through(nodes[move], move)
        )

    halts = [move for move, probe in probes.items() if probe.kind == HALT]
    for move in filter(is_real, halts):
        *steps, last = graph.run_through(nodes[move], move)
        trace = confirm(encoding, encoding.steps(steps), encoding.moves[last], probes[move].name)
        return SearchResult(graph.stored, graph.visited, trace)
    fired = frozenset(origin.call.name for origin in reached.values() if isinstance(origin, Rule))
    seen = {name: [m for m in probes if probes[m] in each] for name, each in sightings.items()}
    unseen = tuple(name for name, moves in seen.items() if not any(map(is_real, moves)))
    if cut_short or halts or any(seen[name] for name in unseen):
        why = cut_short or _GAPS_MATTER
        return SearchResult(graph.stored, graph.visited, cut_short=why, fired=fired, unseen=unseen)
    if not reached:
        raise ModelError("the initial state has already missed a deadline")
    actions = dict.fromkeys(call.name for call in encoding.layout.calls("action"))
    return SearchResult(
        graph.stored,
        graph.visited,
        fired=fired,
        never_fired=tuple(name for name in actions if name not in fired),
        unreachable=unseen,
        slack_ms=min(_misses(encoding, graph, close_calls), default=None),
    )


def encode(layout: Layout, probes: Sequence[Probe] = (), flatten: Flatten = traced) -> Encoding:
    return Encoding(layout, *flatten(layout), probes)


def _misses(encoding: Encoding, graph: ZoneGraph, close_calls: list[Probe]) -> Iterator[float]:
    """For each case, by how many whole ms its limit could fall before it is reached."""
    for origin, move in zip(encoding.origins, encoding.moves, strict=True):
        if isinstance(origin, Probe) and origin in close_calls:
            limits = [test for test in move.clock_tests if not test.upper]
            if len(limits) != 1 or move.token_tests:
                raise ModelError("each case of a close call must be one clock reaching a limit")
            clock = encoding.clocks.index(limits[0].slot)
            if highest := graph.highest(clock, move.tests):
                value, attained, _ = highest
                yield limits[0].constant - value - (attained and not limits[0].strict)
