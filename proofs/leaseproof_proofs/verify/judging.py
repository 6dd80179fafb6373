"""Judges a claim by exhaustive search and by proof, and requires the two to agree."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from leaseproof_model import Claim, Design, Inequality
from leaseproof_proofs.budget import Budget
from leaseproof_proofs.search.templates import Flatten, fingerprint, traced
from leaseproof_proofs.smt.outcomes import Proof
from leaseproof_proofs.trace import Longest
lazy from leaseproof_proofs.conformance.replay import replays
lazy from leaseproof_proofs.search.explore import SearchResult, search
lazy from leaseproof_proofs.smt.prover import prove
lazy from leaseproof_proofs.sources.designs import has_runtime

Verdict = Literal["proved", "holds", "violated", "unknown"]
Overall = Literal["safe", "violated", "unknown"]
NO_RUNTIME = "leaseproof has only a model of this system, and no code to run"


class DisagreementError(Exception):
    """A theorem has failed, or the search has broken one: leaseproof itself is wrong."""


@dataclass(frozen=True)
class Finding:
    design: Design
    claim: Claim
    owners: int
    verdict: Verdict
    search: SearchResult
    proof: Proof | None = None
    """The attempt at the claim's theorem, if its premises cover these timings."""
    reason: str | None = None
    """Why the verdict is unknown."""
    replayed: bool | None = None
    """None if there is no violation, or no runtime of ours to replay it on."""

    @property
    def section(self) -> str:
        return self.claim.id.partition(".")[0]

    @property
    def broken(self) -> list[Inequality]:
        conditions = self.claim.conditions if self.verdict == "violated" else ()
        if self.claim.beyond_timing:
            return []
        return [condition for condition in conditions if condition.slack_ms < 0]

    @property
    def longest(self) -> Longest | None:
        """How long its violation can last, if the model can tell."""
        trace = self.search.counterexample
        return trace.longest if trace and self.claim.has_duration else None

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
    claims = [theorem.invariant or claim.invariant, *theorem.lemmas]
    proof = prove(theorem.model, claims, theorem.premises, budget, as_built=claim.as_built)
    for outcome in proof.outcomes:
        if outcome.status == "failed" and theorem.expected:
            raise DisagreementError(f"the proof of {claim.id} fails at: {outcome.name}")
    return proof


def _prove_progress(claim: Claim, budget: Budget) -> Proof:
    return prove(claim.model, claim.progress_lemmas, budget=budget, as_built=claim.as_built)


def theorem_covers(claim: Claim) -> bool:
    if claim.theorem is None:
        return False
    conditions, facts = claim.theorem.premises_here
    return all(premise.slack_ms >= 0 for premise in (*conditions, *facts))


def verify(design: Design, claim: Claim, owners: int, budget: Budget) -> Finding:
    result = search_claim(claim, owners, budget)
    return judge(design, claim, owners, result, *proofs_of(claim, budget))


def search_claim(
    claim: Claim, owners: int, budget: Budget, flatten: Flatten = traced
) -> SearchResult:
    return search(
        claim.model(owners),
        claim.invariant,
        witnesses=claim.witnesses,
        close_call=claim.close_call,
        budget=budget,
        flatten=flatten,
    )


def proofs_of(
    claim: Claim, budget: Budget, known: dict[Hashable, Proof] | None = None
) -> tuple[Proof | None, Proof]:
    """The attempt at its theorem, and whatever shows that time can pass."""
    theorem = None
    if theorem_covers(claim):
        theorem = (known or {}).get(theorem_key(claim)) or prove_theorem(claim, budget)
        if known is not None:
            known[theorem_key(claim)] = theorem
    return theorem, theorem if theorem and not theorem.open else _prove_progress(claim, budget)


def theorem_key(claim: Claim) -> Hashable:
    """A theorem does not depend on the numbers, so many files share one."""
    theorem = claim.theorem
    assert theorem
    goals = theorem.invariant or claim.invariant, *theorem.lemmas
    return fingerprint(theorem.model(1)), goals, repr(theorem.premises)


def judge(
    design: Design,
    claim: Claim,
    owners: int,
    result: SearchResult,
    proof: Proof | None,
    progress: Proof,
) -> Finding:
    proved = proof is not None and not proof.open
    if result.counterexample:
        if proved:
            raise DisagreementError(f"{claim.id} is both proved and violated")
        if guesswork := claim.guesswork(violated=True):
            undecided = replace(result, counterexample=None, cut_short=guesswork)
            return Finding(design, claim, owners, "unknown", undecided, proof, guesswork)
        replayed = None
        if has_runtime(design, claim):
            replayed = replays(design, claim, owners, result.counterexample)
        return Finding(design, claim, owners, "violated", result, proof, replayed=replayed)
    reason = claim.vacuous
    # A theorem covers every run, and leaves the search only to show that the claim says something.
    if result.cut_short and not (proved and result.fired and not result.unseen):
        missing = ", ".join(result.unseen) or "any action"
        note = f"; the theorem is proved, but no run was seen to reach {missing}"
        reason = result.cut_short + note * proved
    if not reason and result.unreachable:
        reason = f"it says nothing here, since {', '.join(result.unreachable)} is unreachable"
    # A model in which time can stop would satisfy any claim.
    if not reason and progress.open:
        reason = f"it was not shown that {progress.open[0].name}"
    reason = reason or claim.guesswork(violated=False)
    verdict: Verdict = "unknown" if reason else "proved" if proved else "holds"
    return Finding(design, claim, owners, verdict, result, proof, reason)


def overall(verdicts: Iterable[str]) -> Overall:
    found = set(verdicts)
    if "violated" in found:
        return "violated"
    return "safe" if found and found <= {"proved", "holds"} else "unknown"


def never_fired(findings: Sequence[Finding]) -> list[str]:
    """Actions that no search took. Only complete searches can tell."""
    if any(each.search.counterexample or each.search.cut_short for each in findings):
        return []
    fired = {(each.section, name) for each in findings for name in each.search.fired}
    idle = ((each.section, name) for each in findings for name in each.search.never_fired)
    return [".".join(action) for action in dict.fromkeys(idle) if action not in fired]


def flaws_of(design: Design) -> list[str]:
    return sorted(flaw.value for flaw in getattr(design, "flaws", ()))
