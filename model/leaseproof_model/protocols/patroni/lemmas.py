"""Why two members never take writes at once, for all timings."""

from leaseproof_model import lemma
from leaseproof_model.protocols.patroni.model import Member, Patroni, Phase

_HAS_THE_KEY = ["primary_has_the_key", "feed_follows_the_update"]
BY_WATCHDOG = [*_HAS_THE_KEY, "watchdog_keeps_up_with_the_key"]
BY_LOOP = [*_HAS_THE_KEY, "loop_keeps_up_with_the_key"]


class PatroniLemmas(Patroni):
    @lemma
    def primary_has_the_key(self, m: Member) -> bool:
        if m.phase in (Phase.CONFIRMING, Phase.WRITING_POSITION) or m.primary:
            return self.leader is m and m.phase is not Phase.REPLICA
        return m.phase in (Phase.REPLICA, Phase.UPDATING)

    @lemma
    def feed_follows_the_update(self, m: Member) -> bool:
        if m.phase is Phase.CONFIRMING:
            return self.key_age <= m.step
        if m.phase is Phase.WRITING_POSITION:
            return self.key_age <= m.step + self.bounds.reply + self.bounds.pause
        return True

    @lemma
    def watchdog_keeps_up_with_the_key(self, m: Member) -> bool:
        return not m.primary or self.key_age <= m.unfed + self._latest_feed()

    @lemma
    def loop_keeps_up_with_the_key(self, m: Member) -> bool:
        b = self.bounds
        if m.phase in (Phase.CONFIRMING, Phase.WRITING_POSITION, Phase.ASLEEP):
            return self.key_age <= m.cycle
        if m.phase is Phase.WRITING_MEMBER:
            return self.key_age <= m.cycle and self.key_age <= m.step + self._latest_feed()
        if not m.primary:
            return True
        in_cycle = m.step
        if m.phase is not Phase.READING:
            in_cycle += b.read + b.pause
        if m.phase is Phase.STOPPING:
            in_cycle += b.update + b.pause
        return m.phase in (Phase.READING, Phase.UPDATING, Phase.STOPPING) and (
            self.key_age <= in_cycle + b.sleep + b.pause
            or self.key_age <= in_cycle + self._latest_feed() + b.write + b.pause
        )

    def _latest_feed(self) -> float:
        return self.bounds.reply + self.bounds.write + 2 * self.bounds.pause
