"""Results in the shape that CI systems read."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

Status = Literal["passed", "failed", "unknown", "warning", "note"]


class Entry(NamedTuple):
    """One result, for the formats that CI systems read."""

    group: str
    name: str
    status: Status
    summary: str
    detail: Sequence[str]
    path: Path
    line: int
