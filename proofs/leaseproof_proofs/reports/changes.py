"""A diff as text, as entries for CI, and as JSON."""

import json
import math
import shlex
from collections.abc import Iterator, Sequence
from typing import Any

from leaseproof.text import printable
from leaseproof_model import Claim, seconds
from leaseproof_proofs.reports.entries import Entry, Status, settings_named_in
from leaseproof_proofs.reports.findings import finding_json, finding_text
from leaseproof_proofs.reports.limits import limit_json, span
from leaseproof_proofs.reports.notes import finite_or_none, time_label
from leaseproof_proofs.tuning.conditions import margin_ms
from leaseproof_proofs.tuning.diff import Diff, PropertyChange, weakens
from leaseproof_proofs.verify.judging import Finding, Overall

_BAD = ("violated", "unknown")
_WEAKENED = "this makes the check easier to pass, and makes nothing safer"
_RESTATED = "this invariant was rewritten, so its two verdicts are about different claims"
_NO_MARGIN = "no safety margin was compared, since that takes proved conditions on both sides"
_NO_MIXES = "each party's safety rests on its own settings, which were checked"
_UNCHECKED = (
    "not checked: each version was judged alone. To judge old beside new, give each party settings "
    "of its own in one model"
)
_SUMMARIES = {"violated": "a regression", "unknown": "unknown", "safe": "no regression"}


def diffs_text(diffs: Sequence[Diff], verdict: Overall, against: Sequence[str]) -> Iterator[str]:
    """`against` is the option with which `suggest` would find the old version."""
    group = None
    for entry in (entry for each in diffs for entry in diff_entries(each)):
        if entry.group != group:
            yield printable(group := entry.group)
        yield printable(f"  {entry.name}: {entry.summary}")
        if entry.detail and entry.status in ("failed", "unknown"):
            yield from (f"  {line}".rstrip() for line in [*entry.detail[1:], ""])
    path, summary = str(diffs[0].new.path), _SUMMARIES[verdict]
    properties = [p for each in diffs for p in each.properties]
    if verdict == "safe" and any(p.new and p.new.verdict == "violated" for p in properties):
        summary += ", but the file is still violated: see `leaseproof check`"
    if not any(each.old.sections for each in diffs):
        summary += " (there was no earlier timing to compare with)"
    if any(_restated(each) for each in diffs):
        summary += " (an invariant was rewritten)"
    if any(each.rollout.unchecked for each in diffs):
        summary += " (a rollout was not checked)"
    if any(each.has_unsafe_rollout for each in diffs):
        summary += ": old and new settings are not safe side by side"
    # `suggest` looks at the new timings alone, so it cannot repair a rollout.
    if any(p.regression for p in properties):
        command = shlex.join(["leaseproof", "suggest", path, *against])
        summary += f". For timings that keep the margins, run: {printable(command)}"
    yield f"{printable(path)}: {summary}"


def diff_entries(diff: Diff) -> Iterator[Entry]:
    def entry(
        name: str,
        status: Status,
        summary: str,
        at: Sequence[str] = (),
        detail: Sequence[str] = (),
        claim: Claim | None = None,
    ) -> Entry:
        return Entry(diff.new.label, name, status, summary, detail, *diff.new.place_of(at, claim))

    changed = [change.name for change in diff.changes]
    for change in diff.changes:
        status: Status = "warning" if weakens(change) else "note"
        sides = ("none" if x is None else json.dumps(x.written) for x in (change.old, change.new))
        why = f". WEAKENED: {_WEAKENED}" * weakens(change)
        yield entry(change.name, status, " -> ".join(sides) + why, [change.name])
    restated = _restated(diff)
    for name, was, now in diff.redefined:
        if name in restated:
            yield entry(name, "warning", _RESTATED, claim=restated[name])
        else:
            yield entry(name, "note", "rewritten" if was and now else "added" if now else "removed")
    for each in diff.properties:
        yield entry(each.id, *_standing_of(each, diff), claim=each.new.claim if each.new else None)
    for old, new in diff.limits:
        yield entry(
            f"limit of {new.property}", "note", f"{new.setting}: {span(old)} -> {span(new)}"
        )
    for name, old_ms, new_ms in diff.times:
        times = ("none" if ms is None else seconds(ms) for ms in (old_ms, new_ms))
        yield entry(time_label(name), "note", " -> ".join(times))
    for name in diff.exposed:
        summary = "the old settings break it under the new assumptions, until they are replaced"
        yield entry(f"rollout of {name}", "warning", summary, changed)
    rollout = diff.rollout
    for mix, finding in rollout.failures:
        status = "failed" if finding.verdict == "violated" else "unknown"
        summary = f"{finding.verdict} while {mix.cast}. {mix.advice}"
        at = [setting for setting in changed if setting.startswith(mix.section)] + changed
        yield entry(f"rollout of {finding.claim.id}", status, summary, at, finding_text(finding))
    for name in rollout.unchecked:
        yield entry(f"rollout of {name}", "warning", _UNCHECKED, changed)
    if diff.changes and not (rollout.failures or rollout.unchecked):
        mixes = f"{rollout.mixes} mixes of roles were checked" if rollout.mixes else _NO_MIXES
        yield entry("rollout", "passed", f"old beside new breaks nothing more: {mixes}")


