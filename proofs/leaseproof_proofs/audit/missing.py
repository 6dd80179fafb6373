"""Finds the signs, in the logs of one lease, of holders and releases that those logs lack."""

import bisect
import itertools
import math
from collections.abc import Iterator

from leaseproof_proofs.audit.findings import Finding, Report
from leaseproof_proofs.audit.grants import Contest, Grant, Moment, Refusals, Unheard

# After a loss of data, a store takes its next token from its clock, in microseconds since 1970.
_LEAST_CLOCK_TOKEN = 10**15
_MOST_GRANTS_PER_MS = 100


class Missing:
    def __init__(self, lease: str, contest: Contest, skew_ms: float, report: Report) -> None:
        self._lease = lease
        self._contest = contest
        self._report = report
        self._grants = sorted(contest.grants, key=lambda grant: grant.token)
        self._has_one_clock = len(contest.clocks) == 1
        self._skew_ms = 0 if self._has_one_clock or skew_ms == math.inf else skew_ms

    def check(self) -> None:
        for earlier, later in itertools.pairwise(self._grants):
            self._check_tokens(earlier, later)
            if earlier.token < later.token and not earlier.has_ended:
                self._check_ending(earlier, later)
        self._check_refusals()

    def _ms(self, moment: Moment) -> float:
        return moment.at_ms if self._has_one_clock else moment.wall_ms

    def _follows_expiry(self, earlier: Grant, later: Grant) -> bool:
        expiry = earlier.heard.moved_to(earlier.expires_ms)
        return self._ms(later.heard) + self._skew_ms >= self._ms(expiry)

    def _check_tokens(self, earlier: Grant, later: Grant) -> None:
        """Each grant takes the next token, so every token must be accounted for."""
        lacking = later.token - earlier.token - 1
        if lacking <= 0:
            return
        since_ms = self._ms(earlier.heard.moved_to(earlier.asked_ms or earlier.heard.at_ms))
        until_ms = self._ms(later.heard)
        most = _MOST_GRANTS_PER_MS * max(10, until_ms - since_ms)
        if later.token >= _LEAST_CLOCK_TOKEN and lacking > most:
            self._report.tally["token_jumps"] += 1
            return
        was_broken = earlier.was_refused_early and self._follows_expiry(earlier, later)
        unheard = sum(self._fits(each, since_ms, until_ms) for each in self._contest.unheard)
        if lacking > was_broken + unheard:
            message = (
                f"no log shows the {lacking:,} token(s) between {earlier.token} and this one; "
                "give the log of every process that takes the lease"
            )
            self._doubt(later.heard, later.token, message)

    def _fits(self, unheard: Unheard, since_ms: float, until_ms: float) -> bool:
        """Whether it can have been granted and then freed, or run out, between those times."""
        first_ms, last_ms = self._landing(unheard)
        ended_ms = max(first_ms, since_ms) + (0 if unheard.freed else unheard.lease_ms)
        return since_ms <= last_ms + self._skew_ms and ended_ms <= until_ms + self._skew_ms

    def _landing(self, unheard: Unheard) -> tuple[float, float]:
        """A request can land after its sender has given up; a lease's length is allowed."""
        late_ms = 0 if unheard.freed else unheard.lease_ms
        return self._ms(unheard.first), self._ms(unheard.last) + late_ms

    def _check_ending(self, earlier: Grant, later: Grant) -> None:
        """A killed holder's lease runs out. If it went sooner, the release is not in the log."""
        if not self._follows_expiry(earlier, later):
            message = (
                f"its log breaks off with no release, yet token {later.token} was granted "
                "before its lease could have run out"
            )
            self._doubt(earlier.last or earlier.heard, earlier.token, message)

    def _check_refusals(self) -> None:
        spans = sorted(self._taken())
        starts = [each[0] for each in spans]
        ends = list(itertools.accumulate((each[1] for each in spans), max))
        by_time = sorted(self._grants, key=lambda grant: self._ms(grant.heard))
        heard = [self._ms(grant.heard) for grant in by_time]

        def is_explained(sent: Moment, answered: Moment, refusals: Refusals) -> bool:
            index = bisect.bisect_right(starts, self._ms(answered) + self._skew_ms) - 1
            if index < 0 or ends[index] + self._skew_ms < self._ms(sent):
                return False
            # On etcd a dead holder's lease runs out for each rival only once it has watched it.
            _, end_ms, silent_ms = spans[index]
            watched_ms = self._ms(sent) - max(silent_ms, self._ms(refusals.first_sent))
            return silent_ms == -math.inf or end_ms < ends[index] or watched_ms <= patience_ms

        longest_ms = max((grant.lease_ms for grant in self._grants), default=0)
        patience_ms = 2 * longest_ms + self._skew_ms  # a last renewal may have died unlogged
        for each in self._contest.refusals:
            tries = (each.first_sent, each.first), (each.last_sent, each.last)
            unexplained = [then for sent, then in tries if not is_explained(sent, then, each)]
            index = bisect.bisect_left(heard, self._ms(each.last))
            following = by_time[index : index + 1]
            # A store that is new or has lost data refuses everybody for a while.
            if unexplained and not any(g.token / 1000 > each.first_sent.wall_ms for g in following):
                message = "it is refused when no log shows a holder; give the holder's log too"
                self._doubt(unexplained[0], None, message)

    def _taken(self) -> Iterator[tuple[float, float, float]]:
        """From when to when each grant can have kept rivals out, and when its holder fell silent.

        The last is -inf where the logs do not show how long the lease would outlast that.
        """
        for unheard in self._contest.unheard:
            first_ms, last_ms = self._landing(unheard)
            yield first_ms, last_ms + (0 if unheard.freed else unheard.lease_ms), -math.inf
        for grant, later in itertools.zip_longest(self._grants, self._grants[1:]):
            since_ms = -math.inf
            if grant.asked_ms is not None:
                since_ms = self._ms(grant.heard.moved_to(grant.asked_ms))
            until_ms = math.inf if later is None else self._ms(later.heard)
            silent_ms = self._ms(grant.last or grant.heard)
            if grant.freed and not grant.is_tick:  # a tick reserves its loop after the release
                yield since_ms, silent_ms, -math.inf
            elif grant.is_tick or self._lease.startswith("turn:") or not grant.lease_ms:
                yield since_ms, max(until_ms, silent_ms), -math.inf
            else:
                yield since_ms, max(until_ms, silent_ms), silent_ms

    def _doubt(self, moment: Moment, token: int | None, message: str) -> None:
        place = moment.file, moment.line, moment.wall_ms
        self._report.add(Finding("doubt", "missing", message, *place, self._lease, token))
