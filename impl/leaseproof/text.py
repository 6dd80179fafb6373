"""Values as people read them."""

import math
from collections.abc import Sequence


def printable(text: str) -> str:
    """The user's text, unable to move a terminal's cursor or to begin a line of its own."""
    return text if text.isprintable() else repr(text)


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    cells = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join(map(str.ljust, row, [*widths[:-1], 0], strict=False)).rstrip() for row in cells
    ]


def seconds(ms: float) -> str:
    return "unbounded" if ms == math.inf else f"{ms / 1000:.3f}".rstrip("0").rstrip(".") + " s"