def _restated(diff: Diff) -> dict[str, Claim]:
    rewritten = {each.name for each in diff.redefined if each.old and each.new}
    return {c.invariant: c for c in diff.new.claims.values() if c.invariant in rewritten}


def _standing_of(each: PropertyChange, diff: Diff) -> tuple[Status, str, list[str], list[str]]:
    """Its status and summary, the settings to point at, and the detail."""
    status: Status = "passed"
    old, new = _standing(each.old), _standing(each.new)
    summary, detail = new if old == new else f"{old} -> {new}", []
    if each.new and each.new.verdict in _BAD:
        status = "unknown" if each.new.verdict == "unknown" else "warning"
        detail = finding_text(each.new)
    if each.unmasked:
        detail = finding_text(each.unmasked)
    if each.regression:
        status, summary = "failed", f"{summary}. REGRESSION: {each.regression}"
    elif each.unmasked:
        status, summary = "unknown", f"{summary}, but unknown under the old assumptions"
    elif each.is_exclusion and each.old and each.new and not detail:
        has_margins = each.old.claim.conditions and each.new.claim.conditions
        summary += "" if has_margins else f"; {_NO_MARGIN}"
    # The changed settings that the property depends on, and then their sections.
    changed = [change.name for change in diff.changes]
    sections = (diff.new if each.new else diff.old).section_of(each.id).behind()
    named = settings_named_in(each.new, diff.new) if each.new else []
    related = [setting for setting in changed if setting.partition(".")[0] in sections]
    suspects = [*(setting for setting in named if setting in changed), *related, *changed]
    return status, summary, [*suspects, *sections], detail


def _standing(finding: Finding | None) -> str:
    if finding is None:
        return "not checked"
    slack_ms = finding.slack_ms
    if not slack_ms or not 0 <= slack_ms < math.inf:
        return finding.verdict
    return f"{finding.verdict} ({seconds(slack_ms)} to spare)"


def diffs_json(diffs: Sequence[Diff]) -> dict[str, object]:
    parts: dict[str, list[Any]] = {}
    for each in diffs:
        for key, items in _lists(each).items():
            parts.setdefault(key, []).extend({"profile": each.new.profile} | x for x in items)
    return {
        "file": str(diffs[0].new.path),
        "regression": any(each.regressed for each in diffs),
        "rollout_checked": not any(each.rollout.unchecked for each in diffs),
        **parts,
    }


def _lists(diff: Diff) -> dict[str, list[dict[str, Any]]]:
    def side(change: PropertyChange, finding: Finding | None) -> dict[str, object] | None:
        if finding is None:
            return None
        margin = finite_or_none(margin_ms(finding.claim)) if change.is_exclusion else None
        return finding_json(finding, diff.new.profile) | {"margin_ms": margin}

    return {
        "changes": [
            {
                "setting": each.name,
                "old": each.old and each.old.written,
                "new": each.new and each.new.written,
                "weakened": weakens(each),
            }
            for each in diff.changes
        ],
        "redefined": [{"name": each.name} for each in diff.redefined],
        "properties": [
            {"id": p.id, "old": side(p, p.old), "new": side(p, p.new), "regression": p.regression}
            for p in diff.properties
        ],
        "limits": [
            {"old": old.range and limit_json(old), "new": new.range and limit_json(new)}
            for old, new in diff.limits
        ],
        "rollout": [
            finding_json(finding, diff.new.profile) | {"mix": mix.cast}
            for mix, finding in diff.rollout.failures
        ],
    }
