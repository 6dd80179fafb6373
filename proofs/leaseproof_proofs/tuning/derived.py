"""Limits that are derived from conditions which are known to suffice.

A claim's conditions give the range. The search must then agree at each edge and 1 ms past it.
Where it finds that the conditions were too cautious, it moves the edge out: by strides where a
worse value only adds behaviours, and else by milliseconds, since a timer's phase can make gaps.
"""

import bisect
import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction

from leaseproof.timing.file.quantities import LONGEST_MS
from leaseproof_model import Claim
from leaseproof_proofs.tuning.conditions import Line, meets_conditions
from leaseproof_proofs.tuning.ranges import Limit, Range, UndecidedError, Unit
from leaseproof_proofs.verify.checker import Checker
from leaseproof_proofs.verify.goals import DisagreementError
from leaseproof_proofs.verify.judging import flaws_of
from leaseproof_proofs.verify.subject import Section, Setting, Subject

_STRIDE_GROWTH = 16
_LONGEST_WALK = 12


@dataclass(frozen=True)
class _Scale:
    unit: Unit
    highest: int
    value: Callable[[int], object]


_SCALES = {
    "duration": _Scale("ms", LONGEST_MS, int),
    "rate": _Scale("ppm", 500_000, lambda ppm: Fraction(ppm, 10**6)),
    "ticks": _Scale("ticks", 10**9, lambda ticks: Fraction(ticks) or Fraction(1, 10**9)),
}


def derived_limits(subject: Subject, section: Section, checker: Checker | None) -> Iterator[Limit]:
    """Without a checker, they are those of the conditions, unconfirmed."""
    settings = [subject.settings[name] for name in section.movable()]
    lines = {
        x.name: Line(subject, x.name, [section.name]) for x in settings if x.kind == "duration"
    }
    for claim in section.design().claims():
        for setting in settings:
            probe, line = _Probe(subject, section, claim, setting), lines.get(setting.name)
            derived = probe.by_z3(line) if line else probe.by_bisection()
            found, confirmed, exact = derived, False, True
            if checker:
                with contextlib.suppress(UndecidedError):
                    search = _Confirmation(probe, checker)
                    found, confirmed, exact = search.of(derived), True, search.exact
            unit = probe.scale.unit
            yield Limit(claim.id, setting.name, unit, probe.now, found, confirmed, exact)


class _Probe:
    """One claim along one setting."""

    def __init__(self, subject: Subject, section: Section, claim: Claim, setting: Setting) -> None:
        self._subject = subject
        self._section = section.name
        self.claim = claim
        self.setting = setting
        self.scale = _SCALES[setting.kind]
        self.is_flawed = bool(flaws_of(section.design()))
        self.now = float(setting.value * (10**6 if setting.kind == "rate" else 1))

    def by_z3(self, line: Line) -> Range | None:
        inside = line.nearest_holding([self.claim.id])
        return None if inside is None else line.range_around(inside, [self.claim.id])

    def by_bisection(self) -> Range | None:
        """Less drift never hurts, and nor do more ticks. Neither is linear enough for Z3."""
        best_first: Sequence[int] = range(self.scale.highest + 1)
        if self.scale.unit == "ticks":
            invalid = bisect.bisect_left(best_first, True, key=lambda x: self.at(x) is None)
            best_first = best_first[:invalid][::-1]

        def fails(x: int) -> bool:
            claim = self.at(x)
            return not (claim and meets_conditions(claim))

        if not fails(best_first[-1]):
            return Range(None, None)
        holding = bisect.bisect_left(best_first, True, key=fails)
        if not holding:
            return None
        edge = best_first[holding - 1]
        return Range(edge, None) if self.scale.unit == "ticks" else Range(None, edge)

    def at(self, x: int) -> Claim | None:
        if not 0 <= x <= self.scale.highest:
            return None
        changes = {self.setting.name: self.scale.value(x)}
        claims = self._subject.claims_with(changes, [self._section])
        return claims[self.claim.id] if claims else None


class _Confirmation:
    def __init__(self, probe: _Probe, checker: Checker) -> None:
        self._probe = probe
        self._checker = checker
        self.exact = True

    def of(self, derived: Range | None) -> Range | None:
        if not meets_conditions(self._probe.claim) and self._holds(self._probe.claim):
            # It holds, though no condition says so.
            here = int(min(self._probe.now, self._probe.scale.highest))
            if self._holds_at(here):
                return Range(self._edge(here, -1), self._edge(here, 1))
        if derived is None:
            return None
        if derived == (None, None) and self._probe.setting.kind == "rate":
            self._require_conditions_suffice()
        least, most = derived
        for edge in (each for each in derived if each is not None):
            if not self._holds_at(edge):
                if self._probe.is_flawed:  # its conditions are only a guide
                    raise UndecidedError
                where = f"{self._probe.setting.name} = {edge} {self._probe.scale.unit}"
                raise DisagreementError(
                    f"{self._probe.claim.id} meets its conditions, and fails, at {where}"
                )
        return Range(
            None if least is None else self._edge(least, -1),
            None if most is None else self._edge(most, 1),
        )

    def _require_conditions_suffice(self) -> None:
        """A claim with no edge anywhere would otherwise pass unsearched."""
        claim = self._probe.claim
        if meets_conditions(claim) and not claim.vacuous and not self._holds(claim):
            if self._probe.is_flawed:
                raise UndecidedError
            raise DisagreementError(f"{claim.id} meets its conditions, and fails")

    def _edge(self, good: int, way: int) -> int | None:
        """The last value that holds; None if that is the last valid one."""
        if self._probe.setting.is_monotonic:
            stride = 1
            while self._holds_at(good + way * stride):
                good, stride = good + way * stride, stride * _STRIDE_GROWTH
            between = range(good + way, good + way * stride, way)
            good += way * bisect.bisect_left(between, True, key=lambda x: not self._holds_at(x))
        else:
            ahead = range(good + way, good + way * _LONGEST_WALK, way)
            if (bad := next((x for x in ahead if not self._holds_at(x)), None)) is None:
                self.exact = False
                return good
            good = bad - way
        return good if self._probe.at(good + way) else None

    def _holds_at(self, x: int) -> bool:
        claim = self._probe.at(x)
        return claim is not None and self._holds(claim)

    def _holds(self, claim: Claim) -> bool:
        if self._checker.budget.seconds_left() <= 0 or self._checker.search(claim).cut_short:
            raise UndecidedError
        return not self._checker.search(claim).counterexample
