"""`leaseproof prove`: the theorems, their conditions, and whether the file meets them."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from leaseproof.ops.cli.options import add_format, add_timing_file
from leaseproof.ops.cli.output import Output
from leaseproof.timing.file.reader import optional_file
from leaseproof_model import Claim, Design
from leaseproof_model.claims import seconds
from leaseproof_model.protocols.data_loss.claims import ASSUMED
from leaseproof_proofs.budget import Budget
from leaseproof_proofs.cli.shared_options import add_budget, add_set, is_model
from leaseproof_proofs.reports.findings import formula, theorem_json, with_numbers, wrapped
from leaseproof_proofs.reports.notes import notes_text
from leaseproof_proofs.smt.outcomes import Proof
from leaseproof_proofs.sources.designs import designs, every_claim, example_file
from leaseproof_proofs.trace import Trace
from leaseproof_proofs.tuning.settings import is_exclusion
from leaseproof_proofs.verify.judging import (
    Finding,
    judge,
    overall,
    proofs_of,
    prove_theorem,
    search_claim,
    theorem_covers,
    theorem_key,
)
lazy from leaseproof_proofs.cli import own_model

_MOST_FAILURES_SHOWN = 3


def add_options(parser: ArgumentParser) -> None:
    add_timing_file(parser)
    add_set(parser)
    add_format(parser)
    parser.add_argument("-v", "--verbose", action="store_true", help="name every obligation")
    add_budget(parser)


def run(options: Namespace) -> Output:
    if is_model(options):
        return own_model.prove(options)
    file = optional_file(options.file, options.profile)
    budget = Budget.of(options)
    text: list[str] = []
    theorems = []
    checked = {c.id: d for d in designs(file).values() for c in d.claims()} if file else {}
    for claim in every_claim(file or example_file()):
        # No file that allows an overlap may read "safe", with a theorem or without.
        if not claim.theorem and not (file and is_exclusion(claim)):
            continue
        proof = prove_theorem(claim, budget) if claim.theorem else None
        is_proved = proof is not None and not proof.open and theorem_covers(claim)
        verdict, reason, trace = "proved" if is_proved else "unknown", None, None
        if claim.id in checked:
            finding = _judged(checked[claim.id], claim, proof, budget)
            verdict, reason = finding.verdict, finding.reason
            if proof and verdict == "holds":
                verdict = "unknown"
        elif file and not is_proved:  # no proof is not yet a violation: the search decides
            trace = search_claim(claim, 2, budget).counterexample
            verdict = "violated" if trace else "unknown"
        if proof:
            text += _theorem_text(claim, proof, options.verbose, file is not None)
        else:
            text.append(f"{claim.id}: no theorem")
        if file and verdict != "proved":
            text += _conclusion(claim, verdict, reason, trace)
        text.append("")
        theorems.append(theorem_json(claim, proof, verdict, reason, has_file=file is not None))
    text += notes_text(file, with_figures=False) if file else ()
    summary = overall(str(theorem["verdict"]) for theorem in theorems)
    text.append(summary if file else "no timing file was given, so no timings were judged")
    return Output.of_verdict(summary, text, properties=theorems)


def _judged(design: Design, claim: Claim, proof: Proof | None, budget: Budget) -> Finding:
    """As `check` judges it: a theorem does not show that a claim says anything here."""
    known = {theorem_key(claim): proof} if proof else {}
    return judge(design, claim, 2, search_claim(claim, 2, budget), *proofs_of(claim, budget, known))


def _is_checked(claim: Claim) -> bool:
    """Whether `leaseproof check` reports it too, with its assumptions and timeline."""
    return not claim.id.startswith("store.")


def _conclusion(
    claim: Claim, verdict: str, reason: str | None, trace: Trace | None
) -> Iterator[str]:
    if _is_checked(claim):
        why = f" ({reason})" if reason else ""
        yield from wrapped("so", f"{verdict} for this file{why}; see `leaseproof check`")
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
