"""A variant of a model is a subclass that overrides what differs. Variants can be combined."""

import functools
from collections.abc import Collection
from enum import Enum
from typing import Any, Self

from leaseproof_model import Model, action

ABSENT: Any = action(when=lambda _: False)(lambda _: None)
"""Assigned to an action's name, it leaves that action out of a variant."""


def combined[M: Model](design: type[M], *variants: type[Model]) -> type[M]:
    """Where two variants override one method, the earlier one runs first."""
    return _subclass(design, variants)  # type: ignore[arg-type]


@functools.cache  # the checker tells models apart by their class
def _subclass(design: type, variants: tuple[type, ...]) -> type:
    distinct = dict.fromkeys(variants)
    bases = [a for a in distinct if not any(a in b.__mro__[1:] for b in (*distinct, design))]
    return type(design.__name__, (*bases, design), {"__module__": design.__module__})


class Catalogue(Enum):
    """Each member is a flaw's name, and the variant that has the flaw."""

    variant: type[Model]

    def __new__(cls, name: str, variant: type[Model] = Model) -> Self:
        member = object.__new__(cls)
        member._value_, member.variant = name, variant
        return member

    @classmethod
    def variants(cls, flaws: Collection[Enum]) -> list[type[Model]]:
        return [flaw.variant for flaw in cls if flaw in flaws]
