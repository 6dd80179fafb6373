"""What a change does to each verdict, margin and limit."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import NamedTuple

from leaseproof.errors import BadInputError
from leaseproof_model import Claim, seconds
from leaseproof_proofs.budget import Budget
from leaseproof_proofs.tuning.conditions import margin_ms
from leaseproof_proofs.tuning.limits import quick_limits
from leaseproof_proofs.tuning.ranges import Limit
from leaseproof_proofs.verify.background import in_background
from leaseproof_proofs.verify.checker import Checker
from leaseproof_proofs.verify.judging import Finding, Overall
from leaseproof_proofs.verify.subject import Changes, Mix, Setting, Subject

_WORST_FIRST = ("violated", "holds", "proved")
_INVALID = "its settings are not valid under the old assumptions"


class Change[T](NamedTuple):
    name: str
    old: T | None
    new: T | None


def weakens(change: Change[Setting]) -> bool:
    """Whether it asks less of the check, which makes nothing safer."""
    _, old, new = change
    if old is None or old.demand is None:
        return False
    if new is None:
        return old.role != "chosen"
    demand = new.value if new.demand is None else new.demand  # a change of type hides nothing
    return isinstance(demand, Real) and demand < old.demand


@dataclass(frozen=True)
class PropertyChange:
    id: str
    old: Finding | None
    new: Finding | None
    is_exclusion: bool
    regression: str | None
    unmasked: Finding | None = None
    """The new version under the old assumptions, if that alone makes its verdict worse."""


@dataclass(frozen=True)
class Rollout:
    mixes: int
    failures: Sequence[tuple[Mix, Finding]]
    """What fails, or is unknown, only while old and new run side by side."""
    unchecked: Sequence[str]
    """The sections that do not say what a rollout mixes."""


@dataclass(frozen=True)
class Diff:
    old: Subject
    new: Subject
    changes: Sequence[Change[Setting]]
    redefined: Sequence[Change[str]]
    properties: Sequence[PropertyChange]
    limits: Sequence[tuple[Limit, Limit]]
    times: Sequence[Change[float]]
    rollout: Rollout
    exposed: Sequence[str]
    """What the old settings break under the new assumptions, until they are replaced."""

    @property
    def has_unsafe_rollout(self) -> bool:
        return any(finding.verdict == "violated" for _, finding in self.rollout.failures)

    @property
    def regressed(self) -> bool:
        return self.has_unsafe_rollout or any(each.regression for each in self.properties)

    @property
    def verdict(self) -> Overall:
        """Violated means a regression."""
        findings = [each for p in self.properties for each in (p.old, p.new, p.unmasked) if each]
        findings += [finding for _, finding in self.rollout.failures]
        is_undecided = any(finding.verdict == "unknown" for finding in findings)
        return "violated" if self.regressed else "unknown" if is_undecided else "safe"


def diff(old: Subject, new: Subject, checker: Checker, tolerance_ms: int = 0) -> Diff:
    with in_background([lambda: list(_moved_limits(old, new, checker.budget))]) as finish:
        checker.verify(each.design() for side in (old, new) for each in side.sections.values())
        [limits] = finish()
    before, after = ({f.claim.id: f for f in checker.findings(side)} for side in (old, new))
    rollout, exposed = _rollout(old, new, checker), _exposed(old, new, after, checker)
    unmasked = under_old_assumptions(old, new)
    properties = []
    for name in before | after:
        is_exclusion = name in (new if name in after else old).section_of(name).exclusions
        was, now = (checker.measured(x[name]) if name in x else None for x in (before, after))
        reason = _worse_verdict(was, now)
        if was and now and is_exclusion and not reason:
            reason = _shrunk_margin(was, now, unmasked.get(name), tolerance_ms)
        change = PropertyChange(name, was, now, is_exclusion, reason)
        properties.append(change if reason else _unmasked(change, old, new, checker))
    times = ({name: each.ms for name, each in side.figures().items()} for side in (old, new))
    return Diff(
        old,
        new,
        _changed_settings(old, new),
        _changes(old.definitions(), new.definitions()) if old.sections else [],
        properties,
        limits,
        _changes(*times),
        replace(rollout, failures=[(mix, checker.measured(x)) for mix, x in rollout.failures]),
        exposed,
    )


def weakenings_undone(old: Subject, new: Subject) -> Changes:
    """The old value of each assumption or count that the new version lowers."""
    weakened = (each.old for each in _changed_settings(old, new) if weakens(each))
    return {x.name: x.value for x in weakened if x and x.role != "required"}


def under_old_assumptions(old: Subject, new: Subject) -> dict[str, Claim]:
    """The new claims, with any weaker assumption undone, so that no margin can shrink behind it."""
    undone = weakenings_undone(old, new)
    return (new.claims_with(undone, new.sections) or {}) if undone else new.claims


def mixes(old: Subject, new: Subject) -> list[Mix]:
    """Of two subjects with the same assumptions."""
    found = (new.sections[name].mixes(old.sections[name]) for name in _in_both(old, new))
    return [mix for each in found for mix in each or ()]


def _in_both(old: Subject, new: Subject) -> list[str]:
    return [name for name in new.sections if name in old.sections]


def _in_the_world_of(other: Subject, subject: Subject) -> Subject:
    """The subject's settings, under the other's assumptions."""
    return subject.changed({n: x.value for n, x in other.settings.items() if x.role == "assumed"})


def _changes[T](old: Mapping[str, T], new: Mapping[str, T]) -> list[Change[T]]:
    pairs = (Change(name, old.get(name), new.get(name)) for name in {**old, **new})
    return [each for each in pairs if each.old != each.new]


def _changed_settings(old: Subject, new: Subject) -> list[Change[Setting]]:
    """By how they are written: two loads of one model share no enum."""
    changes = _changes(old.settings, new.settings)
    return [x for x in changes if not (x.old and x.new and x.old.written == x.new.written)]


def _worse_verdict(old: Finding | None, new: Finding | None) -> str | None:
    if new is None:
        return "it is no longer checked"
    if old is None:
        return "it is new, and violated" if new.verdict == "violated" else None
    if "unknown" in (old.verdict, new.verdict):
        return "it is now violated" if new.verdict == "violated" else None
    if _WORST_FIRST.index(new.verdict) < _WORST_FIRST.index(old.verdict):
        return f"it went from {old.verdict} to {new.verdict}"
    return None


def _shrunk_margin(
    old: Finding, new: Finding, unmasked: Claim | None, tolerance_ms: int
) -> str | None:
    if "unknown" in (old.verdict, new.verdict) or not new.claim.conditions:
        return None
    if unmasked is None:
        return _INVALID
    was, stated = margin_ms(old.claim), margin_ms(new.claim)
    now = min(stated, margin_ms(unmasked))
    if was - now <= tolerance_ms or was == -math.inf:
        return None
    masked = ", under the old assumptions" if now < stated else ""
    shrunk = f"by {seconds(was - now)}, from {seconds(was)}" if was >= 0 else "further below zero"
    return f"its safety margin shrank {shrunk}{masked}"


def _unmasked(
    change: PropertyChange, old: Subject, new: Subject, checker: Checker
) -> PropertyChange:
    """Where conditions may be missing or wrong, only a search shows what a weakening hides."""
    undone = weakenings_undone(old, new)
    if not (undone and change.old and change.new) or new.section_of(change.id).conditions_suffice:
        return change
    try:
        [finding] = checker.findings(new.changed(undone), [change.id])
    except BadInputError:
        return replace(change, regression=_INVALID)
    if worse := _worse_verdict(change.old, finding):
        reason = f"{worse}, under the old assumptions"
        return replace(change, regression=reason, unmasked=checker.measured(finding))
    is_hidden = finding.verdict == "unknown" != change.new.verdict
    return replace(change, unmasked=finding) if is_hidden else change


def _rollout(old: Subject, new: Subject, checker: Checker) -> Rollout:
    """In both versions' worlds, so that no change of assumption can hide an unsafe mix."""
    shared, checked = _in_both(old, new), set()
    unchecked = [name for name in shared if new.sections[name].mixes(old.sections[name]) is None]
    found: dict[tuple[str, str], tuple[Mix, Finding]] = {}
    for world in (new, old) if unchecked != shared else ():
        sides = [_in_the_world_of(world, each) for each in (old, new)]
        mixed = mixes(*sides)
        alone = [side.sections[mix.section].design() for side in sides for mix in mixed]
        checker.verify([*alone, *(mix.design for mix in mixed)])
        failing = {each.claim.id for each in checker.verify(alone) if each.verdict == "violated"}
        for mix in mixed:
            checked.add((mix.section, mix.cast))
            for finding in checker.verify([mix.design]):
                if finding.verdict in ("violated", "unknown") and finding.claim.id not in failing:
                    found.setdefault((mix.cast, finding.claim.id), (mix, finding))
    return Rollout(len(checked), list(found.values()), unchecked)


def _exposed(old: Subject, new: Subject, after: dict[str, Finding], checker: Checker) -> list[str]:
    kept = [name for name, finding in after.items() if finding.verdict != "violated"]
    try:
        findings = checker.findings(_in_the_world_of(new, old), kept)
    except BadInputError:  # the old version refuses the new assumptions outright
        return [name for name in kept if name in old.claims]
    return [each.claim.id for each in findings if each.verdict == "violated"]


def _moved_limits(old: Subject, new: Subject, budget: Budget) -> Iterator[tuple[Limit, Limit]]:
    for name in _in_both(old, new):
        if old.sections[name].design() == new.sections[name].design():
            continue
        before, after = (
            {(x.property, x.setting): x for x in quick_limits(side, side.sections[name], budget)}
            for side in (old, new)
        )
        for key, limit in after.items():
            if key in before and before[key].range != limit.range:
                yield before[key], limit
