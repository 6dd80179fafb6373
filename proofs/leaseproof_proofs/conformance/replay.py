"""Drives the real runtime along a counterexample, and sees whether it shows the same violation."""

from leaseproof_model import Claim
from leaseproof_model.semantics.concrete import Concrete
from leaseproof_proofs.binding.run import Coverage, running
from leaseproof_proofs.binding.story import MismatchError, as_timeline
from leaseproof_proofs.conformance.bindings import simulate
from leaseproof_proofs.conformance.scratch import scratch
from leaseproof_proofs.sources.designs import Design, has_runtime
from leaseproof_proofs.trace import Trace
from leaseproof_proofs.verify.judging import NO_RUNTIME


def replays(design: Design, claim: Claim, owners: int, trace: Trace) -> bool:
    return departure(design, claim, owners, trace) is None


def departure(design: Design, claim: Claim, owners: int, trace: Trace) -> str | None:
    """Why the real runtime did not show it; None if it did."""
    if not has_runtime(design, claim):
        return NO_RUNTIME
    model = claim.model(owners)
    with scratch() as place:
        concrete, real = Concrete(model), simulate(design, model, place.setting(trace.events))
        try:
            with running(concrete, lambda _: real.binding(), Coverage(), as_timeline) as run:
                run.follow(trace.events)
                run.wait(trace.violated_at_ms - run.now_ms)
                if not real.shows(claim.invariant):
                    run.fail("the claim is still true")
        except MismatchError as error:
            return str(error)
    return None
