"""Why the claims about data loss hold for all timings."""

from leaseproof_model import lemma
from leaseproof_model.protocols.data_loss.model import Client, DataLoss
from leaseproof_model.protocols.heartbeat.lemmas import PROGRESS, HeartbeatLemmas
from leaseproof_model.protocols.heartbeat.model import Hold, Work
from leaseproof_model.protocols.lease import Call

_DEFENCE = [
    "doubt_has_no_holder",
    "carry_has_the_last_token",
    "recent_lease_is_held_or_awaited",
    "one_lease_is_recent",
]
EXCLUSION = [*_DEFENCE, "worker_was_accepted", "reply_was_accepted", "work_is_watched", *PROGRESS]
FENCING = [*_DEFENCE, "counter_is_the_highest_token"]


class DataLossLemmas(HeartbeatLemmas, DataLoss):
    @lemma
    def doubt_has_no_holder(self) -> bool:
        return not self.in_doubt or self.holder is None

    @lemma
    def carry_has_the_last_token(self) -> bool:
        return self.carrier is None or (self.in_doubt and self.carried_token == self.token)

    @lemma
    def recent_lease_is_held_or_awaited(self, o: Client) -> bool:
        if not self._is_recent(o):
            return True
        if o.accepted_token != self.token:
            return False
        if self.in_doubt:
            return self.epoch_age <= o.accepted_age and self.carrier in (None, o)
        return self.holder is o and self.lease_age <= o.accepted_age

    @lemma
    def one_lease_is_recent(self, a: Client, b: Client) -> bool:
        return not (self._is_recent(a) and self._is_recent(b))

    @lemma
    def worker_was_accepted(self, o: Client) -> bool:
        return o.work is Work.NONE or (o.accepted and o.accepted_age <= o.age)

    @lemma
    def reply_was_accepted(self, o: Client) -> bool:
        if self._awaits_reply(o) and o.call is Call.ACCEPTED:
            return o.accepted and o.accepted_age <= o.asked
        return True

    def _is_recent(self, o: Client) -> bool:
        unreleased = o.accepted and o.hold is not Hold.RELEASING
        return unreleased and o.accepted_age < self.expiry.earliest
