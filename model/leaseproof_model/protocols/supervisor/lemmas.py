"""Why the supervisor's claims hold for all timings."""

from leaseproof_model import lemma
from leaseproof_model.protocols.lease import Call
from leaseproof_model.protocols.supervisor.model import Phase, Runner, Supervisor

PROGRESS = ["reserved_loop_is_free"]
HEALTHY_PROGRESS = [*PROGRESS, "healthy_shifts_end_in_time"]
EXCLUSION = ["ticker_holds_the_lease", "stop_came_in_time", "only_requests_are_in_flight"]
FENCING = ["counter_is_the_highest_token", "holder_has_the_last_token"]


class SupervisorLemmas(Supervisor):
    @lemma
    def ticker_holds_the_lease(self, o: Runner) -> bool:
        granted = o.phase is Phase.ASKING and o.call is Call.ACCEPTED
        if self._is_working(o) or (granted and o.age < self.expiry.earliest):
            return self.holder is o and self.lease_age <= o.age
        return True

    @lemma
    def stop_came_in_time(self, o: Runner) -> bool:
        told_by = self.bounds.tick.latest + self.bounds.pause
        return o.phase is not Phase.STOPPING or o.age - o.since <= told_by

    @lemma
    def only_requests_are_in_flight(self, o: Runner) -> bool:
        return o.call is Call.NONE or o.phase is Phase.ASKING or self._is_releasing(o)

    @lemma
    def holder_has_the_last_token(self, o: Runner) -> bool:
        heard = o.phase is not Phase.ASKING or o.call is Call.ACCEPTED
        return self.holder is not o or not heard or o.token == self.token

    @lemma
    def reserved_loop_is_free(self) -> bool:
        return self.reserved_for is None or self.holder is None

    @lemma
    def healthy_shifts_end_in_time(self, o: Runner) -> bool:
        if o.phase not in (Phase.ASKING, Phase.STAMPING):
            return o.call is Call.NONE and o.phase is not Phase.RELEASING
        ticked_for = 0 if o.phase is Phase.ASKING else self.bounds.tick.latest
        answered = o.call in (Call.SENT, Call.ACCEPTED, Call.REFUSED)
        return answered and o.age - o.since <= ticked_for
