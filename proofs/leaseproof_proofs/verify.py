"""Judges a claim by exhaustive search and by proof, and requires the two to agree."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from leaseproof_model import Claim, Inequality
from leaseproof_proofs.budget import Budget
from leaseproof_proofs.search.explore import SearchResult, search
from leaseproof_proofs.smt.prover import Proof, prove
from leaseproof_proofs.trace import Trace

Verdict = Literal["proved", "holds", "violated", "unknown"]
Overall = Literal["safe", "violated", "unknown"]
Replay = Callable[[Claim, int, Trace], bool]


class DisagreementError(Exception):
    """A theorem has failed, or the search has broken one: leaseproof itself is wrong."""


@dataclass(frozen=True)
class Finding:
    claim: Claim
    owners: int
    verdict: Verdict
    search: SearchResult
    proof: Proof | None = None
    """The attempt at the claim's theorem, if its premises cover these timings."""
    reason: str | None = None
    """Why the verdict is unknown."""
    replayed: bool | None = None

    @property
    def broken(self) -> list[Inequality]:
        conditions = self.claim.conditions if self.verdict == "violated" else ()
        return [condition for condition in conditions if condition.slack_ms < 0]

    @property
    def slack_ms(self) -> float | None:
        """How many ms are to spare or, if negative, lacking. None where timing does not decide."""
        if self.verdict == "violated":
            return min((condition.slack_ms for condition in self.broken), default=None)
        if self.verdict == "unknown":
            return None
        if self.claim.close_call:
            return self.search.slack_ms
        slack_ms = min((condition.slack_ms for condition in self.claim.conditions), default=-1)
        return slack_ms if slack_ms >= 0 else None


def prove_theorem(claim: Claim, budget: Budget) -> Proof:
    theorem = claim.theorem
    assert theorem
    proof = prove(theorem.model, [claim.invariant, *theorem.lemmas], theorem.premises, budget)
    for outcome in proof.outcomes:
        if outcome.status == "failed" and theorem.expected:
            raise DisagreementError(f"the proof of {claim.id} fails at: {outcome.name}")
    return proof


def _prove_progress(claim: Claim, budget: Budget) -> Proof:
    return prove(claim.model, claim.progress_lemmas, budget=budget)


def theorem_covers(claim: Claim) -> bool:
    if claim.theorem is None:
        return False
    conditions, facts = claim.theorem.premises_here
    return all(premise.slack_ms >= 0 for premise in (*conditions, *facts))


def verify(claim: Claim, owners: int, budget: Budget, replay: Replay) -> Finding:
    proof = prove_theorem(claim, budget) if theorem_covers(claim) else None
    proved = proof is not None and not proof.open
    result = search(
        claim.model(owners),
        claim.invariant,
        witnesses=claim.witnesses,
        close_call=claim.close_call,
        budget=budget,
    )
    if result.counterexample:
        if proved:
            raise DisagreementError(f"{claim.id} is both proved and violated")
        replayed = replay(claim, owners, result.counterexample)
        return Finding(claim, owners, "violated", result, proof, replayed=replayed)
    reason = result.cut_short or claim.vacuous
    if not reason and result.unreachable:
        reason = f"it says nothing here, since {', '.join(result.unreachable)} is unreachable"
    # A model in which time can stop would satisfy any claim.
    if not reason and not proved and (stuck := _prove_progress(claim, budget).open):
        reason = f"it was not shown that {stuck[0].name}"
    verdict: Verdict = "unknown" if reason else "proved" if proved else "holds"
    return Finding(claim, owners, verdict, result, proof, reason)


def overall(verdicts: Iterable[str]) -> Overall:
    found = set(verdicts)
    if "violated" in found:
        return "violated"
    return "safe" if found and found <= {"proved", "holds"} else "unknown"


def never_fired(findings: Sequence[Finding]) -> list[str]:
    """Actions that no search took. Only complete searches can tell."""
    if any(each.search.counterexample or each.search.cut_short for each in findings):
        return []
    fired = {name for finding in findings for name in finding.search.fired}
    idle = (name for finding in findings for name in finding.search.never_fired)
    return [name for name in dict.fromkeys(idle) if name not in fired]
