"""`check`, `limits`, `prove` and `report`, for a model of the user's own."""

import contextlib
import textwrap
from argparse import Namespace
from collections.abc import Iterator
from enum import Enum

from leaseproof.errors import BadInputError
from leaseproof.ops.cli.output import Output
from leaseproof_model import Claim
from leaseproof_model.semantics.layout import Layout
from leaseproof_proofs.budget import Budget
from leaseproof_proofs.reports.entries import Entry
from leaseproof_proofs.reports.findings import (
    STATUSES,
    finding_json,
    finding_text,
    formula,
    headline,
    theorem_json,
    with_numbers,
    wrapped,
)
from leaseproof_proofs.reports.lines import coloured
from leaseproof_proofs.reports.summary import Results, check_text
from leaseproof_proofs.smt.outcomes import Proof
from leaseproof_proofs.sources.models.judging import attempt, findings_of, offending_step
from leaseproof_proofs.sources.models.loader import OwnModel, load_model
from leaseproof_proofs.sources.models.mistakes import located, place_of
from leaseproof_proofs.verify.checker import checker_for
from leaseproof_proofs.verify.duration import with_durations
from leaseproof_proofs.verify.judging import Finding, never_fired, overall
lazy from leaseproof_proofs.cli.report import published
lazy from leaseproof_proofs.reports.diagrams import diagrams
lazy from leaseproof_proofs.reports.limits import limit_json, limit_line
lazy from leaseproof_proofs.reports.page import Part, Section
lazy from leaseproof_proofs.sources.models.limits import limits_of

_MOST_FAILURES_SHOWN = 3
_MOST_STATES_DRAWN = 10
_RESTS_ON = (
    "Each range moves one duration, with the other settings and the number of members as they "
    "are. Searches cover every value in it. That witnesses are reachable and that time can pass "
    "is checked only at the values that are set."
)


@contextlib.contextmanager
def _loaded(options: Namespace) -> Iterator[tuple[OwnModel, Budget]]:
    if options.profile is not None or getattr(options, "owners", 2) != 2:
        raise BadInputError("a model takes --set NAME=VALUE in place of --profile and --owners")
    if getattr(options, "save_trace", None):
        raise BadInputError("--save-trace is for a timing file; --format json has a model's trace")
    with checker_for(options) as checker:
        with checker.budget.enforced():
            own = load_model(options.file, options.set)
        checker.announce(f"searching {own.kind.__name__}")
        with located(own.path):
            yield own, checker.budget


def _json(own: OwnModel, findings: list[Finding]) -> dict[str, object]:
    return {"settings": own.written(), "properties": [finding_json(each) for each in findings]}


def check(options: Namespace) -> Output:
    with _loaded(options) as (own, budget):
        findings = with_durations(findings_of(own, budget), budget)
    text = check_text(own.path, [Results(str(own.path), findings)], verbose=options.verbose)
    text, idle = coloured(text) if options.format == "text" else text, never_fired(findings)

    def entry(finding: Finding) -> Entry:
        place = place_of(own.kind, finding.claim.invariant) or (own.path, 1)
        status = STATUSES.get(finding.verdict, "passed")
        return Entry(
            str(own.path),
            finding.claim.id,
            status,
            headline(finding),
            finding_text(finding),
            *place,
        )

    verdict = overall(each.verdict for each in findings)
    output = Output.of_verdict(
        verdict, text, file=str(own.path), **_json(own, findings), never_fired=idle, repair=[]
    )
    return output._replace(entries=lambda: list(map(entry, findings)))


