"""One search, with no symmetry reduction: python benchmarks/one_search.py NAME SIZE"""

import pkgutil
import sys
from fractions import Fraction
from pathlib import Path

from leaseproof_model import Model
from leaseproof_proofs.budget import Budget
from leaseproof_proofs.search.explore import search

_MODELS = {
    "fischer": ("fischer:Fischer", "exclusion"),
    "two-phase-commit": ("two_phase_commit:TwoPhaseCommit", "consistent"),
    "csma-cd": ("models.csma_cd:CsmaCd", "nobody_sends_on_a_free_bus"),
    "crossing": ("models.crossing:Crossing", "one_on_the_bridge"),
    "token-ring": ("models.token_ring:TokenRing", "one_sends_extra"),
    "bidding": ("models.bidding:Bidding", "exclusion"),
}


def _heartbeat(owners: int) -> tuple[Model, str]:
    """30/10/5 s with 250 ms of latency. Drift would need ticks of 1 ms, so there is none."""
    from leaseproof_model.protocols.assumptions import Assumptions
    from leaseproof_model.protocols.heartbeat.claims import HeartbeatDesign

    assume = Assumptions(1000, 2000, Fraction(0), store_latency=250, store_outage=5000)
    claim = HeartbeatDesign(assume, 30_000, 10_000, 5000, 1000, 2500, "sent").claims()[0]
    return claim.model(owners), claim.invariant


def model_of(name: str, size: int) -> tuple[Model, str]:
    """With the name of its invariant."""
    if name == "heartbeat":
        return _heartbeat(size)
    sys.path.append(str(Path(__file__).parent.parent / "examples"))
    kind, invariant = _MODELS[name]
    return pkgutil.resolve_name(kind)(size), invariant


if __name__ == "__main__":
    print(search(*model_of(sys.argv[1], int(sys.argv[2])), budget=Budget(symmetry=False)).summary())
