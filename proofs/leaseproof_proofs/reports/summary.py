"""What `check` prints: violations in full, a line for each other verdict, the assumptions once."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from leaseproof.text import printable
from leaseproof_proofs.reports.checks import repair_text
from leaseproof_proofs.reports.findings import (
    evidence,
    finding_text,
    lead,
    searched_scope,
    verdict_line,
)
from leaseproof_proofs.reports.lines import WIDTH, escaped, labelled, paragraph
from leaseproof_proofs.reports.notes import notes_text
from leaseproof_proofs.reports.timeline import timeline
from leaseproof_proofs.tuning.repair import Checked
from leaseproof_proofs.verify.judging import Finding, never_fired, overall

_SCREEN = 30
_LEAST_ROOM_FOR_ASSUMPTIONS = 8
_SCOPE_COLUMN = 61
_MOST_NAMED = 3
_FIGURE = re.compile(r"\w+ (<= |= |unbounded$)")
_BOUND = re.compile(r"\d s\b")
_MEANINGS = {
    "proved": "proved = by a theorem",
    "holds": "holds = in every possible run of that size",
    "slack": "slack = the time to spare",
}


def checks_text(results: Sequence[Checked], *, verbose: bool) -> list[str]:
    lines = _in_detail(results) if verbose else _in_short(results)
    if len(results) == 1:
        return [*lines, *_ending(results[0])]
    verdict = overall(each.verdict for each in results)
    names = [repr(each.subject.profile) for each in results if each.verdict == verdict]
    share = f"{len(names)} of {len(results)} profiles"
    path = printable(str(results[0].subject.path))
    return [*lines, f"{path}: {verdict} in {share} ({', '.join(names)})"]


def _ending(checked: Checked) -> list[str]:
    counts = Counter(finding.verdict for finding in checked.findings)
    tally = ", ".join(f"{count} {verdict}" for verdict, count in counts.items())
    repair = ["", *map(escaped, repair_text(checked))] * bool(checked.repair)
    return [*repair, f"{printable(checked.subject.label)}: {checked.verdict} ({tally})"]


def _idle_actions(findings: Sequence[Finding]) -> list[str]:
    idle = ", ".join(never_fired(findings))
    return paragraph(f"actions that never fire at these timings: {idle}") if idle else []


def _in_detail(results: Sequence[Checked]) -> Iterator[str]:
    for each in results:
        for finding in each.findings:
            yield from (*finding_text(finding), "")
        yield from notes_text(each.subject)
        yield from _idle_actions(each.findings)
        if len(results) > 1:
            yield from (*_ending(each), "")


def _in_short(results: Sequence[Checked]) -> Iterator[str]:
    """Each profile has its own figures, but the rest is the same for all."""
    findings = [finding for each in results for finding in each.findings]
    longest = 0
    for each in results:
        if len(results) > 1:
            yield f"Profile {each.subject.profile!r}"
        for finding in each.findings:
            if finding.verdict == "violated":
                yield from _violation(finding)
        lines = [*_verdicts(each.findings), *notes_text(each.subject), *_figures(each.findings)]
        longest = max(longest, len(lines))
        yield from lines
        if len(results) > 1:
            yield from (*_ending(each), "")
    room = max(_LEAST_ROOM_FOR_ASSUMPTIONS, _SCREEN - longest - 1)
    sections = (section for each in results for section in each.subject.sections.values())
    exclusions = {name for section in sections for name in section.exclusions}
    if (worded := _worded_assumptions(findings, exclusions, room)) and len(results) > 1:
        yield "The profiles also assume:"
    yield from worded


def _violation(finding: Finding) -> Iterator[str]:
    trace = finding.search.counterexample
    assert trace
    claim = finding.claim
    bound = (
        [("claim", claim.statement)] if claim.violation and _BOUND.search(claim.statement) else []
    )
    yield from (*_heading(finding), *labelled([*lead(finding), *bound]))
    yield from ("", "  One way that it happens:")
    yield from (*timeline(trace, finding.longest), "")
    yield from (*labelled([*evidence(finding), *claim.notes]), "")


def _verdicts(findings: Sequence[Finding]) -> Iterator[str]:
    """Of all but the violations."""
    others = [finding for finding in findings if finding.verdict != "violated"]
    first_with: dict[str, str] = {}
    for finding in others:
        claim = finding.claim
        yield from _heading(finding)
        if _BOUND.search(claim.statement):
            yield from paragraph(claim.statement, "  ", "  ")
        if finding.reason:
            first = first_with.setdefault(finding.reason, claim.id)
            yield from labelled(_why(finding) if first == claim.id else [("why", f"see {first}")])
        yield from labelled(claim.notes)
    yield from _idle_actions(findings)
    yield from [*_legend(others), ""] * bool(others)


def _heading(finding: Finding) -> list[str]:
    """The verdict and, beside it if there is room, whom it speaks of."""
    line, scope = verdict_line(finding), searched_scope(finding)
    if finding.verdict == "proved" and (theorem := finding.claim.theorem):
        searched = f"searched {finding.claim.scope or finding.owners}"
        both = f"{theorem.scope}; {'by proof alone' if finding.search.cut_short else searched}"
        # The theorem covers all that the search does, so it is enough to name that.
        scope = both if len(f"{line}  {both}") <= WIDTH else theorem.scope
    column = min(_SCOPE_COLUMN, WIDTH - len(scope))
    if len(line) + 2 <= column:
        return [line.ljust(column) + escaped(scope)]
    return [line, *paragraph(f"for {scope}", "  ", "  ")]


def _why(finding: Finding) -> Iterator[tuple[str, str]]:
    """Where a reason does not itself say what to do, that follows."""
    reason, search = finding.reason or "", finding.search
    yield "why", reason
    if reason.startswith(("the search ran out", "the search needs")):
        yield "to do", "raise --timeout, --max-states or --max-memory, or search with fewer members"
    elif reason == finding.claim.vacuous or search.unreachable:
        yield "to do", "see that the settings are your system's. If they are, this stays unchecked"
    elif reason.startswith("it was not shown") and not finding.claim.notes:
        yield "to do", "raise --timeout, to give the proof more time"


def _figures(findings: Sequence[Finding]) -> list[str]:
    stated = dict.fromkeys(text for each in findings for text in each.claim.assumptions)
    # Each figure stays on one line.
    figures = "; ".join(escaped(x).replace(" ", "\N{NBSP}") for x in stated if _FIGURE.match(x))
    lines = paragraph(figures, "  ", "  ")
    heading = "These verdicts assume:"
    return [heading, *(line.replace("\N{NBSP}", " ") for line in lines)]


def _worded_assumptions(findings: Sequence[Finding], exclusions: set[str], room: int) -> list[str]:
    """Grouped by the properties that rest on them, as many as fit, the most shared first.

    Those behind a verdict against overlap come before all, and are never left out.
    """
    resting: dict[str, dict[str, None]] = {}
    for finding in findings:
        for text in finding.claim.assumptions:
            if not _FIGURE.match(text):
                resting.setdefault(text, {})[finding.claim.id] = None
    groups: dict[tuple[str, ...], list[str]] = {}
    for text in sorted(
        resting, key=lambda x: (exclusions.isdisjoint(resting[x]), -len(resting[x]))
    ):
        groups.setdefault(tuple(resting[text]), []).append(text)
    everything = {finding.claim.id for finding in findings}
    bullets = [
        paragraph(_whose(ids, everything) + "; ".join(texts), "  - ", "    ")
        for ids, texts in groups.items()
    ]
    vital = sum(not exclusions.isdisjoint(ids) for ids in groups)
    if sum(map(len, bullets)) > room and len(bullets) > vital:
        while sum(map(len, bullets)) >= room and len(bullets) > vital:
            bullets.pop()
        left = sum(map(len, list(groups.values())[len(bullets) :]))
        bullets.append([f"  - and {left} more, which --verbose lists under each property"])
    return [line for bullet in bullets for line in bullet]


def _whose(ids: Sequence[str], everything: set[str]) -> str:
    if len(ids) == len(everything):
        return ""
    names = dict.fromkeys(each.partition(".")[2] for each in ids)
    if len(names) > _MOST_NAMED:
        return f"for {len(ids)} of them: "
    is_clear = sum(each.partition(".")[2] in names for each in everything) == len(ids)
    return f"for {', '.join(names if is_clear else ids)}: "


def _legend(findings: Sequence[Finding]) -> list[str]:
    shown = " ".join(verdict_line(finding).partition(": ")[2] for finding in findings)
    meanings = "; ".join(meaning for word, meaning in _MEANINGS.items() if word in shown)
    return [f"({meanings})"] * bool(meanings)
