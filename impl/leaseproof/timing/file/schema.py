"""The keys of the timing file. Durations are milliseconds once read."""

import dataclasses
import math
from fractions import Fraction
from typing import TYPE_CHECKING, Annotated, Any, Literal, cast

from pydantic import Field, PlainValidator, create_model

from leaseproof.timing.file import quantities
from leaseproof.timing.file.keys import (
    WORD,
    Assumed,
    Count,
    Duration,
    ProtocolSection,
    Rate,
    Section,
    YesOrNo,
)
from leaseproof.timing.file.sections import other_systems
from leaseproof.timing.heartbeat import (
    InvalidTimingError,
    Pace,
    ResolvedHeartbeatTiming,
    resolve_heartbeat_timing,
)
from leaseproof.timing.supervisor import (
    DEFAULT_TICK_PERIOD_MS,
    DEFAULT_UNATTENDED_TICKS,
    SupervisorTimingInput,
    resolve_supervisor_timing,
)
from leaseproof.timing.turn_lock import TurnLockTiming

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


class Heartbeat(ProtocolSection):
    requirements = ("takeover",)

    lease: Duration = Field(examples=["30s"], description="how long the store keeps a lease")
    interval: Duration | None = None
    margin: Duration | None = None
    retry_interval: Duration | None = None
    attempt_timeout: Duration | None = None
    pace: Annotated[Pace, WORD] = "sent"
    flaws: tuple[Annotated[HeartbeatFlaw, WORD], ...] = ()

    def timing(self) -> ResolvedHeartbeatTiming:
        return resolve_heartbeat_timing(
            self.lease,
            self.interval,
            self.margin,
            retry_interval_ms=self.retry_interval,
            attempt_timeout_ms=self.attempt_timeout,
            pace=self.pace,
        )

    def in_force(self) -> dict[str, Any]:
        timing = self.timing()
        return dict(self) | {
            "interval": timing.heartbeat_interval_ms,
            "margin": timing.renewal_safety_margin_ms,
            "retry_interval": timing.retry_interval_ms,
            "attempt_timeout": timing.attempt_timeout_ms,
        }

    def assumptions_needed(self) -> list[str]:
        skew = ["clock_skew"] if "client-clock-expiry" in self.flaws else []
        return [*super().assumptions_needed(), "store_outage", *skew]


class Supervisor(ProtocolSection):
    interval: Duration | None = None
    lease: Duration | None = None
    tick_timeout: Duration | None = None
    tick_period: Duration = DEFAULT_TICK_PERIOD_MS
    unattended_ticks: Annotated[Fraction, PlainValidator(quantities.positive_number)] = Fraction(
        DEFAULT_UNATTENDED_TICKS
    )
    loops: Count = 2
    """Loops tick at once, so all that matters is whether there are others."""
    flaws: tuple[Annotated[SupervisorFlaw, WORD], ...] = ()

    def timing(self) -> SupervisorTimingInput:
        if math.ceil(self.tick_period * self.unattended_ticks) > quantities.LONGEST_MS:
            problem = "that many tick periods are longer than the limit of 3650 days"
            raise InvalidTimingError("unattended_ticks", problem, "lower it")
        timing = resolve_supervisor_timing(
            {
                "interval_ms": self.interval,
                "lease_ms": self.lease,
                "tick_timeout_ms": self.tick_timeout,
                "tick_period_ms": self.tick_period,
                "unattended_ticks": float(self.unattended_ticks),
            }
        )
        return cast(SupervisorTimingInput, dataclasses.asdict(timing) | {"loops": self.loops})

    def in_force(self) -> dict[str, Any]:
        timing = dict(self.timing())
        return dict(self) | {k: timing[f"{k}_ms"] for k in ("interval", "lease", "tick_timeout")}

    def assumptions_needed(self) -> list[str]:
        return [*super().assumptions_needed(), "clock_skew"]


class TurnLock(ProtocolSection):
    requirements = ("recovery",)

    ttl: Duration = TurnLockTiming.ttl_ms
    grace: Duration = TurnLockTiming.grace_ms
    terminal_grace: Duration = TurnLockTiming.terminal_grace_ms
    probe_timeout: Duration = TurnLockTiming.probe_timeout_ms
    guard: Annotated[Literal["heartbeat", "none"], WORD] = "heartbeat"
    fence: Annotated[Literal["token", "timestamp"], WORD] = "token"
    flaws: tuple[Annotated[TurnLockFlaw, WORD], ...] = ()

    def timing(self, guard: ResolvedHeartbeatTiming | None = None) -> TurnLockTiming:
        return TurnLockTiming(
            guard=guard,
            ttl_ms=self.ttl,
            grace_ms=self.grace,
            terminal_grace_ms=self.terminal_grace,
            probe_timeout_ms=self.probe_timeout,
        )

    def assumptions_needed(self) -> list[str]:
        turns = ["cold_start", "registration", "longest_turn"]
        return [
            *super().assumptions_needed(),
            "clock_skew",
            *turns,
            "probes_can_fail",
            "turn_outlives_holder",
        ]


class Require(Section):
    takeover: Duration | None = None
    recovery: Duration | None = None


OTHER_SYSTEMS = other_systems()

if TYPE_CHECKING:
    _OtherSystems = Section
else:
    _OtherSystems = create_model(
        "_OtherSystems",
        __base__=Section,
        **{name: (kind | None, None) for name, kind in OTHER_SYSTEMS.items()},
    )


class TimingFile(_OtherSystems):
    assume: Assume = Assume()
    heartbeat: Heartbeat | None = None
    supervisor: Supervisor | None = None
    turn_lock: TurnLock | None = None
    require: Require = Require()

    def protocols(self) -> dict[str, ProtocolSection]:
        """The sections that are present and describe one."""
        sections = ((name, getattr(self, name)) for name in SECTIONS)
        return {name: each for name, each in sections if isinstance(each, ProtocolSection)}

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
        # Twice over, so that no clock's drift cuts a healthy request short.
        round_trip_ms = 2 * ((self.assume.store_latency or 0) + (self.assume.pause or 0))
        timeout_ms = max(timing.request_timeout_ms, math.ceil(min(round_trip_ms, timing.ttl_ms)))
        return dataclasses.replace(
            timing, turn_outlives_holder=outlives, request_timeout_ms=timeout_ms
        )


SECTIONS: dict[str, type[Section]] = {
    "assume": Assume,
    "heartbeat": Heartbeat,
    "supervisor": Supervisor,
    "turn_lock": TurnLock,
    **OTHER_SYSTEMS,
    "require": Require,
}
