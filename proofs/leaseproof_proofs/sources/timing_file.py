"""A timing file as its author sees it: its profiles, and the line that each setting is on."""

import contextlib
import functools
import os
import re
import subprocess
import tomllib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from leaseproof.timing.file import reader
from leaseproof.timing.file.problems import NoTimingFileError, Problem, TimingFileError
from leaseproof.timing.file.quantities import normal_key
from leaseproof.timing.file.schema import TimingFile

NOTHING = TimingFile()
_MOST_LINES_TRIED = 200


@dataclass(frozen=True)
class Source:
    path: Path
    profile: str | None
    file: TimingFile

    @property
    def label(self) -> str:
        return str(self.path) if self.profile is None else f"{self.path}, profile {self.profile!r}"

    def table_for(self, section: str) -> str:
        """The header under which this profile's settings go."""
        in_tool = "tool" in _document(_text(self.path))
        profile = [] if self.profile is None else ["profiles", _toml_key(self.profile)]
        return f"[{'.'.join([*['tool', 'leaseproof'] * in_tool, *profile, section])}]"

    def line_of(self, settings: Iterable[str]) -> int:
        """The first of these that the file has, in the profile or else in the shared part."""
        own = [] if self.profile is None else [["profiles", self.profile]]
        places = [[*start, *each.split(".")] for each in settings for start in (*own, [])]
        return line_of(self.path, places)


def every_source(given: str | None, profile: str | None) -> list[Source]:
    """Each profile, unless one is asked for."""
    path = reader.locate(given)
    profiles = reader.read_profiles(path)
    names = profiles if profile is None else [reader.choose_profile(path, profiles, profile)]
    return [Source(path, name, profiles[name]) for name in names]


def one_source(given: str | None, profile: str | None) -> Source:
    path = reader.locate(given)
    profiles = reader.read_profiles(path)
    name = reader.choose_profile(path, profiles, profile)
    return Source(path, name, profiles[name])


def earlier_profiles(path: Path, ref: str | None, other: str | None) -> reader.Profiles:
    """From the `other` file, or else from this one at a git revision."""
    if ref is None:
        return reader.read_profiles(Path(other or ""))
    # A file that is new, or a pyproject.toml that had no settings yet, has nothing to regress from.
    homes = [reader.DEFAULT_PATH.name, reader.PYPROJECT.name]
    for name in dict.fromkeys([path.name, *homes * (path.name in homes)]):  # it may have moved
        with contextlib.suppress(NoTimingFileError):
            if (content := _committed(path.with_name(name), ref)) is not None:
                return reader.read_profiles(Path(f"{ref}:", name), content)
    return {None: NOTHING}


def counterpart(earlier: reader.Profiles, profile: str | None) -> TimingFile:
    return earlier.get(profile) or earlier.get(None, NOTHING)


def _committed(path: Path, ref: str) -> bytes | None:
    """The file as it is at a git revision; None if it is not there."""

    def git(*words: str) -> subprocess.CompletedProcess[bytes]:
        try:
            return subprocess.run(["git", *words], cwd=real.parent, capture_output=True)
        except OSError as error:
            raise _no_base(path, f"git cannot be run: {error.strerror}", "install git") from None

    real = Path(os.path.realpath(path))
    commit = git("rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
    if commit.returncode:
        why = commit.stderr.decode(errors="replace").strip() or f"git knows no commit {ref!r}"
        raise _no_base(path, why, "check the name; in CI, fetch the history (fetch-depth: 0)")
    revision = commit.stdout.decode().strip()
    name = f"./{real.name}"
    listed = git("--literal-pathspecs", "ls-tree", revision, "--", real.name)
    if not listed.returncode and not listed.stdout:
        here = git("rev-parse", "--show-prefix").stdout.removesuffix(b"\n") + os.fsencode(real.name)
        options = ("--no-relative", "-M", "--diff-filter=R", "--name-status", "-z")
        renames = git("diff", *options, revision, "--").stdout.split(b"\0")
        if not (earlier := dict(zip(renames[2::3], renames[1::3], strict=False)).get(here)):
            return None
        name = os.fsdecode(earlier)
    shown = git("cat-file", "blob", f"{revision}:{name}")
    if shown.returncode:
        raise _no_base(path, shown.stderr.decode(errors="replace").strip(), "compare two files")
    return shown.stdout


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


def _no_base(path: Path, problem: str, repair: str) -> TimingFileError:
    return TimingFileError(path, [Problem("--base", problem, repair)])
