"""A finding in words and as JSON."""

import math
from collections.abc import Iterator, Sequence

from leaseproof_model import Inequality, Term
from leaseproof_model.claims import seconds
from leaseproof_proofs.reports.lines import escaped, labelled
from leaseproof_proofs.reports.notes import finite_or_none
from leaseproof_proofs.reports.timeline import length_text, step_json, timeline
from leaseproof_proofs.verify.judging import NO_RUNTIME, Finding, flaws_of


def formula(inequality: Inequality) -> str:
    def side(terms: Sequence[Term]) -> str:
        return " + ".join(t.label if " - " not in t.label else f"({t.label})" for t in terms) or "0"

    return f"{side(inequality.left)} {_relation(inequality)} {side(inequality.right)}"


def with_numbers(inequality: Inequality) -> str:
    left = " + ".join(seconds(term.ms) for term in inequality.left) or "0"
    if len(inequality.left) > 1:
        left += f" = {seconds(inequality.left_ms)}"
    negation = "not " if inequality.slack_ms < 0 else ""
    return f"{left}, which is {negation}{_relation(inequality)} {seconds(inequality.right_ms)}"


def _relation(inequality: Inequality) -> str:
    return "<" if inequality.strict else "<="


def headline(finding: Finding) -> str:
    slack_ms = finding.slack_ms
    slack = f", with {seconds(slack_ms)} of slack" if slack_ms is not None and slack_ms >= 0 else ""
    return (finding.verdict.upper() if finding.verdict == "violated" else finding.verdict) + slack


def verdict_line(finding: Finding) -> str:
    return f"{escaped(finding.claim.id)}: {headline(finding)}"


def finding_text(finding: Finding) -> list[str]:
    claim, trace = finding.claim, finding.search.counterexample
    parts = [("claim", claim.statement), ("assumes", "; ".join(claim.assumptions))]
    about = labelled([*parts, *claim.notes, ("basis", basis(finding))])
    if not trace:
        return [verdict_line(finding), *about]
    run = ["", *timeline(trace, finding.longest), ""]
    ending = labelled(evidence(finding))
    return [verdict_line(finding), *labelled(lead(finding)), *about, *run, *ending]


def lead(finding: Finding) -> Iterator[tuple[str, str]]:
    """Of a violation: what happens, for how long, and the repair. Each part has its label."""
    claim, longest = finding.claim, finding.longest
    yield "problem", claim.violation or f"this can be false: {claim.statement}"
    if longest and longest.is_exact:
        yield "how long", f"{length_text(longest)}, in the worst run that the assumptions allow"
    elif longest:
        yield "how long", f"{length_text(longest)}; a worse run has not been ruled out"
    by_slack = sorted(finding.broken, key=lambda each: -each.slack_ms)
    worst = {each.repair: each for each in by_slack}  # the same advice is given once
    yield from (("repair", _repair(each)) for each in finding.broken if worst[each.repair] is each)
    if remedy := claim.beyond_timing:
        yield "repair", f"no timing can repair this. What would: {remedy}"


def evidence(finding: Finding) -> Iterator[tuple[str, str]]:
    """Why a violation can happen, and whether real code has shown it."""
    for broken in finding.broken:
        yield from (("needs", formula(broken)), ("but", with_numbers(broken)))
    if flaws := flaws_of(finding.design):
        yield "flaws", f"this checks a design with {', '.join(flaws)}"
    yield "replay", _replay(finding, flaws)


def searched_scope(finding: Finding) -> str:
    return finding.claim.scope or f"{finding.owners} owners"


def basis(finding: Finding) -> str:
    zones = f"{finding.search.stored:,} zones with {searched_scope(finding)}"
    if finding.verdict == "unknown":
        return f"{finding.reason}; searched {zones}"
    if finding.verdict == "violated":
        return f"this run, found after {zones}"
    if finding.verdict == "proved" and finding.proof and finding.claim.theorem:
        count = len(finding.proof.outcomes)
        theorem = f"a theorem for {finding.claim.theorem.scope} ({count} obligations)"
        if finding.search.cut_short:
            return f"{theorem}, alone: {finding.search.cut_short}"
        return f"{theorem}, and all {zones}"
    return f"all {zones}"


def _repair(broken: Inequality) -> str:
    if broken.slack_ms == -math.inf:
        return f'no timing outlasts an "unbounded" assumption: {broken.otherwise}'
    return f"gain {seconds(-broken.slack_ms)}: {broken.repair}"


def _replay(finding: Finding, flaws: Sequence[str]) -> str:
    if finding.replayed:
        return "replayed: the real runtime and SQLite store, on virtual time, show this violation"
    if finding.replayed is None:
        return f"not replayed: {NO_RUNTIME}"
    if flaws:
        return "not replayed: the real runtime does not have these flaws"
    return "not replayed: the real runtime did not show it, though the model allows it"


def finding_json(finding: Finding, profile: str | None = None) -> dict[str, object]:
    trace, longest = finding.search.counterexample, finding.longest
    return {
        "id": finding.claim.id,
        "profile": profile,
        "claim": finding.claim.statement,
        "verdict": finding.verdict,
        "reason": finding.reason,
        "slack_ms": finite_or_none(finding.slack_ms),
        "assumptions": list(finding.claim.assumptions),
        "notes": [{"label": label, "text": text} for label, text in finding.claim.notes],
        "owners": finding.owners,
        "states": finding.search.stored,
        "never_fired": list(finding.search.never_fired),
        "unreachable_witnesses": list(finding.search.unreachable),
        "broken": [
            {"needs": formula(each), "but": with_numbers(each), "repair": _repair(each)}
            for each in finding.broken
        ],
        "beyond_timing": finding.claim.beyond_timing if trace else None,
        "trace": [step_json(event) for event in (trace.events if trace else ())],
        "replayed": bool(finding.replayed),
        "duration": longest and {"ms": finite_or_none(longest.ms), "exact": longest.is_exact},
    }
