"""An integer that also knows itself as an SMT term in one unknown, `x`.

Run through the code that turns a timing file into a claim's conditions, it gives those conditions
as exact formulas, defaults and rounding included. Each comparison on the way is noted: the
formulas hold wherever they all come out the same.
"""

import math
import operator
from collections.abc import Callable
from fractions import Fraction
from typing import Any, NamedTuple


def term(value: int) -> str:
    if isinstance(value, Tracked):
        return value.term
    return str(int(value)) if value >= 0 else f"(- {-value})"


def _arithmetic(symbol: str, apply: Callable[[Any, Any], Any], mirrored: bool = False) -> Any:
    def method(self: Tracked, other: Any) -> Any:
        pair = [int.__int__(self), int.__int__(other) if isinstance(other, int) else other]
        result = apply(*pair[:: -1 if mirrored else 1])
        if isinstance(other, float) and math.isinf(other):
            return result
        if not isinstance(other, int):
            raise TypeError(f"a timing cannot be tracked through {symbol} {other!r}")
        terms = [self.term, term(other)][:: -1 if mirrored else 1]
        formula = f"({symbol} {' '.join(terms)})"
        if not isinstance(result, bool):
            return Tracked(result, formula, self.path)
        self.path[formula if result else f"(not {formula})"] = None
        return result

    return method


_multiply = _arithmetic("*", operator.mul)


class _Ratio(NamedTuple):
    above: Any
    below: int

    def __floor__(self) -> Any:
        return self.above // self.below

    def __ceil__(self) -> Any:
        return (self.above + (self.below - 1)) // self.below


class Tracked(int):
    term: str
    path: dict[str, None]

    def __new__(cls, value: int, term: str = "x", path: dict[str, None] | None = None) -> Tracked:
        made = super().__new__(cls, value)
        made.term, made.path = term, {} if path is None else path
        return made

    __add__ = __radd__ = _arithmetic("+", operator.add)
    __sub__ = _arithmetic("-", operator.sub)
    __rsub__ = _arithmetic("-", operator.sub, mirrored=True)
    __floordiv__ = _arithmetic("div", operator.floordiv)
    __lt__ = _arithmetic("<", operator.lt)
    __le__ = _arithmetic("<=", operator.le)
    __gt__ = _arithmetic(">", operator.gt)
    __ge__ = _arithmetic(">=", operator.ge)
    __eq__ = _arithmetic("=", operator.eq)
    __ne__ = _arithmetic("distinct", operator.ne)
    __hash__ = int.__hash__

    def __mul__(self, factor: Any) -> Any:
        if isinstance(factor, Fraction):
            return _Ratio(_multiply(self, factor.numerator), factor.denominator)
        return _multiply(self, factor)

    __rmul__ = __mul__
    __mod__ = _arithmetic("mod", operator.mod)

    def __neg__(self) -> Any:
        return 0 - self

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __deepcopy__(self, _: object) -> Tracked:
        return self
