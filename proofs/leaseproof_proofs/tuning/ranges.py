"""The range of one setting in which a property holds."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

Unit = Literal["ms", "ppm", "ticks"]


class UndecidedError(Exception):
    """A search or Z3 gave no answer in time."""


class Range(NamedTuple):
    """None: it goes on to the end of the valid timings."""

    least: int | None
    most: int | None


@dataclass(frozen=True)
class Limit:
    property: str
    setting: str
    unit: Unit
    now: float
    range: Range | None
    """None if no value of this setting alone makes the property hold."""
    confirmed: bool
    """Whether the search finished at each edge, and past it."""
    exact: bool = True
    """If not, the property holds in the range, and may also hold past an edge of it."""
    obstacle: str | None = None
    """The line of a user's model that kept the range from being followed further."""


def contains(limit: Limit) -> bool:
    """Whether the setting's own value is in the range."""
    if limit.range is None:
        return False
    least, most = limit.range
    return (least or 0) <= limit.now <= (math.inf if most is None else most)
