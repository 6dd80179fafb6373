"""Lines for a terminal: wrapped, free of users' control characters, and coloured if it suits."""

import os
import re
import sys
import textwrap
from collections.abc import Iterable

WIDTH = 100
_GREEN, _RED, _YELLOW = "32", "1;31", "1;33"
_COLOURS = {
    **dict.fromkeys(["proved", "holds", "safe"], _GREEN),
    **dict.fromkeys(["VIOLATED", "violated"], _RED),
    "unknown": _YELLOW,
}
_VERDICT = re.compile(rf"^(\S.*?: )({'|'.join(_COLOURS)})(?=$|, with | \(\d| in \d|  )")


def escaped(text: str) -> str:
    """Unable to move the cursor, change the colour or begin a line."""
    return "".join(x if x.isprintable() or x == "\N{NBSP}" else ascii(x)[1:-1] for x in text)


def paragraph(text: str, first: str = "", others: str = "") -> list[str]:
    return textwrap.wrap(
        escaped(" ".join(text.splitlines())),
        WIDTH,
        initial_indent=escaped(first),
        subsequent_indent=others,
        break_on_hyphens=False,
    )


def wrapped(label: str, text: str) -> list[str]:
    return paragraph(text, f"  {label:<9}", " " * 11)


def labelled(parts: Iterable[tuple[str, str]]) -> list[str]:
    return [line for part in parts for line in wrapped(*part)]


def coloured(lines: list[str]) -> list[str]:
    """Verdicts, on a terminal. NO_COLOR wins over FORCE_COLOR, and an empty one is not set."""
    is_terminal = sys.stdout and sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
    if os.environ.get("NO_COLOR") or not (is_terminal or os.environ.get("FORCE_COLOR")):
        return lines
    return [_VERDICT.sub(lambda x: f"{x[1]}\x1b[{_COLOURS[x[2]]}m{x[2]}\x1b[0m", y) for y in lines]
