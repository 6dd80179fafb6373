"""Where in the plane of two settings a section's conditions are met, and where the file is."""

import itertools
import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from leaseproof_model import seconds
from leaseproof_proofs.tuning.conditions import meets_conditions
from leaseproof_proofs.verify.subject import Section, Subject

WIDTH, HEIGHT = 420, 240
_COLUMNS, _ROWS, _STRIDE = 60, 40, 5


class Band(NamedTuple):
    kind: str
    x: float
    y: float
    width: float
    height: float


class Region(NamedTuple):
    across: str
    up: str
    bands: list[Band]
    point: tuple[float, float]
    across_ticks: list[tuple[float, str]]
    up_ticks: list[tuple[float, str]]


def region(subject: Subject, section: Section) -> Region | None:
    if (plane := section.plane()) is None:
        return None
    (across, _), (up, _) = plane
    now = {name: subject.settings[name].value for name in (across, up)}
    widest, highest = (
        _round_up(max(most, 1.15 * now[name] if now[name] < math.inf else 0))
        for name, most in plane
    )

    def kind(column: int, row: int) -> str:
        at = {
            across: round(widest * (column + 0.5) / _COLUMNS),
            up: round(highest * (row + 0.5) / _ROWS),
        }
        claims = subject.claims_with(at, [section.name])
        if claims is None:
            return "invalid"
        failing = [name for name, claim in claims.items() if not meets_conditions(claim)]
        return "overlap" if set(failing) & {*section.exclusions} else "other" if failing else "safe"

    bands, wide, high = [], WIDTH / _COLUMNS, HEIGHT / _ROWS
    for row in range(_ROWS):
        column = 0
        for name, run in itertools.groupby(_sampled(partial(kind, row=row))):
            length = len(list(run))
            bands.append(Band(name, column * wide, HEIGHT - (row + 1) * high, length * wide, high))
            column += length
    point = WIDTH * min(1, now[across] / widest), HEIGHT * (1 - min(1, now[up] / highest))
    quarters = [n / 4 for n in range(5)]
    return Region(
        across,
        up,
        bands,
        (round(point[0], 1), round(point[1], 1)),
        [(WIDTH * part, seconds(widest * part)) for part in quarters],
        [(HEIGHT * (1 - part), seconds(highest * part)) for part in quarters],
    )


def _sampled(kind: Callable[[int], str]) -> list[str]:
    """A row. Between two near samples that agree, the rest are taken to agree too."""
    known = {column: kind(column) for column in (*range(0, _COLUMNS, _STRIDE), _COLUMNS - 1)}
    for left, right in itertools.pairwise(sorted(known)):
        same = known[left] == known[right]
        known |= {
            column: known[left] if same else kind(column) for column in range(left + 1, right)
        }
    return [known[column] for column in range(_COLUMNS)]


def _round_up(ms: float) -> int:
    sizes = (
        factor * 10**power for power in itertools.count() for factor in (4, 6, 8, 12, 16, 20, 28)
    )
    return int(next(size for size in sizes if size >= ms))
