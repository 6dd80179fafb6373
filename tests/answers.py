"""For tests of verdicts, which must fail on "unknown": it has no counterexample and no proof."""

import hypothesis


def decided(result):
    assert not result.cut_short, result.cut_short
    return result


def if_decided(result):
    """Discards a generated model that is too large. Hypothesis fails if it can keep none."""
    hypothesis.assume(not result.cut_short)
    return result


def is_refuted(proof):
    statuses = {outcome.status for outcome in proof.outcomes}
    assert "unknown" not in statuses
    return "failed" in statuses
