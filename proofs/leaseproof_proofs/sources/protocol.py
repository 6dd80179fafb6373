"""What every protocol section of a timing file has in common."""

import itertools
import math
import typing
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar, Self

from leaseproof.timing.file.schema import TimingFile
from leaseproof_model import Design
from leaseproof_model.protocols.assumptions import Assumptions
from leaseproof_proofs.sources.keys import DRIFT, changed, values
from leaseproof_proofs.verify.subject import Mix, Section

_NOT_DURATIONS = ("clock_drift", "probes_can_fail", "turn_outlives_holder")


class SectionDesign(Design, typing.Protocol):
    @property
    def assume(self) -> Assumptions: ...


class Protocol(Section):
    """Its keys are in `leaseproof.timing.file`, and its model in `leaseproof_model`."""

    tunable: ClassVar[Sequence[str]]
    """The keys, all durations, that `limits` and a repair move."""
    monotonic: ClassVar[Sequence[str]] = ()
    """The keys along which a property that has failed cannot hold again."""
    step_ms: ClassVar[int] = 1
    """A repair gives multiples of this."""

    def __init__(self, file: TimingFile) -> None:
        self.file = file

    @abstractmethod
    def design(self) -> SectionDesign:
        """Raises `InvalidTimingError` for settings that the section's `timing()` refuses."""

    def builds_on(self) -> Sequence[Protocol]:
        return ()

    def movable(self) -> list[str]:
        """A key that is unset, or holds a word in place of a duration, cannot be moved."""
        keys, now = self.file.protocols()[self.name], values(self.file)
        assumed = [*keys.assumptions_needed(), *keys.optional_assumptions, "store_clock_step"]
        assumed += ["store_slack"] * bool(self.file.assume.store_slack)
        names = [f"assume.{key}" for key in dict.fromkeys(assumed) if key not in _NOT_DURATIONS]
        names += [f"{x.name}.{key}" for x in (self, *self.builds_on()) for key in x.tunable]
        return [*(name for name in names if isinstance(now.get(name), int | float)), DRIFT]

    def assumptions(self) -> Assumptions:
        return Assumptions(**{key: value for key, value in self.file.assume if value is not None})

    def unbound(self, *requirements: str) -> Self:
        """Without these keys of `[require]`."""
        return type(self)(changed(self.file, {f"require.{key}": None for key in requirements}))

    def role_mixes(self, old: Self, roles: Mapping[str, Sequence[str]]) -> Iterator[Mix]:
        """Every way of giving each role the old or the new values of its keys.

        That covers a rollout if each property is about one party in each role, and a party's steps
        depend only on its own keys. Any other setting goes with the first role.
        """
        sides = {"old": old, "new": self}
        settings = {name: values(side.file) for name, side in sides.items()}
        seen = {side.design() for side in sides.values()}
        for cast in itertools.product(sides, repeat=len(roles)):
            changes = {
                f"{self.name}.{key}": settings[side].get(f"{self.name}.{key}")
                for side, keys in zip(cast, roles.values(), strict=True)
                for key in keys
            }
            design = type(self)(changed(sides[cast[0]].file, changes)).design()
            if design not in seen:
                seen.add(design)
                parts = (
                    f"{x} has the {side} settings" for x, side in zip(roles, cast, strict=True)
                )
                advice = "Change one role's settings at a time"
                yield Mix(self.name, ", ".join(parts), design, advice)


def finite(ms: float) -> float:
    return ms if ms < math.inf else 0


def or_unbounded(required_ms: int | None) -> float:
    return math.inf if required_ms is None else required_ms
