"""What `prove` prints."""

from collections.abc import Iterator, Sequence

from leaseproof_proofs.reports.findings import formula, with_numbers
from leaseproof_proofs.reports.lines import labelled, wrapped
from leaseproof_proofs.reports.timeline import timeline
from leaseproof_proofs.smt.outcomes import Proof
from leaseproof_proofs.verify.goals import theorem_covers
from leaseproof_proofs.verify.theorems import Attempt

_MOST_FAILURES_SHOWN = 3
_OBLIGATIONS = (
    "the assumptions can be met; the start, each action and waiting keep the claim, each lemma and "
    "every deadline; time can always pass"
)


def theorems_text(attempts: Sequence[Attempt], *, verbose: bool, judged: bool) -> Iterator[str]:
    for each in attempts:
        if each.proof:
            yield f"{each.claim.id}: theorem {'not proved' if each.proof.open else 'proved'}"
            yield from labelled(_statement(each, each.proof, judged))
            yield from _obligations(each, each.proof, verbose)
        else:
            yield f"{each.claim.id}: no theorem"
        if judged and each.verdict != "proved":
            yield from _conclusion(each)
        yield ""


def theorems_json(attempts: Sequence[Attempt], *, judged: bool) -> list[dict[str, object]]:
    return [_attempt_json(each, judged) for each in attempts]


def _attempt_json(attempt: Attempt, judged: bool) -> dict[str, object]:
    claim, proof = attempt.claim, attempt.proof
    outcomes = proof.outcomes if proof else ()
    conditions = claim.theorem.premises.conditions if claim.theorem else ()
    return {
        "id": claim.id,
        "verdict": attempt.verdict,
        "reason": attempt.reason,
        "theorem_proved": proof is not None and not proof.open,
        "conditions": [formula(each) for each in conditions],
        "covers_file": theorem_covers(claim) if judged else None,
        "cut_off": proof.cut_off if proof else None,
        "obligations": [{"name": x.name, "status": x.status, "detail": x.detail} for x in outcomes],
        "held_fixed": dict(attempt.section.held_fixed()),
    }


def _statement(attempt: Attempt, proof: Proof, judged: bool) -> Iterator[tuple[str, str]]:
    claim, theorem = attempt.claim, attempt.claim.theorem
    assert theorem
    yield "claim", claim.statement
    if durations := attempt.section.durations_covered():
        yield "for", f"runs of any length, {theorem.scope}, and {durations}"
    else:
        enough = f" ({proof.cut_off} would show a failing step)" * (not claim.as_built)
        yield "for", f"runs of any length, and {theorem.scope}{enough}"
    if fixed := attempt.section.held_fixed():
        yield "fixed", ", ".join(f"{name} = {text}" for name, text in fixed.items())
    for condition in theorem.premises_here.conditions:
        if not (condition.left or condition.right):
            yield "if", "a condition that no duration can meet at these settings"
            continue
        yield "if", formula(condition)
        if judged:
            yield "here", with_numbers(condition)
    if not (theorem.premises.conditions or durations):
        yield "if", "always: there is no condition on any timing"
    yield from () if attempt.is_checked else claim.notes
    yield "lemmas", ", ".join(theorem.lemmas) or "none"


def _obligations(attempt: Attempt, proof: Proof, verbose: bool) -> Iterator[str]:
    count = f"{len(proof.outcomes) - len(proof.open)} of {len(proof.outcomes)} obligations"
    hint = "" if verbose else " (--verbose names each)"
    yield from wrapped("proof", f"{count}: {_OBLIGATIONS}{hint}")
    yield from (f"    {each.status:<10}  {each.name}" for each in proof.outcomes if verbose)
    for outcome in proof.open if verbose else proof.open[:_MOST_FAILURES_SHOWN]:
        yield from ("", *labelled(attempt.section.explain(outcome)))
    yield from [""] * bool(proof.open)


def _conclusion(attempt: Attempt) -> Iterator[str]:
    why = f" ({attempt.reason})" if attempt.reason else ""
    more = "; see `leaseproof check`" * attempt.is_checked
    yield from wrapped("so", f"{attempt.verdict} at these settings{why}{more}")
    yield from timeline(attempt.trace) if attempt.trace else ()
