"""The keys of the timing file. Durations are milliseconds once read."""

import dataclasses
import math
from fractions import Fraction
from typing import TYPE_CHECKING, Annotated, Any, Literal, cast

import msgspec

from leaseproof.timing.file import quantities
from leaseproof.timing.file.keys import (
    Assumed,
    Count,
    Duration,
    Hint,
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


class Assume(Section, frozen=True):
    """An assumption has no default: None means that the file does not state it."""

    hints = frozendict(
        pause=Hint("1s", "how late a holder can be on each timer or reply"),
        stop=Hint("2s", 'from "told to stop" to "has stopped"'),
        clock_drift=Hint("100ppm", "each clock's rate error"),
        store_latency=Hint("250ms", "the round trip to a healthy store"),
        store_outage=Hint("5s", "one outage that a healthy holder must ride out"),
        store_clock_step=Hint("0s", "a forward jump of the store's clock"),
        store_slack=Hint("0s", "how late the store may end a lease"),
        clock_skew=Hint("500ms", "the offset between two hosts' wall clocks"),
        cold_start=Hint("3m", "from a turn lock's grant until its sandbox runs"),
        registration=Hint("20s", "from then until the session probe knows the turn"),
        longest_turn=Hint("20m", "from the grant until the turn ends"),
        probes_can_fail=Hint(True, "a probe can fail while the turn is alive"),
        turn_outlives_holder=Hint(True, "a turn can go on once its holder has lost it"),
    )

    pause: Assumed | None = None
    stop: Assumed | None = None
    clock_drift: Rate | None = None
    store_latency: Assumed | None = None
    store_outage: Assumed | None = None
    store_clock_step: Assumed = 0
    store_slack: Assumed = 0
    clock_skew: Assumed | None = None
    cold_start: Assumed | None = None
    registration: Assumed | None = None
    longest_turn: Assumed | None = None
    probes_can_fail: YesOrNo | None = None
    turn_outlives_holder: YesOrNo | None = None


class Heartbeat(ProtocolSection, frozen=True, kw_only=True):
    requirements = ("takeover",)
    hints = frozendict(lease=Hint("30s", "how long the store keeps a lease"))

    lease: Duration
    interval: Duration | None = None
    margin: Duration | None = None
    retry_interval: Duration | None = None
    attempt_timeout: Duration | None = None
    pace: Pace = "sent"
    flaws: tuple[HeartbeatFlaw, ...] = ()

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


class Supervisor(ProtocolSection, frozen=True):
    interval: Duration | None = None
    lease: Duration | None = None
    tick_timeout: Duration | None = None
    tick_period: Duration = DEFAULT_TICK_PERIOD_MS
    unattended_ticks: Annotated[Fraction, quantities.positive_number] = Fraction(
        DEFAULT_UNATTENDED_TICKS
    )
    loops: Count = 2
    """Loops tick at once, so all that matters is whether there are others."""
    flaws: tuple[SupervisorFlaw, ...] = ()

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


class TurnLock(ProtocolSection, frozen=True):
    requirements = ("recovery",)

    ttl: Duration = TurnLockTiming.ttl_ms
    grace: Duration = TurnLockTiming.grace_ms
    terminal_grace: Duration = TurnLockTiming.terminal_grace_ms
    probe_timeout: Duration = TurnLockTiming.probe_timeout_ms
    guard: Literal["heartbeat", "none"] = "heartbeat"
    fence: Literal["token", "timestamp"] = "token"
    flaws: tuple[TurnLockFlaw, ...] = ()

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


class Require(Section, frozen=True):
    takeover: Duration | None = None
    recovery: Duration | None = None


OTHER_SYSTEMS = other_systems()

if TYPE_CHECKING:
    _OtherSystems = Section
else:
    _OtherSystems = msgspec.defstruct(
        "_OtherSystems",
        [(name, kind | None, None) for name, kind in OTHER_SYSTEMS.items()],
        bases=(Section,),
    )


class TimingFile(_OtherSystems, frozen=True):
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
