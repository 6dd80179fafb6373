"""Finds the timing file, and reads each of its profiles."""

import os
import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import Any

from leaseproof.passwords import redacted
from leaseproof.timing.file.problems import NoTimingFileError, Problem, TimingFileError, fault
from leaseproof.timing.file.quantities import normal_key
from leaseproof.timing.file.schema import SECTIONS, TimingFile
from leaseproof.timing.file.validation import inconsistencies, validated

Profiles = dict[str | None, TimingFile]
"""By name. A file with no profiles has one, named None."""

PROFILE_VARIABLE = "LEASEPROOF_PROFILE"
DEFAULT_PATH = Path("leaseproof.toml")
PYPROJECT = Path("pyproject.toml")
_LARGEST_FILE = 1024 * 1024
_MOST_PROFILES = 100
_INIT = "run `leaseproof init` to write one, or give the path of yours"


def locate(path: str | os.PathLike[str] | None) -> Path:
    """The file given, else leaseproof.toml, else pyproject.toml, in the current folder."""
    if path is not None:
        return Path(path)
    if not DEFAULT_PATH.exists():
        return PYPROJECT if PYPROJECT.exists() else DEFAULT_PATH
    if pyproject_has_settings():
        repair = "keep the settings in one of them, or give the path of the one that you mean"
        raise fault(DEFAULT_PATH, f"{PYPROJECT} has [tool.leaseproof] too", repair)
    return DEFAULT_PATH


def pyproject_has_settings() -> bool:
    try:
        tool = _parse(PYPROJECT, None).get("tool")
    except TimingFileError:  # it is missing, or not ours to judge
        return False
    return isinstance(tool, dict) and "leaseproof" in tool


def read_timing_file(path: Path, profile: str | None = None) -> TimingFile:
    profiles = read_profiles(path)
    return profiles[choose_profile(path, profiles, profile)]


def optional_file(given: str | None, profile: str | None = None) -> TimingFile | None:
    """None if no file is given and the current folder has none."""
    try:
        return read_timing_file(locate(given), profile)
    except NoTimingFileError:
        if given is None and profile is None:
            return None
        raise


def choose_profile(path: Path, profiles: Collection[str | None], name: str | None) -> str | None:
    """A file with profiles has no default, so that production never runs on another's timing."""
    if name is None and None not in profiles:
        name = os.environ.get(PROFILE_VARIABLE) or None
    if name in profiles:
        return name
    known = ", ".join(repr(each) for each in profiles if each is not None)
    if not known:
        raise fault(path, f"it has no profiles, so none named {name!r}", "ask for no profile")
    problem = "it has profiles" if name is None else f"it has no profile {name!r}"
    repair = f"choose one of {known} with --profile, profile=, or ${PROFILE_VARIABLE}"
    raise fault(path, problem, repair)


def read_profiles(path: Path, content: bytes | None = None) -> Profiles:
    """`content` stands for what is in the file."""
    document = _settings(path, _parse(path, content))
    overlays = document.pop("profiles", None)
    if overlays is None:
        return {None: _validate(path, document)}
    if not (isinstance(overlays, dict) and 0 < len(overlays) <= _MOST_PROFILES):
        repair = "write each as [profiles.NAME.heartbeat] and so on"
        raise fault(path, f"there must be from 1 to {_MOST_PROFILES}", repair, key="profiles")
    return {name: _overlaid(path, document, name, each) for name, each in overlays.items()}


def _overlaid(path: Path, base: dict[str, Any], name: str, overlay: object) -> TimingFile:
    place = f"profiles.{name if name.isidentifier() else repr(name)}"
    if not isinstance(overlay, dict):
        raise fault(path, "this must be a section", f"write [{place}.heartbeat]", key=place)
    changes = _normal_sections(path, overlay)
    merged = base | changes
    for section in base.keys() & changes.keys():
        if isinstance(base[section], dict) and isinstance(changes[section], dict):
            merged[section] = base[section] | changes[section]
    try:
        return _validate(path, merged)
    except TimingFileError as error:
        problems = []
        for each in error.problems:
            section, _, key = each.key.partition(".")
            own = section in changes and (not key or key in changes[section])
            moved = each._replace(key=f"{place}.{each.key}")
            problems.append(moved if own else each._replace(problem=f"{each.problem}, in {place}"))
        raise TimingFileError(path, problems) from None


def _validate(path: Path, document: dict[str, Any]) -> TimingFile:
    file = validated(document, path)
    if problems := list(inconsistencies(file)):
        raise TimingFileError(path, problems)
    return file


def _settings(path: Path, document: dict[str, Any]) -> dict[str, Any]:
    tool = document.get("tool")
    if isinstance(tool, dict) and "leaseproof" in tool:
        if beside := sorted({*SECTIONS, "profiles"} & document.keys()):
            repair = "keep all the settings in one of the two places"
            raise fault(path, "it stands beside [tool.leaseproof]", repair, key=beside[0])
        document = tool["leaseproof"]
        if not isinstance(document, dict):
            raise fault(path, "this must be a section", "write [tool.leaseproof] above keys")
    elif path.name == PYPROJECT.name:
        raise NoTimingFileError(path, [Problem("", "it has no [tool.leaseproof]", _INIT)])
    return _normal_sections(path, document)


def read_content(path: Path) -> bytes:
    """No more than shows that it is too large."""
    with path.open("rb") as stream:
        return stream.read(_LARGEST_FILE + 1)


def decode(content: bytes) -> str:
    return content.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")


def _parse(path: Path, content: bytes | None) -> dict[str, Any]:
    try:
        content = read_content(path) if content is None else content
        if len(content) <= _LARGEST_FILE:
            return tomllib.loads(decode(content))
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
        repair = _mend(decode(content or b""))
    raise fault(path, problem, repair)


def _mend(text: str) -> str:
    if text.lstrip().startswith("```"):
        return "remove the ``` lines around it"
    if "\u00a0" in text:
        return "it has a no-break space (U+00A0), which TOML does not allow; type a plain one"
    return 'mend that line; a duration needs straight quotes, as in lease = "30s"'


def _normal_sections(path: Path, document: dict[str, Any]) -> dict[str, Any]:
    sections = _normal_keys(path, document, "")
    for name, keys in sections.items():
        if name != "profiles" and isinstance(keys, dict):  # a profile's name is kept as it is
            sections[name] = _normal_keys(path, keys, f"{name}.")
    return sections


def _normal_keys(path: Path, table: dict[str, Any], prefix: str) -> dict[str, Any]:
    normal: dict[str, Any] = {}
    for written, value in table.items():
        key = normal_key(redacted(written))
        if key in normal:
            raise fault(path, "it is given in two spellings", "keep one", key=prefix + key)
        normal[key] = value
    return normal
