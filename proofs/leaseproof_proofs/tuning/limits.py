"""For each property and setting, the range in which the property holds.

Where a section's conditions are known to suffice, the ranges are derived from them. Elsewhere
searches sweep them out.
"""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from leaseproof_proofs.budget import Budget
from leaseproof_proofs.tuning.derived import derived_limits
from leaseproof_proofs.tuning.ranges import Limit, contains
from leaseproof_proofs.tuning.swept import swept_limits
from leaseproof_proofs.verify.background import in_background
from leaseproof_proofs.verify.checker import Checker
from leaseproof_proofs.verify.judging import Overall
from leaseproof_proofs.verify.subject import Section, Subject


class PropertyLimits(NamedTuple):
    id: str
    verdict: Overall
    holds: bool
    limits: Sequence[Limit]
    doubt: str | None = None
    """Why nothing is known of the property at these settings."""


def limits(subject: Subject, checker: Checker) -> list[PropertyLimits]:
    """The last section, often the slow turn lock, gets a core of their own."""

    def limits_of(section: Section) -> list[PropertyLimits]:
        checker.announce(f"finding the limits of {section.name}")
        find = _derived if section.conditions_suffice else _swept
        return list(find(subject, section, checker))

    jobs = [functools.partial(limits_of, section) for section in subject.sections.values()]
    if len(jobs) == 1:
        return jobs[0]()
    with in_background(jobs) as finish:
        return [each for found in finish() for each in found]


def quick_limits(subject: Subject, section: Section, budget: Budget) -> list[Limit]:
    """For comparing: those of the conditions go unconfirmed, and a sweep gets little time."""
    if section.conditions_suffice:
        return list(derived_limits(subject, section, None))
    share = budget.share(budget.seconds / 10)
    return [
        x for c in section.design().claims() for x in swept_limits(subject, c, share) if x.exact
    ]


def _derived(subject: Subject, section: Section, checker: Checker) -> Iterator[PropertyLimits]:
    found = list(derived_limits(subject, section, checker))
    for claim in section.design().claims():
        own = [limit for limit in found if limit.property == claim.id]
        holds = all(contains(limit) for limit in own if limit.unit == "ms")
        guesswork = claim.guesswork(violated=not holds)
        doubt = claim.vacuous or (guesswork and f"unknown: {guesswork}")
        is_known = all(limit.confirmed for limit in own) and not doubt
        verdict: Overall = "unknown" if not is_known else "safe" if holds else "violated"
        yield PropertyLimits(claim.id, verdict, holds, own, doubt)


def _swept(subject: Subject, section: Section, checker: Checker) -> Iterator[PropertyLimits]:
    for finding in checker.verify([section.design()]):
        claim, holds = finding.claim, finding.verdict != "violated"
        if doubt := finding.reason or finding.search.cut_short:
            yield PropertyLimits(claim.id, "unknown", holds, [], f"unknown: {doubt}")
            continue
        own = swept_limits(subject, claim, checker.budget)
        is_known = all(limit.confirmed for limit in own)
        verdict: Overall = "violated" if not holds else "safe" if is_known else "unknown"
        yield PropertyLimits(claim.id, verdict, holds, own)
