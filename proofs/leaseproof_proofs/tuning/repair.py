"""A subject's verdicts and, if one is violated, the smallest change that makes it safe."""

from collections.abc import Sequence
from dataclasses import dataclass

from leaseproof_proofs.verify.checker import Checker
from leaseproof_proofs.verify.judging import Finding, Overall, overall
from leaseproof_proofs.verify.subject import Changes, Subject
lazy from leaseproof_proofs.tuning.nearest import nearest
lazy from leaseproof_proofs.tuning.ranges import UndecidedError
lazy from leaseproof_proofs.tuning.suggest import ConflictError, proposed


@dataclass(frozen=True)
class Checked:
    subject: Subject
    findings: list[Finding]
    repair: Changes | None

    @property
    def verdict(self) -> Overall:
        return overall(finding.verdict for finding in self.findings)


def check(subject: Subject, checker: Checker) -> Checked:
    findings, repair = checker.findings(subject), None
    if broken := {finding.section for finding in findings if finding.verdict == "violated"}:
        checker.announce("looking for a repair")
        repair = _smallest_repair(subject, broken, checker)
    return Checked(subject, list(map(checker.measured, findings)), repair)


def _smallest_repair(subject: Subject, broken: set[str], checker: Checker) -> Changes | None:
    """One setting for each protocol, by the fewest milliseconds, or else several.

    Assumptions and requirements are never touched. None unless the result has been checked safe,
    with any guess taken as right.
    """
    changes: Changes = {}
    try:
        for group in _groups(subject):
            if broken.intersection(group):
                changes |= _repair(subject, group, checker)
    except ConflictError, UndecidedError:
        return None
    changes = subject.with_consequences(changes)
    repaired = subject.changed(changes)
    if overall(each.verdict for each in checker.findings(repaired.confirmed())) != "safe":
        return None
    before = {name: each.value for name, each in subject.settings.items()}
    fewer = {setting: value for setting, value in changes.items() if before.get(setting) != value}
    # A default that follows another setting must be pinned, even at the value that it has now.
    return fewer if subject.changed(fewer).settings == repaired.settings else changes


def _groups(subject: Subject) -> list[list[str]]:
    """Sections that share settings, each after those that it depends on."""
    groups = [section.behind()[::-1] for section in subject.sections.values()]
    return [each for each in groups if not any(set(each) < set(other) for other in groups)]


def _repair(subject: Subject, group: Sequence[str], checker: Checker) -> Changes:
    switches = subject.sections[group[-1]].switches_to_repair()
    subject = subject.changed(switches)
    moved = nearest(subject, group, {}, checker)
    return switches | (proposed(subject, group, {}) if moved is None else moved)
