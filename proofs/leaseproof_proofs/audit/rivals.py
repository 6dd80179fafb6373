"""Compares the holds of one lease: exactly on one clock, and within the skew across clocks."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from leaseproof_proofs.audit.findings import Evidence, Finding, Kind, Report, span
from leaseproof_proofs.audit.grants import Grant, Moment


class _Work(NamedTuple):
    grant: Grant
    start: Moment
    end: Moment


class Rivals:
    def __init__(self, lease: str, grants: list[Grant], skew_ms: float, report: Report) -> None:
        self._lease = lease
        self._grants = sorted(grants, key=lambda grant: grant.token)
        self._skew_ms = skew_ms
        self._report = report
        self._crosses_clocks = len({grant.clock for grant in grants}) > 1
        self._tokens_grow = True

    def check(self) -> None:
        if self._crosses_clocks and self._skew_ms == math.inf:
            self._crosses_clocks = False
            first = self._grants[0]
            other = next(grant for grant in self._grants if grant.clock != first.clock)
            message = "it is held on several clocks; state clock_skew under [assume]"
            self._find("doubt", "clocks", message, other, other.heard, [_got(first), _got(other)])
        self._check_repeated_tokens()
        self._check_accepted_requests()
        self._check_overlaps()
        for earlier, later in itertools.pairwise(self._grants):
            self._check_handover(earlier, later)

    def _check_repeated_tokens(self) -> None:
        for _, same in itertools.groupby(self._grants, key=lambda grant: grant.token):
            # Without `asked_ms`, it can be the late reply to a write of an ended hold.
            holds = [grant for grant in same if grant.asked_ms is not None or grant.start]
            holds.sort(key=lambda grant: grant.heard.wall_ms)
            for first, again in itertools.pairwise(holds):
                self._tokens_grow = False
                message = f"token {again.token} is granted to a second hold"
                context = [_got(first), _got(again)]
                self._find("property", "token-not-growing", message, again, again.heard, context)

    def _check_accepted_requests(self) -> None:
        """No request with a token may succeed if it left after a higher token had been granted."""
        first_on: dict[str, Grant] = {}
        by_wall: list[Grant] = []  # the first on each of the two earliest clocks
        for _, same in itertools.groupby(reversed(self._grants), key=lambda grant: grant.token):
            grants = list(same)
            for grant in grants:
                abroad = next((each for each in by_wall if each.clock != grant.clock), None)
                for higher in filter(None, [first_on.get(grant.clock), abroad]):
                    self._check_against_higher(grant, higher)
            for grant in grants:
                first = first_on.get(grant.clock)
                if first is None or grant.heard.at_ms < first.heard.at_ms:
                    first_on[grant.clock] = grant
                if self._crosses_clocks:
                    by_wall = sorted([*by_wall, grant], key=lambda each: each.heard.wall_ms)
                    lead, *rest = by_wall
                    by_wall = [lead, *[each for each in rest if each.clock != lead.clock][:1]]

    def _check_against_higher(self, grant: Grant, higher: Grant) -> None:
        asked = None if grant.asked_ms is None else grant.heard.moved_to(grant.asked_ms)
        for check, sent in (("token-not-growing", asked), ("stale-write", grant.last_write)):
            if sent is None:
                continue
            is_after = self._is_after(grant, sent, higher, higher.heard)
            if is_after is False:
                continue
            act = "its acquire" if sent is asked else "an accepted write"
            context = [_got(higher), sent.shows(f"token {grant.token}: {act} is sent")]
            message = f"{act} was sent after token {higher.token} had been granted"
            if is_after:
                self._tokens_grow &= sent is not asked
                self._find("property", check, message, grant, sent, context)
            else:
                message = f"clock_skew hides whether {message}"
                self._find("doubt", "clocks", message, grant, sent, context)

    def _check_overlaps(self) -> None:
        last_on: dict[str, _Work] = {}
        works = [each for each in self._grants if each.start and each.end]
        works.sort(key=lambda each: each.start.at_ms if each.start else 0)
        for work in _works(works):
            last = last_on.get(work.grant.clock)
            if last:
                self._check_overlap(last, work)
            if last is None or last.end.at_ms < work.end.at_ms:
                last_on[work.grant.clock] = work
        if not self._crosses_clocks:
            return
        last_on.clear()
        works.sort(key=lambda each: each.start.wall_ms if each.start else 0)
        for work in _works(works):
            for clock, last in list(last_on.items()):
                if last.end.wall_ms + self._skew_ms <= work.start.wall_ms:
                    del last_on[clock]
                elif clock != work.grant.clock:
                    self._check_overlap(last, work)
            last = last_on.get(work.grant.clock)
            if last is None or last.end.wall_ms < work.end.wall_ms:
                last_on[work.grant.clock] = work

    def _check_overlap(self, first: _Work, second: _Work) -> None:
        a, b = first.grant, second.grant
        answers = (
            self._is_after(a, first.end, b, second.start),
            self._is_after(b, second.end, a, first.start),
        )
        if False in answers:
            return
        context = [*_story(first), *_story(second)]
        if None in answers:
            message = f"clock_skew hides whether its work overlaps that of token {a.token}"
            self._find("doubt", "clocks", message, b, second.start, context)
            return
        for one, other in ((a, second), (b, first)):
            until = one.surely_until
            if until and not self._is_after(one, until, other.grant, other.start):
                message = (
                    f"no log shows whether its work had stopped when token {other.grant.token} "
                    "began, though its process was alive"
                )
                self._find("doubt", "missing", message, one, until, context)
                return
        length = span(min(first.end.wall_ms, second.end.wall_ms) - second.start.wall_ms)
        message = f"its work overlaps that of token {a.token} for {length}"
        overdue = [self._is_overdue(each, b, second.start) for each in (a, b)]
        within = False if True in overdue else None if None in overdue else True
        self._find("property", "overlap", message, b, second.start, context, within)

    def _check_handover(self, earlier: Grant, later: Grant) -> None:
        if earlier.outlives_log:
            assert earlier.end
            message = f"its log was closed while it worked, and token {later.token} followed"
            self._find("doubt", "gap", message, earlier, earlier.end, [_got(later)])
        if self._tokens_grow and earlier.token < later.token:
            owed = earlier.heard.moved_to(earlier.leased_until_ms)
            if self._is_after(earlier, owed, later, later.heard):
                message = f"it is granted while the lease of token {earlier.token} is still live"
                context = [_got(earlier), _got(later)]
                self._find("model", "early-grant", message, later, later.heard, context)

    def _is_overdue(self, grant: Grant, witness: Grant, moment: Moment) -> bool | None:
        if grant.overdue_ms is None:
            return None
        overdue = grant.heard.moved_to(grant.overdue_ms)
        if grant.clock == witness.clock:
            return moment.at_ms > overdue.at_ms
        lead_ms = moment.wall_ms - overdue.wall_ms
        return None if abs(lead_ms) <= self._skew_ms else lead_ms > 0

    def _is_after(self, a: Grant, when_a: Moment, b: Grant, when_b: Moment) -> bool | None:
        """None if the clocks cannot tell."""
        if a.clock == b.clock:
            return when_a.at_ms > when_b.at_ms
        lead_ms = when_a.wall_ms - when_b.wall_ms
        if lead_ms > self._skew_ms:
            return True
        # The store still had `a`'s lease when `a` was done, so a higher token came after that.
        if lead_ms <= -self._skew_ms or (lead_ms <= 0 and a.freed and a.token < b.token):
            return False
        return None

    def _find(
        self,
        kind: Kind,
        check: str,
        message: str,
        grant: Grant,
        moment: Moment,
        context: Sequence[Evidence],
        within: bool | None = None,
    ) -> None:
        place = moment.file, moment.line, moment.wall_ms
        story = sorted(context, key=lambda each: each.wall_ms)
        self._report.add(
            Finding(kind, check, message, *place, self._lease, grant.token, within, story)
        )


def _works(grants: list[Grant]) -> Iterator[_Work]:
    return (_Work(each, each.start, each.end) for each in grants if each.start and each.end)


def _got(grant: Grant) -> Evidence:
    return grant.heard.shows(f"token {grant.token} is held")


def _story(work: _Work) -> list[Evidence]:
    token = work.grant.token
    ending = "work has stopped" if work.grant.stopped else "its process is still alive"
    return [
        work.start.shows(f"token {token}: work is running"),
        work.end.shows(f"token {token}: {ending}"),
    ]
