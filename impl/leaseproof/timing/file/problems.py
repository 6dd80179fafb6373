"""What is wrong with a timing file, and how to repair it."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from leaseproof.passwords import redacted


class Problem(NamedTuple):
    key: str
    """As `section.key`; empty when the file as a whole is at fault."""
    problem: str
    repair: str


class TimingFileError(ValueError):
    """A timing file is missing or wrong. The message names each problem and its repair."""

    def __init__(self, path: Path, problems: Sequence[Problem]) -> None:
        path = Path(redacted(str(path)))
        problems = [Problem(*map(redacted, each)) for each in problems]
        super().__init__(path, problems)
        self.path = path
        self.problems = problems
        """Each has a `key`, a `problem` and a `repair`."""

    def __str__(self) -> str:
        return "\n".join(
            f"{self.path}: {f'{key}: ' if key else ''}{problem}\n  repair: {repair}"
            for key, problem, repair in self.problems
        )


class NoTimingFileError(TimingFileError):
    """There is no such file, or a pyproject.toml has no settings in it."""


def fault(path: Path, problem: str, repair: str, key: str = "") -> TimingFileError:
    return TimingFileError(path, [Problem(key, problem, repair)])
