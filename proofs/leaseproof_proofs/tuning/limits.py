"""For each property and setting, the range in which the property holds.

A claim's conditions give the range. The search must then agree at each edge and 1 ms past it.
Where it finds that the conditions were too cautious, it moves the edge out: by strides where a
worse value only adds behaviours, and else by milliseconds, since a timer's phase can make gaps.
"""

import bisect
import contextlib
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

from leaseproof.timing.file.quantities import LONGEST_MS
from leaseproof.timing.file.schema import TimingFile
from leaseproof_model import Claim
from leaseproof_proofs.sources.designs import design_of, figures
from leaseproof_proofs.sources.sections import protocol_of
from leaseproof_proofs.tuning.ranges import Line, Range, claims_with, meets_conditions
from leaseproof_proofs.tuning.settings import (
    DRIFT,
    TICKS,
    assumed_durations,
    changed,
    chosen_durations,
    values,
)
from leaseproof_proofs.verify.background import in_background
from leaseproof_proofs.verify.checker import Checker
from leaseproof_proofs.verify.judging import DisagreementError, flaws_of

Unit = Literal["ms", "ppm", "ticks"]

_STRIDE_GROWTH = 16
_LONGEST_WALK = 12


@dataclass(frozen=True)
class Limit:
    property: str
    setting: str
    unit: Unit
    now: float
    range: Range | None
    """None if no value of this setting alone makes the property hold."""
    confirmed: bool
    """Whether the search finished at each edge, and past it."""
    exact: bool = True
    """If not, the property holds in the range, and also just past an edge of it."""
    obstacle: str | None = None
    """The line of a user's model that kept the range from being followed further."""


class _UnconfirmedError(Exception):
    pass


@dataclass(frozen=True)
class _Axis:
    setting: str
    unit: Unit
    lowest: int
    highest: int
    value: Callable[[int], object]


_DRIFT = _Axis(DRIFT, "ppm", 0, 500_000, lambda ppm: Fraction(ppm, 10**6))
_TICKS = _Axis(TICKS, "ticks", 0, 10**9, lambda ticks: Fraction(ticks) or Fraction(1, 10**9))


def limits(file: TimingFile, checker: Checker) -> list[Limit]:
    """The last section, often the slow turn lock, gets a core of their own."""

    def limits_of(section: str) -> list[Limit]:
        checker.announce(f"finding the limits of {section}")
        return list(section_limits(file, section, checker))

    jobs = [functools.partial(limits_of, section) for section in file.protocols()]
    if len(jobs) == 1:
        return jobs[0]()
    with in_background(jobs) as finish:
        return [limit for limits in finish() for limit in limits]


def worst_times(file: TimingFile) -> dict[str, float]:
    """The designs' own bounds, whatever the file requires."""
    return {figure.name: figure.ms for figure in figures(file)}


def section_limits(file: TimingFile, section: str, checker: Checker | None) -> Iterator[Limit]:
    """Without a checker, they are those of the conditions, unconfirmed."""
    durations = [*assumed_durations(file, section), *chosen_durations(file, section)]
    lines = {setting: Line(file, setting, [section]) for setting in durations}
    axes = [_Axis(setting, "ms", 0, LONGEST_MS, int) for setting in durations]
    axes += [_DRIFT, *[_TICKS] * TICKS.startswith(f"{section}.")]
    for claim in design_of(file, section).claims():
        for axis in axes:
            probe = _Probe(file, section, claim, axis)
            derived = (
                probe.by_bisection() if axis.unit != "ms" else probe.by_z3(lines[axis.setting])
            )
            found, confirmed, exact = derived, False, True
            if checker:
                with contextlib.suppress(_UnconfirmedError):
                    search = _Confirmation(probe, checker)
                    found, confirmed, exact = search.of(derived), True, search.exact
            yield Limit(claim.id, axis.setting, axis.unit, probe.now, found, confirmed, exact)


class _Probe:
    """One claim along one axis."""

    def __init__(self, file: TimingFile, section: str, claim: Claim, axis: _Axis) -> None:
        self._file = file
        self._section = section
        self.claim = claim
        self.axis = axis
        self.is_flawed = bool(flaws_of(design_of(file, section)))
        self.now = float(values(file)[axis.setting] * (10**6 if axis.unit == "ppm" else 1))

    def by_z3(self, line: Line) -> Range | None:
        inside = line.nearest_holding([self.claim.id])
        return None if inside is None else line.range_around(inside, [self.claim.id])

    def by_bisection(self) -> Range | None:
        """Less drift never hurts, and nor do more ticks. Neither is linear enough for Z3."""
        axis = self.axis
        best_first: Sequence[int] = range(axis.lowest, axis.highest + 1)
        if axis.unit == "ticks":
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
        return Range(edge, None) if axis.unit == "ticks" else Range(None, edge)

    def at(self, x: int) -> Claim | None:
        axis = self.axis
        if not axis.lowest <= x <= axis.highest:
            return None
        claims = claims_with(changed(self._file, {axis.setting: axis.value(x)}), [self._section])
        return claims[self.claim.id] if claims else None


class _Confirmation:
    def __init__(self, probe: _Probe, checker: Checker) -> None:
        self._probe = probe
        self._checker = checker
        self.exact = True

    def of(self, derived: Range | None) -> Range | None:
        if not meets_conditions(self._probe.claim) and self._holds(self._probe.claim):
            here = int(
                min(self._probe.now, self._probe.axis.highest)
            )  # it holds, though no condition says so
            if self._holds_at(here):
                return Range(self._edge(here, -1), self._edge(here, 1))
        if derived is None:
            return None
        if derived == (None, None) and self._probe.axis is _DRIFT:
            self._require_conditions_suffice()
        least, most = derived
        for edge in (each for each in derived if each is not None):
            if not self._holds_at(edge):
                if self._probe.is_flawed:  # its conditions are only a guide
                    raise _UnconfirmedError
                where = f"{self._probe.axis.setting} = {edge} {self._probe.axis.unit}"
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
                raise _UnconfirmedError
            raise DisagreementError(f"{claim.id} meets its conditions, and fails")

    def _edge(self, good: int, way: int) -> int | None:
        """The last value that holds; None if that is the last valid one."""
        section, _, key = self._probe.axis.setting.partition(".")
        if section == "assume" or key in protocol_of(section).monotonic:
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
            raise _UnconfirmedError
        return not self._checker.search(claim).counterexample


def contains(limit: Limit) -> bool:
    """Whether the file's own value is in the range."""
    if limit.range is None:
        return False
    least, most = limit.range
    return (least or 0) <= limit.now <= (math.inf if most is None else most)
