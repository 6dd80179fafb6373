"""What `check` prints about each claim."""

import math
import textwrap
from collections.abc import Sequence

from leaseproof_model import Inequality, Term
from leaseproof_model.claims import seconds
from leaseproof_proofs.reports.timeline import timeline
from leaseproof_proofs.verify import Finding

_WIDTH = 100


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
    left = " + ".join(seconds(term.ms) for term in inequality.left)
    if len(inequality.left) > 1:
        left += f" = {seconds(inequality.left_ms)}"
    negation = "not " if inequality.slack_ms < 0 else ""
    return f"{left}, which is {negation}{_relation(inequality)} {seconds(inequality.right_ms)}"


def _relation(inequality: Inequality) -> str:
    return "<" if inequality.strict else "<="


def finding_text(finding: Finding) -> list[str]:
    flaws = sorted(flaw.value for flaw in finding.design.flaws)
    claim, slack_ms = finding.claim, finding.slack_ms
    slack = f", with {seconds(slack_ms)} of slack" if slack_ms is not None and slack_ms >= 0 else ""
    verdict = finding.verdict.upper() if finding.verdict == "violated" else finding.verdict
    lines = [f"{claim.id}: {verdict}{slack}", *wrapped("claim", claim.statement)]
    lines += wrapped("assumes", "; ".join(claim.assumptions))
    lines += wrapped("basis", _basis(finding))
    if trace := finding.search.counterexample:
        lines += ["", *timeline(trace), ""]
        for broken in finding.broken:
            lines += wrapped("needs", formula(broken)) + wrapped("but", with_numbers(broken))
            lines += wrapped("repair", _repair(broken))
        if claim.beyond_timing:
            lines += wrapped("repair", _no_timing(claim.beyond_timing))
        if flaws:
            lines += wrapped("flaws", f"this checks a design with {', '.join(flaws)}")
        lines += wrapped("replay", _replay(finding, flaws))
    return lines


def _basis(finding: Finding) -> str:
    zones = (
        f"{finding.search.stored:,} zones with {finding.claim.scope or f'{finding.owners} owners'}"
    )
    if finding.verdict == "unknown":
        return f"{finding.reason}; searched {zones}"
    if finding.verdict == "violated":
        return f"this run, found after {zones}"
    if finding.verdict == "proved" and finding.proof:
        count = len(finding.proof.outcomes)
        return f"a theorem for any number of owners ({count} obligations), and all {zones}"
    return f"all {zones}"


def _repair(broken: Inequality) -> str:
    if broken.slack_ms == -math.inf:
        return f'no timing outlasts an "unbounded" assumption: {broken.otherwise}'
    return f"gain {seconds(-broken.slack_ms)}: {broken.repair}"


def _no_timing(remedy: str) -> str:
    return f"no timing can repair this. What would: {remedy}"


def _replay(finding: Finding, flaws: Sequence[str]) -> str:
    if finding.replayed:
        return "replayed: the real runtime and SQLite store, on virtual time, show this violation"
    if flaws:
        return "not replayed: the real runtime does not have these flaws"
    return "not replayed: the real runtime did not show it, though the model allows it"


def finding_json(finding: Finding) -> dict[str, object]:
    trace, slack_ms = finding.search.counterexample, finding.slack_ms
    return {
        "id": finding.claim.id,
        "claim": finding.claim.statement,
        "verdict": finding.verdict,
        "reason": finding.reason,
        "slack_ms": slack_ms if slack_ms is not None and math.isfinite(slack_ms) else None,
        "assumptions": list(finding.claim.assumptions),
        "owners": finding.owners,
        "states": finding.search.stored,
        "never_fired": list(finding.search.never_fired),
        "unreachable_witnesses": list(finding.search.unreachable),
        "broken": [
            {"needs": formula(each), "but": with_numbers(each), "repair": _repair(each)}
            for each in finding.broken
        ],
        "beyond_timing": finding.claim.beyond_timing if trace else None,
        "trace": [
            {
                "at_ms": event.at_ms if isinstance(event.at_ms, int) else float(event.at_ms),
                "actor": event.actor,
                "action": event.action,
                "outcome": event.outcome,
            }
            for event in (trace.events if trace else ())
        ],
        "replayed": bool(finding.replayed),
    }
