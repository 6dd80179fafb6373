"""Checked subjects as entries for CI and as JSON, and their repairs in words."""

from collections.abc import Iterator, Sequence

from leaseproof_proofs.reports.entries import Entry, Status, settings_named_in
from leaseproof_proofs.reports.findings import finding_json, finding_text, headline
from leaseproof_proofs.reports.notes import subjects_json
from leaseproof_proofs.tuning.repair import Checked
from leaseproof_proofs.verify.judging import never_fired

_STATUSES: dict[str, Status] = {"violated": "failed", "unknown": "unknown"}


def repair_text(checked: Checked) -> list[str]:
    if not checked.repair:
        return []
    proviso = " if the guessed settings are right" * checked.subject.has_guesses
    return [
        f"the smallest repair, itself checked safe{proviso}:",
        *(f"    {line}" for line in checked.subject.edits(checked.repair) if line),
        *(f"    ({each})" for each in checked.subject.caveats_on_edits()),
    ]


def checks_json(results: Sequence[Checked]) -> dict[str, object]:
    return {
        **subjects_json([each.subject for each in results]),
        "properties": [finding_json(f, x.subject.profile) for x in results for f in x.findings],
        "never_fired": never_fired([finding for each in results for finding in each.findings]),
        "repair": [
            {"profile": x.subject.profile, "setting": name, "value": x.subject.written(name, value)}
            for x in results
            for name, value in (x.repair or {}).items()
        ],
    }


def check_entries(checked: Checked) -> Iterator[Entry]:
    subject = checked.subject
    for finding in checked.findings:
        status = _STATUSES.get(finding.verdict, "passed")
        detail = finding_text(finding) + repair_text(checked) * (status == "failed")
        behind = subject.sections[finding.section].behind()
        repaired = [name for name in checked.repair or () if name.partition(".")[0] in behind]
        suspects = [*repaired, *settings_named_in(finding, subject), finding.section]
        place = subject.place_of(suspects, finding.claim)
        yield Entry(subject.label, finding.claim.id, status, headline(finding), detail, *place)
