"""What a command hands back to be printed."""

from typing import Any, NamedTuple

EXIT_CODES = {"safe": 0, "violated": 1, "unknown": 3}
BAD_INPUT = 2


class Output(NamedTuple):
    text: list[str]
    json: dict[str, Any]
    exit_code: int = 0

    @classmethod
    def of_verdict(cls, verdict: str, text: list[str], **json: object) -> "Output":
        return cls(text, {"verdict": verdict, **json}, EXIT_CODES[verdict])
