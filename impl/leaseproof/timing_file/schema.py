"""The keys of the timing file. Durations are milliseconds once read."""

from fractions import Fraction
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator

from leaseproof.timing import Pace, ResolvedHeartbeatTiming, resolve_heartbeat_timing
from leaseproof.timing_file.quantities import assumed_duration_ms, duration_ms, rate


def _word(value: object) -> object:
    return value.strip().lower().replace("_", "-") if isinstance(value, str) else value


Duration = Annotated[int, PlainValidator(duration_ms)]
Assumed = Annotated[float, PlainValidator(assumed_duration_ms)]
Rate = Annotated[Fraction, PlainValidator(rate)]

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
    store_clock_step: Assumed = 0
    clock_skew: Assumed | None = Field(
        default=None, examples=["500ms"], description="the offset between two hosts' wall clocks"
    )


class Heartbeat(Section):
    lease: Duration = Field(examples=["30s"], description="how long the store keeps a lease")
    interval: Duration | None = None
    margin: Duration | None = None
    retry_interval: Duration | None = None
    attempt_timeout: Duration | None = None
    pace: Annotated[Pace, BeforeValidator(_word)] = "sent"
    flaws: tuple[Annotated[HeartbeatFlaw, BeforeValidator(_word)], ...] = ()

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
        needed = ["pause", "stop", "clock_drift", "store_latency", "store_outage"]
        return [*needed, "clock_skew"] if "client-clock-expiry" in self.flaws else needed


class Require(Section):
    takeover: Duration | None = None


class TimingFile(Section):
    assume: Assume = Assume()
    heartbeat: Heartbeat
    require: Require = Require()


SECTIONS: dict[str, type[Section]] = {"assume": Assume, "heartbeat": Heartbeat, "require": Require}
