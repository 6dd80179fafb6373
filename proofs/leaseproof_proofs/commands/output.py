"""What a command hands back to be printed."""

from typing import Any, NamedTuple

EXIT_CODES = {"safe": 0, "violated": 1, "unknown": 3}
BAD_INPUT = 2


class BadInputError(Exception):
    """A mistake in the options. The message says how to repair it."""


def printable(text: str) -> str:
    """The user's text, unable to move a terminal's cursor or to begin a line of its own."""
    return text if text.isprintable() else repr(text)


class Output(NamedTuple):
    text: list[str]
    json: dict[str, Any] | None
    """None for a command that has printed as it went."""
    exit_code: int = 0

    @classmethod
    def of_verdict(cls, verdict: str, text: list[str], **json: object) -> "Output":
        return cls(text, {"verdict": verdict, **json}, EXIT_CODES[verdict])
