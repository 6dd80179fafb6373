"""What has to be proved for a claim: its theorem, or else that time can pass."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from leaseproof_model import Claim, Model, Premises
from leaseproof_proofs.budget import Budget
from leaseproof_proofs.search.templates import fingerprint
from leaseproof_proofs.smt.outcomes import Proof
lazy from leaseproof_proofs.smt.prover import prove


class DisagreementError(Exception):
    """Two ways of judging a claim contradict each other, so neither can be believed."""


class ProvedAndViolatedError(DisagreementError):
    def __str__(self) -> str:
        return f"{self.args[0]} is both proved and violated"


class Goal(NamedTuple):
    build: Callable[[int], Model]
    claims: Sequence[str]
    premises: Premises | None
    as_built: bool

    def attempt(self, budget: Budget) -> Proof:
        return prove(self.build, self.claims, self.premises, budget, as_built=self.as_built)


def theorem_covers(claim: Claim) -> bool:
    if claim.theorem is None:
        return False
    conditions, facts = claim.theorem.premises_here
    return all(premise.slack_ms >= 0 for premise in (*conditions, *facts))


def theorem_goal(claim: Claim) -> Goal:
    theorem = claim.theorem
    assert theorem
    claims = theorem.invariant or claim.invariant, *theorem.lemmas
    return Goal(theorem.model, claims, theorem.premises, claim.as_built)


def theorem_key(claim: Claim) -> Hashable:
    """A theorem does not depend on the numbers, so many files share one."""
    goal = theorem_goal(claim)
    return claim.built_from or fingerprint(goal.build(1)), goal.claims, repr(goal.premises)


def smaller_goals(claim: Claim, cut_off: int) -> dict[int, Goal]:
    """The cut-off speaks for larger families, so each smaller one gets a proof of its own."""
    goal, fewest = theorem_goal(claim), claim.theorem and claim.theorem.fewest_members

    def for_exactly(size: int) -> Goal:
        return goal._replace(build=lambda _: goal.build(size), as_built=True)

    return {size: for_exactly(size) for size in range(fewest or cut_off, cut_off)}


def prove_theorem(claim: Claim, budget: Budget) -> Proof:
    proof = theorem_goal(claim).attempt(budget)
    for outcome in proof.outcomes:
        if outcome.status == "failed" and claim.theorem and claim.theorem.expected:
            raise DisagreementError(f"the proof of {claim.id} fails at: {outcome.name}")
    for goal in () if proof.open else smaller_goals(claim, proof.cut_off).values():
        if still_open := goal.attempt(budget).open:
            return Proof([*proof.outcomes, *still_open], proof.cut_off)
    return proof


def prove_progress(claim: Claim, budget: Budget) -> Proof:
    """That time can pass. A lemma may be wrong, so it leans only on those that are inductive."""
    lemmas, as_built = claim.progress_lemmas, claim.as_built or claim.owners is not None
    while True:
        proof = prove(claim.model, lemmas, None, budget, as_built=as_built)
        broken = {x.name.rpartition(" ")[2] for x in proof.open if not _is_of_time(x.name)}
        if broken.isdisjoint(lemmas):
            return proof
        lemmas = [name for name in lemmas if name not in broken]


def _is_of_time(obligation: str) -> bool:
    return obligation.startswith("time can pass") or obligation.endswith(" every deadline")
