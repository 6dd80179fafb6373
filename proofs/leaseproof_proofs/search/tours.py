"""Runs of a model that, between them, take every branch of every action that can be taken."""

import itertools
from typing import NamedTuple

import networkx as nx

from leaseproof_model import Model
from leaseproof_model.concrete import Concrete
from leaseproof_model.tracing import Rule
from leaseproof_proofs.budget import Budget
from leaseproof_proofs.search.counterexample import earliest_run
from leaseproof_proofs.search.explore import encode
from leaseproof_proofs.search.graph import ZoneGraph
from leaseproof_proofs.trace import Event


class Tours(NamedTuple):
    runs: list[tuple[Event, ...]]
    branches: int
    """A branch is one way through an action's code, for one choice of members."""


def tours(model: Model) -> Tours:
    concrete = Concrete(model)
    encoding = encode(concrete.layout)
    zones = ZoneGraph(encoding)
    if cut_short := zones.explore(Budget()):
        raise RuntimeError(cut_short)
    # The part of the state graph that leads to each branch, which is an edge to a leaf of its own.
    graph, leaves = nx.DiGraph(), {}
    for move, origin in enumerate(encoding.origins):
        node = zones.enabled_at(move)
        if node is None or not isinstance(origin, Rule) or id(origin) in leaves:
            continue
        leaves[id(origin)] = leaf = f"after move {move}"
        graph.add_edge(node, leaf, move=move)
        while node and not graph.in_degree(node):
            parent, move = zones.parent(node)
            graph.add_edge(parent, node, move=move)
            node = parent
    paths = nx.single_source_shortest_path(graph, 0)
    runs, covered = [], set[int]()
    for branch, leaf in sorted(leaves.items(), key=lambda each: -len(paths[each[1]])):
        if branch not in covered:  # longest first, since it covers others on its way
            moves = [graph.edges[edge]["move"] for edge in itertools.pairwise(paths[leaf])]
            covered.update(id(encoding.origins[move]) for move in moves)
            runs.append(earliest_run(encoding, concrete, encoding.steps(moves)))
    return Tours(runs, len(leaves))
