"""What a timing file assumes of the world, in milliseconds. Infinity is "unbounded"."""

import math
from fractions import Fraction
from typing import NamedTuple

from leaseproof_model import Span, Term, drifting, seconds

ETCD_SLACK_MS = 2000
"""A client that is new to a lease on etcd dates it by two readings, each in whole seconds."""


class Assumptions(NamedTuple):
    pause: float
    stop: float
    clock_drift: Fraction
    store_latency: float
    store_outage: float = math.inf
    store_clock_step: float = 0
    clock_skew: float = math.inf
    cold_start: float = math.inf
    registration: float = math.inf
    longest_turn: float = math.inf
    probes_can_fail: bool = True
    turn_outlives_holder: bool = True
    store_slack: float = 0
    """How late the store may be in ending a lease."""

    def on_holder_clock(self, duration_ms: float) -> Span:
        return drifting(duration_ms, self.clock_drift)

    def on_store_clock(self, lease_ms: float) -> Span:
        return Span(
            drifting(max(0, lease_ms - self.store_clock_step), self.clock_drift).earliest,
            drifting(lease_ms, self.clock_drift).latest + self.store_slack,
        )

    def on_etcd(self) -> Assumptions:
        slack_ms = drifting(ETCD_SLACK_MS, self.clock_drift).latest
        return self._replace(store_slack=max(self.store_slack, slack_ms))

    def latest_end(self, setting: str, span: Span) -> Term:
        """The late end of a span from `on_store_clock`."""
        slack = " + store_slack" if self.store_slack else ""
        return Term(f"{setting} on a slow clock{slack}", span.latest)

    def unbounded_delay(self) -> str:
        """Which assumption to blame if a lease's end has no bound."""
        return "store_slack" if self.store_slack == math.inf else "store_latency"

    def between_wall_clocks(self, duration_ms: float, step_ms: float = 0) -> Span:
        """When one host's clock says that this long has passed since another's stamp."""
        early_ms, late_ms = (
            duration_ms - max(self.clock_skew, step_ms),
            duration_ms + self.clock_skew,
        )
        # Below zero, it has passed even at the instant of the stamp.
        return Span(
            -1 if early_ms < 0 else drifting(early_ms, self.clock_drift).earliest,
            late_ms if late_ms == math.inf else drifting(late_ms, self.clock_drift).latest,
        )

    def stated(self, *names: str) -> list[str]:
        def text(name: str) -> str:
            if name == "clock_drift":
                return f"clock_drift <= {float(self.clock_drift * 10**6):g} ppm"
            value = getattr(self, name)
            if isinstance(value, bool):
                return f"{name} = {str(value).lower()}"
            return f"{name} {'' if value == math.inf else '<= '}{seconds(value)}"

        return [text(name) for name in names]


def etcd_exception(bound_ms: float, on_etcd_ms: float) -> str:
    """What to add to a bound that is too low for etcd."""
    return f" (on etcd, {seconds(on_etcd_ms)})" if on_etcd_ms > bound_ms else ""
