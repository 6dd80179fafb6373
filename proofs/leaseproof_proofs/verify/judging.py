"""Judges a claim by exhaustive search and by proof, and requires the two to agree."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from leaseproof_model import Claim, Design, Inequality
from leaseproof_proofs.budget import Budget
from leaseproof_proofs.search.templates import Flatten, traced
from leaseproof_proofs.smt.outcomes import Proof
from leaseproof_proofs.trace import Longest
from leaseproof_proofs.verify.goals import ProvedAndViolatedError
lazy from leaseproof_proofs.search.explore import SearchResult, search

Verdict = Literal["proved", "holds", "violated", "unknown"]
Overall = Literal["safe", "violated", "unknown"]
NO_RUNTIME = "leaseproof has only a model of this system, and no code to run"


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
    progress: Proof | None = None
    """The attempt to show that time can pass, if no violation was found."""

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
            raise ProvedAndViolatedError(claim.id)
        if guesswork := claim.guesswork(violated=True):
            undecided = replace(result, counterexample=None, cut_short=guesswork)
            return Finding(design, claim, owners, "unknown", undecided, proof, guesswork)
        return Finding(design, claim, owners, "violated", result, proof)
    reason = claim.vacuous
    if not (reason or result.fired or result.cut_short):
        reason = "no action can ever happen"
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
    return Finding(design, claim, owners, verdict, result, proof, reason, progress=progress)


def overall(verdicts: Iterable[str]) -> Overall:
    found = set(verdicts)
    if "violated" in found:
        return "violated"
    return "safe" if found and found <= {"proved", "holds", "safe"} else "unknown"


def never_fired(findings: Sequence[Finding]) -> list[str]:
    """Actions that no search took. Only complete searches can tell."""
    if any(each.search.counterexample or each.search.cut_short for each in findings):
        return []
    fired = {(each.section, name) for each in findings for name in each.search.fired}
    idle = ((each.section, name) for each in findings for name in each.search.never_fired)
    return [".".join(action) for action in dict.fromkeys(idle) if action not in fired]


def flaws_of(design: Design) -> list[str]:
    return sorted(flaw.value for flaw in getattr(design, "flaws", ()))
