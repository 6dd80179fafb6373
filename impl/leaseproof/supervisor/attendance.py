"""Which loops should be ticked, and whether somebody does. Pure decisions."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from leaseproof.supervisor.timing import DEFAULT_TICK_PERIOD_MS

KILL_SWITCH = "H2A_LOOP_AUTOTICK_OFF"
LIVE_STATUSES = (
    "created",
    "running",
    "active",
    "waiting-agent",
    "waiting-human",
    "stalled",
    "degraded",
)
TERMINAL_STATUSES = ("done", "failed", "cancelled", "stopped", "blocked")

LoopAttendance = Literal["attended", "unattended", "not-applicable"]


@dataclass(frozen=True)
class Loop:
    id: str
    status: str = "active"
    auto_tick: bool = False
    tick_ms: float = DEFAULT_TICK_PERIOD_MS
    command: tuple[str, ...] = ()
    call: str | None = None
    """A function, as "package.module:name"."""
    folder: str | None = None
    """Where the command runs, and where the function's module is looked for."""


def is_positive(number: object) -> bool:
    return type(number) in (int, float) and 0 < number < math.inf  # type: ignore[operator]


def as_loop(record: Loop | Mapping[str, Any]) -> Loop:
    """A mapping has `id`, `status`, and a `policy` with `auto_tick` and `tick_ms`."""
    if isinstance(record, Loop):
        return record
    policy = record.get("policy") or {}
    tick_ms = policy["tick_ms"] if is_positive(policy.get("tick_ms")) else DEFAULT_TICK_PERIOD_MS
    return Loop(record["id"], record.get("status", ""), policy.get("auto_tick") is True, tick_ms)


def is_frozen(env: Mapping[str, str]) -> bool:
    return env.get(KILL_SWITCH, "").strip().lower() not in ("", "0", "false")


def is_eligible(loop: Loop, env: Mapping[str, str]) -> bool:
    return loop.auto_tick is True and loop.status in LIVE_STATUSES and not is_frozen(env)


def attendance(
    loop: Loop, env: Mapping[str, str], stamped_at: float | None, now: float, k: float
) -> LoopAttendance:
    if not is_eligible(loop, env):
        return "not-applicable"
    # A stamp from far in the future proves a wrong clock, not a tick.
    if stamped_at is not None and -loop.tick_ms <= now - stamped_at <= k * loop.tick_ms:
        return "attended"
    return "unattended"
