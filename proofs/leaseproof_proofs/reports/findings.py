"""What `check` prints about each claim."""

import math
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict

from leaseproof_model import Claim, Inequality, Term
from leaseproof_model.claims import seconds
from leaseproof_proofs.reports.entries import Status
from leaseproof_proofs.reports.timeline import step_json, timeline
from leaseproof_proofs.smt.outcomes import Proof
from leaseproof_proofs.verify.judging import NO_RUNTIME, Finding, flaws_of, overall, theorem_covers

_WIDTH = 100
STATUSES: dict[str, Status] = {"violated": "failed", "unknown": "unknown"}


def tally(findings: list[Finding]) -> str:
    counts = Counter(finding.verdict for finding in findings)
    return f"{overall(counts)} ({', '.join(f'{n} {each}' for each, n in counts.items())})"


def wrapped(label: str, text: str) -> list[str]:
    return textwrap.wrap(
        text,
        _WIDTH,
        initial_indent=f"  {label:<9}",
        subsequent_indent=" " * 11,
        break_on_hyphens=False,
    )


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


def finding_text(finding: Finding) -> list[str]:
    claim = finding.claim
    lines = [f"{claim.id}: {headline(finding)}", *wrapped("claim", claim.statement)]
    lines += wrapped("assumes", "; ".join(claim.assumptions))
    lines += [line for each in claim.notes for line in wrapped(*each)]
    lines += wrapped("basis", basis(finding))
    if trace := finding.search.counterexample:
        lines += ["", *timeline(trace), ""]
        lines += [line for each in explanation(finding) for line in wrapped(*each)]
    return lines


def explanation(finding: Finding) -> Iterator[tuple[str, str]]:
    """Of a violation, each part with its label."""
    flaws = flaws_of(finding.design)
    for broken in finding.broken:
        yield from (("needs", formula(broken)), ("but", with_numbers(broken)))
        yield "repair", _repair(broken)
    if remedy := finding.claim.beyond_timing:
        yield "repair", f"no timing can repair this. What would: {remedy}"
    if flaws:
        yield "flaws", f"this checks a design with {', '.join(flaws)}"
    yield "replay", _replay(finding, flaws)


def basis(finding: Finding) -> str:
    zones = (
        f"{finding.search.stored:,} zones with {finding.claim.scope or f'{finding.owners} owners'}"
    )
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
    trace, slack_ms = finding.search.counterexample, finding.slack_ms
    return {
        "id": finding.claim.id,
        "profile": profile,
        "claim": finding.claim.statement,
        "verdict": finding.verdict,
        "reason": finding.reason,
        "slack_ms": slack_ms if slack_ms is not None and math.isfinite(slack_ms) else None,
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
    }


def theorem_json(
    claim: Claim, proof: Proof | None, verdict: str, reason: str | None, *, has_file: bool
) -> dict[str, object]:
    conditions = claim.theorem.premises.conditions if claim.theorem else ()
    return {
        "id": claim.id,
        "verdict": verdict,
        "reason": reason,
        "theorem_proved": proof is not None and not proof.open,
        "conditions": [formula(each) for each in conditions],
        "covers_file": theorem_covers(claim) if has_file else None,
        "cut_off": proof.cut_off if proof else None,
        "obligations": [asdict(outcome) for outcome in proof.outcomes] if proof else [],
    }
