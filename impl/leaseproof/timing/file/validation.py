"""Reads a timing file's keys and values, or says what is wrong and how to repair it."""

import difflib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from leaseproof.timing.file.problems import Problem, TimingFileError
from leaseproof.timing.file.quantities import BadValueError
from leaseproof.timing.file.schema import OTHER_SYSTEMS, SECTIONS, TimingFile
from leaseproof.timing.heartbeat import InvalidTimingError

_MOST_PROBLEMS = 20


def validated(document: Mapping[str, Any], path: Path = Path("leaseproof.toml")) -> TimingFile:
    """Each key on its own; `inconsistencies` holds them against each other."""
    sections: dict[str, dict[str, Any]] = {}
    problems: list[Problem] = []
    for name, table in document.items():
        if name not in SECTIONS:
            problems.append(_unknown([name], isinstance(table, dict)))
        elif not isinstance(table, dict):
            problems.append(Problem(name, "this must be a section", f"write [{name}] above keys"))
        else:
            sections[name] = _values(name, table, problems)
        if len(problems) >= _MOST_PROBLEMS:
            break
    if problems:
        raise TimingFileError(path, problems[:_MOST_PROBLEMS])
    built = {name: SECTIONS[name](frozenset(keys), **keys) for name, keys in sections.items()}
    return TimingFile().edited(**built)


def _values(section: str, table: dict[str, object], problems: list[Problem]) -> dict[str, object]:
    kind, values = SECTIONS[section], {}
    for key, field in kind.fields().items():
        try:
            if key in table:
                values[key] = kind.read(key, table[key])
            elif field.required:
                raise BadValueError("it is missing", _line_to_add(section, key))
        except BadValueError as error:
            problems.append(Problem(f"{section}.{key}", error.problem, error.repair))
    strays = [key for key in table if key not in kind.fields()][:_MOST_PROBLEMS]
    problems += [_unknown([section, key], isinstance(table[key], dict)) for key in strays]
    return values


def _unknown(place: list[str], is_section: bool) -> Problem:
    key = ".".join(part if part.isprintable() else repr(part) for part in place)
    if len(place) == 1 and is_section:
        close = difflib.get_close_matches(place[0], [*SECTIONS, "profiles"], n=1)
        known = ", ".join(f"[{section}]" for section in SECTIONS)
        repair = f"did you mean [{close[0]}]?" if close else f"remove it; the sections are {known}"
        return Problem(key, "unknown section", repair)
    homes: dict[str, str] = {}
    # Of the sections that share a key, this one is meant, or else the first.
    for section in sorted(SECTIONS, key=lambda section: section != place[0]):
        homes |= {name: section for name in SECTIONS[section].fields() if name not in homes}
    for name in difflib.get_close_matches(place[-1], homes, n=1):
        if name == place[-1]:
            return Problem(key, "unknown key here", f"move it under [{homes[name]}]")
        return Problem(key, "unknown key", f"did you mean {name}, under [{homes[name]}]?")
    here = [name for name, section in homes.items() if section == place[0]]
    return Problem(key, "unknown key", f"remove it; the keys are {', '.join(here or homes)}")


def _line_to_add(section: str, key: str) -> str:
    example, meaning = SECTIONS[section].hints[key]
    return f"under [{section}], add your own value for: {key} = {json.dumps(example)}  # {meaning}"


def inconsistencies(file: TimingFile) -> Iterator[Problem]:
    protocols = file.protocols()
    if not protocols:
        *others, last = (f"[{name}]" for name in ("supervisor", "turn_lock", *OTHER_SYSTEMS))
        repair = f'add [heartbeat] with lease = "30s", {", ".join(others)} or {last}'
        yield Problem("heartbeat", "there is nothing to check", repair)
    needers = {key: name for name, each in protocols.items() for key in each.assumptions_needed()}
    for key, name in needers.items():
        if getattr(file.assume, key) is None:
            problem = f"[{name}] needs this assumption, and it has no default"
            yield Problem(f"assume.{key}", problem, _line_to_add("assume", key))
    for name, section in protocols.items():
        try:
            section.timing()
        except InvalidTimingError as error:
            yield Problem(f"{name}.{error.setting}", error.problem, error.repair)
    if file.turn_lock and file.turn_lock.guard == "heartbeat" and not file.heartbeat:
        repair = 'add [heartbeat] with lease = "30s", or set guard = "none" for a lock of your own'
        yield Problem("turn_lock.guard", "the heartbeat guard needs a [heartbeat] section", repair)
    for key, name in (("takeover", "heartbeat"), ("recovery", "turn_lock")):
        checked = any(key in section.requirements for section in protocols.values())
        if getattr(file.require, key) is not None and not checked:
            problem = f"without [{name}], this requirement would go unchecked"
            yield Problem(f"require.{key}", problem, f"add [{name}], or remove it")
