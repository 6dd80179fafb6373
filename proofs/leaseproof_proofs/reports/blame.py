"""Which of a timing file's settings a finding is about."""

import re

from leaseproof.timing.file.schema import SECTIONS, TimingFile
from leaseproof_proofs.reports.findings import formula
from leaseproof_proofs.tuning.settings import sections_behind
from leaseproof_proofs.verify.judging import Finding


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
        if word in SECTIONS[section].fields()
    ]
    return sorted(named, key=lambda setting: setting.startswith("assume."))
