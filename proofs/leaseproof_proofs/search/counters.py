"""Finds the tokens that act as counters, below which the order of other tokens cannot matter.

Counters are set only from counters, so the lowest of them never falls. If every other token is
only copied, and compared only with a counter or with 0, then all values between 0 and the lowest
counter behave alike for ever, and the search gives them one rank.
"""

from collections.abc import Sequence

from leaseproof_model.semantics.layout import Layout
from leaseproof_model.semantics.terms import Linear
from leaseproof_proofs.search.constraints import Move, token_source


def counters(layout: Layout, moves: Sequence[Move], tokens: Sequence[int | None]) -> set[int]:
    """None are given unless the model keeps to that."""
    found = {slot for slot in tokens if slot is not None}
    assignments = {
        (slot, *token_source(layout, value))
        for move in moves
        for slot, value in move.updates.items()
        if slot in found and isinstance(value, Linear)
    }
    # One that is never set would hold the lowest counter at 0.
    found &= {slot for slot, _, _ in assignments}
    while unfit := {slot for slot, source, _ in assignments if source not in found} & found:
        found -= unfit
    tests = {test for move in moves for test in move.token_tests}
    raised = {source for _, source, is_raised in assignments if is_raised}
    raised |= {test.left for test in tests if test.left_step}
    anchors = {None, *found}
    is_anchored = all(test.left in anchors or test.right in anchors for test in tests)
    return found if is_anchored and raised <= found else set()
