"""Hands each event to its hold, and keeps of an ended hold only its grant."""

import math
from collections import defaultdict, deque

from leaseproof_model.protocols.assumptions import Assumptions
from leaseproof_proofs.audit import schema
from leaseproof_proofs.audit.findings import Finding, Report
from leaseproof_proofs.audit.grants import Contest
from leaseproof_proofs.audit.holds import Hold, Limits
from leaseproof_proofs.audit.missing import Missing
from leaseproof_proofs.audit.rivals import Rivals

_ENDED_HOLDS_KEPT = 2000
_AFTERMATH = (schema.Write, schema.Release, schema.Leave, schema.Released)


class _Process:
    __slots__ = ("holds", "is_whole", "last", "lives_on")

    def __init__(self) -> None:
        self.holds: dict[str, Hold] = {}
        self.last: schema.Step | None = None
        self.is_whole = True
        self.lives_on = False


class History:
    def __init__(self, assume: Assumptions, report: Report) -> None:
        self._limits = Limits(assume)
        self._report = report
        self._processes = defaultdict[str, _Process](_Process)
        self._contests = defaultdict[str, Contest](Contest)
        self._ended = deque[tuple[_Process, str]]()

    def add(self, event: schema.Step) -> None:
        process = self._processes[event.source]
        hold = process.holds.get(event.hold)
        if hold is None:
            contest = self._contests[event.lease]
            hold = process.holds[event.hold] = Hold(event, contest, self._limits, self._report)
            if process.is_whole and not isinstance(event, (schema.Acquire, *_AFTERMATH)):
                self._report.doubt("gap", event, "the hold's earlier events are not in its source")
        was_over = hold.is_over
        hold.add(event)
        if hold.has_ended and not was_over and hold.is_over:
            self._retire(process, event.hold)
        process.last = event

    def close(self, event: schema.Close) -> None:
        self._processes[event.source].lives_on = not event.exiting

    def lose_track(self, source: str) -> None:
        process = self._processes[source]
        process.is_whole = False
        for hold in process.holds.values():
            if not hold.is_over:
                hold.lose_track(process.last)

    def finish(self) -> None:
        for process in self._processes.values():
            for hold in process.holds.values():
                assert process.last
                hold.finish(process.last, process_lives_on=process.lives_on)
        if not any(contest.grants for contest in self._contests.values()):
            message = "the logs show no lease being held"
            self._report.add(Finding("doubt", "empty", message, "", 0, math.inf))
            return
        skew_ms = self._limits.assume.clock_skew
        for lease, contest in self._contests.items():
            if grants := contest.grants:
                self._report.tally.update(leases=1, grants=len(grants))
            if len(grants) > 1:
                Rivals(lease, grants, skew_ms, self._report).check()
            Missing(lease, contest, skew_ms, self._report).check()

    def _retire(self, process: _Process, name: str) -> None:
        """It is kept for a while, since replies may still come for it."""
        self._ended.append((process, name))
        if len(self._ended) > _ENDED_HOLDS_KEPT:
            process, name = self._ended.popleft()
            if name in process.holds and process.holds[name].is_over:
                del process.holds[name]
