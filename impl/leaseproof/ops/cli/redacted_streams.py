"""The last defence against printing a password: all that a command prints passes through here."""

import contextlib
import json
import re
import sys
from collections.abc import Iterator
from typing import Any, TextIO, cast

from leaseproof.passwords import redacted

_JSON_STRING = re.compile(r'"(?:\\.|[^"\\])*"')


class _Stream:
    def __init__(self, stream: TextIO | None) -> None:
        self._stream = stream  # None if it was closed when we started

    def write(self, text: str) -> int:
        if self._stream:
            self._stream.write(_redacted_document(text))
        return len(text)

    def flush(self) -> None:
        if self._stream:
            self._stream.flush()

    def isatty(self) -> bool:
        return bool(self._stream and self._stream.isatty())

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _redacted_document(text: str) -> str:
    """JSON goes string by string, so that it stays JSON."""
    if text.startswith("{"):
        with contextlib.suppress(ValueError):
            json.loads(text)
            return _JSON_STRING.sub(_redacted_string, text)
    return redacted(text)


def _redacted_string(literal: re.Match[str]) -> str:
    text = json.loads(literal[0])
    return literal[0] if (safe := redacted(text)) == text else json.dumps(safe)


@contextlib.contextmanager
def redacted_streams() -> Iterator[None]:
    with (
        contextlib.redirect_stdout(cast(TextIO, _Stream(sys.stdout))),
        contextlib.redirect_stderr(cast(TextIO, _Stream(sys.stderr))),
    ):
        yield
