"""Why two pods never lead at once, for all timings."""

from leaseproof_model import lemma
from leaseproof_model.protocols.kubernetes.model import Attempt, Election, Phase, Pod

EXCLUSION = [
    "only_attempts_that_count_are_open",
    "old_stamp_is_recent",
    "fresh_reply_is_true",
    "leader_holds_a_young_record",
]


class ElectionLemmas(Election):
    @lemma
    def only_attempts_that_count_are_open(self, p: Pod) -> bool:
        if p.phase is Phase.RELEASING and not self.releases:
            return False
        return p.attempt is Attempt.NONE or p.phase in (Phase.FOLLOWING, Phase.RENEWING)

    @lemma
    def old_stamp_is_recent(self, p: Pod) -> bool:
        old = p.attempt is Attempt.SENT_WITH_OLD_STAMP
        return not old or self.record_age - p.asked <= self.bounds.blind

    @lemma
    def fresh_reply_is_true(self, p: Pod) -> bool:
        if p.attempt is Attempt.LANDED and p.asked <= self._round_trip():
            return self.holder is p and self.record_age - p.asked <= self.bounds.blind
        return True

    @lemma
    def leader_holds_a_young_record(self, p: Pod) -> bool:
        if p.phase is Phase.FOLLOWING:
            return True
        b = self.bounds
        began_by = b.blind + self._round_trip()
        if p.phase is not Phase.SLEEPING:
            began_by += b.period.latest + b.pause
        if p.phase in (Phase.RELEASING, Phase.STOPPING):
            began_by += b.window.latest + b.pause
        if p.phase is Phase.STOPPING and self.releases:
            began_by += b.release + b.pause
        return self.holder is p and self.record_age - p.timer <= began_by
