"""The timing file: the one that `leaseproof check` verifies and the runtime loads."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from leaseproof.supervisor.timing import SupervisorTimingInput
from leaseproof.timing import ResolvedHeartbeatTiming
from leaseproof.timing_file.problems import Problem, TimingFileError
from leaseproof.turn_lock.timing import TurnLockTiming

if TYPE_CHECKING:
    from leaseproof.timing_file.schema import TimingFile

Given = str | os.PathLike[str] | None


def load_timing(path: Given = None) -> ResolvedHeartbeatTiming:
    """The heartbeat timing in `path`, by default leaseproof.toml or else pyproject.toml.

    Raises `TimingFileError` for a file that `leaseproof check` would refuse to read.
    """
    return _load(path, "heartbeat").heartbeat_timing()


def load_supervisor_timing(path: Given = None) -> SupervisorTimingInput:
    """Keyword arguments for `run_loop_supervisor`."""
    return _load(path, "supervisor").supervisor_timing()


def load_turn_lock_timing(path: Given = None) -> TurnLockTiming:
    return _load(path, "turn_lock").turn_lock_timing()


def _load(path: Given, name: str) -> "TimingFile":
    from leaseproof.timing_file import reader  # keeps its libraries out of `import leaseproof`

    found = reader.locate(path)
    file = reader.read_timing_file(found)
    require_runnable(found, file, name)
    return file


def require_runnable(path: Path, file: "TimingFile", name: str) -> None:
    """The runtime runs only the design that `check` has judged."""
    sections = file.protocols()
    if name not in sections:
        raise TimingFileError(path, [Problem(name, "there is no such section", f"add [{name}]")])
    guarded = name == "turn_lock" and file.turn_lock and file.turn_lock.guard == "heartbeat"
    problem = "this describes a flawed design, which the runtime does not have"
    problems = [
        Problem(f"{used}.flaws", problem, "remove flaws")
        for used in ([name, "heartbeat"] if guarded else [name])
        if sections[used].flaws
    ]
    if name == "turn_lock" and file.turn_lock and file.turn_lock.fence != "token":
        problems.append(Problem("turn_lock.fence", problem, 'use "token"'))
    if problems:
        raise TimingFileError(path, problems)
