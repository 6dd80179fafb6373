"""What a section of the timing file is made of."""

import functools
from collections.abc import Iterator, Mapping
from fractions import Fraction
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self, get_args, get_origin

import msgspec
from msgspec.structs import FieldInfo

from leaseproof.timing.file import quantities
from leaseproof.timing.file.quantities import BadValueError

# Each is annotated with the function that reads it.
Duration = Annotated[int, quantities.duration_ms]
Assumed = Annotated[float, quantities.assumed_duration_ms]
Rate = Annotated[Fraction, quantities.rate]
YesOrNo = Annotated[bool, quantities.yes_or_no]
Count = Annotated[int, quantities.count]


class Hint(NamedTuple):
    """What to tell somebody who has to supply a key."""

    example: str | bool
    meaning: str


class Section(msgspec.Struct, frozen=True):
    """Iterating over one gives each key with its value."""

    hints: ClassVar[Mapping[str, Hint]] = {}

    stated: frozenset[str] = frozenset()
    """The keys that the file has, as against those with their defaults."""

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        return ((key, getattr(self, key)) for key in self.fields())

    @classmethod
    @functools.cache
    def fields(cls) -> Mapping[str, FieldInfo]:
        return {each.name: each for each in msgspec.structs.fields(cls) if each.name != "stated"}

    @classmethod
    def read(cls, key: str, written: object) -> object:
        """Raises `BadValueError`."""
        return _read(cls.fields()[key].type, key, written)

    @classmethod
    def is_count(cls, key: str) -> bool:
        return key in cls.fields() and cls.fields()[key].type == Count

    def edited(self, **values: Any) -> Self:
        return msgspec.structs.replace(self, stated=self.stated.union(values), **values)


def _read(kind: Any, key: str, written: object) -> object:
    origin, parts = get_origin(kind), get_args(kind)
    if origin is Annotated:
        return parts[1](written)
    if origin is Literal:
        word = written.strip().lower() if isinstance(written, str) else ""
        for known in parts:
            if known.replace("_", "-") == word.replace("_", "-"):
                return known
        raise BadValueError(f"{written!r:.80} is not known", f"use {' or '.join(map(repr, parts))}")
    if origin is tuple:
        if not isinstance(written, list | tuple):
            raise BadValueError("this must be a list", f'write {key} = ["..."]')
        return tuple(_read(parts[0], key, each) for each in written)
    return _read(parts[0], key, written)  # of `X | None`, since TOML has no None


class ProtocolSection(Section, frozen=True):
    """The settings of something that can be checked."""

    requirements: ClassVar[tuple[str, ...]] = ()
    """The keys of `[require]` that its claims check."""
    optional_assumptions: ClassVar[tuple[str, ...]] = ()
    """The keys of `[assume]` that it uses if they are stated."""

    def timing(self) -> object:
        """Raises `InvalidTimingError` if the keys do not fit together."""
        return None

    def in_force(self) -> dict[str, Any]:
        """Each setting's value, with those defaults filled in that follow another key."""
        return {key: value for key, value in self if key != "guessed"}

    def assumptions_needed(self) -> list[str]:
        return ["pause", "stop", "clock_drift", "store_latency"]
