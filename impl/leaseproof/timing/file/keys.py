"""What a section of the timing file is made of."""

from fractions import Fraction
from typing import Annotated, Any, ClassVar, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, PlainValidator

from leaseproof.timing.file import quantities


def _word(value: object) -> object:
    return value.strip().lower().replace("_", "-") if isinstance(value, str) else value


_COUNT = PlainValidator(quantities.count)

Duration = Annotated[int, PlainValidator(quantities.duration_ms)]
Assumed = Annotated[float, PlainValidator(quantities.assumed_duration_ms)]
Rate = Annotated[Fraction, PlainValidator(quantities.rate)]
YesOrNo = Annotated[bool, PlainValidator(quantities.yes_or_no)]
Count = Annotated[int, _COUNT]
WORD = BeforeValidator(_word)
"""Annotates a `Literal`, so that letter case and an underscore for a hyphen make no difference."""


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    @classmethod
    def is_count(cls, key: str) -> bool:
        return key in cls.model_fields and _COUNT in cls.model_fields[key].metadata

    def edited(self, key: str, value: Any) -> Self:
        return self.model_copy(update={key: value})


class ProtocolSection(Section):
    """The settings of something that can be checked."""

    requirements: ClassVar[tuple[str, ...]] = ()
    """The keys of `[require]` that its claims check."""
    optional_assumptions: ClassVar[tuple[str, ...]] = ()
    """The keys of `[assume]` that it uses if they are stated."""

    def timing(self) -> object:
        """Raises `InvalidTimingError` if the keys do not fit together."""
        return None

    def in_force(self) -> dict[str, Any]:
        """Each key's value, with those defaults filled in that follow another key."""
        return dict(self)

    def assumptions_needed(self) -> list[str]:
        return ["pause", "stop", "clock_drift", "store_latency"]
