"""The exclusion theorems' conditions, cheap enough to judge each time a lease is taken.

They are written apart from the model's on purpose. Tests tie the two together.
"""

import math
from dataclasses import dataclass
from fractions import Fraction

from leaseproof.text import seconds


class UnsafeTimingError(ValueError):
    """Under the timing file's own assumptions, two holders could work at once."""


@dataclass(frozen=True)
class Assumed:
    """What a timing file assumes. A timing that carries it is refused where it is unsafe."""

    source: str
    pause: float
    stop: float
    clock_drift: Fraction
    store_clock_step: float = 0
    clock_skew: float = math.inf
    cold_start: float = math.inf
    registration: float = math.inf
    longest_turn: float = math.inf
    probes_can_fail: bool = True

    def overrun(self, setting: str, allowed_ms: int, lease_ms: int) -> str | None:
        """Why work that is told to stop `allowed_ms` after the request can outlast the lease."""
        told_ms = math.ceil(allowed_ms / (1 - self.clock_drift))
        terms = {f"{setting} on a slow clock": told_ms, "pause": self.pause, "stop": self.stop}
        return self._not_below(terms, "lease", lease_ms, self.store_clock_step)

    def early_release(self, ttl_ms: int, grace_ms: int, terminal_grace_ms: int) -> str | None:
        """Why the graces alone can free the lock of a running turn."""
        turn = {"longest_turn": self.longest_turn}
        up = {"cold_start": self.cold_start}
        known = {**up, "registration": self.registration}
        known = min(known, turn, key=lambda terms: sum(terms.values()))
        up = turn if self.probes_can_fail or self.longest_turn < self.cold_start else up
        error_ms = max(self.clock_skew, self.store_clock_step)
        return (
            self._not_below(known, "terminal_grace", terminal_grace_ms, error_ms)
            or self._not_below(up, "grace", grace_ms, error_ms)
            or self._not_below(turn, "ttl", ttl_ms, self.store_clock_step)
        )

    def refuse(self, claim: str, reason: str | None) -> None:
        if reason:
            raise UnsafeTimingError(
                f"{self.source} cannot promise {claim}: {reason}. "
                "`leaseproof check` shows the timeline and a repair"
            )

    def _not_below(
        self, terms: dict[str, float], setting: str, setting_ms: int, error_ms: float
    ) -> str | None:
        least_ms = math.floor(max(0, setting_ms - error_ms) / (1 + self.clock_drift))
        if sum(terms.values()) < least_ms:
            return None
        added = " + ".join(f"{name} ({seconds(ms)})" for name, ms in terms.items())
        total = f" = {seconds(sum(terms.values()))}" * (len(terms) > 1)
        least = seconds(least_ms)
        return f"{added}{total} is not below the shortest that {setting} can last ({least})"
