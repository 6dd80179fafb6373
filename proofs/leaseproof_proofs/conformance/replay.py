"""Drives the real runtime along a counterexample, and sees whether it shows the same violation."""

import contextlib

from leaseproof_model import Claim
from leaseproof_proofs.conformance.scratch import scratch
from leaseproof_proofs.conformance.simulation.world import MismatchError
from leaseproof_proofs.sources.designs import Design, has_runtime
from leaseproof_proofs.trace import Trace
from leaseproof_proofs.verify.judging import NO_RUNTIME


def replays(design: Design, claim: Claim, owners: int, trace: Trace) -> bool:
    return departure(design, claim, owners, trace) is None


def departure(design: Design, claim: Claim, owners: int, trace: Trace) -> str | None:
    """Why the real runtime did not show it; None if it did."""
    if not has_runtime(design, claim):
        return NO_RUNTIME
    with scratch() as place:
        binding = place.bind(design, claim.model(owners), exact=False)
        with contextlib.closing(binding.world):
            try:
                binding.follow(trace.events)
                binding.wait_until(float(trace.violated_at_ms))
                binding.require(binding.shows(claim.invariant), "the claim is still true")
            except MismatchError as error:
                return str(error)
    return None
