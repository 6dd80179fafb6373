"""A user's model with symbols for some of its durations."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

from leaseproof_model import Model
from leaseproof_model.language import Field
from leaseproof_model.semantics.terms import ANY_SIGN, DECIDE, Atom, Linear, Quotient, Symbol, sign

Box = Mapping[str, tuple[int, int]]
"""The least and the greatest value of each symbol."""


class Symbolic(NamedTuple):
    model: Model
    path: list[Atom]
    """What `__init__` compared. It builds this model wherever all of it comes out the same."""
    here: Box


def symbolic(kind: type[Model], values: Mapping[str, Any], free: Collection[str]) -> Symbolic:
    # A symbol with the name of a field would be taken for it.
    names = {
        x: f"the setting {x}" if isinstance(getattr(kind, x, None), Field) else x for x in free
    }
    here = point({names[name]: int(values[name]) for name in free})
    path: list[Atom] = []

    def decide(atom: Atom) -> bool:
        answer = is_true(atom, here)
        path.append(atom if answer else Atom(atom.difference, ANY_SIGN ^ atom.signs))
        return answer

    with DECIDE.set(decide):
        model = kind(**{**values, **{name: Symbol(names[name]) for name in free}})
    return Symbolic(model, list(dict.fromkeys(path)), here)


def point(values: Mapping[str, int]) -> Box:
    return {name: (value, value) for name, value in values.items()}


def extent(value: Linear, box: Box) -> tuple[int, int]:
    """Bounds on a sum of timings, which are exact if the box is one point."""
    least = most = value.constant
    for name, factor in value.terms:
        if isinstance(name, Quotient):
            ends = [factor * (end // name.divisor) for end in extent(name.dividend, box)]
        else:
            ends = [factor * end for end in box[name]]
        least, most = least + min(ends), most + max(ends)
    return least, most


def possible_signs(value: Linear, box: Box) -> int:
    least, most = extent(value, box)
    return sign(least) | sign(most) | sign(min(max(least, 0), most))


def is_true(atom: Atom, box: Box) -> bool:
    """Everywhere in the box."""
    return not possible_signs(atom.difference, box) & ~atom.signs


def quotients(value: Linear) -> Iterator[Quotient]:
    for name, _ in value.terms:
        if isinstance(name, Quotient):
            yield from (name, *quotients(name.dividend))
