"""What a change to a timing file does to each verdict, margin and limit."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from leaseproof.timing.file.schema import TimingFile
from leaseproof_model.claims import seconds
from leaseproof_proofs.sources.designs import claim_of, design_of, designs
from leaseproof_proofs.sources.protocol import Mix
from leaseproof_proofs.tuning.limits import Limit, section_limits, worst_times
from leaseproof_proofs.tuning.rollout import in_the_world_of, mixes
from leaseproof_proofs.tuning.settings import changed, is_exclusion, margin_ms, values
from leaseproof_proofs.verify.background import in_background
from leaseproof_proofs.verify.checker import Checker
from leaseproof_proofs.verify.judging import Finding

_WORST_FIRST = ("violated", "holds", "proved")


class Change(NamedTuple):
    setting: str
    old: Any
    new: Any

    @property
    def weakens(self) -> bool:
        """Whether it asks less of the check, which makes nothing safer."""
        section = self.setting.partition(".")[0]
        if section == "require":
            return self.old is not None and (self.new is None or self.new > self.old)
        if self.old is None or self.new is None:
            return False
        if self.setting == "supervisor.loops":
            return bool(self.new == 1 < self.old)
        return section == "assume" and bool(self.new < self.old)


@dataclass(frozen=True)
class PropertyChange:
    id: str
    old: Finding | None
    new: Finding | None
    regression: str | None


@dataclass(frozen=True)
class Diff:
    changes: Sequence[Change]
    properties: Sequence[PropertyChange]
    limits: Sequence[tuple[Limit, Limit]]
    times: Sequence[Change]
    mixes: int
    rollout: Sequence[tuple[Mix, Finding]]
    """What fails, or is unknown, only while old and new run side by side."""
    exposed: Sequence[str]
    """What the old settings break under the new assumptions, until they are replaced."""

    @property
    def regressed(self) -> bool:
        unsafe_rollout = any(finding.verdict == "violated" for _, finding in self.rollout)
        return unsafe_rollout or any(each.regression for each in self.properties)

    @property
    def undecided(self) -> bool:
        findings = [each for p in self.properties for each in (p.old, p.new) if each]
        return any(f.verdict == "unknown" for f in [*findings, *(f for _, f in self.rollout)])


def diff(old: TimingFile, new: TimingFile, checker: Checker, tolerance_ms: int = 0) -> Diff:
    changes = _changes(values(old), values(new))
    old_designs, new_designs = designs(old), designs(new)
    moved = [s for s, d in new_designs.items() if old_designs.get(s, d) != d]
    with in_background([lambda: list(_moved_limits(old, new, moved))]) as finish:
        findings = checker.verify([*old_designs.values(), *new_designs.values()])
        [limits] = finish()
    before = {f.claim.id: f for f in findings if f.design in old_designs.values()}
    after = {f.claim.id: f for f in findings if f.design in new_designs.values()}
    unmasked = with_old_assumptions(old, new)
    properties = []
    for name in before | after:
        reason = _regression(before.get(name), after.get(name), unmasked, tolerance_ms)
        properties.append(PropertyChange(name, before.get(name), after.get(name), reason))
    exposed = _exposed(old, new, after, checker)
    mixed, rollout = _rollout(old, new, checker)
    times = _changes(worst_times(old), worst_times(new))
    return Diff(changes, properties, limits, times, mixed, rollout, exposed)


def with_old_assumptions(old: TimingFile, new: TimingFile) -> TimingFile:
    """Where the new ones are weaker, so that no margin can shrink behind them."""
    weakened = (each for each in _changes(values(old), values(new)) if each.weakens)
    return changed(new, {c.setting: c.old for c in weakened if c.setting.startswith("assume.")})


def _changes(old: dict[str, Any], new: dict[str, Any]) -> list[Change]:
    pairs = (Change(name, old.get(name), new.get(name)) for name in old | new)
    return [each for each in pairs if each.old != each.new]


def _regression(
    old: Finding | None, new: Finding | None, unmasked: TimingFile, tolerance_ms: int
) -> str | None:
    if new is None:
        return "it is no longer checked"
    if old is None:
        return "it is new, and violated" if new.verdict == "violated" else None
    if "unknown" in (old.verdict, new.verdict):
        return "it is now violated" if new.verdict == "violated" else None
    if _WORST_FIRST.index(new.verdict) < _WORST_FIRST.index(old.verdict):
        return f"it went from {old.verdict} to {new.verdict}"
    if not is_exclusion(new.claim):
        return None
    was, stated = margin_ms(old.claim), margin_ms(new.claim)
    now = min(stated, margin_ms(claim_of(unmasked, new.claim.id)))
    if was - now <= tolerance_ms or was == -math.inf:
        return None
    masked = ", under the old assumptions" if now < stated else ""
    shrunk = f"by {seconds(was - now)}, from {seconds(was)}" if was >= 0 else "further below zero"
    return f"its safety margin shrank {shrunk}{masked}"


def _rollout(
    old: TimingFile, new: TimingFile, checker: Checker
) -> tuple[int, list[tuple[Mix, Finding]]]:
    """In both files' worlds, so that no change of assumption can hide an unsafe mix."""
    checked = set()
    found: dict[tuple[str, str], tuple[Mix, Finding]] = {}
    for world in (new, old):
        sides = [in_the_world_of(world, each) for each in (old, new)]
        mixed = list(mixes(*sides))
        alone = [design_of(side, mix.section) for side in sides for mix in mixed]
        checker.verify([*alone, *(mix.design for mix in mixed)])
        failing = {each.claim.id for each in checker.verify(alone) if each.verdict == "violated"}
        for mix in mixed:
            checked.add((mix.section, mix.cast))
            for finding in checker.verify([mix.design]):
                if finding.verdict in ("violated", "unknown") and finding.claim.id not in failing:
                    found.setdefault((mix.cast, finding.claim.id), (mix, finding))
    return len(checked), list(found.values())


def _exposed(
    old: TimingFile, new: TimingFile, after: dict[str, Finding], checker: Checker
) -> list[str]:
    stale = in_the_world_of(new, old)
    kept = [
        design_of(stale, section) for section in stale.protocols() if section in new.protocols()
    ]
    broken = [f.claim.id for f in checker.verify(kept) if f.verdict == "violated"]
    return [name for name in broken if name in after and after[name].verdict != "violated"]


def _moved_limits(
    old: TimingFile, new: TimingFile, sections: Sequence[str]
) -> Iterator[tuple[Limit, Limit]]:
    for section in sections:
        before, after = (
            {(x.property, x.setting): x for x in section_limits(f, section, None)}
            for f in (old, new)
        )
        for key, limit in after.items():
            if key in before and before[key].range != limit.range:
                yield before[key], limit
