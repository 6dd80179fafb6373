"""Which loops should be ticked, and whether somebody does. Pure decisions."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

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
"""Whether a supervisor has ticked a loop lately. `not-applicable`: the loop is not eligible."""


@dataclass(frozen=True)
class Loop:
    """A job that supervisors tick again and again. `add_loop` registers one."""

    id: str
    status: str = "active"
    """Only a loop with a live status, such as `active` or `running`, is ticked."""
    auto_tick: bool = False
    """False while the loop is paused."""
    tick_ms: float | None = None
    """Its own period. With none, it has the timing file's `tick_period`."""
    command: tuple[str, ...] = ()
    """A program and its arguments, run with no shell."""
    call: str | None = None
    """A function, as "package.module:name"."""
    folder: str | None = None
    """Where the command runs, and where the function's module is looked for."""


def is_frozen(env: Mapping[str, str]) -> bool:
    return env.get(KILL_SWITCH, "").strip().lower() not in ("", "0", "false")


def is_eligible(loop: Loop, env: Mapping[str, str]) -> bool:
    return loop.auto_tick is True and loop.status in LIVE_STATUSES and not is_frozen(env)


def attendance(
    loop: Loop,
    env: Mapping[str, str],
    stamped_at: float | None,
    now: float,
    tick_ms: float,
    k: float,
) -> LoopAttendance:
    if not is_eligible(loop, env):
        return "not-applicable"
    # A stamp from far in the future proves a wrong clock, not a tick.
    if stamped_at is not None and -tick_ms <= now - stamped_at <= k * tick_ms:
        return "attended"
    return "unattended"
