"""A timing file's settings by name, such as "heartbeat.margin", and the file with others in place.

A changed file is the one that an edit would give: a default that follows another setting moves too.
"""

import json
import math
from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Any

from leaseproof.timing_file.schema import SECTIONS, TimingFile
from leaseproof_model import Claim

DURATIONS = {
    "heartbeat": ("lease", "interval", "margin", "retry_interval", "attempt_timeout"),
    "supervisor": ("interval", "lease", "tick_timeout", "tick_period"),
    "turn_lock": ("ttl", "grace", "terminal_grace"),
}
DRIFT, TICKS = "assume.clock_drift", "supervisor.unattended_ticks"
_NOT_DURATIONS = ("clock_drift", "probes_can_fail", "turn_outlives_holder")
_EXCLUSIONS = (
    "heartbeat.no-two-live-owners",
    "supervisor.no-double-tick",
    "turn_lock.no-two-turns",
)
_UNITS = (("d", 86_400_000), ("h", 3_600_000), ("m", 60_000))


def is_exclusion(claim: Claim) -> bool:
    return claim.id in _EXCLUSIONS


def margin_ms(claim: Claim) -> float:
    return min(condition.slack_ms for condition in claim.conditions)


def sections_behind(file: TimingFile, section: str) -> list[str]:
    """Those whose settings its claims depend on."""
    guarded = section == "turn_lock" and file.turn_lock and file.turn_lock.guard == "heartbeat"
    return [section, "heartbeat"] if guarded else [section]


def chosen_durations(file: TimingFile, section: str) -> list[str]:
    return [f"{each}.{key}" for each in sections_behind(file, section) for key in DURATIONS[each]]


def assumed_durations(file: TimingFile, section: str) -> list[str]:
    needed = [*file.protocols()[section].assumptions_needed(), "store_clock_step"]
    needed += ["store_slack"] * bool(file.assume.store_slack)
    return [f"assume.{key}" for key in needed if key not in _NOT_DURATIONS]


def values(file: TimingFile) -> dict[str, Any]:
    """Every setting in force, with the defaults filled in."""
    found = {f"{name}.{key}": value for name, keys in file if keys for key, value in keys}
    if file.heartbeat:
        timing = file.heartbeat.timing()
        found["heartbeat.interval"] = timing.heartbeat_interval_ms
        found["heartbeat.margin"] = timing.renewal_safety_margin_ms
        found["heartbeat.retry_interval"] = timing.retry_interval_ms
        found["heartbeat.attempt_timeout"] = timing.attempt_timeout_ms
    if file.supervisor:
        resolved: Mapping[str, object] = file.supervisor.timing()
        for key in ("interval", "lease", "tick_timeout"):
            found[f"supervisor.{key}"] = resolved[f"{key}_ms"]
    return {setting: value for setting, value in found.items() if value is not None}


def changed(file: TimingFile, changes: Mapping[str, object]) -> TimingFile:
    for setting, value in changes.items():
        section, key = setting.split(".")
        keys = getattr(file, section).model_copy(update={key: value})
        file = file.model_copy(update={section: keys})
    return file


def as_written(setting: str, value: Any) -> object:
    """As it would stand in a timing file."""
    if setting == DRIFT:
        return f"{float(value * 10**6):.12f}".rstrip("0").rstrip(".") + "ppm"
    if isinstance(value, Fraction):
        return int(value) if value.denominator == 1 else str(float(value))
    if isinstance(value, tuple):
        return list(value)
    if isinstance(value, bool | str) or setting == "supervisor.loops":
        return value
    if value == math.inf:
        return "unbounded"
    for unit, size in _UNITS:
        if value and value % size == 0:
            return f"{value // size}{unit}"
    if 0 < value < 1000:
        return f"{value}ms"
    return f"{value // 1000}.{value % 1000:03}".rstrip("0").rstrip(".") + "s"


def as_toml(setting: str, value: object) -> str:
    return json.dumps(as_written(setting, value))


def as_tables(settings: Mapping[str, object], header: Callable[[str], str]) -> list[str]:
    lines = []
    for section in dict.fromkeys(setting.partition(".")[0] for setting in settings):
        own = {s: value for s, value in settings.items() if s.startswith(f"{section}.")}
        order = [f"{section}.{key}" for key in SECTIONS[section].model_fields]
        keys = (f"{s.partition('.')[2]} = {as_toml(s, own[s])}" for s in order if s in own)
        lines += ["", header(section), *keys]
    return lines[1:]
