"""Ways to get a reconciliation wrong."""

from typing import cast

from leaseproof_model import Clock, Token, action, require
from leaseproof_model.protocols.lease import Holder
from leaseproof_model.protocols.turn_lock.model import Reconciler, Step, TurnPolicy, Verdict
from leaseproof_model.protocols.variants import Catalogue


class NoTerminalGrace(TurnPolicy):
    def _is_stale(self, r: Reconciler, verdict: Verdict) -> bool:
        return verdict is Verdict.OVER or super()._is_stale(r, verdict)


class AgeOverridesLive(TurnPolicy):
    def _is_stale(self, r: Reconciler, verdict: Verdict) -> bool:
        return r.past_grace if verdict is Verdict.LIVE else super()._is_stale(r, verdict)


class FlawedReconciler(Reconciler):
    fence: Token = 0  # a timestamp, as the last lock that is no newer than it
    fence_age: Clock = 0
    identity: Token = 0  # of the lock that it read


def _flawed(r: Reconciler) -> FlawedReconciler:
    return cast(FlawedReconciler, r)


class ByTimestamp(TurnPolicy):
    """A release deletes any lock that is no newer than the time that its reconciler read."""

    reconciler = FlawedReconciler

    def _read_clock(self, r: Reconciler) -> str:
        _flawed(r).fence, _flawed(r).fence_age = self.token, 0
        return super()._read_clock(r)

    def _passes_fence(self, r: Reconciler) -> bool:
        return self.token <= _flawed(r).fence

    def _reset(self, r: Reconciler) -> None:
        super()._reset(r)
        _flawed(r).fence = 0


class NoFence(ByTimestamp):
    def _passes_fence(self, r: Reconciler) -> bool:
        return True


class LateFence(ByTimestamp):
    """It reads the time after its probes."""

    def read_lock(self, r: Reconciler) -> str:
        return self._read_lock(r)

    def _conclude(self, r: Reconciler, verdict: Verdict, story: str) -> str:
        age = self._read_clock(r)
        if verdict is Verdict.UNREACHABLE:
            story += f", reads the clock, and {age}"
        return super()._conclude(r, verdict, story)


class InheritedAge(ByTimestamp):
    """It reads the time again between its probes, and keeps the older lock's start."""

    def probe_sandbox(self, r: Reconciler) -> str:
        story = super().probe_sandbox(r)
        if r.step is Step.PROBE_SESSION:
            story += f", rereads the clock, and {self._read_clock(r)}"
        return story


class FenceTie(ByTimestamp):
    """A successor from the same millisecond, or within the skew, is no newer than the time."""

    @action
    def tie(self, r: FlawedReconciler) -> str:
        require(r.step not in (Step.READ_LOCK, Step.READ_CLOCK))
        require(r.fence < self.token and r.fence_age <= self.policy.wall_skew)
        r.fence = self.token
        return f"has a timestamp that the lock with token {self.token} is no newer than"


class TimestampFence(FenceTie):
    """What `fence = "timestamp"` means: ties, and a gap between reading the lock and the time."""

    def read_lock(self, r: Reconciler) -> str:
        story = self._read_lock(r)
        r.step = Step.READ_CLOCK
        return story

    @action
    def read_clock(self, r: Reconciler) -> str:
        require(r.step is Step.READ_CLOCK)
        r.step = Step.PROBE_SANDBOX
        return f"reads the clock, and {self._read_clock(r)}"


class RepeatedTokens(TurnPolicy):
    """On a store that forgets its counter, the claims need another way to tell locks apart."""

    reconciler = FlawedReconciler

    identity: Token = 0

    def _is_same_lock(self, r: Reconciler) -> bool:
        return _flawed(r).identity == self.identity

    def _read_lock(self, r: Reconciler) -> str:
        _flawed(r).identity = self.identity
        return super()._read_lock(r)

    def _reset(self, r: Reconciler) -> None:
        super()._reset(r)
        _flawed(r).identity = 0

    def _grant(self, holder: Holder) -> None:
        super()._grant(holder)
        self.identity = self.identity + 1


class Flaw(Catalogue):
    NO_TERMINAL_GRACE = "no-terminal-grace", NoTerminalGrace
    NO_FENCE = "no-fence", NoFence
    LATE_FENCE = "late-fence", LateFence
    INHERITED_AGE = "inherited-age", InheritedAge
    FENCE_TIE = "fence-tie", FenceTie
    AGE_OVERRIDES_LIVE = "age-overrides-live", AgeOverridesLive


FENCE_FLAWS = frozenset(flaw for flaw in Flaw if issubclass(flaw.variant, ByTimestamp))
