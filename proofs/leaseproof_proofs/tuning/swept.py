"""Limits that searches sweep out: a range in which a claim holds at every value."""

import bisect
import contextlib

from leaseproof.timing.file.quantities import LONGEST_MS
from leaseproof_model import Claim
from leaseproof_proofs.budget import Budget
from leaseproof_proofs.tuning.ranges import Limit, Range, UndecidedError
from leaseproof_proofs.verify.goals import DisagreementError
from leaseproof_proofs.verify.subject import Setting, Subject, Sweep

_MOST_PIECES = 12
_STRIDE_GROWTH = 8
_SEARCHES_IN_BUDGET = 60
"""An extreme value can make a search endless, so each one gets only a share of the time."""


def swept_limits(subject: Subject, claim: Claim, budget: Budget) -> list[Limit]:
    section = subject.section_of(claim.id)
    return [
        _Line(claim, subject.settings[name], section.sweep(claim, name), budget).limit()
        for name in section.movable()
    ]


def values_around(start: int) -> list[int]:
    """A few of every size, the nearest first."""
    sizes = [4**power for power in range(16)]
    nearby = (start + way * size for size in sizes for way in (-1, 1))
    found = {x for x in (start, 0, *sizes, *nearby) if 0 <= x <= LONGEST_MS}
    return sorted(found, key=lambda x: (abs(x - start) if start < LONGEST_MS else 0, x))


class _Line:
    def __init__(self, claim: Claim, setting: Setting, sweep: Sweep, budget: Budget) -> None:
        self._claim = claim
        self._setting = setting
        self._sweep = sweep
        self._budget = budget
        self._reached = 0

    def limit(self) -> Limit:
        now, found, exact = self._setting.value, None, False
        if (inside := self._holding_near(int(min(now, LONGEST_MS)))) is not None:
            (least, firm_below), (most, firm_above) = (self._edge(inside, way) for way in (-1, 1))
            found, exact = Range(least, most), firm_below and firm_above
        in_time = self._budget.seconds_left() > 0
        obstacle = None if exact else self._sweep.obstacle
        return Limit(self._claim.id, self._setting.name, "ms", now, found, in_time, exact, obstacle)

    def _holding_near(self, start: int) -> int | None:
        too_slow = LONGEST_MS + 1
        for x in values_around(start):
            try:
                if x < too_slow and self._holds_at(x):
                    return x
            except UndecidedError:
                too_slow = x if x > start else too_slow  # further out is slower still
        return None

    def _edge(self, good: int, way: int) -> tuple[int | None, bool]:
        """The last value, or None for no bound; and whether the next one is known not to hold."""
        end, self._reached = LONGEST_MS if way > 0 else 0, good
        try:
            for _ in range(_MOST_PIECES):
                if self._reached == end:
                    break
                if not self._holds_at(self._reached + way):
                    self._confirm(good)
                    return self._reached, True
                self._reached += way
                self._stretch(way, end)
        except UndecidedError:
            pass
        self._confirm(good)
        return (None, True) if self._reached == end else (self._reached, False)

    def _confirm(self, start: int) -> None:
        """The model's own Python must agree with the widened search at the edge."""
        with contextlib.suppress(UndecidedError):
            if self._reached != start and not self._holds_at(self._reached):
                where = f"{self._setting.name} = {self._reached} ms"
                raise DisagreementError(f"{self._claim.id} both holds and fails at {where}")

    def _stretch(self, way: int, end: int) -> None:
        """Moves on as far as one widened search can cover."""
        first = self._reached
        if not self._sweep.can_widen_from(first):
            return

        def covers(x: int) -> bool:
            if (holds := self._sweep.holds_between(first, x, self._share())) is None:
                raise UndecidedError
            if holds:
                self._reached = way * max(way * self._reached, way * x)
            return holds

        stride = max(1, abs(first) // 2)
        while covers(far := first + way * min(stride, abs(end - first))):
            if far == end:
                return
            stride *= _STRIDE_GROWTH
        between = range(self._reached + way, far, way)
        bisect.bisect_left(between, True, key=lambda x: not covers(x))

    def _holds_at(self, x: int) -> bool:
        if (holds := self._sweep.holds_at(x, self._share())) is None:
            raise UndecidedError
        return holds

    def _share(self) -> Budget:
        if self._budget.seconds_left() <= 0:
            raise UndecidedError
        return self._budget.share(self._budget.seconds / _SEARCHES_IN_BUDGET)
