"""A diff as text, as entries for CI, and as JSON."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from leaseproof_model.claims import seconds
from leaseproof_proofs.reports.blame import settings_named_in
from leaseproof_proofs.reports.entries import Entry, Status
from leaseproof_proofs.reports.findings import finding_json, finding_text
from leaseproof_proofs.reports.limits import limit_json, span
from leaseproof_proofs.reports.notes import time_label
from leaseproof_proofs.sources.timing_file import Source
from leaseproof_proofs.tuning.diff import Change, Diff, PropertyChange
from leaseproof_proofs.tuning.settings import (
    as_toml,
    as_written,
    is_exclusion,
    margin_ms,
    sections_behind,
)
from leaseproof_proofs.verify.judging import Finding

_WEAKENED = "this makes the check easier to pass, and makes nothing safer"


def diff_entries(diff: Diff, source: Source) -> Iterator[Entry]:
    def entry(name: str, status: Status, summary: str, at: Sequence[str], *detail: str) -> Entry:
        return Entry(source.label, name, status, summary, detail, source.path, source.line_of(at))

    changed = [change.setting for change in diff.changes]
    for change in diff.changes:
        status: Status = "warning" if change.weakens else "note"
        why = f". WEAKENED: {_WEAKENED}" * change.weakens
        yield entry(change.setting, status, _from_to(change) + why, [change.setting])
    for each in diff.properties:
        status = "failed" if each.regression else "passed"
        if not each.regression and each.new and each.new.verdict in ("unknown", "violated"):
            status = "unknown" if each.new.verdict == "unknown" else "warning"
        summary = _verdicts(each) + (f". REGRESSION: {each.regression}" if each.regression else "")
        detail = finding_text(each.new) if each.new and each.new.verdict in _BAD else []
        yield entry(each.id, status, summary, _suspects(each, changed, source), *detail)
    for old, new in diff.limits:
        summary = f"{new.setting}: {span(old)} -> {span(new)}"
        yield entry(f"limit of {new.property}", "note", summary, [])
    for name, old_ms, new_ms in diff.times:
        times = ("none" if ms is None else seconds(ms) for ms in (old_ms, new_ms))
        yield entry(time_label(name), "note", " -> ".join(times), [])
    for name in diff.exposed:
        summary = "the old settings break it under the new assumptions, until they are replaced"
        yield entry(f"rollout of {name}", "warning", summary, changed)
    for mix, finding in diff.rollout:
        status = "failed" if finding.verdict == "violated" else "unknown"
        summary = f"{finding.verdict} while {mix.cast}. {mix.advice}"
        at = [setting for setting in changed if setting.startswith(mix.section)] + changed
        yield entry(f"rollout of {finding.claim.id}", status, summary, at, *finding_text(finding))
    if diff.changes and not diff.rollout:
        mixes = f"{diff.mixes} mixes of roles were checked" if diff.mixes else _NO_MIXES
        yield entry("rollout", "passed", f"old beside new breaks nothing more: {mixes}", [])


_BAD = ("violated", "unknown")
_NO_MIXES = "each party's safety rests on its own settings, which were checked"


def _suspects(each: PropertyChange, changed: Sequence[str], source: Source) -> list[str]:
    """The changed settings that the property depends on, and then their sections."""
    section = each.id.partition(".")[0]
    sections = sections_behind(source.file, section)
    named = settings_named_in(each.new, source.file) if each.new else []
    related = [setting for setting in changed if setting.partition(".")[0] in sections]
    return [*(setting for setting in named if setting in changed), *related, *changed, *sections]


def _from_to(change: Change) -> str:
    return " -> ".join("none" if v is None else as_toml(change.setting, v) for v in change[1:])


def _verdicts(each: PropertyChange) -> str:
    old, new = _standing(each.old), _standing(each.new)
    return new if old == new else f"{old} -> {new}"


def _standing(finding: Finding | None) -> str:
    if finding is None:
        return "not checked"
    slack_ms = finding.slack_ms
    if not slack_ms or not 0 <= slack_ms < math.inf:
        return finding.verdict
    return f"{finding.verdict} ({seconds(slack_ms)} to spare)"


def diff_json(diff: Diff, profile: str | None) -> dict[str, list[Any]]:
    def side(finding: Finding | None) -> dict[str, object] | None:
        if finding is None:
            return None
        margin = margin_ms(finding.claim) if is_exclusion(finding.claim) else math.inf
        return finding_json(finding, profile) | {
            "margin_ms": margin if math.isfinite(margin) else None
        }

    def written(change: Change, value: object) -> object:
        return None if value is None else as_written(change.setting, value)

    here = {"profile": profile}
    return {
        "changes": [
            {
                **here,
                "setting": c.setting,
                "old": written(c, c.old),
                "new": written(c, c.new),
                "weakened": c.weakens,
            }
            for c in diff.changes
        ],
        "properties": [
            {**here, "id": p.id, "old": side(p.old), "new": side(p.new), "regression": p.regression}
            for p in diff.properties
        ],
        "limits": [
            {**here, "old": old.range and limit_json(old), "new": new.range and limit_json(new)}
            for old, new in diff.limits
        ],
        "rollout": [finding_json(f, profile) | {"mix": mix.cast} for mix, f in diff.rollout],
    }
