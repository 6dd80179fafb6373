"""What an audit has found."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Literal, NamedTuple

from leaseproof.text import seconds
from leaseproof_proofs.audit.schema import Line, Step

MOST_KEPT = 1000

Kind = Literal["property", "model", "assumption", "doubt"]
"""A property violated, a step that the model lacks, a bound exceeded, or what cannot be told."""


class Evidence(NamedTuple):
    file: str
    line: int
    wall_ms: float
    what: str


class Finding(NamedTuple):
    """A place where the logs depart from a property, the model or an assumption, or leave doubt."""

    kind: Kind
    check: str
    message: str
    file: str
    line: int
    wall_ms: float
    """When the history went wrong. For a bound, that is before the line that shows it."""
    lease: str | None = None
    token: int | None = None
    within_assumptions: bool | None = None
    """For an overlap: whether it began while both holders kept to `pause` and `stop`, if known."""
    context: Sequence[Evidence] = ()


class Report:
    """What an audit found."""

    def __init__(self) -> None:
        self.events = 0
        self.tally = Counter[str]()
        """What the logs held."""
        self.counts = Counter[tuple[Kind, str]]()
        """Every finding, by kind and check."""
        self._kept: defaultdict[object, list[Finding]] = defaultdict(list)

    @property
    def verdict(self) -> str:
        if any(kind != "doubt" for kind, _ in self.counts):
            return "violated"
        return "unknown" if self.counts else "safe"

    @property
    def findings(self) -> list[Finding]:
        """The earliest 1,000 of each sort, in order of time, with the doubts last."""
        kept = [each for sort in self._kept.values() for each in _earliest(sort)]
        return sorted(kept, key=_order)

    def add(self, finding: Finding) -> None:
        self.counts[finding.kind, finding.check] += 1
        kept = self._kept[finding.kind, finding.check, finding.within_assumptions]
        kept.append(finding)
        if len(kept) > 2 * MOST_KEPT:
            kept[:] = _earliest(kept)

    def doubt(self, check: str, event: Line, message: str) -> None:
        wall_ms = event.wall_ms if isinstance(event, Step) else math.inf
        self.add(Finding("doubt", check, message, event.file, event.line, wall_ms))


def _earliest(findings: list[Finding]) -> list[Finding]:
    return sorted(findings, key=_order)[:MOST_KEPT]


def _order(finding: Finding) -> tuple[bool, float, str, int]:
    return finding.kind == "doubt", finding.wall_ms, finding.file, finding.line


def span(ms: float) -> str:
    return seconds(ms) if ms >= 1000 else f"{ms:.4g} ms"
