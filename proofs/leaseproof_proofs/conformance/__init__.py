"""Runs the real runtime on virtual time, beside the model."""

lazy from leaseproof_model import Claim, Design
lazy from leaseproof_proofs.conformance.replay import replays
lazy from leaseproof_proofs.sources.designs import has_runtime
lazy from leaseproof_proofs.trace import Trace


def replayed(design: Design, claim: Claim, owners: int, trace: Trace) -> bool | None:
    """For a `Checker`. The simulation is loaded only for a design that has a runtime."""
    return replays(design, claim, owners, trace) if has_runtime(design, claim) else None
