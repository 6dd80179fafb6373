"""Supervisors in a healthy world, where a loop must never read unattended."""

from leaseproof_model import Due, action, deadline, invariant, require, witness
from leaseproof_model.protocols.lease import Call
from leaseproof_model.protocols.supervisor.model import Phase, Runner, Supervisor
from leaseproof_model.protocols.variants import ABSENT


class Healthy(Supervisor):
    """The store answers in time, ticks succeed in time, and nobody stops."""

    answer_with_error = hear_error = lose_patience = crash = ABSENT
    tick_fails = abort = tick_stops = land_renewal = ABSENT
    land_orphan_acquire = land_orphan_renewal = ABSENT

    def begin_beat(self, o: Runner) -> str:
        if o.phase is Phase.RESTING and o.since >= self.bounds.interval.earliest:
            o.phase = Phase.IDLE
        return super().begin_beat(o)

    @action(when=lambda model: model.other_loops)
    def end_beat(self, o: Runner) -> str:
        require(o.phase is Phase.AWAITING_OTHERS)
        o.phase, o.since = Phase.RESTING, 0
        return "ends its beat, since its other loops are done"

    def tick_ends(self, o: Runner) -> Due:
        return (o.age, self.bounds.tick.latest) if o.phase is Phase.TICKING else None

    def work_stops(self, o: Runner) -> Due:
        return None

    @deadline("land")
    def request_lands(self, o: Runner) -> Due:
        return (o.since, self.bounds.latency) if o.call is Call.SENT else None

    @deadline("hear_grant", "hear_refusal", "hear_release")
    def reply_is_heard(self, o: Runner) -> Due:
        answered = o.call in (Call.ACCEPTED, Call.REFUSED)
        return (o.since, self.bounds.latency + self.bounds.pause) if answered else None

    @deadline("end_beat")
    def other_loops_end(self, o: Runner) -> Due:
        if self.other_loops and o.phase is Phase.AWAITING_OTHERS:
            return o.age, self.bounds.tick.latest + self.bounds.latency + self.bounds.pause
        return None

    @deadline("begin_beat")
    def rest_ends(self, o: Runner) -> Due:
        resting = o.phase is Phase.RESTING
        return (o.since, self.bounds.interval.latest + self.bounds.pause) if resting else None

    @invariant
    def no_false_alarm(self) -> bool:
        return not (self.stamped and self.may_read_unattended())

    @witness
    def stamp_awaits_its_successor(self, o: Runner) -> bool:
        return self.stamped and o.phase is Phase.TICKING

    def _ends_too_late(self, o: Runner) -> bool:
        return False

    def _end_shift(self, o: Runner) -> None:
        super()._end_shift(o)
        o.phase = Phase.AWAITING_OTHERS if self.other_loops else Phase.RESTING
