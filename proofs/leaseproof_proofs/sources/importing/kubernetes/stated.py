"""The leader-election settings that flags or a `leaderElection` block state."""

import re
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

from leaseproof_proofs.sources.importing import documents
from leaseproof_proofs.sources.importing.found import UnimportableError
from leaseproof_proofs.sources.importing.kubernetes import names
from leaseproof_proofs.sources.importing.kubernetes.command_line import CommandLine
from leaseproof_proofs.sources.importing.kubernetes.names import BY_HAND, letters
from leaseproof_proofs.sources.importing.kubernetes.resources import Block, text

ENABLED, RELEASE = "leader_elect", "release_on_cancel"
DURATIONS = ("lease_duration", "renew_deadline", "retry_period")
_KEYS = {key.replace("_", ""): key for key in (*DURATIONS, RELEASE)}
_SWITCHES = ("", "enable", "enabled")
_PREFIX = re.compile(r"(enable)?leader(election|elect|(?=leased|renew|retry))")
_SWITCH_VARIABLE = re.compile(r"leaderelect(ion)?(enabled?)?$")
_TIMING = re.compile(r"duration|deadline|period|timeout|interval|ttl|release")
_RELEASE_GATE = re.compile(
    r"(?:ReleaseLeaderElection(?:Lock)?OnExit|AllAlpha)=(?:1|t)", re.IGNORECASE
)

_UNITS_NS = {"ns": 1, "ms": 10**6, "s": 10**9, "m": 60 * 10**9, "h": 3600 * 10**9}
_UNITS_NS |= dict.fromkeys(("us", "\u00b5s", "\u03bcs"), 1000)
_PART = rf"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_UNITS_NS)})"
_LONGEST_DURATION = 60
_BOOLEANS = dict.fromkeys(("1", "t", "true"), True) | dict.fromkeys(("0", "f", "false"), False)


class Value(NamedTuple):
    value: int
    """Milliseconds, or a `bool`."""
    where: str


Stated = dict[str, Value]


def is_about_election(line: CommandLine) -> bool:
    return any(
        _PREFIX.match(letters(flag))
        or names.is_surely_a_timing(flag)
        or letters(flag) == "leaseduration"
        for flag in line.flag_names()
    )


def from_flags(line: CommandLine, configured: Stated) -> Stated:
    """Laid over `configured`. A flag that does not say `leader` may be about something else."""
    stated = configured | _values(line, lambda flag: bool(_PREFIX.match(letters(flag))))
    # Only client-go has a renew deadline, so that flag shows how the program spells the others.
    spelt_bare = "renewdeadline" in map(letters, line.flag_names())
    if spelt_bare and not any(key in stated for key in DURATIONS):
        stated = _values(line, lambda flag: letters(flag) in _KEYS) | stated
    for flag in line.flag_names():
        if _PREFIX.match(letters(flag)) or not names.may_be_a_timing(flag):
            continue
        is_settled = any(word in letters(flag) and key in stated for word, key in _KEYS.items())
        if not is_settled or re.search("leader|election", letters(flag)):
            raise UnimportableError(
                f"{names.shown(flag)} may be a timing of its leader election, and only the "
                f"program knows; {BY_HAND}"
            )
    return stated


def _values(line: CommandLine, is_wanted: Callable[[str], bool]) -> Stated:
    """As in Go, a switch takes a value only after =."""
    stated: Stated = {}
    for flag, value, following in line.flags():
        if not is_wanted(flag) or not (key := _key(flag)):
            continue
        absent = following if key in DURATIONS else "true"
        read = _read(key, absent if value is None else value, flag)
        earlier = stated.get(key, read)
        if earlier.value != read.value and line.is_script:
            raise UnimportableError(f"its shell script gives {flag} two values; {BY_HAND}")
        if earlier.value != read.value and letters(earlier.where) != letters(flag):
            raise UnimportableError(f"{earlier.where} and {flag} disagree; {BY_HAND}")
        stated[key] = read
    return stated


def from_variables(line: CommandLine) -> Stated:
    """A switch alone, such as LEADER_ELECTION. Only the program knows what it makes of it."""
    for name, value in line.unreferenced.items():
        if _SWITCH_VARIABLE.search(letters(name)):
            return {ENABLED: Value(_BOOLEANS.get((value or "").lower(), True), names.shown(name))}
    return {}


def from_feature_gates(line: CommandLine, *, has_release_gate: bool) -> Stated:
    gates = [x or after for flag, x, after in line.flags() if letters(flag) == "featuregates"]
    if any(map(_RELEASE_GATE.search, gates)):
        return {RELEASE: Value(True, "--feature-gates")}
    if has_release_gate:
        _require_literal(" ".join(gates), "--feature-gates, which can turn on release_on_cancel,")
    return {}


def from_block(block: Block) -> Stated:
    stated: Stated = {}
    for written, value in block.keys.items():
        name = text(written)
        if value is None:
            continue
        if isinstance(value, dict | list) and names.timing_in(str(value), elects=True):
            raise UnimportableError(
                f"leaderElection.{names.shown(name)} has timings nested in it, and only the "
                f"program knows what they time; {BY_HAND}"
            )
        if name == "disable":
            stated[ENABLED] = Value(not _read(ENABLED, text(value), name).value, "disable")
        elif key := _key(name):
            read = _read(key, text(value), f"leaderElection.{name}")
            if read.value or key not in DURATIONS:  # there, a duration of 0 asks for the default
                stated[key] = read
    return stated


def _key(name: str) -> str | None:
    """A timing that is not understood is refused, since a default would stand in for it."""
    whole = letters(name)
    prefix = _PREFIX.match(whole)
    rest = whole[prefix.end() :] if prefix else whole
    if rest in _KEYS:
        return _KEYS[rest]
    if rest in _SWITCHES:
        return ENABLED
    if _TIMING.search(rest):
        shown = names.shown(name)
        raise UnimportableError(f"{shown} is not a timing that can be read as written; {BY_HAND}")
    return None


def _require_literal(written: str, where: str) -> None:
    if documents.is_template(written):
        raise UnimportableError(f"{where} is an unrendered template; {documents.RENDER}")
    if "$" in written or "`" in written:
        raise UnimportableError(
            f"{where} refers to a variable whose value is not in this file, or is in a Secret; "
            "put the value in its place"
        )


def _read(key: str, written: str, where: str) -> Value:
    _require_literal(written, where)
    if key in DURATIONS:
        return Value(_go_duration_ms(written, where), where)
    if written.lower() not in _BOOLEANS:
        raise UnimportableError(f"{where} is neither true nor false")
    return Value(_BOOLEANS[written.lower()], where)


def _go_duration_ms(written: str, where: str) -> int:
    if len(written) > _LONGEST_DURATION or not re.fullmatch(rf"\+?(0|(?:{_PART})+)", written):
        raise UnimportableError(f'{where} is not a Go duration, such as "15s" or "1m30s"')
    ns = sum(Fraction(number) * _UNITS_NS[unit] for number, unit in re.findall(_PART, written))
    if ns % 10**6:
        raise UnimportableError(f"{where} is not a whole number of milliseconds; round it")
    return int(ns // 10**6)
