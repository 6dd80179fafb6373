"""The two moments at which a primary runs on parts of its old and its new settings.

Each member reloads at the end of a cycle of its own. A key has the ttl of the member that holds it,
so what the other members run makes no difference.
"""

import dataclasses
from dataclasses import dataclass

from leaseproof_model import Claim
from leaseproof_model.protocols.patroni.claims import INSTANT, PatroniDesign


@dataclass(frozen=True)
class _Rollout:
    old: PatroniDesign
    new: PatroniDesign

    @property
    def left_out(self) -> str:
        return self.new.left_out


class NewLoopOnOldKey(_Rollout):
    """After the reload, the key and the watchdog stay as they were until an update succeeds."""

    def claims(self) -> list[Claim]:
        old, after = self.old, self.new.bounds()
        if self.new.settings.watchdog_timeout is None:  # turning it off takes effect at once
            settings = old.settings._replace(watchdog_timeout=None)
            old = dataclasses.replace(self.new, settings=settings)
        if old.settings.ttl != self.new.settings.ttl:
            # It skips the sleep. It gets a new lease, and then moves the key on a fresh budget.
            after = after._replace(sleep=INSTANT, update=after.read + after.update)
        bounds = old.bounds()._replace(sleep=after.sleep, read=after.read, update=after.update)
        return old.exclusions(bounds)


class NewKeyOnOldWatchdog(_Rollout):
    """That update changes the ttl, and only the feed after it changes the watchdog's timeout."""

    def claims(self) -> list[Claim]:
        if not self.new.postgres_outlives_patroni:
            return []
        timeout = self.old.settings.watchdog_timeout
        settings = self.new.settings._replace(watchdog_timeout=timeout)
        design = dataclasses.replace(self.new, settings=settings)
        # The old timeout was last fed before the update, so no delay after the update adds to it.
        bounds = design.bounds()._replace(reply=INSTANT, write=INSTANT, pause=0)
        return [design.no_orphan_primary(bounds)]
