"""For a user's model, the range of each duration in which an invariant holds at every value."""

import bisect
import contextlib

from leaseproof.timing.file.quantities import LONGEST_MS
from leaseproof_model import Claim, Duration
from leaseproof_proofs.budget import Budget
from leaseproof_proofs.search.explore import search
from leaseproof_proofs.sources.models import MistakeError
from leaseproof_proofs.sources.models.design import OwnModel
from leaseproof_proofs.sources.models.mistakes import located
from leaseproof_proofs.sources.models.symbolic import symbolic
from leaseproof_proofs.sources.models.vetting import vet
from leaseproof_proofs.sources.models.widening import Widening
from leaseproof_proofs.tuning.limits import Limit
from leaseproof_proofs.tuning.ranges import Range
from leaseproof_proofs.verify.judging import DisagreementError

_MOST_PIECES = 12
_STRIDE_GROWTH = 8
_SEARCHES_IN_BUDGET = 60
"""An extreme value can make a search endless, so each one gets only a share of the time."""


class _UndecidedError(Exception):
    pass


def limits_of(own: OwnModel, claim: Claim, budget: Budget) -> list[Limit]:
    return [_Line(own, claim, name, budget).limit() for name in own.of_type(Duration)]


class _Line:
    def __init__(self, own: OwnModel, claim: Claim, setting: str, budget: Budget) -> None:
        self._own = own
        self._claim = claim
        self._setting = setting
        self._budget = budget
        self._reached = 0
        self._obstacle: str | None = None

    def limit(self) -> Limit:
        now, found, exact = self._own.values[self._setting], None, False
        if (inside := self._holding_near(int(min(now, LONGEST_MS)))) is not None:
            (least, firm_below), (most, firm_above) = (self._edge(inside, way) for way in (-1, 1))
            found, exact = Range(least, most), firm_below and firm_above
        in_time = self._budget.seconds_left() > 0
        obstacle = None if exact else self._obstacle
        return Limit(self._claim.id, self._setting, "ms", now, found, in_time, exact, obstacle)

    def _holding_near(self, start: int) -> int | None:
        sizes = [4**power for power in range(16)]
        nearby = (start + way * size for size in sizes for way in (-1, 1))
        tried = {x for x in (start, 0, *sizes, *nearby) if 0 <= x <= LONGEST_MS}
        too_slow = LONGEST_MS + 1
        for x in sorted(tried, key=lambda x: (abs(x - start) if start < LONGEST_MS else 0, x)):
            try:
                if x < too_slow and self._holds_at(x):
                    return x
            except _UndecidedError:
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
        except _UndecidedError:
            pass
        self._confirm(good)
        return (None, True) if self._reached == end else (self._reached, False)

    def _confirm(self, start: int) -> None:
        """The model's own Python must agree with the widened search at the edge."""
        with contextlib.suppress(_UndecidedError):
            if self._reached != start and not self._holds_at(self._reached):
                where = f"{self._setting} = {self._reached} ms"
                raise DisagreementError(f"{self._claim.id} both holds and fails at {where}")

    def _stretch(self, way: int, end: int) -> None:
        """Moves on as far as one widened search can cover."""
        first, own = self._reached, self._own
        try:
            with located(own.path):
                built = symbolic(own.kind, {**own.values, self._setting: first}, [self._setting])
                widening = Widening(built, self._claim.invariant)
        except Exception as error:  # the model does more with the setting than symbols can
            self._note(error)
            return

        def covers(x: int) -> bool:
            if (holds := widening.holds_between(first, x, self._share())) is None:
                raise _UndecidedError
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
        try:
            model = self._own.build(**{self._setting: x})
        except Exception:  # the model refuses this value
            return False
        self._require_time()
        try:
            with located(self._own.path):
                vet(model)  # another value may take another path
                result = search(model, self._claim.invariant, budget=self._share())
        except MistakeError as error:  # at this value, such as a fraction of a millisecond
            self._note(error)
            raise _UndecidedError from None
        if result.cut_short:
            raise _UndecidedError
        return not result.counterexample

    def _note(self, error: Exception) -> None:
        problem = str(error).partition("\n")[0]
        self._obstacle = self._obstacle or (
            f"{problem}. So only a few values of {self._setting} were tried. For its whole range, "
            f"compute with whole numbers, +, -, * and //, as in `{self._setting} * 9 // 10`"
        )

    def _require_time(self) -> None:
        if self._budget.seconds_left() <= 0:
            raise _UndecidedError

    def _share(self) -> Budget:
        self._require_time()
        return self._budget.share(self._budget.seconds / _SEARCHES_IN_BUDGET)