def limits(options: Namespace) -> Output:
    text, found = [], []
    with _loaded(options) as (own, budget):
        findings = findings_of(own, budget)
        for finding in findings:
            if finding.verdict == "unknown" or finding.search.cut_short:
                text += [*finding_text(finding), ""]
                continue
            ranges = limits_of(own, finding.claim, budget)
            heading = (
                "is violated, and would hold with"
                if finding.verdict == "violated"
                else "holds while"
            )
            lines = [limit_line(each, inexact="and perhaps more") for each in ranges]
            text += [f"{finding.claim.id}: {heading if lines else headline(finding)}"]
            text += lines or ["  the model has no setting of type Duration"]
            for each in ranges:
                text += wrapped("why", each.obstacle) if each.obstacle else []
            text.append("")
            found += ranges
    verdicts = ["unknown" if each.search.cut_short else each.verdict for each in findings]
    verdict = overall([*verdicts, *("unknown" for each in found if not each.confirmed)])
    return Output.of_verdict(
        verdict,
        [*text, *textwrap.wrap(_RESTS_ON, 100), f"{own.path}: {verdict}"],
        file=str(own.path),
        profile=None,
        settings=own.written(),
        limits=[limit_json(each) for each in found if each.range],
        other_limits=[],
        no_value_helps=[
            {"property": x.property, "setting": x.setting} for x in found if not x.range
        ],
        worst_ms={},
        rests_on=_RESTS_ON,
    )


def prove(options: Namespace) -> Output:
    text: list[str] = []
    theorems, verdicts = [], []
    with _loaded(options) as (own, budget):
        # The search runs too: a theorem says nothing about whether a witness can be reached.
        for claim, finding in zip(own.claims(), findings_of(own, budget), strict=True):
            proof = finding.proof or attempt(own, claim, budget)
            verdicts.append(verdict := "unknown" if finding.verdict == "holds" else finding.verdict)
            text += _theorem_text(own, claim, proof, options.verbose)
            if verdict != "proved":
                text += [""] * bool(proof.open)
                why = finding.reason or f"the search says: {finding.verdict}"
                text += wrapped(
                    "so", f"{verdict} at these settings ({why}); see `leaseproof check`"
                )
            text.append("")
            theorem = theorem_json(claim, proof, verdict, finding.reason, has_file=True)
            theorems.append(theorem | {"held_fixed": own.held_fixed})
    summary = overall(verdicts)
    return Output.of_verdict(summary, [*text, summary], settings=own.written(), properties=theorems)


def _theorem_text(own: OwnModel, claim: Claim, proof: Proof, verbose: bool) -> Iterator[str]:
    theorem = claim.theorem
    assert theorem
    yield f"{claim.id}: theorem {'not proved' if proof.open else 'proved'}"
    yield from wrapped("claim", claim.statement)
    yield from wrapped("for", f"runs of any length, {theorem.scope}, and {own.durations_covered}")
    if own.held_fixed:
        yield from wrapped("fixed", ", ".join(f"{k} = {v}" for k, v in own.held_fixed.items()))
    if len(claim.conditions) < len(theorem.premises_here.conditions):
        yield from wrapped("if", "a condition that no duration can meet at these settings")
    for condition in claim.conditions:
        yield from (*wrapped("if", formula(condition)), *wrapped("here", with_numbers(condition)))
    yield from wrapped("lemmas", ", ".join(theorem.lemmas) or "none")
    discharged = len(proof.outcomes) - len(proof.open)
    yield from wrapped("proof", f"{discharged} of {len(proof.outcomes)} obligations")
    yield from (f"    {each.status:<10}  {each.name}" for each in proof.outcomes if verbose)
    for outcome in proof.open[:_MOST_FAILURES_SHOWN]:
        yield from ("", *(x for part in offending_step(own, outcome) for x in wrapped(*part)))


def report(options: Namespace) -> Output:
    with _loaded(options) as (own, budget):
        findings = with_durations(findings_of(own, budget), budget)
        drawn = list(diagrams(own.build(), _drawn_fields(own), budget))
        section = Section(
            own.kind.__name__, dict(own.written()), findings, own.left_out, drawn, None
        )
        part = Part(str(own.path), findings, [section])
        return published([part], own.path, options, **_json(own, findings))


def _drawn_fields(own: OwnModel) -> dict[str, str]:
    """Those with named states, of the model and of one member of each kind."""
    fields: dict[str, str] = {}
    for slot in Layout(own.build()).slots:
        is_named = any(isinstance(value, Enum | str) for value in slot.domain)
        if is_named and len(slot.domain) <= _MOST_STATES_DRAWN:
            title = f"{type(slot.record).__name__}.{slot.name.rpartition('.')[2]}"
            fields.setdefault(title, slot.name)
    return fields
