"""Measures how long each violation can last. No verdict depends on that."""

from dataclasses import replace

from leaseproof_proofs.budget import Budget
from leaseproof_proofs.search.templates import Flatten
from leaseproof_proofs.verify.judging import Finding
lazy from leaseproof_proofs.search.duration import longest_violation

# A violation is often found in a small corner of a model, but measuring it takes the whole.
_MOST_SECONDS = 5
_MOST_STATES = 300_000


def measured(finding: Finding, budget: Budget, flatten: Flatten) -> Finding:
    trace, claim = finding.search.counterexample, finding.claim
    if not (trace and (known := finding.longest)) or known.is_exact:
        return finding
    states = min(budget.states, max(_MOST_STATES, finding.search.stored))
    share = replace(budget.share(min(_MOST_SECONDS, budget.seconds_left() / 2)), states=states)
    longest = longest_violation(claim.model(finding.owners), claim.invariant, share, flatten)
    trace = replace(trace, longest=max(known, longest))
    return replace(finding, search=replace(finding.search, counterexample=trace))
