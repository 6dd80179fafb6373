"""Each theorem of a subject, and the verdict that proof alone supports."""

from collections.abc import Iterator
from typing import NamedTuple

from leaseproof_model import Claim
from leaseproof_proofs.smt.outcomes import Proof
from leaseproof_proofs.verify.checker import Checker
from leaseproof_proofs.verify.goals import theorem_covers
from leaseproof_proofs.verify.judging import Verdict
from leaseproof_proofs.verify.subject import Section, Subject
lazy from leaseproof_proofs.trace import Trace


class Attempt(NamedTuple):
    section: Section
    claim: Claim
    proof: Proof | None
    verdict: Verdict
    reason: str | None = None
    is_checked: bool = True
    """Whether `check` reports the claim too, with its assumptions and timeline."""
    trace: Trace | None = None
    """The violation of a claim that it does not."""


def attempts(subject: Subject, checker: Checker, *, judged: bool = True) -> Iterator[Attempt]:
    """Unless `judged`, the settings are only an example, and nothing is searched.

    Otherwise a claim is judged as by `check`: a theorem does not show that it says anything here.
    """

    def by_proof(section: Section, claim: Claim) -> Attempt:
        proof = checker.theorem(claim)
        is_proved = not proof.open and theorem_covers(claim)
        return Attempt(section, claim, proof, "proved" if is_proved else "unknown")

    theorems = [name for name, claim in subject.claims.items() if claim.theorem]
    if judged:
        # Nothing that allows an overlap may read "safe", with a theorem or without.
        exclusions = [name for each in subject.sections.values() for name in each.exclusions]
        for finding in checker.findings(subject, [*theorems, *exclusions]):
            claim, verdict = subject.claims[finding.claim.id], finding.verdict
            proof = checker.theorem(claim) if claim.theorem else None
            verdict = "unknown" if proof and verdict == "holds" else verdict
            yield Attempt(subject.section_of(claim.id), claim, proof, verdict, finding.reason)
    else:
        yield from (by_proof(subject.section_of(name), subject.claims[name]) for name in theorems)
    for section in subject.sections.values():
        for claim in section.further_theorems():
            attempt = by_proof(section, claim)._replace(is_checked=False)
            # No proof is not yet a violation: the search decides.
            is_open = judged and attempt.verdict != "proved"
            if is_open and (trace := checker.search(claim).counterexample):
                attempt = attempt._replace(verdict="violated", trace=trace)
            yield attempt
