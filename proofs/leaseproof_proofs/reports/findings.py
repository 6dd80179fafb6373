"""What `check` prints about each claim."""

import math
import re
import textwrap
from collections.abc import Iterator, Sequence

from leaseproof.timing_file.schema import SECTIONS, TimingFile
from leaseproof_model import Inequality, Term
from leaseproof_model.claims import seconds
from leaseproof_proofs.designs import NO_RUNTIME, flaws_of
from leaseproof_proofs.reports.timeline import timeline
from leaseproof_proofs.tuning.settings import sections_behind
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


def settings_named_in(finding: Finding, file: TimingFile) -> list[str]:
    """Those that are most likely at fault come first."""
    conditions = finding.broken or finding.claim.conditions
    texts = [text for each in conditions for text in (each.repair, formula(each))]
    words = re.findall(
        r"\w+", " ".join(["flaws fence"] * bool(finding.claim.beyond_timing) + texts)
    )
    sections = [*sections_behind(file, finding.section), "require", "assume"]
    named = [
        f"{section}.{word}"
        for word in dict.fromkeys(words)
        for section in sections
        if word in SECTIONS[section].model_fields
    ]
    return sorted(named, key=lambda setting: setting.startswith("assume."))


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
        return f"a theorem for {finding.claim.theorem.scope} ({count} obligations), and all {zones}"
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
