"""The smallest change to a violated file's settings that makes it safe."""

from collections.abc import Sequence

from leaseproof.timing.file.schema import TimingFile
from leaseproof_proofs.sources.designs import designs
from leaseproof_proofs.sources.protocol import Changes
from leaseproof_proofs.sources.sections import protocol_of
from leaseproof_proofs.tuning.nearest import meets_all, one_setting
from leaseproof_proofs.tuning.ranges import UndecidedError
from leaseproof_proofs.tuning.settings import (
    changed,
    guessed_sections,
    sections_behind,
    values,
    with_consequences,
)
from leaseproof_proofs.tuning.suggest import ConflictError, suggest
from leaseproof_proofs.verify.checker import Checker
from leaseproof_proofs.verify.judging import Finding, overall


def smallest_repair(
    file: TimingFile, findings: Sequence[Finding], checker: Checker
) -> Changes | None:
    """One setting for each protocol, by the fewest milliseconds, or else several.

    Assumptions and requirements are never touched. None unless the result has been checked safe,
    with any guess taken as right.
    """
    broken = {finding.section for finding in findings if finding.verdict == "violated"}
    changes: Changes = {}
    try:
        for group in _groups(file):
            if broken.intersection(group):
                changes |= _repair(file, group)
    except ConflictError, UndecidedError:
        return None
    changes = with_consequences(file, changes)
    repaired = changed(file, changes)
    confirmed = changed(repaired, {f"{name}.guessed": () for name in guessed_sections(file)})
    if overall(each.verdict for each in checker.verify(designs(confirmed).values())) != "safe":
        return None
    before = values(file)
    fewer = {setting: value for setting, value in changes.items() if before.get(setting) != value}
    # A default that follows another setting must be pinned, even at the value that it has now.
    return fewer if values(changed(file, fewer)) == values(repaired) else changes


def _groups(file: TimingFile) -> list[list[str]]:
    """Sections that share settings, each after those that it depends on."""
    groups = [sections_behind(file, section)[::-1] for section in file.protocols()]
    return [each for each in groups if not any(set(each) < set(other) for other in groups)]


def _repair(file: TimingFile, group: Sequence[str]) -> Changes:
    switches = protocol_of(group[-1]).switches_to_repair(file)
    file = changed(file, switches)
    if switches and meets_all(file, group, {}):
        return switches
    return switches | (one_setting(file, group, {}) or suggest(file, group, {}))
