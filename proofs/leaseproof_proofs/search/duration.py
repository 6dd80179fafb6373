"""How long an invariant can stay false without a break, over all runs of a model.

The search measures with a stopwatch, up to a horizon. If no run gets there, the highest reading is
the answer. If one does, either it can be drawn out for ever, or the horizon is moved further away.
"""

import contextlib
import math
from collections.abc import Iterator

from leaseproof_model import Model, ModelError
from leaseproof_model.semantics import tracing
from leaseproof_model.semantics.layout import Layout
from leaseproof_proofs.budget import Budget, OutOfTime
from leaseproof_proofs.search.counterexample import is_bounded, states_along
from leaseproof_proofs.search.graph import ZoneGraph
from leaseproof_proofs.search.stopwatch import CHECKING, Stopwatch
from leaseproof_proofs.search.symmetry import Symmetry
from leaseproof_proofs.search.tables import Encoding
from leaseproof_proofs.search.templates import Flatten, traced
from leaseproof_proofs.search.token_gaps import fits_real_tokens, widest_gaps
from leaseproof_proofs.trace import Instant, Longest

_PAST_THE_HORIZON = 1
_GROWTH = 4


def longest_violation(
    model: Model, invariant: str, budget: Budget, flatten: Flatten = traced
) -> Longest:
    """The supremum or, if the search cannot finish, the most that it saw."""
    longest = Longest(0, is_exact=False)
    # A model that can be searched may still be too large with a stopwatch.
    with contextlib.suppress(OutOfTime, ModelError):
        with budget.enforced():
            layout = Layout(model)
            calls = layout.named(invariant)
            cases = dict.fromkeys(x for call in calls for x in tracing.cases(layout, call, False))
            stopwatch = Stopwatch(layout, flatten(layout), list(cases))
        for reading in _readings(stopwatch, budget):
            longest = max(longest, reading)
    return longest


def _readings(stopwatch: Stopwatch, budget: Budget) -> Iterator[Longest]:
    """Each is that of a real run, and only the last can be exact."""
    with budget.enforced():
        largest_ms = (encoding := stopwatch.encoding(0)).largest_constant()
    horizon_ms = 2 * largest_ms + 1
    for widest_gap in widest_gaps(encoding):
        while True:
            with budget.enforced():
                encoding = stopwatch.encoding(horizon_ms)
                symmetry = Symmetry.of(encoding) if budget.symmetry else None
            graph = ZoneGraph(encoding, symmetry, widest_gap)
            is_whole = graph.explore(budget) is None
            clock = encoding.clocks.index(stopwatch.elapsed)
            if not (highest := graph.highest(clock, stopwatch.during(CHECKING))):
                return
            run = graph.run_through(highest.node, _PAST_THE_HORIZON)
            if not fits_real_tokens(encoding, run):
                break
            is_past = highest.ms > horizon_ms
            yield Longest(min(highest.ms, horizon_ms), is_exact=is_whole and not is_past)
            if not is_past:
                return
            with budget.enforced():
                is_endless = _is_endless(stopwatch, encoding, run, largest_ms)
            if is_endless:
                yield Longest(math.inf, is_exact=True)
                return
            horizon_ms *= _GROWTH


def _is_endless(stopwatch: Stopwatch, encoding: Encoding, run: list[int], largest_ms: int) -> bool:
    """Whether the timed part of this run has a wait with no limit, or a loop that takes time.

    No guard tells apart two clocks that are above the largest timing, so they count as equal.
    """
    moves = [encoding.moves[number] for number in run]
    start = next(n for n, move in enumerate(moves, 1) if stopwatch.elapsed in move.updates)
    if not is_bounded(encoding, moves, start):
        return True
    first_seen: dict[object, tuple[int, Instant]] = {}
    for point, (at_ms, values, clocks) in enumerate(states_along(encoding, moves)):
        ages = (min(ms, largest_ms + 1) for x, ms in clocks.items() if x != stopwatch.elapsed)
        since, since_ms = first_seen.setdefault((*values.values(), *ages), (point, at_ms))
        if since >= start and at_ms > since_ms:
            # By then, any gap between tokens that the loop narrows has closed.
            tokens = encoding.packing.tokens
            rises = sum(bool(move.rank_steps) for move in moves[:since])
            loops = (rises + len(tokens) + 2) * len(tokens)
            return fits_real_tokens(encoding, run[:since] + run[since:point] * loops)
    return False
