"""`leaseproof prove`: the theorems, their conditions, and whether the file meets them."""

from argparse import Namespace
from collections.abc import Iterator
from dataclasses import asdict

from leaseproof_model import Claim
from leaseproof_model.claims import seconds
from leaseproof_model.protocols.data_loss_claims import ASSUMED
from leaseproof_proofs.budget import Budget
from leaseproof_proofs.commands.output import Output
from leaseproof_proofs.designs import every_claim, example_file, optional_file
from leaseproof_proofs.reports.findings import formula, with_numbers, wrapped
from leaseproof_proofs.reports.notes import notes_text
from leaseproof_proofs.smt.outcomes import Proof
from leaseproof_proofs.trace import Trace
from leaseproof_proofs.tuning.settings import is_exclusion
from leaseproof_proofs.verify import overall, prove_theorem, search_claim, theorem_covers

_MOST_FAILURES_SHOWN = 3


def run(options: Namespace) -> Output:
    file = optional_file(options.file, options.profile)
    budget = Budget.of(options)
    text: list[str] = []
    theorems, searched = [], []
    for claim in every_claim(file or example_file()):
        if not claim.theorem:
            if file and is_exclusion(claim):  # no file that allows an overlap may read "safe"
                result = search_claim(claim, 2, budget)
                verdict = (
                    "violated"
                    if result.counterexample
                    else "unknown"
                    if result.cut_short
                    else "holds"
                )
                searched.append(verdict)
                text += [f"{claim.id}: no theorem", *_conclusion(claim, verdict, None), ""]
            continue
        proof = prove_theorem(claim, budget)
        verdict = "proved" if not proof.open and theorem_covers(claim) else "unknown"
        text += _theorem_text(claim, proof, options.verbose, file is not None)
        if file and verdict != "proved":  # no proof is not yet a violation: the search decides
            trace = search_claim(claim, 2, budget).counterexample
            verdict = "violated" if trace else "unknown"
            text += _conclusion(claim, verdict, trace)
        text.append("")
        theorems.append(theorem_json(claim, proof, verdict, has_file=file is not None))
    text += notes_text(file, with_figures=False) if file else ()
    summary = overall([*searched, *(str(theorem["verdict"]) for theorem in theorems)])
    text.append(summary if file else "no timing file was given, so no timings were judged")
    return Output.of_verdict(summary, text, properties=theorems)


def theorem_json(claim: Claim, proof: Proof, verdict: str, *, has_file: bool) -> dict[str, object]:
    assert claim.theorem
    return {
        "id": claim.id,
        "verdict": verdict,
        "theorem_proved": not proof.open,
        "conditions": [formula(each) for each in claim.theorem.premises.conditions],
        "covers_file": theorem_covers(claim) if has_file else None,
        "cut_off": proof.cut_off,
        "obligations": [asdict(outcome) for outcome in proof.outcomes],
    }


def _is_checked(claim: Claim) -> bool:
    """Whether `leaseproof check` reports it too, with its assumptions and timeline."""
    return not claim.id.startswith("store.")


def _conclusion(claim: Claim, verdict: str, trace: Trace | None) -> Iterator[str]:
    if _is_checked(claim):
        yield from wrapped("so", f"{verdict} for this file; see `leaseproof check`")
        return
    yield from wrapped("so", f"{verdict} for this file, on a store that can lose its data")
    for event in trace.events if trace else ():
        yield f"    {seconds(float(event.at_ms)):>12}  {event.actor}: {event.outcome}"


def _theorem_text(claim: Claim, proof: Proof, verbose: bool, has_file: bool) -> Iterator[str]:
    theorem = claim.theorem
    assert theorem
    yield f"{claim.id}: theorem {'not proved' if proof.open else 'proved'}"
    yield from wrapped("claim", claim.statement)
    yield from wrapped(
        "for",
        f"runs of any length, and any number of owners ({proof.cut_off} would show a failing step)",
    )
    for condition in theorem.premises_here.conditions:
        yield from wrapped("if", formula(condition))
        if has_file:
            yield from wrapped("here", with_numbers(condition))
    if not theorem.premises.conditions:
        yield from wrapped("if", "always: there is no condition on any timing")
    if not _is_checked(claim):
        # The file's figures are in the conditions, and the theorem holds for any others too.
        yield from wrapped("assumes", "; ".join(ASSUMED))
    yield from wrapped("lemmas", ", ".join(theorem.lemmas))
    discharged = len(proof.outcomes) - len(proof.open)
    yield from wrapped(
        "proof",
        f"{discharged} of {len(proof.outcomes)} obligations: the assumptions can be met; the "
        "start, each action and waiting keep the claim, each lemma and every deadline; time can "
        "always pass" + ("" if verbose else " (--verbose names each)"),
    )
    for outcome in proof.outcomes if verbose else proof.open[:_MOST_FAILURES_SHOWN]:
        yield f"    {outcome.status:<10}  {outcome.name}"
        for line in outcome.detail.splitlines():
            yield from wrapped("", line)
