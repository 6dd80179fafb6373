"""Finds and reads the timing file, and explains each mistake in it."""

import difflib
import json
import os
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from leaseproof.timing import InvalidTimingError
from leaseproof.timing_file.problems import NoTimingFileError, Problem, TimingFileError
from leaseproof.timing_file.quantities import BadValueError
from leaseproof.timing_file.schema import SECTIONS, TimingFile

DEFAULT_PATH = Path("leaseproof.toml")
_PYPROJECT = Path("pyproject.toml")
_LARGEST_FILE = 1024 * 1024
_MOST_PROBLEMS = 20
_INIT = "run `leaseproof init` to write one, or give the path of yours"


def locate(path: str | os.PathLike[str] | None) -> Path:
    """The file given, else leaseproof.toml, else pyproject.toml, in the current folder."""
    if path is not None:
        return Path(path)
    return _PYPROJECT if _PYPROJECT.exists() and not DEFAULT_PATH.exists() else DEFAULT_PATH


def read_timing_file(path: Path) -> TimingFile:
    document = _parse(path)
    tool = document.get("tool")
    if isinstance(tool, dict) and "leaseproof" in tool:
        if beside := sorted(SECTIONS.keys() & document.keys()):
            repair = "keep all the settings in one of the two places"
            raise _fault(path, "it stands beside [tool.leaseproof]", repair, key=beside[0])
        document = tool["leaseproof"]
    elif path.name == _PYPROJECT.name:
        raise NoTimingFileError(path, [Problem("", "it has no [tool.leaseproof]", _INIT)])
    try:
        file = TimingFile.model_validate(_normal_keys(path, document))
    except ValidationError as error:
        details = error.errors()[:_MOST_PROBLEMS]
        raise TimingFileError(path, [_explain(each) for each in details]) from None
    if problems := list(_inconsistencies(file)):
        raise TimingFileError(path, problems)
    return file


def _fault(path: Path, problem: str, repair: str, key: str = "") -> TimingFileError:
    return TimingFileError(path, [Problem(key, problem, repair)])


def _parse(path: Path) -> dict[str, Any]:
    try:
        with path.open(encoding="utf-8-sig") as stream:
            text = stream.read(_LARGEST_FILE + 1)
        if len(text) <= _LARGEST_FILE:
            return tomllib.loads(text)
        problem, repair = "it is larger than the limit of 1 MiB", "check that it is the right file"
    except FileNotFoundError:
        raise NoTimingFileError(path, [Problem("", "there is no such file", _INIT)]) from None
    except OSError as error:
        problem, repair = f"it cannot be read: {error.strerror}", "give the path of a readable file"
    except UnicodeDecodeError:
        problem, repair = "it is not UTF-8, as TOML must be", "save it with the encoding UTF-8"
    except RecursionError:
        problem, repair = "it is nested too deeply", "check that it is the right file"
    except ValueError as error:
        problem = f"it is not valid TOML: {error}"
        repair = 'mend that line; a duration needs straight quotes, as in lease = "30s"'
    raise _fault(path, problem, repair)


def _normal_keys(path: Path, table: object, prefix: str = "") -> object:
    """Letter case, and a hyphen or space for an underscore, make no difference to a key."""
    if not isinstance(table, dict):
        return table
    normal: dict[str, object] = {}
    for written, value in table.items():
        key = written.strip().lower().replace("-", "_").replace(" ", "_")
        if key in normal:
            raise _fault(path, "it is given in two spellings", "keep one", key=prefix + key)
        normal[key] = value if prefix else _normal_keys(path, value, f"{key}.")
    return normal


def _explain(error: ErrorDetails) -> Problem:
    place = [part for part in error["loc"] if isinstance(part, str)]
    key = ".".join(part if part.isprintable() else repr(part) for part in place)
    context = error.get("ctx", {})
    if isinstance(cause := context.get("error"), BadValueError):
        return Problem(key, cause.problem, cause.repair)
    match error["type"]:
        case "extra_forbidden":
            return _unknown(key, place, isinstance(error["input"], dict))
        case "missing":
            return Problem(key, "it is missing", _line_to_add(*place))
        case "literal_error":
            return Problem(
                key, f"{error['input']!r:.80} is not known", f"use {context['expected']}"
            )
        case "tuple_type":
            return Problem(key, "this must be a list", f'write {place[-1]} = ["..."]')
    return Problem(key, "this must be a section", f"write [{key or 'tool.leaseproof'}] above keys")


def _unknown(key: str, place: list[str], is_section: bool) -> Problem:
    if len(place) == 1 and is_section:
        close = difflib.get_close_matches(place[0], SECTIONS, n=1)
        known = ", ".join(f"[{section}]" for section in SECTIONS)
        repair = f"did you mean [{close[0]}]?" if close else f"remove it; the sections are {known}"
        return Problem(key, "unknown section", repair)
    homes: dict[str, str] = {}
    # Of the sections that share a key, this one is meant, or else the first.
    for section in sorted(SECTIONS, key=lambda section: section != place[0]):
        homes |= {name: section for name in SECTIONS[section].model_fields if name not in homes}
    for name in difflib.get_close_matches(place[-1], homes, n=1):
        if name == place[-1]:
            return Problem(key, "unknown key here", f"move it under [{homes[name]}]")
        return Problem(key, "unknown key", f"did you mean {name}, under [{homes[name]}]?")
    here = [name for name, section in homes.items() if section == place[0]]
    return Problem(key, "unknown key", f"remove it; the keys are {', '.join(here or homes)}")


def _line_to_add(section: str, key: str) -> str:
    field = SECTIONS[section].model_fields[key]
    example = json.dumps((field.examples or [""])[0])
    return f"under [{section}], add your own value for: {key} = {example}  # {field.description}"


def _inconsistencies(file: TimingFile) -> Iterator[Problem]:
    protocols = file.protocols()
    if not protocols:
        repair = 'add [heartbeat] with lease = "30s", [supervisor] or [turn_lock]'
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
        if getattr(file.require, key) is not None and name not in protocols:
            problem = f"without [{name}], this requirement would go unchecked"
            yield Problem(f"require.{key}", problem, f"add [{name}], or remove it")
