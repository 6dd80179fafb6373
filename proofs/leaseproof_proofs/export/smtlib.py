"""Each proof obligation of a claim as an SMT-LIB script that stands alone."""

from typing import Literal, NamedTuple

from leaseproof_model import Claim
from leaseproof_proofs.budget import Budget, OutOfTime
from leaseproof_proofs.export.folder import MARK
from leaseproof_proofs.export.vocabulary import plain
from leaseproof_proofs.smt.outcomes import Outcome, Proof, Status
from leaseproof_proofs.verify.goals import (
    prove_progress,
    smaller_goals,
    theorem_covers,
    theorem_goal,
)

_HEADER = f"""; {MARK}
; A finite field is an index into its type's values, a token an integer, and a clock or timing a
; real. A primed name is the value after the step. The obligation itself is at the end.
; To check it: cvc5 FILE, or z3 FILE
(set-logic QF_LIRA)
"""


class Script(NamedTuple):
    name: str
    text: str
    met_if: Literal["sat", "unsat"]
    status: Status
    """What Z3 made of it."""


def proofs_as_smtlib(claim: Claim, budget: Budget) -> dict[str, list[Script]]:
    """Its theorem, if it has one. Unless that covers these timings, also that time can pass."""
    proofs = {}
    if claim.theorem:
        proofs["theorem"] = theorem_goal(claim).attempt(budget)
        for size, goal in smaller_goals(claim, proofs["theorem"].cut_off).items():
            proofs[f"theorem-for-{size}"] = goal.attempt(budget)
    if not theorem_covers(claim) or any(each.open for each in proofs.values()):
        proofs["progress"] = prove_progress(claim, budget)
    return {name: to_smtlib(proof) for name, proof in proofs.items()}


def to_smtlib(proof: Proof) -> list[Script]:
    """One script for each outcome, which asks what Z3 was asked."""
    if not proof.context:
        raise OutOfTime

    def script(outcome: Outcome, met_if: Literal["sat", "unsat"]) -> Script:
        title = f"; Obligation: {plain(outcome.name)}\n; It is met if the answer is {met_if}.\n"
        asserted = "".join(f"(assert {formula})\n" for formula in outcome.assertions)
        text = f"{_HEADER}{proof.context}\n{title}{asserted}(check-sat)\n"
        return Script(outcome.name, text, met_if, outcome.status)

    satisfiable, *others = proof.outcomes
    return [script(satisfiable, "sat"), *(script(each, "unsat") for each in others)]
