"""Which proofs a claim rests on, each as its SMT-LIB scripts."""

from leaseproof_model import Claim
from leaseproof_proofs.budget import Budget
from leaseproof_proofs.export.smtlib import Script, to_smtlib
from leaseproof_proofs.smt.cutoff import cut_off
from leaseproof_proofs.verify.goals import (
    Goal,
    progress,
    smaller_goals,
    theorem_covers,
    theorem_goal,
)


def proofs_as_smtlib(claim: Claim, budget: Budget) -> dict[str, list[Script]]:
    """Its theorem, if it has one. Unless that covers these timings, also that time can pass."""

    def scripts(goal: Goal) -> list[Script]:
        return to_smtlib(goal.build, goal.claims, goal.premises, budget, as_built=goal.as_built)

    def still_open(proof: list[Script]) -> list[str]:
        return [each.name for each in proof if each.status != "discharged"]

    proofs = {"theorem": scripts(theorem_goal(claim))} if claim.theorem else {}
    if claim.theorem and claim.theorem.fewest_members:
        smaller = smaller_goals(claim, cut_off(claim.theorem.model)[0])
        proofs |= {f"theorem-for-{size}": scripts(goal) for size, goal in smaller.items()}
    if theorem_covers(claim) and not any(map(still_open, proofs.values())):
        return proofs
    return proofs | {"progress": progress(claim, scripts, still_open)}
