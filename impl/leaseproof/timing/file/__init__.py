"""The timing file: the one that `leaseproof check` verifies and the runtime loads."""

import dataclasses
import os
from pathlib import Path

from leaseproof.timing.file.problems import Problem, TimingFileError, fault
from leaseproof.timing.heartbeat import ResolvedHeartbeatTiming
from leaseproof.timing.safety import Assumed
from leaseproof.timing.supervisor import SupervisorTimingInput
from leaseproof.timing.turn_lock import TurnLockTiming
lazy from leaseproof.timing.file import reader
lazy from leaseproof.timing.file.schema import TimingFile

Given = str | os.PathLike[str] | None


def load_timing(
    path: Given = None, *, profile: str | None = None, allow_unsafe: bool = False
) -> ResolvedHeartbeatTiming:
    """The heartbeat timing in `path`, by default leaseproof.toml or else pyproject.toml.

    Raises `TimingFileError` for a file that `leaseproof check` would refuse to read. Loading does
    not judge safety, but using an unsafe timing raises `UnsafeTimingError`, unless `allow_unsafe`.
    """
    file, assumed = _load(path, profile, "heartbeat", allow_unsafe)
    return dataclasses.replace(file.heartbeat_timing(), assumed=assumed)


def load_supervisor_timing(
    path: Given = None, *, profile: str | None = None, allow_unsafe: bool = False
) -> SupervisorTimingInput:
    """The file's `[supervisor]`, as keyword arguments for `run_loop_supervisor`.

    The arguments and errors are those of `load_timing`.
    """
    file, assumed = _load(path, profile, "supervisor", allow_unsafe)
    return file.supervisor_timing() | {"assumed": assumed}


def load_turn_lock_timing(
    path: Given = None, *, profile: str | None = None, allow_unsafe: bool = False
) -> TurnLockTiming:
    """The file's `[turn_lock]`, for `TurnLock`. The arguments and errors are those of
    `load_timing`."""
    file, assumed = _load(path, profile, "turn_lock", allow_unsafe)
    return dataclasses.replace(file.turn_lock_timing(), assumed=assumed)


def _load(
    path: Given, profile: str | None, name: str, allow_unsafe: bool
) -> tuple[TimingFile, Assumed | None]:
    found = reader.locate(path)
    file = reader.read_timing_file(found, profile)
    _require_runnable(found, file, name)
    wanted = {field.name for field in dataclasses.fields(Assumed)}
    stated = {key: value for key, value in file.assume if key in wanted and value is not None}
    return file, None if allow_unsafe else Assumed(str(found), **stated)


def _require_runnable(path: Path, file: TimingFile, name: str) -> None:
    """The runtime runs only the design that `check` has judged."""
    sections = file.protocols()
    if name not in sections:
        raise fault(path, "there is no such section", f"add [{name}]", key=name)
    guarded = name == "turn_lock" and file.turn_lock and file.turn_lock.guard == "heartbeat"
    problem = "this describes a flawed design, which the runtime does not have"
    problems = [
        Problem(f"{used}.flaws", problem, "remove flaws")
        for used in ([name, "heartbeat"] if guarded else [name])
        if getattr(file, used).flaws
    ]
    if name == "turn_lock" and file.turn_lock and file.turn_lock.fence != "token":
        problems.append(Problem("turn_lock.fence", problem, 'use "token"'))
    if problems:
        raise TimingFileError(path, problems)
