"""The settings that make some sections safe by moving the least."""

import bisect
import contextlib
import math
from collections.abc import Collection, Iterator, Sequence

from leaseproof.errors import BadInputError
from leaseproof.timing.file.quantities import LONGEST_MS
from leaseproof_model import Claim
from leaseproof_proofs.budget import Budget, OutOfTime
from leaseproof_proofs.tuning.conditions import Line, meets_conditions
from leaseproof_proofs.tuning.ranges import UndecidedError
from leaseproof_proofs.tuning.swept import values_around
from leaseproof_proofs.verify.checker import Checker
from leaseproof_proofs.verify.judging import overall, search_claim
from leaseproof_proofs.verify.subject import Changes, Margins, Setting, Subject

_HOUR_MS = 3_600_000


def nearest(
    subject: Subject, group: Sequence[str], margins: Margins, checker: Checker
) -> Changes | None:
    """The last section of the group builds on the others. None if nothing was found."""
    if not subject.sections[group[-1]].conditions_suffice:
        return _Trials(subject, group, margins, checker).repair()
    return {} if _meets_all(subject, {}, group, margins) else _derived(subject, group, margins)


def tunable(subject: Subject, section: str) -> list[Setting]:
    movable = (subject.settings[name] for name in subject.sections[section].movable())
    return [each for each in movable if each.role == "chosen" and each.kind == "duration"]


def _in_steps(setting: Setting, ms: int) -> int:
    """Rounded away from the value that it has."""
    step = setting.step_ms
    return int(ms + (step - 1) * (ms > setting.value)) // step * step


def _meets_all(subject: Subject, changes: Changes, group: Sequence[str], margins: Margins) -> bool:
    claims = subject.claims_with(changes, group)
    return claims is not None and all(
        meets_conditions(claim, margins.get(name, 0)) for name, claim in claims.items()
    )


def _derived(subject: Subject, group: Sequence[str], margins: Margins) -> Changes | None:
    """One setting, at which the conditions are met."""
    ids, found = list(subject.claims_with({}, group) or ()), []
    for setting in tunable(subject, group[-1]):
        line = Line(subject, setting.name, group, margins)
        if (value := line.nearest_holding(ids)) is not None:
            value = _in_steps(setting, value)
            if setting.step_ms == 1 or _meets_all(subject, {setting.name: value}, group, margins):
                found.append((abs(value - line.start), setting.name, value))
    return {min(found)[1]: min(found)[2]} if found else None


class _Trials:
    """Searches at other values. What they find is only a candidate until it is checked in full."""

    def __init__(
        self, subject: Subject, group: Sequence[str], margins: Margins, checker: Checker
    ) -> None:
        self._subject, self._group, self._margins, self._checker = subject, group, margins, checker
        self._ids = [name for name in subject.claims if subject.section_of(name).name in group]
        self._budget = checker.budget.share(checker.budget.seconds / 10)
        durations = (each.value for each in subject.settings.values() if each.kind == "duration")
        longest = max(_HOUR_MS, 16 * sum(ms for ms in durations if ms < math.inf))
        self._furthest = int(min(longest, LONGEST_MS))

    def repair(self) -> Changes | None:
        try:
            return next(filter(self._is_safe, self._candidates()), None)
        except UndecidedError:
            return None

    def _candidates(self) -> Iterator[Changes]:
        """No change; one setting; and then one more for each property that needs it."""
        yield {}
        yield from self._moves({}, self._ids)
        changes: Changes = {}
        for count in range(1, len(self._ids) + 1) if len(self._ids) > 1 else ():
            if not self._holds(changes, self._ids[:count]):
                if not (moves := self._moves(changes, self._ids[:count])):
                    return
                changes = changes | moves[0]
        yield changes

    def _is_safe(self, changes: Changes) -> bool:
        try:
            with self._checker.budget.share(self._budget.seconds).enforced():
                candidate = self._subject.changed(changes).confirmed()
        except BadInputError, OutOfTime:
            return False
        findings = self._checker.findings(candidate, self._ids)
        is_safe = overall(each.verdict for each in findings) == "safe"
        return is_safe and all(self._keeps_margin(each.claim) for each in findings)

    def _keeps_margin(self, claim: Claim) -> bool:
        return claim.id not in self._margins or meets_conditions(claim, self._margins[claim.id])

    def _moves(self, changes: Changes, ids: Collection[str]) -> list[Changes]:
        """Of one more setting, the shortest first.

        Of two alike, raising comes first, since waiting longer is always possible. Nothing real
        takes no time, so 0 comes last.
        """
        found = []
        for setting in tunable(self._subject, self._group[-1]):
            for way in (1, -1) if setting.name not in changes else ():
                with contextlib.suppress(UndecidedError):
                    if (ms := self._first_holding(changes, setting, way, ids)) is not None:
                        found.append(((ms == 0, abs(ms - setting.value), -way), setting.name, ms))
        return [{name: ms} for _, name, ms in sorted(found, key=lambda move: move[0])]

    def _first_holding(
        self, changes: Changes, setting: Setting, way: int, ids: Collection[str]
    ) -> int | None:
        def holds(ms: int) -> bool:
            return self._holds(changes | {setting.name: ms}, ids)

        failing = int(min(setting.value, self._furthest + 1))
        ahead = [x for x in values_around(failing) if way * (x - failing) > 0]
        for ms in sorted({min(x, self._furthest) for x in ahead}, reverse=way < 0):
            if holds(ms):
                between = range(failing + way, ms, way)
                steps = bisect.bisect_left(between, True, key=holds)
                return _in_steps(setting, failing + way * (1 + steps))
            failing = ms
        return None

    def _holds(self, changes: Changes, ids: Collection[str]) -> bool:
        try:
            with self._share().enforced():
                claims = self._subject.claims_with(changes, self._group) or {}
        except OutOfTime:
            raise UndecidedError from None
        if not all(name in claims and self._keeps_margin(claims[name]) for name in ids):
            return False
        for name in ids:
            try:
                result = search_claim(claims[name], self._checker.owners, self._share())
            except Exception:  # code that nobody has vetted at these values may do anything
                return False
            if result.cut_short:
                raise UndecidedError
            if result.counterexample:
                return False
        return True

    def _share(self) -> Budget:
        """An extreme value can make a search endless, and must leave time for the others."""
        return self._budget.share(self._budget.seconds / 6)
