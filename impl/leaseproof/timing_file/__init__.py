"""The timing file: the one that `leaseproof check` verifies and the runtime loads."""

import os

from leaseproof.timing import ResolvedHeartbeatTiming
from leaseproof.timing_file.problems import Problem, TimingFileError


def load_timing(path: str | os.PathLike[str] | None = None) -> ResolvedHeartbeatTiming:
    """The heartbeat timing in `path`, by default leaseproof.toml or else pyproject.toml.

    Raises `TimingFileError` for a file that `leaseproof check` would refuse to read.
    """
    from leaseproof.timing_file import reader  # keeps its libraries out of `import leaseproof`

    found = reader.locate(path)
    heartbeat = reader.read_timing_file(found).heartbeat
    if heartbeat.flaws:
        problem = "this file describes a flawed design, which the runtime does not have"
        raise TimingFileError(found, [Problem("heartbeat.flaws", problem, "remove flaws")])
    return heartbeat.timing()
