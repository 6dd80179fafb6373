"""Symbolic numbers. Comparing two of them asks the tracer, which then explores both answers."""

import math
from collections.abc import Callable
from contextvars import ContextVar
from typing import NamedTuple, NoReturn

from leaseproof_model.language import ModelError

BELOW, EQUAL, ABOVE = 1, 2, 4
ANY_SIGN = BELOW | EQUAL | ABOVE


class Linear(NamedTuple):
    """A sum of named quantities (slots and timings) with whole coefficients, and a constant."""

    terms: tuple[tuple[str, int], ...] = ()
    constant: int = 0

    def plus(self, other: Linear, factor: int = 1) -> Linear:
        terms = dict(self.terms)
        for name, coefficient in other.terms:
            terms[name] = terms.get(name, 0) + factor * coefficient
        return Linear(
            tuple(sorted(term for term in terms.items() if term[1])),
            self.constant + factor * other.constant,
        )


class Atom(NamedTuple):
    """The claim that `difference` compares with zero in one of the ways in `signs`."""

    difference: Linear
    signs: int


class Quotient(str):
    """The name of a sum of timings, divided by a whole number and rounded down."""

    dividend: Linear
    divisor: int

    def __new__(cls, name: str, dividend: Linear, divisor: int) -> Quotient:
        made = super().__new__(cls, name)
        made.dividend, made.divisor = dividend, divisor
        return made


DECIDE: ContextVar[Callable[[Atom], bool]] = ContextVar("decide")

ON_TEXT: ContextVar[Callable[[], object]] = ContextVar("on_text", default=bool)
"""Called when a symbol becomes text, which is not the text of any number that it stands for."""


def sign(number: float) -> int:
    return BELOW if number < 0 else ABOVE if number > 0 else EQUAL


def mirrored(signs: int) -> int:
    """For the same comparison with its sides exchanged."""
    return signs & EQUAL | (ABOVE if signs & BELOW else 0) | (BELOW if signs & ABOVE else 0)


def linear(value: object) -> Linear:
    if isinstance(value, Symbol):
        return value.linear
    if isinstance(value, int) or (isinstance(value, float) and value.is_integer()):
        return Linear((), int(value))
    raise ModelError(f"{value!r} is not a whole number, a clock, a token or a timing")


def _is_infinite(value: object) -> bool:
    return isinstance(value, float) and math.isinf(value)


class Symbol:
    __slots__ = ("linear",)
    __hash__ = None  # type: ignore[assignment]  # a lookup by it could not be traced

    def __init__(self, value: Linear | str) -> None:
        self.linear = Linear(((value, 1),)) if isinstance(value, str) else value

    def __repr__(self) -> str:
        ON_TEXT.get()()
        return repr(self.linear)

    def __add__(self, other: object) -> object:
        return other if _is_infinite(other) else Symbol(self.linear.plus(linear(other)))

    __radd__ = __add__

    def __neg__(self) -> Symbol:
        return self * -1

    def __sub__(self, other: float) -> object:
        return self + -other

    def __rsub__(self, other: object) -> object:
        return -self + other

    def __mul__(self, factor: object) -> Symbol:
        if not isinstance(factor, int):
            raise ModelError("a clock or timing can be multiplied only by a whole number")
        return Symbol(Linear().plus(self.linear, factor))

    __rmul__ = __mul__

    def __floordiv__(self, divisor: object) -> Symbol:
        if not isinstance(divisor, int) or divisor < 1:
            raise ModelError("a timing can be divided only by a positive whole number")
        return Symbol(Quotient(f"({self} // {divisor})", self.linear, divisor))

    def __truediv__(self, _: object) -> NoReturn:
        raise ModelError(
            "time is in whole milliseconds: divide a timing with //, and a clock never"
        )

    def __format__(self, _: str) -> str:
        ON_TEXT.get()()
        return str(self)

    def __str__(self) -> str:
        ON_TEXT.get()()
        terms, constant = self.linear
        parts = [name if factor == 1 else f"{factor} * {name}" for name, factor in terms]
        parts += [f"{constant} ms"] * bool(constant or not terms)
        text = " + ".join(parts).replace("+ -1 * ", "- ").replace("+ -", "- ")
        return f"({text})" if len(parts) > 1 else text

    def _compare(self, other: object, signs: int) -> bool:
        if isinstance(other, float) and math.isinf(other):
            return bool(signs & sign(-other))
        difference = self.linear.plus(linear(other), -1)
        if not difference.terms:
            return bool(signs & sign(difference.constant))
        decide = DECIDE.get(None)
        if decide is None:
            raise ModelError("timings can be compared only inside a model's marked methods")
        return decide(Atom(difference, signs))

    def __lt__(self, other: object) -> bool:
        return self._compare(other, BELOW)

    def __le__(self, other: object) -> bool:
        return self._compare(other, BELOW | EQUAL)

    def __gt__(self, other: object) -> bool:
        return self._compare(other, ABOVE)

    def __ge__(self, other: object) -> bool:
        return self._compare(other, ABOVE | EQUAL)

    def __eq__(self, other: object) -> bool:
        return self._compare(other, EQUAL)

    def __ne__(self, other: object) -> bool:
        return self._compare(other, BELOW | ABOVE)

    def __bool__(self) -> bool:
        return self != 0
