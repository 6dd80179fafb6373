"""Ways to get a supervisor, or its store, wrong."""

from typing import cast

from leaseproof_model import Due, tag
from leaseproof_model.protocols.lease import Call, Holder
from leaseproof_model.protocols.supervisor.model import Runner, Supervisor
from leaseproof_model.protocols.variants import ABSENT, Catalogue


class ReleaseOnTimeout(Supervisor):
    def abort(self, o: Runner) -> str:
        story = super().abort(o)
        o.call = Call.SENT
        tag("sends_release", awaited=True)
        return f"{story}, and sends a release at once"


class UnboundedTick(Supervisor):
    abort = tick_stops = land_renewal = ABSENT

    def tick_ends(self, o: Runner) -> Due:
        return None

    def work_stops(self, o: Runner) -> Due:
        return None

    def _ends_too_late(self, o: Runner) -> bool:
        return False


class TwoStepRunner(Runner):
    halfway: bool = False  # the store has done the first half of its request


def _flawed(o: Runner) -> TwoStepRunner:
    return cast(TwoStepRunner, o)


class TwoStepStore(Supervisor):
    """A store that can check in one step and act in another."""

    runner = TwoStepRunner

    def _land_acquire(self, o: Runner) -> str:
        if not _flawed(o).halfway:
            return super()._land_acquire(o)
        _flawed(o).halfway = False
        self._grant(o)
        return self._reply_with_token(o)

    def _abandon_call(self, o: Runner) -> None:
        super()._abandon_call(o)
        _flawed(o).halfway = False


class ReleaseToctou(TwoStepStore):
    def _land_release(self, o: Runner) -> str:
        if _flawed(o).halfway:
            _flawed(o).halfway = False
            o.call = Call.ACCEPTED
            return self._free_for(o, f"deletes the lease of {self.holder or 'nobody'} for {o}")
        if self.holder is not o:
            return super()._land_release(o)
        _flawed(o).halfway = True
        return f"shows {o} that the lease is its own, so it will now delete it"


class DoubleSteal(TwoStepStore):
    lapsed: bool = False  # an expired lease is still there to be stolen

    def _land_acquire(self, o: Runner) -> str:
        if _flawed(o).halfway or not (self._is_free_for(o) and self.lapsed):
            return super()._land_acquire(o)
        _flawed(o).halfway = True
        return f"shows {o} an expired lease, which it will now take"

    def _grant(self, holder: Holder) -> None:
        super()._grant(holder)
        self.lapsed = False

    def _lapse(self) -> None:
        super()._lapse()
        self.lapsed = True


class EmptyFile(TwoStepStore):
    def _land_acquire(self, o: Runner) -> str:
        if _flawed(o).halfway or not (self._is_free_for(o) and self.either()):
            return super()._land_acquire(o)
        _flawed(o).halfway = True
        return f"creates an empty lease file for {o}, which others read as malformed"


class TokenReset(Supervisor):
    def _free_for(self, o: Runner, story: str) -> str:
        story = super()._free_for(o, story)
        self.token = 0
        return story


class Flaw(Catalogue):
    RELEASE_ON_TIMEOUT = "release-on-timeout", ReleaseOnTimeout
    UNBOUNDED_TICK = "unbounded-tick", UnboundedTick
    RELEASE_TOCTOU = "release-toctou", ReleaseToctou
    DOUBLE_STEAL = "double-steal", DoubleSteal
    EMPTY_FILE = "empty-file", EmptyFile
    TOKEN_RESET = "token-reset", TokenReset
    FUTURE_STAMP = "future-stamp", Supervisor  # it changes no step, only the bounds on a stamp
