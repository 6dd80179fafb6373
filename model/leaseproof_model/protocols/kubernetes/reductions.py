"""A variant that is cheaper to check."""

from leaseproof_model.protocols.kubernetes.renewal import Renewal


class UncountedTicks(Renewal):
    """Each attempt gets one tick, at any time within a period, however many the ticker drops.

    Sound, since it only adds behaviours.
    """

    def _ticker_runs(self) -> bool:
        return super()._ticker_runs() and not self.ticked

    def _is_tick_due(self) -> bool:
        return True

    def _begin_attempt(self) -> str:
        self.tick_age = 0
        return super()._begin_attempt()
