"""The keys of the timing file. Durations are milliseconds once read."""

import dataclasses
import math
from fractions import Fraction
from typing import Annotated, Literal, cast

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator

from leaseproof.supervisor.timing import (
    DEFAULT_TICK_PERIOD_MS,
    DEFAULT_UNATTENDED_TICKS,
    SupervisorTimingInput,
    resolve_supervisor_timing,
)
from leaseproof.timing import (
    InvalidTimingError,
    Pace,
    ResolvedHeartbeatTiming,
    resolve_heartbeat_timing,
    whole_ms,
)
from leaseproof.timing_file import quantities
from leaseproof.turn_lock.timing import TurnLockTiming


def _word(value: object) -> object:
    return value.strip().lower().replace("_", "-") if isinstance(value, str) else value


Duration = Annotated[int, PlainValidator(quantities.duration_ms)]
Assumed = Annotated[float, PlainValidator(quantities.assumed_duration_ms)]
Rate = Annotated[Fraction, PlainValidator(quantities.rate)]
YesOrNo = Annotated[bool, PlainValidator(quantities.yes_or_no)]
_WORD = BeforeValidator(_word)
_ALWAYS_NEEDED = ("pause", "stop", "clock_drift", "store_latency")

HeartbeatFlaw = Literal[
    "no-watchdog",
    "late-abort",
    "deadline-from-reply",
    "release-before-stop",
    "silent-renewer",
    "orphan-renewer",
    "single-attempt",
    "client-clock-expiry",
    "store-forgets",
]
SupervisorFlaw = Literal[
    "release-on-timeout",
    "unbounded-tick",
    "release-toctou",
    "double-steal",
    "empty-file",
    "token-reset",
    "future-stamp",
]
TurnLockFlaw = Literal[
    "no-terminal-grace",
    "no-fence",
    "late-fence",
    "inherited-age",
    "fence-tie",
    "age-overrides-live",
]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Assume(Section):
    """An assumption has no default: None means that the file does not state it."""

    pause: Assumed | None = Field(
        default=None, examples=["1s"], description="how late a holder can be on each timer or reply"
    )
    stop: Assumed | None = Field(
        default=None, examples=["2s"], description='from "told to stop" to "has stopped"'
    )
    clock_drift: Rate | None = Field(
        default=None, examples=["100ppm"], description="each clock's rate error"
    )
    store_latency: Assumed | None = Field(
        default=None, examples=["250ms"], description="the round trip to a healthy store"
    )
    store_outage: Assumed | None = Field(
        default=None, examples=["5s"], description="one outage that a healthy holder must ride out"
    )
    store_clock_step: Assumed = Field(default=0, description="a forward jump of the store's clock")
    store_slack: Assumed = Field(default=0, description="how late the store may end a lease")
    clock_skew: Assumed | None = Field(
        default=None, examples=["500ms"], description="the offset between two hosts' wall clocks"
    )
    cold_start: Assumed | None = Field(
        default=None, examples=["3m"], description="from a turn lock's grant until its sandbox runs"
    )
    registration: Assumed | None = Field(
        default=None,
        examples=["20s"],
        description="from then until the session probe knows the turn",
    )
    longest_turn: Assumed | None = Field(
        default=None, examples=["20m"], description="from the grant until the turn ends"
    )
    probes_can_fail: YesOrNo | None = Field(
        default=None, examples=[True], description="a probe can fail while the turn is alive"
    )
    turn_outlives_holder: YesOrNo | None = Field(
        default=None, examples=[True], description="a turn can go on once its holder has lost it"
    )


class Heartbeat(Section):
    lease: Duration = Field(examples=["30s"], description="how long the store keeps a lease")
    interval: Duration | None = None
    margin: Duration | None = None
    retry_interval: Duration | None = None
    attempt_timeout: Duration | None = None
    pace: Annotated[Pace, _WORD] = "sent"
    flaws: tuple[Annotated[HeartbeatFlaw, _WORD], ...] = ()

    def timing(self) -> ResolvedHeartbeatTiming:
        return resolve_heartbeat_timing(
            self.lease,
            self.interval,
            self.margin,
            retry_interval_ms=self.retry_interval,
            attempt_timeout_ms=self.attempt_timeout,
            pace=self.pace,
        )

    def assumptions_needed(self) -> list[str]:
        skew = ["clock_skew"] if "client-clock-expiry" in self.flaws else []
        return [*_ALWAYS_NEEDED, "store_outage", *skew]


