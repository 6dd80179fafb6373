"""Heartbeat timing: its defaults, and the rules that make it valid.

Valid is not safe. Whether a timing is safe depends on assumptions, which `leaseproof check` judges.
"""

import math
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Literal, NotRequired, TypedDict

from leaseproof.passwords import redacted
from leaseproof.system.clock import wall_ms
from leaseproof.timing.safety import Assumed

MAX_MS = 2**53 - 1

Pace = Literal["sent", "settled"]


class InvalidTimingError(ValueError):
    """A timing that cannot work. `setting` names it as the timing file does."""

    def __init__(self, setting: str, problem: str, repair: str) -> None:
        problem = redacted(problem)
        super().__init__(setting, problem, repair)
        self.setting = setting
        self.problem = problem
        self.repair = repair

    def __str__(self) -> str:
        return f"{self.problem}; {self.repair}"


class HeartbeatTimingInput(TypedDict):
    """The keyword arguments of `resolve_heartbeat_timing`."""

    lease_duration_ms: int
    heartbeat_interval_ms: NotRequired[int | None]
    renewal_safety_margin_ms: NotRequired[int | None]
    retry_interval_ms: NotRequired[int | None]
    attempt_timeout_ms: NotRequired[float | None]
    pace: NotRequired[Pace]


@dataclass(frozen=True, init=False)
class ResolvedHeartbeatTiming:
    """A valid timing with every default filled in, from `load_timing` or
    `resolve_heartbeat_timing`."""

    lease_duration_ms: int
    """How long a grant or renewal lasts in the store."""
    heartbeat_interval_ms: int
    """The wait after a renewal that succeeds."""
    renewal_safety_margin_ms: int
    """How long before the lease's end the work is told to stop."""
    retry_interval_ms: int
    """The wait after a renewal that fails."""
    attempt_timeout_ms: float
    """After this long with no reply, an attempt has failed."""
    pace: Pace
    """Whether a wait runs from when the last attempt was "sent" or from when it "settled"."""
    assumed: Assumed | None = field(default=None, compare=False, repr=False)
    """What its timing file assumes, if it came from one."""

    def __init__(
        self,
        lease_duration_ms: int,
        heartbeat_interval_ms: int | None = None,
        renewal_safety_margin_ms: int | None = None,
        retry_interval_ms: int | None = None,
        attempt_timeout_ms: float | None = None,
        pace: Pace = "settled",
        assumed: Assumed | None = None,
    ) -> None:
        lease = whole_ms("lease", lease_duration_ms)
        interval = whole_ms("interval", heartbeat_interval_ms, default=lease // 3)
        margin = whole_ms("margin", renewal_safety_margin_ms, default=lease // 6, least=0)
        if margin >= lease:
            raise InvalidTimingError(
                "margin",
                f"a margin of {margin} ms uses up the whole lease of {lease} ms",
                f"lower margin, for example to {lease // 6} ms, or raise lease",
            )
        if interval >= lease - margin:
            raise InvalidTimingError(
                "interval",
                f"the first renewal, at {interval} ms, would not come before the holder gives up "
                f"at lease - margin = {lease - margin} ms",
                f"lower interval below {lease - margin} ms, lower margin, or raise lease",
            )
        retry = whole_ms("retry_interval", retry_interval_ms, default=max(1, interval // 10))
        if attempt_timeout_ms != math.inf:
            attempt_timeout_ms = whole_ms(
                "attempt_timeout", attempt_timeout_ms, default=max(1, interval // 4)
            )
        if pace not in ("sent", "settled"):
            raise InvalidTimingError("pace", f"pace is {pace!r}", 'use "sent" or "settled"')
        fill = partial(object.__setattr__, self)  # as in every frozen dataclass
        fill("lease_duration_ms", lease)
        fill("heartbeat_interval_ms", interval)
        fill("renewal_safety_margin_ms", margin)
        fill("retry_interval_ms", retry)
        fill("attempt_timeout_ms", attempt_timeout_ms)
        fill("pace", pace)
        fill("assumed", assumed)

    def require_safe(self) -> None:
        """Raise `UnsafeTimingError` if the file's assumptions break the exclusion theorem."""
        if self.assumed:
            self.assumed.refuse("heartbeat.no-two-live-owners", self._overrun)

    @cached_property
    def usable_ms(self) -> int:
        """How long after a confirmed request was sent the work may go on: lease less margin."""
        return self.lease_duration_ms - self.renewal_safety_margin_ms

    @cached_property
    def request_timeout_ms(self) -> float:
        """How long a holder waits for one reply: the attempt timeout, but at most a lease."""
        return min(self.attempt_timeout_ms, self.lease_duration_ms)

    @property
    def time_to_stop_ms(self) -> float:
        """The longest that work takes to stop once it is told to, on the holder's clock."""
        if self.assumed:
            return self.assumed.stop * (1 + float(self.assumed.clock_drift))
        return self.renewal_safety_margin_ms or self.lease_duration_ms

    @cached_property
    def _overrun(self) -> str | None:
        return self.overrun_under(self.assumed) if self.assumed else None

    def overrun_under(self, assumed: Assumed) -> str | None:
        """Why work could outlast its lease under these assumptions, or None if it cannot."""
        return assumed.overrun("lease - margin", self.usable_ms, self.lease_duration_ms)


def resolve_heartbeat_timing(
    lease_duration_ms: int,
    heartbeat_interval_ms: int | None = None,
    renewal_safety_margin_ms: int | None = None,
    *,
    retry_interval_ms: int | None = None,
    attempt_timeout_ms: float | None = None,
    pace: Pace = "settled",
) -> ResolvedHeartbeatTiming:
    """Fill in the defaults, and raise `ValueError` for a timing that cannot work.

    The interval defaults to a third of the lease and the margin to a sixth. The retry interval
    defaults to a tenth of the interval, and the attempt timeout to a quarter (`math.inf`: none).
    `pace` says whether the wait for the next attempt runs from when the last one was "sent" or
    from when it "settled".
    """
    return ResolvedHeartbeatTiming(
        lease_duration_ms,
        heartbeat_interval_ms,
        renewal_safety_margin_ms,
        retry_interval_ms,
        attempt_timeout_ms,
        pace,
    )


def finite_ms(what: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not math.isfinite(value):
        raise ValueError(
            f"{what} must be a finite number of milliseconds, not {redacted(repr(value))}"
        )
    return value


def epoch_ms(what: str, value: object) -> float:
    """Refuses what is plainly the present in another unit. A virtual clock may read anything."""
    ms = finite_ms(what, value)
    for unit, in_a_ms in (("seconds", 1e-3), ("microseconds", 1e3), ("nanoseconds", 1e6)):
        if 0.9 < ms / in_a_ms / wall_ms() < 1.1:
            raise ValueError(f"{what} is {ms}, in {unit}; give milliseconds since 1970")
    return ms


def whole_ms(setting: str, value: object, *, default: int | None = None, least: int = 1) -> int:
    """`value` as a whole number of milliseconds, or an error that names `setting`."""
    if type(value) is int and least <= value <= MAX_MS:
        return value
    if value is None and default is not None:
        if default < least:
            raise InvalidTimingError(
                "lease", f"the lease is so short that {setting} would be 0 ms", "raise lease"
            )
        return default
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, int) or not least <= value <= MAX_MS:
        raise InvalidTimingError(
            setting,
            f"{setting} is {value!r}",
            f"give a whole number of milliseconds from {least} to 2^53 - 1",
        )
    return value
