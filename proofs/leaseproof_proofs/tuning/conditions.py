"""Where, along one setting, the conditions of some claims hold. Z3 finds each edge exactly."""

import bisect
import functools
import math
from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

lazy import z3

from leaseproof.timing.file.quantities import LONGEST_MS
from leaseproof_model import Claim
from leaseproof_proofs.smt.smtlib import every, negation
from leaseproof_proofs.tuning.ranges import Range, UndecidedError
from leaseproof_proofs.tuning.tracked import Tracked
from leaseproof_proofs.verify.subject import Margins, Subject

_MOST_PIECES = 200
_QUERY_TIMEOUT_MS = 20_000


def meets_conditions(claim: Claim, spare_ms: float = 0) -> bool:
    return not claim.beyond_timing and all(each.slack_ms >= spare_ms for each in claim.conditions)


def margin_ms(claim: Claim) -> float:
    return min((condition.slack_ms for condition in claim.conditions), default=-math.inf)


class _Piece(NamedTuple):
    path: str
    """Where the formulas are right."""
    formulas: dict[str, str]
    holds: dict[str, bool]


class Line:
    """The subject with one duration free, and the rest as they are."""

    def __init__(
        self,
        subject: Subject,
        setting: str,
        sections: Collection[str],
        margins: Margins | None = None,
    ) -> None:
        self._spare = defaultdict(
            int, {k: int(ms) for k, ms in (margins or {}).items() if ms < math.inf}
        )
        self.start = int(min(subject.settings[setting].value, LONGEST_MS))
        self._subject = subject
        self._setting = setting
        self._sections = sections
        self._pieces: dict[int, _Piece | None] = {}

    def nearest_holding(self, ids: Collection[str]) -> int | None:
        found = (self._first(self.start, way, ids, holding=True) for way in (-1, 1))
        return min((x for x in found if x is not None), key=self._distance, default=None)

    def range_around(self, inside: int, ids: Collection[str]) -> Range:
        below, above = (self._first(inside, way, ids, holding=False) for way in (-1, 1))
        return Range(None if below is None else below + 1, None if above is None else above - 1)

    def _distance(self, x: int) -> int:
        return abs(x - self.start)

    def _first(self, x: int | None, way: int, ids: Collection[str], *, holding: bool) -> int | None:
        for _ in range(_MOST_PIECES):
            if x is None or (piece := self._piece(x)) is None:
                return None
            if all(piece.holds[each] for each in ids) == holding:
                return x
            holds = every(piece.formulas[each] for each in ids)
            x = _nearest(
                negation(every([piece.path, negation(holds) if holding else holds])), x, way
            )
        return None if holding else x  # too ragged to follow, so the range ends here

    def _piece(self, x: int) -> _Piece | None:
        if x not in self._pieces:
            unknown = Tracked(x)
            claims = self._subject.claims_with({self._setting: unknown}, self._sections)
            path = every(unknown.path)
            self._pieces[x] = claims and _Piece(  # type: ignore[assignment]
                path,
                {name: _formula(claim, self._spare[name]) for name, claim in claims.items()},
                {
                    name: meets_conditions(claim, self._spare[name])
                    for name, claim in claims.items()
                },
            )
        return self._pieces[x]


def _formula(claim: Claim, spare_ms: float) -> str:
    slacks = [-1] if claim.beyond_timing else [each.slack_ms for each in claim.conditions]
    return every(
        f"(>= {slack.term} {spare_ms})"
        if isinstance(slack, Tracked)
        else str(slack >= spare_ms).lower()
        for slack in slacks
    )


@functools.cache
def _solver() -> z3.Solver:
    solver = z3.SimpleSolver()
    solver.set(timeout=_QUERY_TIMEOUT_MS, ctrl_c=False)
    return solver


@functools.lru_cache(maxsize=4096)
def _nearest(formula: str, start: int, way: int) -> int | None:
    """The duration nearest to `start`, on one side of it, of which `formula` is true.

    Z3's optimiser is slow on rounding. So bisection finds an edge, and Z3 finds a nearer value or
    shows that there is none.
    """
    x = z3.Int("x")
    [parsed] = z3.parse_smt2_string(f"(assert {formula})", decls={"x": x})

    def is_true(value: int) -> bool:
        return bool(z3.is_true(z3.simplify(z3.substitute(parsed, (x, z3.IntVal(value))))))

    ahead, nearest = range(start + way, LONGEST_MS + 1 if way > 0 else -1, way), None
    found = ahead[-1] if ahead and is_true(ahead[-1]) else None
    while ahead:
        if found is None and (found := _example(parsed, ahead)) is None:
            break
        place = bisect.bisect_left(ahead, True, hi=ahead.index(found), key=is_true)
        ahead, nearest, found = ahead[:place], ahead[place], None
    return nearest


def _example(formula: z3.BoolRef, among: range) -> int | None:
    solver, (low, high) = _solver(), sorted((among[0], among[-1]))
    solver.push()
    try:
        solver.add(formula, z3.Int("x") >= low, z3.Int("x") <= high)
        answer = str(solver.check())
        if answer == "unknown":
            raise UndecidedError("Z3 found no limit in time")
        return int(solver.model()[z3.Int("x")].as_long()) if answer == "sat" else None
    finally:
        solver.pop()
