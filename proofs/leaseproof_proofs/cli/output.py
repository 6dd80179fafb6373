"""What a command hands back to be printed."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

EXIT_CODES = {"safe": 0, "violated": 1, "unknown": 3}
BAD_INPUT = 2
_MARK_WITHIN = 200

Status = Literal["passed", "failed", "unknown", "warning", "note"]


class BadInputError(Exception):
    """A mistake in the options. The message says how to repair it."""


def printable(text: str) -> str:
    """The user's text, unable to move a terminal's cursor or to begin a line of its own."""
    return text if text.isprintable() else repr(text)


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    cells = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join(map(str.ljust, row, [*widths[:-1], 0], strict=False)).rstrip() for row in cells
    ]


def write_file(target: str | Path, content: str, *, replaces: str | None = None) -> None:
    """A file that is there is replaced only if it starts with that mark, as our own output does."""
    path = Path(target)
    try:
        if path.is_file() and path.stat().st_size:
            with path.open("rb") as stream:
                if not (replaces and replaces.encode() in stream.read(_MARK_WITHIN)):
                    raise BadInputError(f"{os.fspath(target)} already exists; give another path")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content, encoding="utf-8")
    except OSError as error:
        raise BadInputError(f"cannot write {os.fspath(target)}: {error.strerror}") from None


class Entry(NamedTuple):
    """One result, for the formats that CI systems read."""

    group: str
    name: str
    status: Status
    summary: str
    detail: Sequence[str]
    path: Path
    line: int


class Output(NamedTuple):
    text: list[str]
    json: dict[str, Any] | None
    """None for a command that has printed as it went."""
    exit_code: int = 0
    entries: Callable[[], list[Entry]] = list

    @classmethod
    def of_verdict(cls, verdict: str, text: list[str], **json: object) -> Output:
        return cls(text, {"verdict": verdict, **json}, EXIT_CODES[verdict])
