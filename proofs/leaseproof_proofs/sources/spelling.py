"""Quantities as a timing file spells them."""

import math
from fractions import Fraction

_UNITS = (("d", 86_400_000), ("h", 3_600_000), ("m", 60_000))


def rate_text(value: Fraction) -> str:
    return f"{float(value * 10**6):.12f}".rstrip("0").rstrip(".") + "ppm"


def duration_text(value: float) -> str:
    if value == math.inf:
        return "unbounded"
    for unit, size in _UNITS:
        if value and value % size == 0:
            return f"{value // size}{unit}"
    if 0 < value < 1000:
        return f"{value}ms"
    return f"{value // 1000}.{value % 1000:03}".rstrip("0").rstrip(".") + "s"
