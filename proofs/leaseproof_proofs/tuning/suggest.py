"""Safe timings for a whole subject, which keep its bounds and an earlier version's margins."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from leaseproof.errors import BadInputError
from leaseproof_proofs.tuning.conditions import margin_ms
from leaseproof_proofs.tuning.diff import under_old_assumptions, weakenings_undone
from leaseproof_proofs.tuning.nearest import nearest
from leaseproof_proofs.verify.checker import Checker
from leaseproof_proofs.verify.judging import Finding, overall
from leaseproof_proofs.verify.subject import Changes, Margins, Subject


class ConflictError(Exception):
    """No timing meets all of `requirements`."""

    def __init__(self, requirements: Sequence[str], explanation: str) -> None:
        super().__init__(explanation)
        self.requirements = requirements


@dataclass(frozen=True)
class Suggestion:
    subject: Subject
    changes: Changes
    findings: Sequence[Finding]
    is_safe: bool
    """Timings that were not shown to be safe are not offered."""
    left_alone: Sequence[str]
    stuck: Sequence[str]
    """The sections left alone because no change was found for them."""
    has_earlier: bool
    keeps_margins: bool
    """Whether the earlier version had a safety margin to keep."""


def suggest(subject: Subject, old: Subject, checker: Checker) -> Suggestion:
    """Raises `ConflictError`."""
    before = todays_bounds(old)
    bounds = {key: max(ms, before.get(key, 0)) for key, ms in todays_bounds(subject).items()}
    margins = _margins_to_keep(old, subject)
    # Today's bounds are those of the sections that have such a figure, so they bind no other.
    bound = [n for n, each in subject.sections.items() if any(x.bounded_by for x in each.figures())]
    required = subject.changed(bounds)
    others = [name for name in subject.sections if name not in bound]
    changes = proposed(required, bound, margins) | proposed(subject, others, margins)
    stuck = []
    for name in _untouched(subject, changes):
        moved = _nearest_for_diff(old, subject, name, checker)
        changes |= moved or {}
        stuck += [name] * (moved is None)
    changes = subject.with_consequences(changes)
    sides = dict.fromkeys(subject.sections, subject.changed(changes))
    sides |= dict.fromkeys(bound, required.changed(changes))
    findings = checker.verify(side.sections[name].design() for name, side in sides.items())
    findings = [sides[each.section].sections[each.section].annotated(each) for each in findings]
    is_safe = overall(each.verdict for each in findings) == "safe" and not (stuck and margins)
    left_alone = _untouched(subject, changes)
    keeps_margins = any(each.claim.conditions and each.claim.id in margins for each in findings)
    keeps_margins &= any(claim.conditions for claim in old.claims.values())
    return Suggestion(
        subject, changes, findings, is_safe, left_alone, stuck, bool(old.sections), keeps_margins
    )


def proposed(subject: Subject, sections: Sequence[str], margins: Margins) -> Changes:
    """By those of the sections that have a rule of their own for choosing timings."""
    for section in sections:
        for claim in subject.sections[section].design().claims():
            if claim.beyond_timing:
                problem = f"no timing can repair {claim.id}. What would: {claim.beyond_timing}"
                raise ConflictError([claim.id], problem)
    changes: Changes = {}
    for section in sections:
        so_far = subject.changed(changes)
        changes |= so_far.sections[section].suggest(so_far, margins) or {}
    return changes


def todays_bounds(subject: Subject) -> dict[str, int]:
    """As requirements, where the subject has none of its own."""
    return {
        each.bounded_by: int(each.ms)
        for each in subject.figures().values()
        if each.bounded_by and each.bounded_by not in subject.settings and each.ms < math.inf
    }


def _untouched(subject: Subject, changes: Changes) -> list[str]:
    touched = {each.section for name, each in subject.settings.items() if name in changes}
    return [name for name in subject.sections if name not in touched]


def _nearest_for_diff(old: Subject, new: Subject, section: str, checker: Checker) -> Changes | None:
    """`diff` searches under the old assumptions too, where conditions may be missing or wrong."""
    if not new.sections[section].conditions_suffice:
        try:
            new = new.changed(weakenings_undone(old, new))
        except BadInputError:
            return None
    return nearest(new, [section], _margins_to_keep(old, new), checker)


def _margins_to_keep(old: Subject, new: Subject) -> Margins:
    """As `diff` will judge them: a weakened assumption buys no margin."""
    stated = {name: margin_ms(claim) for name, claim in new.claims.items()}
    unmasked = {name: margin_ms(c) for name, c in under_old_assumptions(old, new).items()}
    bought = {name: stated[name] - ms for name, ms in unmasked.items() if ms > -math.inf}
    return {
        name: max(0, margin_ms(claim) + max(0, bought.get(name, 0)))
        for name, claim in old.claims.items()
        if name in old.section_of(name).exclusions
    }
