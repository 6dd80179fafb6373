"""Follows one hold, and checks each of its steps on its own clock."""

import functools
import math
import sys
from collections import deque
from collections.abc import Callable
from typing import Any

from leaseproof_model.protocols.assumptions import Assumptions
from leaseproof_proofs.audit import phases, schema
from leaseproof_proofs.audit.findings import Finding, Kind, Report, span
from leaseproof_proofs.audit.grants import Contest, Grant, Moment, Refusals, Unheard
from leaseproof_proofs.audit.schema import Step

_ROUNDING_MS = 0.002
_CONTEXT = 6


class Limits:
    """The assumptions, as long as they can look on a holder's clock."""

    def __init__(self, assume: Assumptions) -> None:
        fast = 1 + float(assume.clock_drift)
        self.assume = assume
        self.pause = assume.pause * fast + _ROUNDING_MS
        self.stop = assume.stop * fast + _ROUNDING_MS
        self.latency = assume.store_latency * fast + _ROUNDING_MS
        self.outage = assume.store_outage * fast + _ROUNDING_MS
        self.shortest = functools.cache(self._shortest)

    def _shortest(self, lease_ms: int) -> float:
        real_ms = self.assume.on_store_clock(lease_ms).earliest
        return real_ms * (1 - float(self.assume.clock_drift)) - _ROUNDING_MS


