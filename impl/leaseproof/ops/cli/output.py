"""What a command hands back to be printed."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from leaseproof.errors import BadInputError

EXIT_CODES = {"safe": 0, "violated": 1, "unknown": 3}
BAD_INPUT = 2
_MARK_WITHIN = 200


class NoVerdictError(Exception):
    """The command could not finish, so its answer is "unknown"."""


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


class Output(NamedTuple):
    text: list[str]
    json: dict[str, Any] | None
    """None for a command that has printed as it went."""
    exit_code: int = 0
    entries: Callable[[], Sequence[Any]] = list
    """Its results one by one, for a `formatter` of the command's own."""
    error: Exception | None = None
    """What kept the command from giving a result."""

    @classmethod
    def of_verdict(cls, verdict: str, text: list[str], **json: object) -> Output:
        return cls(text, {"verdict": verdict, **json}, EXIT_CODES[verdict])
