"""Why exclusion holds for all timings, and what a search must reach to have tested it."""

from leaseproof_model import lemma, witness
from leaseproof_model.protocols.heartbeat.model import Heartbeat, Hold, Owner, Work
from leaseproof_model.protocols.lease import Call

PROGRESS = ["requests_follow_confirmations"]
EXCLUSION = ["worker_holds_the_lease", "work_is_watched", "fresh_reply_is_true", *PROGRESS]


class HeartbeatLemmas(Heartbeat):
    @lemma
    def worker_holds_the_lease(self, o: Owner) -> bool:
        return o.work is Work.NONE or (self.holder is o and self.lease_age <= o.age)

    @lemma
    def work_is_watched(self, o: Owner) -> bool:
        if o.work is Work.STOPPING:
            told_by = self.bounds.give_up.latest + self.bounds.pause
            return o.hold is Hold.ENDING and o.age - o.told <= told_by
        return o.work is Work.NONE or o.hold is Hold.RENEWING

    @lemma
    def fresh_reply_is_true(self, o: Owner) -> bool:
        if self._awaits_reply(o) and o.call is Call.ACCEPTED and o.asked < self.expiry.earliest:
            return self.holder is o and self.lease_age <= o.asked
        return True

    @lemma
    def requests_follow_confirmations(self, o: Owner) -> bool:
        return o.hold is not Hold.RENEWING or o.asked <= o.age

    @witness
    def rival_is_refused(self, a: Owner, b: Owner) -> bool:
        return a.work is Work.RUNNING and b.hold is Hold.ACQUIRING and b.call is Call.REFUSED

    @witness
    def owner_is_stopping(self, o: Owner) -> bool:
        return o.work is Work.STOPPING
