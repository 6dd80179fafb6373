"""What `suggest` prints: edits to paste, with all else as comments."""

import math
from collections.abc import Iterator

from leaseproof_model import seconds
from leaseproof_proofs.reports.findings import finding_json, finding_text, headline
from leaseproof_proofs.reports.lines import paragraph
from leaseproof_proofs.reports.notes import time_label
from leaseproof_proofs.tuning.suggest import ConflictError, Suggestion, todays_bounds
from leaseproof_proofs.verify.subject import Changes, Subject

_HOUR_MS = 3_600_000
_REQUESTS = {"heartbeat.interval": "renewals", "supervisor.interval": "beats"}
_FINE = "it needs no change. `leaseproof limits` shows its room."
_STUCK = "moving its durations one at a time found nothing that is enough."
_NO_MARGINS = "No safety margin was kept, since that takes proved conditions on both sides."
_NO_HEADROOM = (
    "It has only the slack that rounding leaves, so build your headroom into what you assume, or "
    "keep the committed file's safety margins with --base HEAD."
)


def conflict_text(conflict: ConflictError, subject: Subject) -> list[str]:
    implied = [name for name in conflict.requirements if name in todays_bounds(subject)]
    return _comments(
        f"no safe timing: {conflict}",
        *(f"({name} is not in the file, so it is today's bound)" for name in implied),
    )


def conflict_json(conflict: ConflictError) -> dict[str, object]:
    found = {"requirements": list(conflict.requirements), "explanation": str(conflict)}
    return {"settings": None, "conflict": found}


def suggestion_text(suggestion: Suggestion) -> list[str]:
    subject, changes, findings = suggestion.subject, suggestion.changes, suggestion.findings
    asides = [
        f"[{name}] is left as it is: {_STUCK if name in suggestion.stuck else _FINE}"
        for name in suggestion.left_alone
    ]
    if not suggestion.is_safe:
        doubts = (f for f in findings if f.verdict not in ("proved", "holds"))
        text = ["no timing was shown to be safe", *(x for f in doubts for x in finding_text(f))]
        return [*(f"# {line}" for line in text), *_comments(*asides)]
    suggested = subject.changed(changes)
    times = (each for each in suggested.figures().values() if each.ms < math.inf)
    comments = _comments(
        "Checked safe." + " Use this in place of the same settings." * bool(changes),
        _headroom(suggestion),
        *(subject.caveats_on_edits() if changes else ()),
        *asides,
        *(f"{f.claim.id}: {headline(f)}" for f in findings if f.slack_ms),
        *(f"{time_label(each.name)}: {seconds(each.ms)}" for each in times),
        *_traffic(subject, suggested),
    )
    return [*comments, "", *subject.edits(_to_paste(suggestion))]


def suggestion_json(suggestion: Suggestion) -> dict[str, object]:
    subject = suggestion.subject
    settings = {name: subject.written(name, x) for name, x in _to_paste(suggestion).items()}
    return {
        "settings": settings if suggestion.is_safe else None,
        "conflict": None,
        "properties": [finding_json(each, subject.profile) for each in suggestion.findings],
        "left_alone": list(suggestion.left_alone),
    }


def _headroom(suggestion: Suggestion) -> str:
    if suggestion.keeps_margins:
        return "It keeps the earlier file's safety margins."
    return _NO_MARGINS if suggestion.has_earlier else _NO_HEADROOM * bool(suggestion.changes)


def _to_paste(suggestion: Suggestion) -> Changes:
    return suggestion.subject.stated() | suggestion.changes


def _traffic(old: Subject, new: Subject) -> Iterator[str]:
    for name, kind in _REQUESTS.items():
        if name in new.settings:
            then, now = (_HOUR_MS / each.settings[name].value for each in (new, old))
            yield f"{kind} an hour: {then:,.0f}, against {now:,.0f} today"


def _comments(*paragraphs: str) -> list[str]:
    return [line for each in paragraphs for line in paragraph(each, "# ", "# ")]
