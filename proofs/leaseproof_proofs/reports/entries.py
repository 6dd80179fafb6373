"""Results in the shape that CI systems read, and the settings that each should point at."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from leaseproof_proofs.reports.findings import formula
from leaseproof_proofs.verify.judging import Finding
from leaseproof_proofs.verify.subject import Subject

Status = Literal["passed", "failed", "unknown", "warning", "note"]


class Entry(NamedTuple):
    group: str
    name: str
    status: Status
    summary: str
    detail: Sequence[str]
    path: Path
    line: int


def settings_named_in(finding: Finding, subject: Subject) -> list[str]:
    """Those that are most likely at fault come first."""
    conditions = finding.broken or finding.claim.conditions
    texts = [text for each in conditions for text in (each.repair, formula(each))]
    words = re.findall(
        r"\w+", " ".join(["flaws fence"] * bool(finding.claim.beyond_timing) + texts)
    )
    behind, settings = subject.sections[finding.section].behind(), subject.settings.values()
    related = [each for section in behind for each in settings if each.section == section]
    related += [each for each in settings if each.role != "chosen"]
    named = [each for word in dict.fromkeys(words) for each in related if each.key == word]
    return [each.name for each in sorted(named, key=lambda each: each.role == "assumed")]
