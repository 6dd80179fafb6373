"""The leader-election settings that flags or a `leaderElection` block state."""

import re
from fractions import Fraction
from typing import NamedTuple

from leaseproof_proofs.importing import documents
from leaseproof_proofs.importing.found import UnimportableError
from leaseproof_proofs.importing.kubernetes.command_line import CommandLine
from leaseproof_proofs.importing.kubernetes.resources import Block, text

ENABLED, RELEASE = "enabled", "release_on_cancel"
DURATIONS = ("lease_duration", "renew_deadline", "retry_period")
_KEYS = {key.replace("_", ""): key for key in (*DURATIONS, RELEASE)}
_SWITCHES = ("", "enable", "enabled")
_PREFIX = re.compile(r"(enable)?leader(election|elect|(?=leased|renew|retry))")
_TIMING = re.compile(r"duration|deadline|period|timeout|interval|ttl|release")
_RELEASE_GATE = re.compile(r"(?:ReleaseLeaderElectionLockOnExit|AllAlpha)=(?:1|t)", re.IGNORECASE)
_BY_HAND = "write its [kubernetes] section yourself"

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


def from_flags(line: CommandLine) -> Stated | None:
    """None if no flag is about leader election. As in Go, a switch takes a value only after =."""
    if not any(_PREFIX.match(_letters(flag)) for flag, _, _ in line.flags()):
        return None
    stated: Stated = {}
    for flag, value, following in line.flags():
        if not (key := _key(flag, needs_prefix=True)):
            continue
        absent = following if key in DURATIONS else "true"
        read = _read(key, absent if value is None else value, flag)
        if line.is_script and stated.get(key, read).value != read.value:
            raise UnimportableError(f"its shell script gives {flag} two values; {_BY_HAND}")
        stated[key] = read
    return stated


def from_feature_gates(line: CommandLine) -> Stated:
    gates = (value or after for flag, value, after in line.flags() if flag == "--feature-gates")
    return (
        {RELEASE: Value(True, "--feature-gates")} if any(map(_RELEASE_GATE.search, gates)) else {}
    )


def from_block(block: Block) -> Stated:
    stated: Stated = {}
    for written, value in block.keys.items():
        name = text(written)
        if value is None:
            continue
        if name == "disable":
            stated[ENABLED] = Value(not _read(ENABLED, text(value), name).value, "disable")
        elif key := _key(name, needs_prefix=False):
            read = _read(key, text(value), f"leaderElection.{name}")
            if read.value or key not in DURATIONS:  # there, a duration of 0 asks for the default
                stated[key] = read
    return stated


def require_none_in_variables(line: CommandLine) -> None:
    for name in line.unreferenced:
        letters = _letters(name)
        if any(key in letters for key in _KEYS) or (
            "leader" in letters and _TIMING.search(letters)
        ):
            raise UnimportableError(
                f"the variable {name[:80]} seems to set a timing, and only the program knows how; "
                + _BY_HAND
            )


def _letters(name: str) -> str:
    return re.sub(r"[-_.]", "", name.lower())


def _key(name: str, *, needs_prefix: bool) -> str | None:
    """A timing that is not understood is refused, since a default would stand in for it."""
    letters = _letters(name)
    prefix = _PREFIX.match(letters)
    rest = letters[prefix.end() :] if prefix else letters
    if rest in _KEYS:
        return _KEYS[rest]
    if needs_prefix and not prefix:
        return None
    if rest in _SWITCHES:
        return ENABLED
    if _TIMING.search(rest):
        shown = name.split()[0][:80]
        raise UnimportableError(f"{shown} is not a timing that can be read as written; {_BY_HAND}")
    return None


def _read(key: str, written: str, where: str) -> Value:
    if documents.is_template(written):
        raise UnimportableError(f"{where} is an unrendered template; {documents.RENDER}")
    if "$" in written or "`" in written:
        raise UnimportableError(
            f"{where} refers to a variable whose value is not in this file, or is in a Secret; "
            "put the value in its place"
        )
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
