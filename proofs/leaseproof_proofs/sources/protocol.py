"""All that the engine knows about a section of the timing file."""

import typing
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar, NamedTuple

from leaseproof.timing.file.schema import TimingFile
from leaseproof_model import Claim, Design
from leaseproof_model.protocols.assumptions import Assumptions

Changes = dict[str, object]
"""New values, by `section.key`."""

Margins = Mapping[str, float]
"""By property: the safety margin to keep."""


class Figure(NamedTuple):
    """A time that follows from the settings, such as the worst takeover."""

    name: str
    meaning: str
    ms: float


class Mix(NamedTuple):
    """A fleet in which old and new settings run side by side."""

    section: str
    cast: str
    """Who has which settings."""
    design: Design
    advice: str = "Roll out in steps, and diff each step"
    """What to do if this mix fails."""


class Axis(NamedTuple):
    setting: str
    furthest_ms: float


class SectionDesign(Design, typing.Protocol):
    @property
    def assume(self) -> Assumptions: ...


class Protocol(ABC):
    """A section's keys are in `leaseproof.timing.file`, and its model in `leaseproof_model`."""

    exclusions: ClassVar[Sequence[str]]
    """Its properties against overlap, whose slack is a safety margin. The first one is drawn."""
    tunable: ClassVar[Sequence[str]]
    """The keys, all durations, that `limits` and a repair move."""
    monotonic: ClassVar[Sequence[str]] = ()
    """The keys along which a property that has failed cannot hold again."""
    step_ms: ClassVar[int] = 1
    """A repair gives multiples of this."""
    diagrams: ClassVar[Mapping[str, str]] = {}
    """By title, the fields to draw in a report, such as "owner.phase"."""
    drawn_claim: ClassVar[str | None] = None
    """Whose model has those fields, if not the first exclusion's."""
    has_runtime: ClassVar[bool] = False
    """Whether leaseproof implements it, so that a counterexample can be replayed."""

    @abstractmethod
    def design(self, file: TimingFile) -> SectionDesign:
        """Raises `InvalidTimingError` for settings that the section's `timing()` refuses."""

    @abstractmethod
    def mixes(self, old: TimingFile, new: TimingFile) -> Iterable[Mix]:
        """What a rollout passes through. Both files have the section and the same assumptions."""

    @abstractmethod
    def plane(self, file: TimingFile) -> tuple[Axis, Axis]:
        """The two settings that decide most, for a report's plot."""

    def notes(self, file: TimingFile) -> Sequence[str]:
        """What a reader of the verdict must know, such as the version that the model describes."""
        return ()

    def figures(self, file: TimingFile) -> Sequence[Figure]:
        return ()

    def builds_on(self, file: TimingFile) -> Sequence[str]:
        """The other sections whose settings its claims depend on."""
        return ()

    def further_theorems(self, file: TimingFile) -> Sequence[Claim]:
        """Claims for `prove` alone."""
        return ()

    def switches_to_repair(self, file: TimingFile) -> Changes:
        """What a repair must change before any duration can help."""
        return {}

    def suggest(self, file: TimingFile, margins: Margins) -> Changes | None:
        """Safe timings, or `ConflictError`. With None, one setting moves, if it must."""
        return None


def assumptions(file: TimingFile) -> Assumptions:
    return Assumptions(**{key: value for key, value in file.assume if value is not None})
