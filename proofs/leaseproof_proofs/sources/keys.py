"""A timing file's settings by name, such as "heartbeat.margin", and the file with others in place.

A changed file is the one that an edit would give: a default that follows another setting moves too.
"""

import json
from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Any

from leaseproof.timing.file.schema import SECTIONS, TimingFile
from leaseproof_proofs.sources.spelling import duration_text, rate_text

DRIFT, TICKS = "assume.clock_drift", "supervisor.unattended_ticks"


def values(file: TimingFile) -> dict[str, Any]:
    """Every setting in force, with the defaults filled in."""
    sections = {"assume": dict(file.assume)}
    sections |= {name: section.in_force() for name, section in file.protocols().items()}
    sections["require"] = dict(file.require)
    found = {f"{name}.{key}": v for name, keys in sections.items() for key, v in keys.items()}
    return {setting: value for setting, value in found.items() if value is not None}


def changed(file: TimingFile, changes: Mapping[str, object]) -> TimingFile:
    for setting, value in changes.items():
        section, key = setting.split(".")
        file = file.edited(**{section: getattr(file, section).edited(**{key: value})})
    return file


def guessed_sections(file: TimingFile) -> list[str]:
    return [name for name, section in file.protocols().items() if dict(section).get("guessed")]


def with_consequences(file: TimingFile, changes: Mapping[str, object]) -> dict[str, object]:
    """And the edits that go with them: of a stated key that follows one, and of `guessed`."""
    edits = dict(changes)
    for name, section in changed(file, changes).protocols().items():
        before = dict(file.protocols()[name])
        edits |= {f"{name}.{key}": value for key, value in section if value != before[key]}
        guessed = before.get("guessed", ())
        if (left := tuple(key for key in guessed if f"{name}.{key}" not in changes)) != guessed:
            edits[f"{name}.guessed"] = left
    return edits


def as_written(setting: str, value: Any) -> object:
    """As it would stand in a timing file."""
    if setting == DRIFT:
        return rate_text(value)
    if isinstance(value, Fraction):
        return int(value) if value.denominator == 1 else str(float(value))
    if isinstance(value, tuple):
        return list(value)
    section, _, key = setting.partition(".")
    if isinstance(value, bool | str) or (section in SECTIONS and SECTIONS[section].is_count(key)):
        return value
    return duration_text(value)


def as_toml(setting: str, value: object) -> str:
    return json.dumps(as_written(setting, value))


def as_tables(settings: Mapping[str, object], header: Callable[[str], str]) -> list[str]:
    lines = []
    for section in dict.fromkeys(setting.partition(".")[0] for setting in settings):
        own = {s: value for s, value in settings.items() if s.startswith(f"{section}.")}
        order = [f"{section}.{key}" for key in SECTIONS[section].fields()]
        keys = (f"{s.partition('.')[2]} = {as_toml(s, own[s])}" for s in order if s in own)
        lines += ["", header(section), *keys]
    return lines[1:]