class Hold:
    def __init__(self, first: Step, contest: Contest, limits: Limits, report: Report) -> None:
        self.lease = first.lease
        self.grant: Grant | None = None
        self.has_ended = False
        self._clock = sys.intern(first.clock)
        self._contest = contest
        contest.clocks.add(self._clock)
        self._asking: Moment | None = None
        self._unheard: Unheard | None = None
        self._refusals: Refusals | None = None
        self._limits = limits
        self._report = report
        self._recent = deque[Step](maxlen=_CONTEXT)
        self._timing: schema.Timing | None = None
        self._phases = phases.BEFORE
        self._follows_work = True
        self._working = self._seems_to_work = self._has_departed = False
        self._sent_ms = self._told_ms = self._failing_since_ms = math.nan
        self._wake_ms = self._deadline_ms = math.inf
        self._reported_due_ms = -math.inf
        if not isinstance(first, schema.Acquire):
            self.lose_track(None)

    @property
    def is_over(self) -> bool:
        return self.has_ended and not self._working

    def add(self, event: Step) -> None:
        self._recent.append(event)
        if event.lease != self.lease or event.clock != self._clock:
            self._depart("identity", "the hold's lease or clock has changed")
            return
        if event.token is not None:
            if self.grant is None:
                self.grant = Grant(event.token, self._clock, Moment.of(event))
                self._contest.grants.append(self.grant)
            elif event.token != self.grant.token:
                self._depart("identity", f"the hold's token was {self.grant.token}")
        due_ms = min(self._wake_ms, self._deadline_ms)
        # As in the model, an acquire that comes to nothing is not timed.
        if event.at_ms - due_ms > self._limits.pause and self.grant:
            self._is_late(due_ms)
        _HANDLERS[type(event)](self, event)

    def lose_track(self, last: Step | None) -> None:
        """Events are missing after `last`, so forget what they could have changed."""
        if self._working and self.grant and last and last.clock == self._clock:
            self.grant.end, self.grant.surely_until = Moment.of(last), Moment.of(self._recent[-1])
        if self.grant:
            self.grant.expires_ms = -math.inf
        self._phases = phases.anywhere()
        self._follows_work = self._working = self._seems_to_work = False
        self._sent_ms = self._told_ms = self._failing_since_ms = math.nan
        self._wake_ms = self._deadline_ms = math.inf

    def finish(self, last: Step, *, process_lives_on: bool) -> None:
        """The log has no more of it. `last` is the last sign that its process was alive."""
        grant = self.grant
        if grant is None or self.is_over:
            return
        own_last = Moment.of(self._recent[-1])
        if last is not self._recent[-1] and last.clock == self._clock:
            self._recent.append(last)
        last = self._recent[-1]
        if self._seems_to_work and not (self._follows_work or grant.stopped):
            self._working, grant.start = True, grant.start or grant.heard
        if self._working:
            self._report.tally["holds_without_stop"] += 1
            grant.outlives_log, grant.surely_until = process_lives_on, own_last
            due_ms = min(self._wake_ms, self._deadline_ms)
            if last.at_ms - due_ms > self._limits.pause:
                self._is_late(due_ms)
            self._work_lasts_until(last)
        if not self.has_ended:  # its release may be among the events that died with it
            self._owed_until(last.at_ms)
            grant.last = Moment.of(last)

    # ---- Requests and replies

    def _acquire(self, event: schema.Acquire) -> None:
        if self.has_ended:
            self._depart("order", "a hold that has ended asks again; use a new name for each hold")
        self._advance(event)
        self._send(event)
        self._asking = Moment.of(event)

    def _granted(self, event: schema.Granted) -> None:
        assert self.grant
        self._settle(event)
        self._follows_work, self._asking = True, None
        self.grant.asked_ms = event.sent_ms
        self._confirm(event, event.sent_ms)
        self._require_before_deadline(event, "uses a grant")

    def _refused(self, event: schema.Refused) -> None:
        self._settle(event)
        self._failing_since_ms = math.nan
        answered = Moment.of(event)
        sent = answered.moved_to(event.sent_ms)
        self._asking = None
        if self._refusals is None:
            self._refusals = Refusals(sent, answered, sent, answered)
            self._contest.refusals.append(self._refusals)
        self._refusals.last_sent, self._refusals.last = sent, answered

    def _renew(self, event: schema.Renew) -> None:
        self._seems_to_work = True
        if event.timing.tick_timeout_ms is not None:
            if self._deadline_ms != math.inf:
                self._depart("order", "a tick renews before it has been told to stop")
            return
        self._advance(event)
        self._require_before_deadline(event, "sends a renewal")
        if event.at_ms + _ROUNDING_MS < self._wake_ms < math.inf:
            early = span(self._wake_ms - event.at_ms)
            self._depart("early-timer", f"it sends a renewal {early} before it is due")
        self._send(event)

    def _renewed(self, event: schema.Renewed) -> None:
        self._seems_to_work = True
        self._settle(event)
        self._require_before_deadline(event, "uses a renewal")
        self._confirm(event, self._paced_from(event))

    def _failed(self, event: schema.Failed) -> None:
        self._settle(event)
        self._note_no_answer(event)
        if self.grant and self._timing:
            self._wake_ms = max(event.at_ms, self._paced_from(event) + self._timing.retry_ms)
        # The least that the outage can have lasted: a request may meet it late on its way.
        outage_ms = event.sent_ms - self._failing_since_ms
        if math.isnan(outage_ms):
            self._failing_since_ms = min(event.at_ms, event.sent_ms + self._limits.latency)
        elif outage_ms > self._limits.outage:
            message = f"every request has failed for at least {span(outage_ms)}"
            self._exceed("store_outage", message, self._failing_since_ms + self._limits.outage)
            self._failing_since_ms = math.inf

    def _write(self, event: schema.Write) -> None:
        assert self.grant
        self._report.tally[f"writes_{event.outcome}"] += 1
        last = self.grant.last_write
        if event.outcome == "accepted" and (last is None or last.at_ms < event.sent_ms):
            self.grant.last_write = Moment.of(event).moved_to(event.sent_ms)

    # ---- The work, and the end of the hold

    def _start(self, event: schema.Start) -> None:
        assert self.grant
        ungranted = self._follows_work and self.grant.asked_ms is None
        if ungranted or self.has_ended or self.grant.start:
            self._depart("order", "work starts without a grant that is its own")
        self._working = self._follows_work = True
        self.grant.start = self.grant.start or Moment.of(event)

    def _lost(self, event: schema.Lost) -> None:
        assert self.grant
        self._report.tally["losses"] += 1
        if event.cause == "refused":  # the store's word is a reply, so one must be awaited
            self._phases = frozenset(each for each in self._phases if each.awaits_reply)
            self.grant.was_refused_early = event.at_ms < self.grant.expires_ms
        self._advance(event)
        if event.cause == "deadline" and event.at_ms + _ROUNDING_MS < self._deadline_ms < math.inf:
            early = span(self._deadline_ms - event.at_ms)
            self._depart("early-timer", f"it gives up {early} before its deadline")
        if self.grant.overdue_ms is not None and event.at_ms <= self.grant.overdue_ms:
            self.grant.overdue_ms = event.at_ms + self._limits.stop
        self._told_ms, self._seems_to_work = event.at_ms, True
        self._wake_ms = self._deadline_ms = math.inf

    def _stop(self, event: schema.Stop) -> None:
        assert self.grant
        if self._follows_work and not self._working:
            self._depart("order", "work stops that was not running")
        self._working, self._follows_work = False, True
        self.grant.start = self.grant.start or self.grant.heard
        self.grant.stopped, self.grant.surely_until = True, None
        self._work_lasts_until(event)

    def _end(self, event: schema.Release | schema.Leave) -> None:
        if self._working:
            self._depart("release-before-stop", "the hold ends while its work is still running")
        self._advance(event)
        if not self.has_ended:
            self._owed_until(event.at_ms if isinstance(event, schema.Release) else math.inf)
        self._note_end(event)
        self._wake_ms = self._deadline_ms = math.inf

    def _released(self, event: schema.Released) -> None:
        self._advance(event)
        self._note_end(event)
        if self.grant:
            self.grant.freed = event.freed and not self._has_departed
        elif self._unheard:
            self._unheard.freed, self._unheard.last = event.freed, Moment.of(event)

    def _note_no_answer(self, event: Step) -> None:
        asked, self._asking = self._asking, None
        if asked and self._timing:
            if self._unheard is None:
                self._unheard = Unheard(asked, asked, self._limits.shortest(self._timing.lease_ms))
                self._contest.unheard.append(self._unheard)
            self._unheard.last = Moment.of(event)

    def _note_end(self, event: Step) -> None:
        self._note_no_answer(event)
        self.has_ended = True
        if self.grant:
            self.grant.has_ended, self.grant.last = True, Moment.of(event)

    # ---- What the steps share

    def _advance(self, event: Step) -> None:
        following = phases.after(self._phases, type(event))
        if not following:
            allowed = ", ".join(phases.expected(self._phases)) or "nothing of the kind"
            self._depart("order", f"the model has no `{event.kind}` here; it allows {allowed}")
            following = phases.anywhere()
        self._phases = following

    def _send(self, event: schema.Request) -> None:
        self._timing, self._sent_ms = event.timing, event.at_ms
        attempt_ms = event.timing.attempt_ms
        self._wake_ms = math.inf if attempt_ms is None else event.at_ms + attempt_ms

    def _settle(self, event: schema.Reply) -> None:
        self._advance(event)
        if abs(event.sent_ms - self._sent_ms) > _ROUNDING_MS or event.at_ms < event.sent_ms:
            self._depart("reply", "it acts on a reply that is not to its last request")
        self._wake_ms = math.inf

    def _confirm(self, event: schema.Reply, paced_from_ms: float) -> None:
        assert self.grant
        timing, limits = self._timing, self._limits
        self._failing_since_ms = math.nan
        took_ms, most_ms = event.at_ms - event.sent_ms, limits.latency + limits.pause
        if took_ms > most_ms and self._reported_due_ms < event.sent_ms:
            message = f"a reply took {span(took_ms)}, even allowing for a pause"
            self._exceed("store_latency", message, event.sent_ms + most_ms)
        if timing is None:
            return
        self.grant.lease_ms, self.grant.is_tick = timing.lease_ms, bool(timing.tick_timeout_ms)
        if timing.tick_timeout_ms is None:
            self._deadline_ms = event.sent_ms + timing.lease_ms - timing.margin_ms
            self._wake_ms = max(event.at_ms, paced_from_ms + timing.interval_ms)
        else:
            self._deadline_ms = event.sent_ms + timing.tick_timeout_ms
        # An unguarded turn lock can be broken while it is live, on assumptions that no log shows.
        if timing.margin_ms or not self.lease.startswith("turn:"):
            self.grant.expires_ms = event.sent_ms + limits.shortest(timing.lease_ms)
            self.grant.overdue_ms = self._deadline_ms + limits.pause

    def _paced_from(self, event: schema.Reply) -> float:
        return event.at_ms if self._timing and self._timing.pace == "settled" else event.sent_ms

    def _owed_until(self, at_ms: float) -> None:
        if self.grant:
            self.grant.leased_until_ms = min(at_ms, self.grant.expires_ms)

    def _work_lasts_until(self, event: Step) -> None:
        assert self.grant and self.grant.start
        self.grant.end = Moment.of(event)
        if event.at_ms < self.grant.start.at_ms:
            self._depart("order", "work stops before it has started")
        if event.at_ms - self._told_ms > self._limits.stop:
            message = f"work went on for {span(event.at_ms - self._told_ms)} after it had to stop"
            self._exceed("stop", message, self._told_ms + self._limits.stop)

    def _require_before_deadline(self, event: Step, act: str) -> None:
        if event.at_ms > self._deadline_ms + _ROUNDING_MS:
            late = span(event.at_ms - self._deadline_ms)
            self._depart("past-deadline", f"it {act} {late} after its deadline")

    def _is_late(self, due_ms: float) -> None:
        if due_ms > self._reported_due_ms:
            self._reported_due_ms = due_ms
            timer = "deadline" if due_ms == self._deadline_ms else "timer"
            message = f"its {timer} was {span(self._recent[-1].at_ms - due_ms)} overdue"
            self._exceed("pause", message, due_ms + self._limits.pause)

    def _exceed(self, bound: str, message: str, since_ms: float) -> None:
        assumed = span(getattr(self._limits.assume, bound))
        self._find("assumption", bound, f"{message}; {bound} is {assumed}", since_ms)

    def _depart(self, check: str, message: str) -> None:
        """What follows a hold's first departure would only repeat it."""
        if not self._has_departed:
            self._has_departed = True
            self._find("model", check, message, self._recent[-1].at_ms)

    def _find(self, kind: Kind, check: str, message: str, at_ms: float) -> None:
        moment = Moment.of(self._recent[-1]).moved_to(at_ms)
        place = moment.file, moment.line, moment.wall_ms
        token = self.grant.token if self.grant else None
        hold = self._recent[0].hold
        context = [
            Moment.of(each).shows(each.kind if each.hold == hold else "its process is still alive")
            for each in self._recent
        ]
        self._report.add(Finding(kind, check, message, *place, self.lease, token, None, context))


_HANDLERS: dict[type[Step], Callable[[Hold, Any], None]] = {
    schema.Acquire: Hold._acquire,
    schema.Granted: Hold._granted,
    schema.Refused: Hold._refused,
    schema.Failed: Hold._failed,
    schema.Start: Hold._start,
    schema.Renew: Hold._renew,
    schema.Renewed: Hold._renewed,
    schema.Write: Hold._write,
    schema.Lost: Hold._lost,
    schema.Stop: Hold._stop,
    schema.Release: Hold._end,
    schema.Leave: Hold._end,
    schema.Released: Hold._released,
}