class Supervisor(Section):
    interval: Duration | None = None
    lease: Duration | None = None
    tick_timeout: Duration | None = None
    tick_period: Duration = DEFAULT_TICK_PERIOD_MS
    unattended_ticks: Annotated[Fraction, PlainValidator(quantities.positive_number)] = Fraction(
        DEFAULT_UNATTENDED_TICKS
    )
    loops: Annotated[int, PlainValidator(quantities.count)] = 2
    """Loops tick at once, so all that matters is whether there are others."""
    flaws: tuple[Annotated[SupervisorFlaw, _WORD], ...] = ()

    def timing(self) -> SupervisorTimingInput:
        whole_ms("tick_period", self.tick_period)
        if math.ceil(self.tick_period * self.unattended_ticks) > quantities.LONGEST_MS:
            problem = "that many tick periods are longer than the limit of 3650 days"
            raise InvalidTimingError("unattended_ticks", problem, "lower it")
        timing = resolve_supervisor_timing(
            {
                "interval_ms": self.interval,
                "lease_ms": self.lease,
                "tick_timeout_ms": self.tick_timeout,
            }
        )
        return cast(SupervisorTimingInput, dataclasses.asdict(timing))

    def assumptions_needed(self) -> list[str]:
        return [*_ALWAYS_NEEDED, "clock_skew"]


class TurnLock(Section):
    ttl: Duration = TurnLockTiming.ttl_ms
    grace: Duration = TurnLockTiming.grace_ms
    terminal_grace: Duration = TurnLockTiming.terminal_grace_ms
    guard: Annotated[Literal["heartbeat", "none"], _WORD] = "heartbeat"
    fence: Annotated[Literal["token", "timestamp"], _WORD] = "token"
    flaws: tuple[Annotated[TurnLockFlaw, _WORD], ...] = ()

    def timing(self, guard: ResolvedHeartbeatTiming | None = None) -> TurnLockTiming:
        return TurnLockTiming(
            guard=guard, ttl_ms=self.ttl, grace_ms=self.grace, terminal_grace_ms=self.terminal_grace
        )

    def assumptions_needed(self) -> list[str]:
        turns = ["cold_start", "registration", "longest_turn"]
        return [*_ALWAYS_NEEDED, "clock_skew", *turns, "probes_can_fail", "turn_outlives_holder"]


class Require(Section):
    takeover: Duration | None = None
    recovery: Duration | None = None


class TimingFile(Section):
    assume: Assume = Assume()
    heartbeat: Heartbeat | None = None
    supervisor: Supervisor | None = None
    turn_lock: TurnLock | None = None
    require: Require = Require()

    def protocols(self) -> dict[str, Heartbeat | Supervisor | TurnLock]:
        """The sections that are present and describe one."""
        return {n: s for n, s in self if isinstance(s, Heartbeat | Supervisor | TurnLock)}

    def heartbeat_timing(self) -> ResolvedHeartbeatTiming:
        assert self.heartbeat
        return self.heartbeat.timing()

    def supervisor_timing(self) -> SupervisorTimingInput:
        assert self.supervisor and self.assume.stop is not None
        timing = self.supervisor.timing()
        # A command that ignores SIGTERM must still be gone within the assumed stop.
        timing["kill_after_ms"] = int(min(timing["kill_after_ms"] or 0, self.assume.stop / 2))
        return timing

    def turn_lock_timing(self) -> TurnLockTiming:
        assert self.turn_lock
        guarded = self.turn_lock.guard == "heartbeat"
        timing = self.turn_lock.timing(self.heartbeat_timing() if guarded else None)
        outlives = self.assume.turn_outlives_holder is not False
        return dataclasses.replace(timing, turn_outlives_holder=outlives)


SECTIONS: dict[str, type[Section]] = {
    "assume": Assume,
    "heartbeat": Heartbeat,
    "supervisor": Supervisor,
    "turn_lock": TurnLock,
    "require": Require,
}
