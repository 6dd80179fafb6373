"""Two kinder networks than the heartbeat's own, and what can be claimed on each."""

from typing import Any

from leaseproof_model import Clock, Due, action, close_call, deadline, invariant, require, witness
from leaseproof_model.protocols.heartbeat.model import Heartbeat, Hold, Owner, Work
from leaseproof_model.protocols.lease import Call, Holder
from leaseproof_model.protocols.outage import OneOutage, Outage, has_outage


class Timely(Heartbeat):
    """A request may still fail or be lost, but one that lands does so within the latency."""

    deserted: bool = False  # the lease is held, and its work is over
    deserted_age: Clock = 0

    def land(self, o: Owner) -> str:
        story = super().land(o)
        require(o.hold is Hold.RELEASING or o.asked <= self.bounds.latency)
        return story

    def land_late(self, o: Owner) -> str:
        self._require_timely()
        return super().land_late(o)

    def land_orphan_renewal(self) -> str:
        self._require_timely()
        return super().land_orphan_renewal()

    @invariant
    def takeover(self) -> bool:
        return not self.deserted_too_long()

    @close_call
    def deserted_too_long(self) -> bool:
        return self.deserted and self.deserted_age > self.bounds.takeover

    @witness
    def work_died_in_a_living_process(self, o: Owner) -> bool:
        return self.deserted and self.holder is o and o.hold is Hold.RENEWING

    def _require_timely(self) -> None:
        # An abandoned request left before its hold's work ended.
        require(not self.deserted or self.deserted_age <= self.bounds.latency)

    def _end_work(self, o: Owner) -> None:
        super()._end_work(o)
        if self.holder is o and not self.deserted:
            self.deserted, self.deserted_age = True, 0

    def _grant(self, holder: Holder) -> None:
        super()._grant(holder)
        if not is_wanted_by(holder):
            self.deserted, self.deserted_age = True, 0

    def _free(self) -> None:
        super()._free()
        self.deserted = False


def is_wanted_by(holder: Holder) -> bool:
    """Whether the holder works under its lease, or may yet start to."""
    if not isinstance(holder, Owner):
        return False
    return holder.hold in (Hold.ACQUIRING, Hold.WAITING) or holder.work is not Work.NONE


class Healthy(Heartbeat, OneOutage):
    """Every round trip succeeds within the latency, except during one outage."""

    timings = (*Heartbeat.timings, "longest_outage")

    falsely_lost: bool = False

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.allow_outage(self.bounds.outage)

    @action(by="store", when=has_outage)
    def drop(self, o: Owner) -> str:
        """Elsewhere no step is needed: a lost message is one that never arrives."""
        story = f"the {'request from' if o.call is Call.SENT else 'reply to'} {o} is lost"
        self._spoil_call(o, Call.LOST)
        return story

    @action(by="store", when=has_outage)
    def answer_with_error(self, o: Owner) -> str:
        return super().answer_with_error(o)

    @deadline("hear_grant", "hear_renewal", "hear_refusal", "hear_error")
    def reply_is_heard(self, o: Owner) -> Due:
        if self._awaits_reply(o) and o.call not in (Call.SENT, Call.LOST) and self._is_timed(o):
            return o.asked, self.bounds.latency + self.bounds.pause
        return None

    @deadline("land")
    def request_lands(self, o: Owner) -> Due:
        in_flight = self._awaits_reply(o) and o.call is Call.SENT
        return (o.asked, self.bounds.latency) if in_flight else None

    @invariant
    def no_false_loss(self) -> bool:
        return not self.falsely_lost

    @witness
    def lease_is_renewed(self, o: Owner) -> bool:
        return o.work is Work.RUNNING and o.call is Call.ACCEPTED

    @witness
    def outage_hits_a_renewal(self, o: Owner) -> bool:
        return o.work is Work.RUNNING and o.call is Call.LOST

    @close_call
    def nearly_lost(self, o: Owner) -> bool:
        if o.work is not Work.RUNNING:
            return False
        if o.hold is Hold.RENEWING and o.age >= self.bounds.give_up.earliest:
            return True
        return self.holder is o and self.lease_age >= self.expiry.earliest

    def _is_timed(self, o: Owner) -> bool:
        return True

    def _spoil_call(self, o: Owner, outcome: Call) -> None:
        is_timed = self._is_timed(o)
        super()._spoil_call(o, outcome)
        require(self.outage is Outage.ON and (not is_timed or o.asked <= self.bounds.latency))

    def _lose(self, o: Owner, story: str) -> str:
        self._note_loss(o)
        return super()._lose(o, story)

    def _lapse(self) -> None:
        self._note_loss(self.holder)
        super()._lapse()

    def _note_loss(self, loser: Holder) -> None:
        if isinstance(loser, Owner) and loser.work is Work.RUNNING:
            self.falsely_lost = True
