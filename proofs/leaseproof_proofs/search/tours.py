"""Runs of a model that, between them, take every branch of every action that can be taken.

A branch says only what the model looks at, and a faulty runtime may look at more. So further runs
take the branches as late as they can be taken, and with each value of each finite field.
"""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from leaseproof_model import Model, Record
from leaseproof_model.semantics.concrete import Concrete
from leaseproof_model.semantics.tracing import Rule
from leaseproof_proofs.budget import Budget
from leaseproof_proofs.search.counterexample import UnconfirmedError, earliest_run, latest_run
from leaseproof_proofs.search.explore import encode
from leaseproof_proofs.search.graph import ZoneGraph
from leaseproof_proofs.search.tables import Encoding
from leaseproof_proofs.trace import Event

_TRIES_A_PAIR = 3

Run = tuple[Event, ...]
Goal = tuple[int, int | None]
"""A branch, and the field value that it is to be taken with, if that matters."""


class Tours(NamedTuple):
    runs: list[Run]
    branches: int
    """A branch is one way through an action's code, for one choice of members."""
    variations: list[Run]
    """The same branches at other times, and in other situations."""


class _Edge(NamedTuple):
    node: int
    move: int


def tours(model: Model) -> Tours:
    concrete = Concrete(model)
    encoding = encode(concrete.layout)
    zones = ZoneGraph(encoding)
    if cut_short := zones.explore(Budget()):
        raise RuntimeError(cut_short)
    planner = _Planner(encoding, zones)
    branches = planner.branches()
    paths = planner.cover(branches)
    leading = (encoding.steps(path) for path in paths if planner.leads(path[-1]))
    late = (latest_run(encoding, concrete, path) for path in leading)
    situations = planner.cover(planner.off_the_tree(concrete, planner.situations()))
    runs, others = (
        [earliest_run(encoding, concrete, encoding.steps(path)) for path in each]
        for each in (paths, situations)
    )
    return Tours(runs, len(branches), [*filter(None, late), *others])


class _Planner:
    def __init__(self, encoding: Encoding, zones: ZoneGraph) -> None:
        self._encoding = encoding
        self._zones = zones
        self._parents, self._moves, self._states = zones.tree()
        packing = encoding.packing
        self._columns = [(n, value) for n, size in packing.sizes.items() for value in range(size)]
        # For each node, a flag for each value of each finite field.
        self._values = np.array([packing.values(self._states, n) == v for n, v in self._columns]).T
        numbers: dict[int, int] = {}
        self._branch = [numbers.setdefault(id(each), len(numbers)) for each in encoding.origins]
        self._covered: set[Goal] = set()

    def leads(self, move: int) -> bool:
        """Members of a family are alike, so the first one stands for all."""
        rule, families = self._encoding.origins[move], self._encoding.layout.families.values()
        if not isinstance(rule, Rule):
            return False
        return not rule.call.members or any(rule.call.members[0] is each[0] for each in families)

    def branches(self) -> dict[Goal, _Edge]:
        goals: dict[Goal, _Edge] = {}
        for move, origin in enumerate(self._encoding.origins):
            if isinstance(origin, Rule) and (node := self._zones.enabled_at(move)) is not None:
                goals.setdefault((self._branch[move], None), _Edge(node, move))
        return goals

    def situations(self) -> dict[Goal, _Edge]:
        """Those on the search's own edges: it keeps none that leads to a zone it has seen."""
        leading = np.array([self.leads(move) for move in range(len(self._branch))])
        nodes = np.flatnonzero(leading[self._moves[1:]]) + 1
        parents, moves = self._parents[nodes], self._moves[nodes]
        branches, goals = np.array(self._branch)[moves], dict[Goal, _Edge]()
        for value in np.flatnonzero(self._values.any(axis=0)).tolist():
            edges = np.flatnonzero(self._values[parents, value])
            for edge in edges[np.unique(branches[edges], return_index=True)[1]]:
                goals[int(branches[edge]), value] = _Edge(int(parents[edge]), int(moves[edge]))
        return goals

    def off_the_tree(self, concrete: Concrete, goals: dict[Goal, _Edge]) -> dict[Goal, _Edge]:
        """Adds pairs whose step leads to a zone that the search had seen, as an idle one does.

        Only for the fields that a step is most likely to misread: its own member's, and those
        that name a member, such as the holder.
        """
        encoding, goals = self._encoding, dict(goals)
        values = functools.cache(lambda members: list(self._values_near(members)))
        for number, (move, rule) in enumerate(zip(encoding.moves, encoding.origins, strict=True)):
            reached = self._zones.enabled_at(number) is not None
            if not (isinstance(rule, Rule) and reached and self.leads(number)):
                continue
            passing = np.flatnonzero(encoding.packing.passes(self._states[1:], move.tests)) + 1
            for value in values(rule.call.members):
                nodes = passing[self._values[passing, value]]
                for node in nodes[:_TRIES_A_PAIR].tolist():
                    goal, edge = (self._branch[number], value), _Edge(node, number)
                    if goal not in goals and self._is_possible(concrete, edge):
                        goals[goal] = edge
        return goals

    def _values_near(self, members: Sequence[Record]) -> Iterator[int]:
        layout = self._encoding.layout
        for number, slot in enumerate(layout.slots):
            for index, value in enumerate(slot.domain):
                if isinstance(value, Record) or slot.record in members:
                    yield self._columns.index((number, index))

    def _is_possible(self, concrete: Concrete, edge: _Edge) -> bool:
        path = self._encoding.steps(self._zones.run_through(*edge))
        try:
            earliest_run(self._encoding, concrete, path)
        except UnconfirmedError:  # its clocks or tokens do not allow it there
            return False
        return True

    def cover(self, goals: dict[Goal, _Edge]) -> list[list[int]]:
        """The moves of runs that reach whichever of `goals` no earlier run has reached."""
        paths, runs = {goal: self._path_to(edge) for goal, edge in goals.items()}, []
        for goal, path in sorted(paths.items(), key=lambda each: -len(each[1])):
            if goal not in self._covered:  # longest first, since it covers others on its way
                runs.append([edge.move for edge in path])
                self._covered.update(self._goals_along(path))
        return runs

    def _path_to(self, last: _Edge) -> list[_Edge]:
        path = [last]
        while node := path[-1].node:
            path.append(_Edge(*self._zones.parent(node)))
        return path[::-1]

    def _goals_along(self, path: Sequence[_Edge]) -> Iterator[Goal]:
        for node, move in path:
            for value in (None, *np.flatnonzero(self._values[node]).tolist()):
                yield self._branch[move], value
