"""One profile of a timing file as a `Subject`, and the line that each of its settings is on."""

import contextlib
import functools
import re
import tomllib
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from leaseproof.timing.file import reader
from leaseproof.timing.file.problems import NoTimingFileError, Problem
from leaseproof.timing.file.quantities import normal_key
from leaseproof.timing.file.schema import SECTIONS, TimingFile
from leaseproof.timing.heartbeat import InvalidTimingError
from leaseproof_model import Claim
from leaseproof_proofs.sources import keys
from leaseproof_proofs.sources.designs import design_of
from leaseproof_proofs.sources.protocol import Protocol
from leaseproof_proofs.sources.sections import protocol_of
from leaseproof_proofs.verify.subject import Changes, Kind, Place, Setting, Subject
lazy from leaseproof_proofs.sources.history import committed

_MOST_LINES_TRIED = 200
_KINDS: dict[str, Kind] = {keys.DRIFT: "rate", keys.TICKS: "ticks"}


class TimingSubject(Subject):
    def __init__(self, file: TimingFile, path: Path = Path(), profile: str | None = None) -> None:
        self.file, self.path, self.profile = file, path, profile
        self.has_guesses = bool(keys.guessed_sections(file))

    @functools.cached_property
    def settings(self) -> Mapping[str, Setting]:
        return {name: _setting(name, value) for name, value in keys.values(self.file).items()}

    @functools.cached_property
    def sections(self) -> Mapping[str, Protocol]:
        return {name: protocol_of(name)(self.file) for name in self.file.protocols()}

    def changed(self, changes: Mapping[str, object]) -> TimingSubject:
        return TimingSubject(keys.changed(self.file, changes), self.path, self.profile)

    def claims_with(
        self, changes: Mapping[str, object], sections: Collection[str]
    ) -> dict[str, Claim] | None:
        file = keys.changed(self.file, changes)
        try:
            return {c.id: c for section in sections for c in design_of(file, section).claims()}
        except InvalidTimingError:
            return None

    def written(self, setting: str, value: object) -> object:
        return keys.as_written(setting, value)

    def edits(self, changes: Mapping[str, object]) -> list[str]:
        start = ["tool", "leaseproof"] * ("tool" in _document(_text(self.path)))
        start += [] if self.profile is None else ["profiles", _toml_key(self.profile)]
        return keys.as_tables(changes, lambda section: f"[{'.'.join([*start, section])}]")

    def place_of(self, settings: Iterable[str], claim: Claim | None = None) -> Place:
        """In the profile, or else in the shared part."""
        own = [] if self.profile is None else [["profiles", self.profile]]
        places = [[*start, *each.split(".")] for each in settings for start in (*own, [])]
        return Place(self.path, line_of(self.path, places))

    def stated(self) -> Changes:
        return {
            f"{name}.{key}": value
            for name, section in self.file.protocols().items()
            for key, value in section
            if key in section.stated
        }

    def with_consequences(self, changes: Mapping[str, object]) -> Changes:
        return keys.with_consequences(self.file, changes)

    def confirmed(self) -> TimingSubject:
        return self.changed({f"{name}.guessed": () for name in keys.guessed_sections(self.file)})


def _setting(name: str, value: Any) -> Setting:
    section, _, key = name.partition(".")
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    kind: Kind = (
        "count" if SECTIONS[section].is_count(key) else "duration" if is_number else "other"
    )
    hint = SECTIONS[section].hints.get(key)
    written, meaning = keys.as_written(name, value), hint.meaning if hint else ""
    setting = Setting(name, value, written, _KINDS.get(name, kind), "chosen", section, meaning)
    if section == "assume":
        return setting._replace(role="assumed", is_monotonic=True, demand=value)
    if section == "require":
        return setting._replace(role="required", demand=-value)
    protocol = protocol_of(section)
    # Loops tick at once, so all that matters is whether there are others.
    demand = min(value, 2) if name == "supervisor.loops" else None
    is_monotonic = key in protocol.monotonic
    return setting._replace(step_ms=protocol.step_ms, is_monotonic=is_monotonic, demand=demand)


def read_profiles(path: Path, content: bytes | None = None) -> dict[str | None, TimingSubject]:
    profiles = reader.read_profiles(path, content)
    return {name: TimingSubject(file, path, name) for name, file in profiles.items()}


def committed_profiles(path: Path, ref: str) -> dict[str | None, TimingSubject]:
    """A file that is new, or a pyproject.toml that had no settings yet, has none."""
    homes = [reader.DEFAULT_PATH.name, reader.PYPROJECT.name]
    for name in dict.fromkeys([path.name, *homes * (path.name in homes)]):  # it may have moved
        with contextlib.suppress(NoTimingFileError):
            if (content := committed(path.with_name(name), ref)) is not None:
                return read_profiles(Path(f"{ref}:", name), content)
    return {}


def line_of_problem(path: Path, problem: Problem) -> int:
    if from_parser := re.search(r"\(at line (\d+), column \d+\)$", problem.problem):
        return int(from_parser[1])
    place = [part.strip("'") for part in problem.key.split(".") if part]
    return line_of(path, [place[:length] for length in range(len(place), 0, -1)])


def line_of(path: Path, places: Iterable[Sequence[str]]) -> int:
    """TOML's parser gives no positions, so find the shortest start of the file that has the key."""
    lines = _text(path).split("\n")
    for place in places:
        word = normal_key(place[-1])
        mentions = [n for n, line in enumerate(lines, 1) if word in normal_key(line)]
        for number in mentions[:_MOST_LINES_TRIED]:
            if _has(_document("\n".join(lines[:number])), place):
                return number
    return 1


def _text(path: Path) -> str:
    try:
        return reader.decode(reader.read_content(path)) if path.is_file() else ""
    except OSError, UnicodeDecodeError:
        return ""


@functools.lru_cache(maxsize=_MOST_LINES_TRIED)
def _document(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except ValueError, RecursionError:
        return {}


def _has(document: Any, place: Sequence[str]) -> bool:
    tool = document.get("tool")
    table = tool.get("leaseproof") if isinstance(tool, dict) else document
    for depth, part in enumerate(place):
        if not isinstance(table, dict):
            return False
        is_name = depth == 1 and place[0] == "profiles"
        table = {key if is_name else normal_key(key): v for key, v in table.items()}.get(part)
    return table is not None


def _toml_key(name: str) -> str:
    if name and name.isascii() and name.replace("-", "").replace("_", "").isalnum():
        return name
    escaped = (c if c.isprintable() and c not in '"\\' else f"\\U{ord(c):08X}" for c in name)
    return f'"{"".join(escaped)}"'
