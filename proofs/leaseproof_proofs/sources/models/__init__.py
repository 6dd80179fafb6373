"""Models that users write: one `Model` class in a file, whose parameters are its settings."""

import linecache
import os
from pathlib import Path

from leaseproof.errors import BadInputError
from leaseproof.text import printable


def is_model_file(path: str | os.PathLike[str] | None) -> bool:
    return path is not None and os.fspath(path).lower().endswith(".py")


class MistakeError(BadInputError):
    """A mistake at a line of the user's own code."""

    def __init__(self, path: Path, line: int, problem: str) -> None:
        super().__init__(path, line, problem)
        self.path = path
        self.line = line
        self.problem = problem

    def as_json(self) -> dict[str, object]:
        return {"file": str(self.path), "line": self.line, "problem": self.problem}

    def __str__(self) -> str:
        linecache.checkcache(str(self.path))
        code = linecache.getline(str(self.path), self.line).strip()
        heading = f"{self.path}:{self.line}: {printable(self.problem)}"
        return f"{heading}\n    {printable(code)}" if code else heading
