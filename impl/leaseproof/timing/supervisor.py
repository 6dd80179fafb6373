"""A supervisor's timing, its defaults, and the rules that make it valid."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import TypedDict

from leaseproof.passwords import redacted
from leaseproof.timing.heartbeat import InvalidTimingError, whole_ms
from leaseproof.timing.safety import Assumed

DEFAULT_SUPERVISOR_INTERVAL_MS = 30_000
"""From the end of one beat to the next."""
DEFAULT_SUPERVISOR_LEASE_MS = 120_000
"""The lease under which a loop is ticked."""
TICK_TIMEOUT_FRACTION = 0.5
"""A tick's default timeout, as a share of its lease."""
DEFAULT_TICK_PERIOD_MS = 60_000
DEFAULT_UNATTENDED_TICKS = 3
"""How many periods may pass with no tick before a loop is unattended."""
_LONGEST_KILL_WAIT_MS = 1000


class SupervisorTimingInput(TypedDict, total=False):
    interval_ms: int | None
    """From the end of one beat to the next."""
    lease_ms: int | None
    """The lease under which a loop is ticked."""
    tick_timeout_ms: int | None
    """From sending the acquire until the tick is told to stop."""
    kill_after_ms: int | None
    """From a command's SIGTERM at the timeout to its SIGKILL."""
    tick_period_ms: int | None
    """For a loop with no period of its own."""
    unattended_ticks: float | None
    """How many periods may pass with no tick before a loop is unattended."""
    loops: int | None
    """How many loops the timing was checked for. Only 1 promises more than any other number."""
    assumed: Assumed | None


@dataclass(frozen=True)
class SupervisorTiming:
    interval_ms: int
    lease_ms: int
    tick_timeout_ms: int
    kill_after_ms: int
    tick_period_ms: int = DEFAULT_TICK_PERIOD_MS
    unattended_ticks: float = DEFAULT_UNATTENDED_TICKS


def is_positive(number: object) -> bool:
    return type(number) in (int, float) and 0 < number < math.inf  # type: ignore[operator]


def resolve_supervisor_timing(given: SupervisorTimingInput) -> SupervisorTiming:
    interval = whole_ms(
        "interval", given.get("interval_ms"), default=DEFAULT_SUPERVISOR_INTERVAL_MS
    )
    lease = whole_ms("lease", given.get("lease_ms"), default=DEFAULT_SUPERVISOR_LEASE_MS)
    half = math.floor(lease * Fraction(TICK_TIMEOUT_FRACTION))
    timeout = whole_ms("tick_timeout", given.get("tick_timeout_ms"), default=half)
    if timeout >= lease:
        raise InvalidTimingError(
            "tick_timeout",
            f"a tick of {timeout} ms would outlast its lease of {lease} ms",
            f"lower tick_timeout, for example to {half} ms, or raise lease",
        )
    soon = min(_LONGEST_KILL_WAIT_MS, (lease - timeout) // 4)
    kill_after = whole_ms("kill_after", given.get("kill_after_ms"), default=soon, least=0)
    period = whole_ms("tick_period", given.get("tick_period_ms"), default=DEFAULT_TICK_PERIOD_MS)
    ticks = given.get("unattended_ticks")
    if not (ticks is None or is_positive(ticks)):
        problem = f"unattended_ticks is {redacted(repr(ticks))}"
        raise InvalidTimingError("unattended_ticks", problem, "give a number above 0")
    if assumed := given.get("assumed"):
        assumed = replace(assumed, stop=max(assumed.stop, kill_after))  # a command may take it
        assumed.refuse("supervisor.no-double-tick", assumed.overrun("tick_timeout", timeout, lease))
    ticks = ticks or DEFAULT_UNATTENDED_TICKS
    return SupervisorTiming(interval, lease, timeout, kill_after, period, ticks)
