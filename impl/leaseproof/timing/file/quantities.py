"""Durations and rates as people write them."""

import math
import re
from fractions import Fraction

from timelength import English, FailureFlags, ParserSettings, TimeLength

LONGEST_MS = 3650 * 24 * 3600 * 1000
_LONGEST_TEXT = 100
_LOCALE = English(flags=FailureFlags.ALL, settings=ParserSettings(assume_scale="NEVER"))
_EXAMPLES = 'write it like "250ms", "1.5s" or "1m30s"'

# Spellings that the parser accepts, but whose meaning is in doubt.
_DOUBTFUL = (
    (r"[-\u2010-\u2015\u2212]", "is negative or a range", "give one duration of zero or more"),
    (r",\d", "has a comma, which may mark decimals or thousands", "use a point, or no separator"),
    (r":", "could be hours and minutes, or minutes and seconds", _EXAMPLES),
    (r"(?<![A-Za-z])M(?![A-Za-z])", "could be minutes or months", 'write "min" for minutes'),
)


class BadValueError(ValueError):
    def __init__(self, problem: str, repair: str) -> None:
        super().__init__(problem, repair)
        self.problem = problem
        self.repair = repair


def _text(value: object, repair_number: str, repair: str) -> str:
    bare = isinstance(value, int | float) and not isinstance(value, bool)
    if bare or (isinstance(value, str) and re.fullmatch(r"\s*\d{1,30}(\.\d{1,30})?\s*", value)):
        number = str(value).strip()
        raise BadValueError(f"{number} has no unit", repair_number.format(number))
    if not isinstance(value, str) or len(value) > _LONGEST_TEXT:
        raise BadValueError(f"this must be a string of at most {_LONGEST_TEXT} characters", repair)
    return value.strip()


def assumed_duration_ms(value: object) -> float:
    """A duration, or infinity for "unbounded"."""
    if isinstance(value, str) and value.strip().lower() == "unbounded":
        return math.inf
    return duration_ms(value)


def duration_ms(value: object) -> int:
    text = _text(value, 'write "{0}s" or "{0}ms"', _EXAMPLES)
    if text.lower() == "unbounded":
        raise BadValueError('only an assumption can be "unbounded"', _EXAMPLES)
    for pattern, problem, repair in _DOUBTFUL:
        if re.search(pattern, text):
            raise BadValueError(f"{text!r} {problem}", repair)
    try:
        parsed = TimeLength(text, locale=_LOCALE).result
    except ArithmeticError, ValueError:
        parsed = None
    if parsed is None or not parsed.success:
        raise BadValueError(f"{text!r} is not a duration", _EXAMPLES)
    if any(scale.scale > 7 * 24 * 3600 for _, scale in parsed.valid):
        raise BadValueError(f"{text!r} has a unit of no fixed length", "give it in days")
    exact_ms = parsed.seconds * 1000
    if exact_ms > LONGEST_MS:
        raise BadValueError(f"{text!r} is longer than the limit of 3650 days", "shorten it")
    if not math.isclose(exact_ms, round(exact_ms), rel_tol=1e-14):
        raise BadValueError(
            f"{text!r} is not a whole number of milliseconds", f'write "{math.ceil(exact_ms)}ms"'
        )
    return round(exact_ms)


def rate(value: object) -> Fraction:
    """A clock's rate error, exactly."""
    examples = 'write it like "100ppm" or "0.5%"'
    text = _text(value, 'write "{0}ppm" or "{0}%"', examples)
    parts = re.fullmatch(r"(\d+\.?\d*|\.\d+)\s*(ppm|%)", text, re.IGNORECASE)
    if not parts:
        raise BadValueError(f"{text!r} is not a rate", examples)
    error = Fraction(parts[1]) / (100 if parts[2] == "%" else 10**6)
    if error > Fraction(1, 2):
        raise BadValueError(f"{text!r} is above the limit of 50%", examples)
    return error


def yes_or_no(value: object) -> bool:
    answer = {"true": True, "false": False}.get(str(value).strip().lower())
    if answer is None:
        raise BadValueError(f"{value!r:.80} is neither true nor false", "write true or false")
    return answer


def positive_number(value: object) -> Fraction:
    text = str(value).strip()
    if not re.fullmatch(r"\d{1,9}(\.\d{1,9})?", text, re.ASCII) or not Fraction(text):
        raise BadValueError(f"{value!r:.80} is not a positive number", "write one, such as 3")
    return Fraction(text)


def count(value: object) -> int:
    number = positive_number(value)
    if number.denominator != 1:
        raise BadValueError(f"{value!r} is not a whole number", f"write {math.ceil(number)}")
    return int(number)


def normal_key(written: str) -> str:
    """Letter case, and a hyphen or space for an underscore, make no difference to a key."""
    return written.strip().lower().replace("-", "_").replace(" ", "_")
